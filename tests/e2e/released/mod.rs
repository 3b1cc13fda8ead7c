//! A job that a release has stored opens whole in every later one.
//!
//! Each folder is a format: a list, a dump of its job part-way through, and what that exported.
//! Never edit one. A new format gets another beside it.

mod ledgers;
mod read_only;
mod second_format;

use crate::support::*;

fn first_format() -> Sandbox {
    let job = sandbox();
    job.sql("forbear.db", include_str!("1/job.sql"));
    job.write("items.jsonl", include_str!("1/items.jsonl"));
    job
}

fn stored_records() -> Vec<Value> {
    include_str!("1/records.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_job_of_the_first_format_exports_what_it_did() {
    let job = first_format();

    assert_has(&json!(job.records()), json!(stored_records()));
    assert_has(&job.status(), json!({"items": 8, "usable": 4, "requests": 6}));
}

#[test]
fn a_job_of_the_first_format_knows_its_list_and_goes_on_with_its_settings() {
    let (job, proxy) = (first_format(), Server::always(Reply::json(r#"{"items": [3], "next": null}"#)));

    job.forbear(format!("run items.jsonl --proxy {}", proxy.origin())).exits(1);

    let records = job.records();
    assert_eq!(proxy.paths(), ["/orders?after=3"]);
    assert_has(&json!(records[..7]), json!(stored_records()[..7]));
    assert_has(&json!(records[7..]), json!([{"id": "orders~3", "state": "success"}]));
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL"]
fn a_postgres_job_of_the_first_format_exports_what_it_did_and_goes_on() {
    let (cluster, job) = (Postgres::start(), sandbox());
    let url = cluster.database();
    cluster.query(&url, include_str!("1/postgres-job.sql"));
    job.write("items.jsonl", include_str!("1/items.jsonl"));
    let stored: Vec<Value> = include_str!("1/postgres-records.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let export = || job.export(&format!("--content raw --job {url}"));
    assert_has(&json!(export()), json!(stored));
    let proxy = Server::always(Reply::json(r#"{"items": [3], "next": null}"#));

    job.forbear(format!("run items.jsonl --job {url} --proxy {}", proxy.origin())).exits(1);

    let records = export();
    assert_eq!(proxy.paths(), ["/orders?after=3"]);
    assert_has(&json!(records[..7]), json!(stored[..7]));
    assert_has(&json!(records[7..]), json!([{"id": "orders~3", "state": "success"}]));
}
