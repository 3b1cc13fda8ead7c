//! The request of a new row, and what an edit does to the request of an old one.

use forbear_common::digest;
use forbear_common::error::Result;

use crate::model::request::RequestSpec;
use crate::model::{ItemId, RequestId};
use crate::store::sql::db::{Db, Json, params};

#[derive(Clone, Copy)]
pub struct Revision {
    pub request: RequestId,
    /// Whether what the item got is still the answer to its row.
    pub stands: bool,
}

/// A request's hash and its text, as they are stored.
pub fn encode(spec: &RequestSpec) -> (i64, String) {
    let text = serde_json::to_string(spec).unwrap_or_default();
    (digest::key([&text]), text)
}

/// Equal reads share a request. A write always gets its own.
pub fn find_or_add(db: &dyn Db, spec: &RequestSpec) -> Result<RequestId> {
    let (key, text) = encode(spec);
    let equal = if spec.is_write() { None } else { find(db, key, &text)? };
    match equal {
        Some(request) => Ok(request),
        None => db.insert("INSERT INTO requests (key, spec) VALUES (?, ?)", "id", params![key, text]),
    }
}

fn find(db: &dyn Db, key: i64, text: &str) -> Result<Option<RequestId>> {
    db.first("SELECT id FROM keyed_requests WHERE key = ? AND spec = ?", params![key, text], |row| row.get(0))
}

/// The request of an item that had `own` and whose row now says `spec`.
pub fn revise(
    db: &dyn Db,
    item: ItemId,
    own: RequestId,
    spec: &RequestSpec,
    is_certain: bool,
) -> Result<Revision> {
    let (old, sent): (RequestSpec, Option<RequestSpec>) =
        db.one("SELECT spec, sent_spec FROM requests WHERE id = ?", [own], |row| {
            Ok((row.json("spec")?, row.optional_json("sent_spec")?))
        })?;
    if old == *spec {
        return Ok(Revision { request: own, stands: true });
    }
    let is_as_good_as =
        |other: &RequestSpec| other == spec || is_certain && other.differs_only_in_credentials(spec);
    let (key, text) = encode(spec);
    let stands = if old.is_write() && spec.is_write() {
        let was_withheld = sent.is_some();
        let sent = if was_withheld { sent } else { may_have_been_sent(db, own)?.then_some(old) };
        let outdated = sent.filter(|sent| !is_as_good_as(sent));
        withhold(db, own, outdated.as_ref())?;
        !was_withheld && outdated.is_none()
    } else if is_as_good_as(&old) && !is_shared(db, own, item)? && find(db, key, &text)?.is_none() {
        true
    } else {
        return Ok(Revision { request: find_or_add(db, spec)?, stands: false });
    };
    db.run("UPDATE requests SET key = ?, spec = ? WHERE id = ?", params![key, text, own])?;
    Ok(Revision { request: own, stands })
}

/// Leaves a new write for a person if `earlier`, which it may repeat, has gone out.
pub fn withhold_if_sent(db: &dyn Db, request: RequestId, earlier: RequestId) -> Result<()> {
    if may_have_been_sent(db, earlier)? {
        let sql = "UPDATE requests SET sent_spec = (SELECT spec FROM requests WHERE id = ?) WHERE id = ?";
        db.run(sql, [earlier, request])?;
    }
    Ok(())
}

/// Keeps a write from going out because it did so as `sent`, or with `None` ceases to.
fn withhold(db: &dyn Db, request: RequestId, sent: Option<&RequestSpec>) -> Result<()> {
    db.run("UPDATE requests SET sent_spec = ? WHERE id = ?", params![sent.map(Json), request])?;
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
