//! The pages of a paginated input. Each commits together with its successor.
//!
//! When the first page is fetched again, the new pages are staged out of sight, and the input awaits
//! them with its old document. They replace the old chain only once the last of them is in.

use forbear_common::digest;
use forbear_common::error::Result;
use forbear_core::{Outcome, Reason, State};
use serde::{Deserialize, Serialize};

use super::db::{Db, Json, outcome_columns, params};
use super::found::{self, FOUND, Parent};
use super::queue::Gains;
use super::{bodies, commit, import, verdicts};
use crate::model::{Failed, Findings, FoundItem, ItemId, Refreshed, RequestId, ResponseId};

/// The pages of the root `?1` that are staged, or with `?2` false those that are not.
const PAGES: &str = "items INDEXED BY pages_in_order WHERE pass = ?1 AND staged = ?2 AND page NOTNULL";

/// A first page that waits for the rest of its chain.
#[derive(Serialize, Deserialize)]
struct Awaited {
    response: ResponseId,
    findings: Findings,
}

pub fn has_pages(db: &dyn Db, root: ItemId) -> Result<bool> {
    db.exists(&format!("SELECT 1 FROM {PAGES} LIMIT 1"), params![root, false])
}

/// Begins a new chain beside the one that `root` has.
pub fn begin_anew(db: &dyn Db, root: ItemId, response: ResponseId, findings: Findings) -> Result<()> {
    discard(db, root, true)?;
    db.run(
        "UPDATE items SET awaited = ? WHERE seq = ?",
        params![Json(Awaited { response, findings }), root],
    )?;
    Ok(())
}

/// Adds the page after `parent`, unless it has one already.
pub fn extend(
    db: &dyn Db,
    gains: &mut Gains,
    parent: &Parent,
    next: &FoundItem,
    is_staged: bool,
) -> Result<()> {
    let Ok((spec, _)) = &next.row.request else { return Ok(()) };
    let (root, number) = (parent.root, next.provenance.depth);
    if db.exists(&format!("SELECT 1 FROM {PAGES} AND page = ?3"), params![root, is_staged, number])? {
        return Ok(());
    }
    let (key, text) = import::encode(spec);
    let (root_id, is_first_page): (String, bool) = db.one(
        "SELECT items.id, requests.key = ? FROM items JOIN requests ON requests.id = request WHERE seq = ?",
        [key, root],
        |row| row.pair(),
    )?;
    let sql = "SELECT 1 FROM items INDEXED BY pages_by_request
        WHERE pass = ? AND staged = ? AND page NOTNULL AND fingerprint = ?";
    let is_repeat = is_first_page || db.exists(sql, params![root, is_staged, next.row.fingerprint])?;
    let is_stuck = parent.seq != root && repeats_the_page_before(db, parent)?;

    // With no key, no other item shares the request, so each chain is really fetched.
    let request = db.insert("INSERT INTO requests (key, spec) VALUES (0, ?)", "id", params![text])?;
    found::insert(db, gains, parent, next, &page_id(db, &root_id, number)?, request, is_staged)?;
    if is_repeat || is_stuck {
        let detail = if is_repeat {
            "the page before points to one that the chain has had already"
        } else {
            "the last two pages were the same, so the server does not seem to move on"
        };
        let outcome = Outcome::new(State::NeedsReview, Reason::PaginationStalled);
        db.run("DELETE FROM queue WHERE request = ?", [request])?;
        commit::fail(db, request, &Failed { outcome, detail: Some(detail.to_owned()) })?;
    }
    Ok(())
}

/// An input may have taken the usual id for itself.
fn page_id(db: &dyn Db, root_id: &str, pages_before: u32) -> Result<String> {
    let sql = "SELECT 1 FROM keyed_items WHERE key = ? AND id = ? AND +input <> ?";
    let mut id = format!("{root_id}~{}", u64::from(pages_before) + 1);
    while db.exists(sql, params![digest::key([&id]), id, FOUND])? {
        id.push('~');
    }
    Ok(id)
}

/// By their bytes. A page's `Shape` sees repeated objects sooner, but only in JSON.
fn repeats_the_page_before(db: &dyn Db, page: &Parent) -> Result<bool> {
    let hashes = hashes(db, page.root, page.is_staged, 2)?;
    Ok(matches!(&hashes[..], [last, before] if last == before))
}

/// Of the last pages that have documents, the last first.
fn hashes(db: &dyn Db, root: ItemId, is_staged: bool, most: i64) -> Result<Vec<Vec<u8>>> {
    let sql = format!(
        "SELECT (SELECT sha256 FROM responses WHERE id = document)
         FROM {PAGES} AND document NOTNULL ORDER BY page DESC LIMIT ?3"
    );
    db.all(&sql, params![root, is_staged, most], |row| row.get(0))
}

