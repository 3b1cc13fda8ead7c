//! What items make of responses. A failure never erases or replaces an accepted document.

use forbear_core::Time;
use rusqlite::{Connection, params};

use super::bodies;
use super::columns::{Cached, Columns, Json, outcome_columns};
use crate::body::Body;
use crate::error::Result;
use crate::store::{Failed, Findings, Head, Refreshed, RequestId, ResponseId, Verdict};

/// Stores a response that has just arrived, and drops those that it makes useless.
pub fn take_new(
    db: &Connection,
    request: RequestId,
    (head, body): &(Head, Body),
    verdicts: &[Verdict],
    refreshed: &mut Refreshed,
) -> Result<()> {
    let last: Option<ResponseId> =
        db.first("SELECT response FROM requests WHERE id = ?", [request], |row| row.get(0))?.flatten();
    let response = bodies::insert(db, request, head, body)?;
    let mut replaced = Vec::from_iter(last);
    for verdict in verdicts {
        if last.is_some() && verdict.result.is_ok() {
            let sql =
                "SELECT id, sha256 = ? FROM responses WHERE id = (SELECT document FROM items WHERE seq = ?)";
            let found =
                db.first(sql, params![body.sha256, verdict.item], |row| Ok((row.get(0)?, row.get(1)?)))?;
            if let Some((document, is_same)) = found {
                replaced.push(document);
                *if is_same { &mut refreshed.unchanged } else { &mut refreshed.changed } += 1;
            }
        }
        apply(db, response, verdict)?;
    }
    db.run("UPDATE requests SET response = ?, failure = NULL WHERE id = ?", [response, request])?;
    replaced.into_iter().try_for_each(|old| drop_if_unused(db, old))
}

/// Takes verdicts on a stored response. A refresh that has failed since it arrived is still a failure.
pub fn take_again(
    db: &Connection,
    request: RequestId,
    response: ResponseId,
    verdicts: &[Verdict],
) -> Result<()> {
    let failed: Option<Failed> = db
        .first("SELECT failure FROM requests WHERE id = ?", [request], |row| row.optional_json("failure"))?
        .flatten();
    for verdict in verdicts {
        if apply(db, response, verdict)?
            && let Some(Failed { outcome, detail }) = failed.as_ref().filter(|_| verdict.result.is_ok())
        {
            let (state, reason, _) = outcome_columns(*outcome);
            db.run(
                "UPDATE items SET state = ?, reason = ?, detail = ? WHERE seq = ?",
                params![state, reason, detail, verdict.item],
            )?;
        }
    }
    Ok(())
}

/// Notes that a response still stands, and returns how many items that settles.
pub fn confirm(db: &Connection, request: RequestId, response: ResponseId, checked_at: Time) -> Result<u64> {
    db.run("UPDATE responses SET checked_at = ? WHERE id = ?", [checked_at.micros(), response])?;
    db.run("UPDATE requests SET failure = NULL WHERE id = ?", [request])?;
    let sql = "UPDATE items SET state = 'success' WHERE request = ? AND document = ? AND state = 'pending' AND usable";
    Ok(db.run(sql, [request, response])? as u64)
}

/// Returns false if the item's row has changed since it was judged.
fn apply(db: &Connection, response: ResponseId, verdict: &Verdict) -> Result<bool> {
    let Verdict { item, fingerprint, result, earlier } = verdict;
    let rows = match result {
        Ok(findings) => db.run(
            "UPDATE items SET state = 'success', document = ?, findings = ?, usable = 1
             WHERE seq = ? AND fingerprint = ? AND state = 'pending'",
            params![response, column(findings), item, fingerprint],
        )?,
        Err((reason, detail)) => {
            let outcome = reason.on_arrival();
            db.run(
                "UPDATE items SET state = ?1, reason = ?2, detail = ?3, usable = usable OR ?4, findings = iif(?4, ?5, findings)
                 WHERE seq = ?6 AND fingerprint = ?7 AND state = 'pending'",
                params![
                    outcome.state.name(),
                    reason.name(),
                    detail,
                    earlier.is_some(),
                    earlier.as_ref().and_then(column),
                    item,
                    fingerprint
                ],
            )?
        }
    };
    Ok(rows > 0)
}

fn column(findings: &Findings) -> Option<Json<&Findings>> {
    (*findings != Findings::default()).then_some(Json(findings))
}

fn drop_if_unused(db: &Connection, response: ResponseId) -> Result<()> {
    let sql = "SELECT 1 FROM responses WHERE id = ?1 AND NOT pinned
        AND NOT EXISTS (SELECT 1 FROM items WHERE items.request = responses.request AND document = ?1)";
    db.first(sql, [response], |_| Ok(()))?.map_or(Ok(()), |()| bodies::delete(db, response))
}
