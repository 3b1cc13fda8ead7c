//! Finds or adds the request of a new row, and revises the request of an edited one.

use std::collections::HashMap;

use forbear_common::digest;
use forbear_common::error::Result;

use super::batch::each;
use super::db::{AsJson, Db, params};
use crate::model::redact::SecretNames;
use crate::model::request::RequestSpec;
use crate::model::{ItemId, RequestId};

const FIND: &str = "SELECT id FROM keyed_requests WHERE key = ? AND spec = ?";

/// An item's request after its row was edited.
#[derive(Clone, Copy)]
pub struct Revision {
    pub request: RequestId,
    /// Whether the item's result is still valid for the edited row.
    pub keeps_result: bool,
}

/// A request's hash and its text, as they are stored.
pub fn encode(spec: &RequestSpec) -> (i64, String) {
    let text = serde_json::to_string(spec).unwrap_or_default();
    (digest::key([&text]), text)
}

pub fn find_or_add(db: &dyn Db, spec: &RequestSpec) -> Result<RequestId> {
    Ok(find_or_add_each(db, &[spec])?[0].0)
}

/// Each one's request, and whether that is new. Equal reads share a request, and a write always gets its own.
pub fn find_or_add_each(db: &dyn Db, specs: &[&RequestSpec]) -> Result<Vec<(RequestId, bool)>> {
    let encoded: Vec<_> = specs.iter().map(|spec| encode(spec)).collect();
    // For each, the index of the first that is equal.
    let mut firsts = HashMap::with_capacity(specs.len());
    let first = |(index, encoded): (usize, _)| {
        if specs[index].is_write() { index } else { *firsts.entry(encoded).or_insert(index) }
    };
    let owners: Vec<usize> = encoded.iter().enumerate().map(first).collect();
    let reads = db.worth_looking_up(firsts.into_values().map(|index| (encoded[index].0, index)).collect())?;
    let mut found = vec![(0, true); specs.len()];
    db.query_each(FIND, each!(reads, |&(key, index)| [key, encoded[index].1]), &mut |at, row| {
        row.get(0).map(|request| found[reads[at].1] = (request, false))
    })?;

    let new: Vec<_> = (0..specs.len()).filter(|&index| owners[index] == index && found[index].1).collect();
    let sql = "INSERT INTO requests (key, spec) VALUES (?, ?)";
    for (&index, request) in new.iter().zip(db.create_each(
        sql,
        "id",
        each!(new, |&index| [encoded[index].0, encoded[index].1]),
    )?) {
        found[index].0 = request;
    }
    Ok(owners.into_iter().map(|owner| found[owner]).collect())
}

/// The request has no key, so no other item can share it.
pub fn add_unshared(db: &dyn Db, spec: &RequestSpec) -> Result<RequestId> {
    db.insert("INSERT INTO requests (key, spec) VALUES (0, ?)", "id", params![encode(spec).1])
}

fn find(db: &dyn Db, key: i64, text: &str) -> Result<Option<RequestId>> {
    db.first_value(FIND, params![key, text])
}

/// The request of an item that had the request `own`, and whose row now says `spec`.
pub fn revise(
    db: &dyn Db,
    item: ItemId,
    own: RequestId,
    spec: &RequestSpec,
    is_certain: bool,
    names: &SecretNames,
) -> Result<Revision> {
    let (old, sent): (RequestSpec, Option<RequestSpec>) =
        db.one("SELECT spec, sent_spec FROM requests WHERE id = ?", [own], |row| {
            Ok((row.json("spec")?, row.optional_json("sent_spec")?))
        })?;
    if old == *spec {
        return Ok(Revision { request: own, keeps_result: true });
    }
    let is_equivalent =
        |other: &RequestSpec| other == spec || is_certain && other.differs_only_in_credentials(spec, names);
    let (key, text) = encode(spec);
    let keeps_result = if old.is_write() && spec.is_write() {
        let was_withheld = sent.is_some();
        let sent = if was_withheld { sent } else { may_have_been_sent(db, own)?.then_some(old) };
        let outdated = sent.filter(|sent| !is_equivalent(sent));
        withhold(db, own, outdated.as_ref())?;
        !was_withheld && outdated.is_none()
    } else if is_equivalent(&old) && !is_shared(db, own, item)? && find(db, key, &text)?.is_none() {
        true
    } else {
        return Ok(Revision { request: find_or_add(db, spec)?, keeps_result: false });
    };
    db.run("UPDATE requests SET key = ?, spec = ? WHERE id = ?", params![key, text, own])?;
    Ok(Revision { request: own, keeps_result })
}

