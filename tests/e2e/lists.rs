//! Lists as they are really saved. What each format reads as is tested beside its reader.

use crate::support::*;

#[test]
fn a_job_remembers_its_columns_and_a_change_of_them_is_an_edit() {
    let (server, job) = (Server::healthy(), sandbox());
    job.write("list.csv", format!("Site;Mirror\r\n{};{}\r\n", server.url("/site"), server.url("/mirror")));

    job.forbear("run list.csv").exits(2).says("--column");
    job.forbear("run list.csv --column url=Site").exits(0);
    job.write(
        "list.csv",
        format!("Mirror;Site\r\n\r\n{};{}\r\n", server.url("/mirror"), server.url("/site")),
    );
    for again in ["run", "check", "run list.csv"] {
        job.forbear(again).exits(0);
        assert_has(&job.record(), json!({"url": server.url("/site"), "source": {"line": 3}}));
    }
    assert_eq!(server.paths(), ["/site"]);

    job.forbear("run --column url=Mirror").exits(0);
    assert_has(&job.record(), accepted("page /mirror"));
}

#[test]
fn a_row_that_lacks_the_chosen_column_does_not_use_another() {
    let (server, job) = (Server::healthy(), sandbox());
    let rows = [json!({"site": server.url("/site")}), json!({"link": server.url("/link")})];
    job.write("list.jsonl", format!("{}\n{}\n", rows[0], rows[1]));

    job.forbear("run list.jsonl --column url=site").exits(1);

    assert_eq!(server.paths(), ["/site"]);
    assert_has(&job.records()[1], json!({"reason": "invalid_input"}));
}

#[test]
fn a_table_or_an_array_on_standard_input_is_fetched_while_it_is_being_read() {
    for is_table in [true, false] {
        let (server, job) = (Server::healthy(), sandbox());
        let (first, second) = (server.url("/first"), server.url("/second"));
        let parts = match is_table {
            true => [format!("id,Link\r\na,{first}\r"), format!("b,{second}")],
            false => [format!("[\"{first}\","), format!("\"{second}\"]")],
        };
        let mut running = job.start("run -");

        running.feed(&parts[0]);
        server.wait_for(1);
        running.feed(&parts[1]);

        running.wait().exits(0);
        assert_eq!(column(&job.records(), "url"), [first, second]);
    }
}

#[test]
fn two_different_rows_with_one_id_name_both_lines() {
    let (server, job) = (Server::healthy(), sandbox());
    job.write("list.csv", format!("Title\nid,url\n7,{}\n\n7,{}\n", server.url("/a"), server.url("/b")));

    job.forbear("run list.csv").exits(2).says("line 3").says("line 5");
}

#[test]
fn a_mistyped_file_name_is_not_a_host() {
    sandbox().forbear("run links.invalid").exits(2).says("cannot read links.invalid");
}
