//! `run --dry-run` tells what a run would do, and does none of it.

use crate::support::*;

#[test]
fn it_counts_rows_and_finds_the_slowest_limit() {
    let [first, second] = [(); 2].map(|()| Server::healthy());
    let job =
        with_urls([first.urls(7), second.urls(4), first.urls(2), vec!["ftp://a.test/".into()]].concat());
    let hosts = [first.origin(), second.origin()];
    job.write("forbear.toml", format!("[[quota]]\nname = 'both'\nmatch = {hosts:?}\nrate = ['10/s', '5/h']"));

    let run = job.forbear("run urls.txt --rate 2/min --dry-run").exits(0);

    let host = format!("{}: 7 requests, 3 min", first.origin());
    for part in
        ["12 items (1 invalid)", "2 duplicates", "line 14", &host, "both: 11 requests", "At least 2 h,"]
    {
        assert!(run.text().contains(part), "no {part} in {}", run.text());
    }
    assert_eq!(job.files(), ["forbear.toml", "urls.txt"]);
    assert_eq!((first.count() + second.count(), job.home().read_dir().unwrap().count()), (0, 0));
}

#[test]
fn it_reads_the_job_and_the_ledger_and_changes_neither() {
    let server = Server::always(Reply::throttle("90000"));
    let job = with_urls(server.urls(3));
    job.forbear("run urls.txt --concurrency 1").exits(75);
    let before = job.read("forbear.db");

    let run = job.forbear("run --dry-run --attempts 9").exits(0);

    assert!(run.text().contains("3 items") && run.text().contains("At least 25 h"), "{}", run.text());
    assert!(job.read("forbear.db") == before);
    assert_eq!(server.count(), 1);
}
