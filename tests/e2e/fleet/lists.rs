//! Machines that have different lists, or different copies of one.

use super::Fleet;
use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_list_cannot_take_an_id_from_one_that_the_worker_lacks() {
    let (fleet, server) = (Fleet::new(), Server::healthy());
    let [first, second] = ["/a", "/b"].map(|path| json!({"id": "1", "url": server.url(path)}).to_string());
    fleet.machine(&[first]).forbear("run urls.txt").exits(0);
    let other = fleet.machine(&[]);
    other.write_lines("b.jsonl", [second]);

    other.forbear("run b.jsonl").exits(2).says("urls.txt");

    assert_eq!((fleet.count("records WHERE url LIKE '%/a'"), server.visits("/b")), (1, 0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_row_in_two_machines_lists_outlives_its_removal_from_either() {
    let (fleet, server) = (Fleet::new(), Server::healthy());
    let (a, b) = (fleet.machine(&[]), fleet.machine(&[]));
    let items_after = |machine: &Sandbox, list: &str, paths: &[&str]| {
        machine.write_lines(list, paths.iter().map(|path| server.url(path)));
        machine.forbear(format!("run {list}")).exits(0);
        fleet.count("records")
    };

    assert_eq!(items_after(&a, "a.txt", &["/x", "/y"]), 2);
    assert_eq!(items_after(&b, "b.txt", &["/x", "/z"]), 3);
    assert_eq!(items_after(&b, "b.txt", &["/z"]), 3);
    assert_eq!(items_after(&b, "b.txt", &["/x", "/z"]), 3);
    assert_eq!(items_after(&a, "a.txt", &["/y"]), 2);
    assert_eq!(items_after(&b, "b.txt", &["/x", "/z"]), 3);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_old_copy_does_not_undo_an_edit_that_was_cut_off() {
    let (fleet, server) = (Fleet::new(), Server::healthy());
    let (old, edited) = (fleet.machine(&server.urls(2)), fleet.machine(&server.urls(4)));
    old.forbear("run urls.txt").exits(0);
    edited.forbear("run urls.txt").exits(0);
    let cut_off = "UPDATE forbear_job_default.inputs SET fingerprint = '', complete = FALSE";
    fleet.cluster.query(&fleet.url, cut_off);

    old.forbear("run").says("`forbear run urls.txt`");

    assert_eq!((fleet.count("records"), fleet.count("inputs WHERE complete")), (4, 0));
    edited.forbear("run").exits(0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_worker_that_never_gets_to_read_says_so_and_each_counts_its_own_requests() {
    let (fleet, server) = (Fleet::new(), Server::healthy());
    let home = fleet.machine(&server.urls(3));
    home.forbear("run urls.txt").exits(0);
    let mut reader = home.start("run -");
    reader.feed(&server.url("/streamed"));
    wait_until("the streamed row was fetched", || fleet.count("records WHERE state = 'success'") == 4);
    let other = fleet.machine(&[]);
    other.write_lines("b.txt", [server.url("/b")]);

    other.forbear("run b.txt --deadline 1s").exits(2).says("waits").says("did not take in b.txt");
    other.forbear("run --deadline 1s").says("this run sent 0");

    // Its page and robots.txt.
    reader.stop(Signal::TERM).says("this run sent 2");
}
