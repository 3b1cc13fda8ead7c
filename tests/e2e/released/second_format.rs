//! The second format adds versions, children, increments, and bodies that are stored as gzip.
//!
//! Each dump is of a job after one refresh, which found the lamp cheaper, the chair gone and a new customer.

use crate::support::*;

/// `at` has the flags that name the job, which holds `records`.
fn assert_opens_whole(job: &Sandbox, at: &str, records: &str) {
    job.write("items.txt", include_str!("2/items.txt"));
    job.write("forbear.toml", include_str!("2/forbear.toml"));
    let stored: Vec<Value> = records.lines().map(|line| serde_json::from_str(line).unwrap()).collect();

    assert_has(&json!(job.export(&format!("--content raw {at}"))), json!(stored));
    let customers = job.export(&format!("--items --table customers {at}"));
    assert_eq!(customers, [json!({"id": 1, "updated": 5}), json!({"id": 2, "updated": 7})]);
    let changes = job.forbear(format!("diff {at}")).text().to_string();
    for change in [
        r#"price: "Price 40" -> "Price 35""#,
        "New: http://crm.test/orders/2",
        "Gone: http://shop.test/chair",
    ] {
        assert!(changes.contains(change), "{changes}");
    }

    let proxy = Server::always(Reply::json(r#"{"results": [], "next": null}"#));
    job.forbear(format!("run items.txt {at} --proxy {}", proxy.origin())).exits(1);
    assert_eq!(proxy.count(), 0);
    job.forbear(format!("refresh {at}")).exits(1);
    assert!(proxy.paths().iter().any(|path| path == "/customers?since=7"), "{:?}", proxy.paths());
}

#[test]
fn a_sqlite_job_keeps_its_records_its_versions_and_its_mark() {
    let job = sandbox();
    job.sql("forbear.db", include_str!("2/job.sql"));

    assert_opens_whole(&job, "", include_str!("2/records.jsonl"));
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL"]
fn a_postgres_job_keeps_its_records_its_versions_and_its_mark() {
    let cluster = Postgres::start();
    let url = cluster.database();
    cluster.query(&url, include_str!("2/postgres-job.sql"));

    assert_opens_whole(&sandbox(), &format!("--job {url}"), include_str!("2/postgres-records.jsonl"));
}
