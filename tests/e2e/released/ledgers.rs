//! A released ledger keeps its holds and its limits.
//!
//! In each dump, `held.test` has asked for a wait of a day, and `api.test` has declared 100 requests an
//! hour, of which 41 are left.

use std::time::SystemTime;

use regex::{Captures, Regex};

use crate::support::*;

/// About when each release's ledgers were written, in microseconds since the Unix epoch. They have the same
/// tables, but the later scopes have more fields.
const FIRST_WRITTEN_AT: i64 = 1_798_374_854_000_000;
const SECOND_WRITTEN_AT: i64 = 1_798_707_788_000_000;

/// Moves every time in a dump so that it seems to have been written just now, since scopes expire.
fn as_if_new(dump: &str, written_at: i64) -> String {
    let now = i64::try_from(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros()).unwrap();
    let shift =
        |time: &Captures<'_>| format!("{}{}", &time[1], time[2].parse::<i64>().unwrap() + now - written_at);
    Regex::new(r"([:, ])([0-9]{16})\b").unwrap().replace_all(dump, shift).into_owned()
}

fn assert_limits_are_kept(user: &Sandbox) {
    let proxy = Server::start(Reply::page);
    let get = |host| user.forbear(format!("get http://{host}/ --robots off --proxy {}", proxy.origin()));

    assert_has(&limits_of(user, "http://held.test"), json!({"state": "held"}));
    assert_has(
        &limits_of(user, "http://api.test"),
        json!({"state": "limited", "declared": [{"limit": 100, "window_ms": 3_600_000, "remaining": 41}]}),
    );

    get("held.test").exits(75);
    assert_eq!(proxy.count(), 0);
    get("api.test").exits(0);
    assert_has(&limits_of(user, "http://api.test"), json!({"declared": [{"remaining": 40}]}));
}

#[test]
fn a_sqlite_ledger_of_the_first_format_keeps_its_limits() {
    let user = sandbox().env("FORBEAR_LEDGER", "ledger.db");
    user.sql("ledger.db", &as_if_new(include_str!("1/ledger.sql"), FIRST_WRITTEN_AT));

    assert_limits_are_kept(&user);
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL"]
fn a_postgres_ledger_of_the_first_format_keeps_its_limits() {
    let cluster = Postgres::start();
    let url = cluster.database();
    cluster.query(&url, &as_if_new(include_str!("1/postgres-ledger.sql"), FIRST_WRITTEN_AT));

    assert_limits_are_kept(&sandbox().env("FORBEAR_LEDGER", url));
}

#[test]
fn a_sqlite_ledger_of_the_second_release_keeps_its_limits() {
    let user = sandbox().env("FORBEAR_LEDGER", "ledger.db");
    user.sql("ledger.db", &as_if_new(include_str!("2/ledger.sql"), SECOND_WRITTEN_AT));

    assert_limits_are_kept(&user);
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL"]
fn a_postgres_ledger_of_the_second_release_keeps_its_limits() {
    let cluster = Postgres::start();
    let url = cluster.database();
    cluster.query(&url, &as_if_new(include_str!("2/postgres-ledger.sql"), SECOND_WRITTEN_AT));

    assert_limits_are_kept(&sandbox().env("FORBEAR_LEDGER", url));
}