/// The same for a batch row, whose URL can differ only in its base, and whose body only in its layout. Neither
/// is an edit, but a row that has failed is sent to a new base.
pub fn revise_batch_row(
    db: &dyn Db,
    item: ItemId,
    own: RequestId,
    spec: &RequestSpec,
    has_failed: bool,
    names: &SecretNames,
) -> Result<Revision> {
    let old: RequestSpec = db.one("SELECT spec FROM requests WHERE id = ?", [own], |row| row.json("spec"))?;
    if has_failed && old.url != spec.url {
        return Ok(Revision { request: find_or_add(db, spec)?, keeps_result: false });
    }
    let (key, text) = encode(&RequestSpec { url: spec.url.clone(), body: spec.body.clone(), ..old });
    db.run("UPDATE requests SET key = ?, spec = ? WHERE id = ?", params![key, text, own])?;
    revise(db, item, own, spec, true, names)
}

/// Changes the request `own` to `spec` and keeps its result, if only `item` has it and no other is equal.
pub fn replace_if_unshared(db: &dyn Db, item: ItemId, own: RequestId, spec: &RequestSpec) -> Result<bool> {
    let (key, text) = encode(spec);
    if is_shared(db, own, item)? || find(db, key, &text)?.is_some() {
        return Ok(false);
    }
    db.run("UPDATE requests SET key = ?, spec = ? WHERE id = ?", params![key, text, own]).map(|_| true)
}

/// Withholds a new write for review if it may repeat `earlier`, and `earlier` may have been sent.
pub fn withhold_if_sent(db: &dyn Db, request: RequestId, earlier: RequestId) -> Result<()> {
    if may_have_been_sent(db, earlier)? {
        let sql = "UPDATE requests SET sent_spec = (SELECT spec FROM requests WHERE id = ?) WHERE id = ?";
        db.run(sql, [earlier, request])?;
    }
    Ok(())
}

/// Withholds a write because it was already sent in the form `sent`. `None` lets it be sent again.
fn withhold(db: &dyn Db, request: RequestId, sent: Option<&RequestSpec>) -> Result<()> {
    db.run("UPDATE requests SET sent_spec = ? WHERE id = ?", params![sent.map(AsJson), request])?;
    if sent.is_some() {
        db.run("DELETE FROM queue WHERE request = ? AND lease = 0", [request])?;
    }
    Ok(())
}

fn may_have_been_sent(db: &dyn Db, request: RequestId) -> Result<bool> {
    let sql = "SELECT 1 FROM requests WHERE id = ?1 AND (
        response NOTNULL OR failure NOTNULL OR sent_spec NOTNULL
        OR EXISTS (SELECT 1 FROM queue WHERE request = ?1 AND lease <> 0)
        OR EXISTS (SELECT 1 FROM history WHERE request = ?1 AND kind <> 'robots'
                   AND coalesce(reason, '') NOT IN ('throttled', 'connection')))";
    db.exists(sql, [request])
}

fn is_shared(db: &dyn Db, request: RequestId, item: ItemId) -> Result<bool> {
    let sql = "SELECT 1 FROM items WHERE request = ? AND seq <> ? AND NOT removed LIMIT 1";
    db.exists(sql, [request, item])
}
