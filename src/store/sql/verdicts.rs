//! What items make of responses. A failure never erases or replaces an accepted document.

use forbear_common::error::Result;
use forbear_core::{Outcome, Time};

use super::db::{Db, Json, outcome_columns, params};
use super::found::{self, Parent};
use super::queue::Gains;
use super::{bodies, chains};
use crate::model::body::Body;
use crate::model::{
    Discoveries, Failed, Findings, ItemId, ItemResult, NextPage, Refreshed, RequestId, ResponseHead,
    ResponseId,
};
use crate::store::{RunInfo, SendFilter};

/// Stores a response that has just arrived, and drops those that it makes useless.
pub fn take_new(
    db: &dyn Db,
    gains: &mut Gains,
    request: RequestId,
    (head, body): &(ResponseHead, Body),
    verdicts: &[ItemResult],
    refreshed: &mut Refreshed,
) -> Result<()> {
    let last: Option<ResponseId> =
        db.first("SELECT response FROM requests WHERE id = ?", [request], |row| row.get(0))?.flatten();
    let response = bodies::insert(db, request, head, body)?;
    let mut replaced = Vec::from_iter(last);
    for verdict in verdicts {
        if let Some(findings) = restarts_a_chain(db, verdict)? {
            chains::begin_anew(db, verdict.item, response, findings.clone())?;
            add_finds(db, gains, verdict, true)?;
            continue;
        }
        if last.is_some()
            && verdict.result.is_ok()
            && let Some((document, is_same)) = compare(db, verdict.item, response)?
        {
            replaced.push(document);
            refreshed.count(is_same);
            replaced.extend(
                db.first("SELECT spare FROM items WHERE seq = ?", [verdict.item], |row| {
                    row.get::<Option<ResponseId>>(0)
                })?
                .flatten(),
            );
        }
        if apply(db, response, verdict, true)? {
            add_finds(db, gains, verdict, false)?;
        }
    }
    db.run("UPDATE requests SET response = ?, failure = NULL, due = NULL WHERE id = ?", [response, request])?;
    replaced.into_iter().try_for_each(|old| drop_if_unused(db, old))
}

/// An item's document, and whether `response` has the same body.
pub fn compare(db: &dyn Db, item: ItemId, response: ResponseId) -> Result<Option<(ResponseId, bool)>> {
    let sql = "SELECT id, sha256 = (SELECT sha256 FROM responses WHERE id = ?)
        FROM responses WHERE id = (SELECT document FROM items WHERE seq = ?)";
    db.first(sql, [response, item], |row| row.pair())
}

fn restarts_a_chain<'a>(db: &dyn Db, verdict: &'a ItemResult) -> Result<Option<&'a Findings>> {
    let is_paginated = !matches!(verdict.discoveries.next_page, NextPage::NotPaginated);
    Ok(if is_paginated && chains::has_pages(db, verdict.item)? { verdict.result.as_ref().ok() } else { None })
}

fn add_finds(db: &dyn Db, gains: &mut Gains, verdict: &ItemResult, is_staged: bool) -> Result<()> {
    let Discoveries { items, next_page: sequel } = &verdict.discoveries;
    if items.is_empty() && !matches!(sequel, NextPage::Next(_)) {
        return Ok(());
    }
    let parent = Parent::of(db, verdict.item)?;
    if let NextPage::Next(next) = sequel {
        chains::extend(db, gains, &parent, next, is_staged || parent.is_staged)?;
    }
    items.iter().try_for_each(|item| found::add(db, gains, &parent, item))
}

/// Takes verdicts on a stored response. They say what is usable, but undo no failure that came after
/// it, and settle no request that is due.
pub fn take_again(
    db: &dyn Db,
    run: RunInfo,
    gains: &mut Gains,
    request: RequestId,
    response: ResponseId,
    verdicts: &[ItemResult],
) -> Result<()> {
    let (failed, is_due): (Option<Failed>, bool) =
        db.one("SELECT failure, due NOTNULL FROM requests WHERE id = ?", [request], |row| {
            Ok((row.optional_json("failure")?, row.get(1)?))
        })?;
    let standing = match failed {
        Some(failed) if !is_due || (run.sends == SendFilter::None && failed.outcome.state.resumes()) => {
            Some(failed)
        }
        _ => is_due.then_some(Failed { outcome: Outcome::PENDING, detail: None }),
    };
    for verdict in verdicts {
        if !apply(db, response, verdict, false)? {
            continue;
        }
        add_finds(db, gains, verdict, false)?;
        if let Some(Failed { outcome, detail }) =
            standing.as_ref().filter(|_| is_due || verdict.result.is_ok())
        {
            let (state, reason, not_before) = outcome_columns(*outcome);
            db.run(
                "UPDATE items SET state = ?, reason = ?, not_before = ?, detail = ? WHERE seq = ?",
                params![state, reason, not_before, detail, verdict.item],
            )?;
        }
    }
    Ok(())
}

/// Notes that a response still stands, and returns how many items that settles.
pub fn confirm(db: &dyn Db, request: RequestId, response: ResponseId, checked_at: Time) -> Result<u64> {
    db.run("UPDATE responses SET checked_at = ? WHERE id = ?", [checked_at.micros(), response])?;
    db.run("UPDATE requests SET failure = NULL, due = NULL WHERE id = ?", [request])?;
    let sql = "UPDATE items SET state = 'success'
        WHERE request = ? AND document = ? AND state = 'pending' AND usable";
    db.run(sql, [request, response])
}

/// Returns false if the item's row has changed since it was judged.
fn apply(db: &dyn Db, response: ResponseId, verdict: &ItemResult, is_new: bool) -> Result<bool> {
    let ItemResult { item, fingerprint, result, earlier, .. } = verdict;
    let rows = match result {
        Ok(findings) => db.run(
            "UPDATE items SET state = 'success', document = ?1, findings = ?2, usable = TRUE,
                 spare = CASE WHEN ?3 THEN NULL WHEN document = ?1 THEN spare ELSE document END
             WHERE seq = ?4 AND fingerprint = ?5 AND state = 'pending'",
            params![response, column(findings), is_new, item, fingerprint],
        )?,
        Err((reason, detail)) => {
            let outcome = reason.on_arrival();
            db.run(
                "UPDATE items SET state = ?1, reason = ?2, detail = ?3, usable = usable OR ?4,
                     findings = iif(?4, ?5, findings), document = iif(?4 AND document = ?8, spare, document)
                 WHERE seq = ?6 AND fingerprint = ?7 AND state = 'pending'",
                params![
                    outcome.state.name(),
                    reason.name(),
                    detail,
                    earlier.is_some(),
                    earlier.as_ref().and_then(column),
                    item,
                    fingerprint,
                    response
                ],
            )?
        }
    };
    Ok(rows > 0)
}

fn column(findings: &Findings) -> Option<Json<&Findings>> {
    (*findings != Findings::default()).then_some(Json(findings))
}

pub fn drop_if_unused(db: &dyn Db, response: ResponseId) -> Result<()> {
    let sql = "SELECT 1 FROM responses WHERE id = ?1 AND NOT pinned AND NOT EXISTS (
        SELECT 1 FROM items WHERE items.request = responses.request AND ?1 IN (document, spare))";
    if db.exists(sql, [response])? { bodies::delete(db, response) } else { Ok(()) }
}