/// Ends the wait of any input whose staged chain one of `requests` has finished or broken.
pub fn settle(db: &dyn Db, requests: &[RequestId], refreshed: &mut Refreshed) -> Result<()> {
    if !db.exists("SELECT 1 FROM items INDEXED BY items_awaiting WHERE awaited NOTNULL LIMIT 1", ())? {
        return Ok(());
    }
    for &request in requests {
        let sql =
            "SELECT iif(input = ?, pass, seq) FROM items WHERE request = ? AND (staged OR awaited NOTNULL)";
        for root in db.all(sql, [FOUND, request], |row| row.get(0))? {
            settle_root(db, root, refreshed)?;
        }
    }
    Ok(())
}

fn settle_root(db: &dyn Db, root: ItemId, refreshed: &mut Refreshed) -> Result<()> {
    let awaited =
        db.first("SELECT awaited FROM items WHERE seq = ?", [root], |row| row.optional_json("awaited"))?;
    let Some(awaited) = awaited.flatten() else { return discard(db, root, true) };
    let last =
        db.first(&format!("SELECT * FROM {PAGES} ORDER BY page DESC LIMIT 1"), params![root, true], |row| {
            let (number, detail) = (row.get::<u64>("page")? + 1, row.get::<Option<String>>("detail")?);
            let detail = format!(
                "the refresh stopped at page {number}{}",
                detail.map(|why| format!(": {why}")).unwrap_or_default()
            );
            Ok(Failed { outcome: row.outcome()?, detail: Some(detail) })
        })?;
    match last {
        Some(last) if last.outcome == Outcome::PENDING => Ok(()),
        Some(last) if last.outcome != Outcome::SUCCESS => break_off(db, root, &awaited, &last),
        _ => replace(db, root, &awaited, refreshed),
    }
}

fn break_off(db: &dyn Db, root: ItemId, awaited: &Awaited, failed: &Failed) -> Result<()> {
    let (state, reason, not_before) = outcome_columns(failed.outcome);
    let goes_on = failed.outcome.state.resumes();
    db.run(
        "UPDATE items SET state = ?, reason = ?, not_before = ?, detail = ?, awaited = iif(?, awaited, NULL)
         WHERE seq = ?",
        params![state, reason, not_before, failed.detail, goes_on, root],
    )?;
    if goes_on {
        return Ok(());
    }
    // A first page without its chain must not be taken up by a later judgement.
    db.run(
        "UPDATE requests SET failure = ?1,
             response = (SELECT id FROM responses WHERE id = items.document AND request = items.request)
         FROM items WHERE seq = ?2 AND requests.id = items.request",
        params![Json(failed), root],
    )?;
    verdicts::drop_if_unused(db, awaited.response)?;
    discard(db, root, true)
}

fn replace(db: &dyn Db, root: ItemId, awaited: &Awaited, refreshed: &mut Refreshed) -> Result<()> {
    let old = verdicts::compare(db, root, awaited.response)?;
    let is_same = old.is_some_and(|(_, is_same)| is_same)
        && hashes(db, root, true, i64::MAX)? == hashes(db, root, false, i64::MAX)?;
    refreshed.count(is_same);
    discard(db, root, false)?;
    db.run(
        &format!("UPDATE items SET staged = FALSE WHERE seq IN (SELECT seq FROM {PAGES})"),
        params![root, true],
    )?;
    db.run(
        "UPDATE items SET state = 'success', reason = NULL, detail = NULL, not_before = NULL, awaited = NULL,
             document = ?, findings = ?, usable = TRUE
         WHERE seq = ?",
        params![awaited.response, Json(&awaited.findings), root],
    )?;
    old.map_or(Ok(()), |(document, _)| verdicts::drop_if_unused(db, document))
}

fn discard(db: &dyn Db, root: ItemId, is_staged: bool) -> Result<()> {
    let sql = format!("DELETE FROM items WHERE seq IN (SELECT seq FROM {PAGES}) RETURNING request, document");
    for (request, document) in
        db.all(&sql, params![root, is_staged], |row| row.pair::<RequestId, Option<_>>())?
    {
        let last =
            db.first("SELECT response FROM requests WHERE id = ?", [request], |row| row.get(0))?.flatten();
        [document, last].into_iter().flatten().try_for_each(|response| bodies::delete(db, response))?;
        db.run("DELETE FROM queue WHERE request = ?", [request])?;
        db.run("DELETE FROM history WHERE request = ?", [request])?;
        // The row stays so that its id is not used again, as the request may be in flight.
        db.run("UPDATE requests SET spec = '', response = NULL, failure = NULL WHERE id = ?", [request])?;
    }
    Ok(())
}
