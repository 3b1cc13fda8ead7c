//! Results going into the job.

use std::time::Duration;

use forbear_common::error::Result;
use forbear_core::Reason;

use super::db::{Db, Json, outcome_columns, params};
use super::queue::Gains;
use super::{chains, verdicts};
use crate::model::{
    Change, Failed, HistoryEntry, ItemResult, LaneName, NextPage, ROBOTS, Refreshed, RequestId,
};
use crate::store::RunInfo;

pub fn apply(db: &dyn Db, run: RunInfo, changes: &[Change]) -> Result<Vec<LaneName>> {
    let mut gains = Gains::within(run);
    let (mut requests, mut throttled, mut refreshed) = (0, 0, Refreshed::default());
    // Ending a lease is the fence: a result counts only if its run still held the request.
    let end_lease = |request| {
        db.run("DELETE FROM queue WHERE request = ? AND lease = ?", [request, run.id]).map(|rows| rows > 0)
    };
    let mut credits = None;
    let (mut ended, holds) = (Vec::new(), db.all("SELECT scope FROM holds", (), |row| row.get(0))?);
    for change in changes {
        if let Change::Attempt(_, attempt) | Change::InternalAttempt(attempt) = change
            && attempt.kind != ROBOTS
        {
            lift_released_hold(db, &holds, attempt)?;
            requests += i64::from(attempt.kind != "render");
            credits = attempt.credits_used.map(|used| used + credits.unwrap_or(0.0)).or(credits);
            throttled += i64::from(attempt.reason == Some(Reason::Throttled));
        }
        if let Change::Fetched(request, ..) | Change::Validated(request, ..) | Change::Failed(request, _) =
            change
        {
            ended.push(*request);
        }
        match *change {
            Change::Attempt(request, ref attempt) => add_history(db, request, attempt, false)?,
            Change::Billing(request, ref attempt) => add_history(db, request, attempt, true)?,
            Change::InternalAttempt(_) => {}
            Change::Sending(request) | Change::Abandoned(request) => {
                let is_sending = matches!(change, Change::Sending(_));
                db.run(
                    "UPDATE queue SET sending = ? WHERE request = ? AND lease = ?",
                    params![is_sending, request, run.id],
                )?;
            }
            Change::Fetched(request, ref fetched, ref verdicts) if end_lease(request)? => {
                verdicts::take_new(db, &mut gains, request, fetched, verdicts, &mut refreshed)?;
                requeue_if_wanted(db, &mut gains, request)?;
            }
            Change::Validated(request, response, ref verdicts) if end_lease(request)? => {
                verdicts::take_again(db, run, &mut gains, request, response, verdicts)?;
                requeue_if_wanted(db, &mut gains, request)?;
            }
            Change::Unchanged(request, response, checked_at) if end_lease(request)? => {
                refreshed.unchanged += verdicts::confirm(db, request, response, checked_at)?;
                requeue_if_wanted(db, &mut gains, request)?;
            }
            Change::Failed(request, ref failed) if end_lease(request)? => fail(db, request, failed)?,
            Change::Unwanted(request) if end_lease(request)? => {
                db.run("UPDATE requests SET due = NULL WHERE id = ? AND due = 'refresh'", [request])?;
                requeue_if_wanted(db, &mut gains, request)?;
            }
            Change::Fetched(..)
            | Change::Validated(..)
            | Change::Unchanged(..)
            | Change::Failed(..)
            | Change::Unwanted(..) => {}
            Change::Moved(request, ref lane) => {
                let lane = gains.lane(db, lane)?;
                let sql = "UPDATE queue SET lane = ?, lease = 0 WHERE request = ? AND lease = ?";
                if db.run(sql, [lane, request, run.id])? > 0 {
                    db.run("UPDATE items SET lane = ? WHERE request = ?", [lane, request])?;
                }
            }
            Change::LaneStopped(ref lane, outcome) => {
                let (state, reason, not_before) = outcome_columns(outcome);
                let sql = "INSERT INTO lanes (name, stopped_in, state, reason, not_before)
                    VALUES (?1, ?2, ?3, ?4, ?5)
                    ON CONFLICT (name) DO UPDATE
                    SET stopped_in = ?2, state = ?3, reason = ?4, not_before = ?5";
                db.run(sql, params![lane, run.id, state, reason, not_before])?;
            }
            Change::Held(ref hold) => {
                db.run(
                    "INSERT INTO holds VALUES (?1, ?2, ?3)
                     ON CONFLICT (scope) DO UPDATE SET stated = ?2, until = ?3",
                    params![hold.scope, hold.stated.micros(), hold.until.micros()],
                )?;
            }
        }
    }
    chains::settle(db, &ended, &mut refreshed)?;
    db.run(
        "UPDATE runs SET requests = requests + ?1, throttled = throttled + ?2, changed = changed + ?3,
             unchanged = unchanged + ?4, credits = coalesce(credits + ?5, credits, ?5)
         WHERE id = ?6",
        params![requests, throttled, refreshed.changed, refreshed.unchanged, credits, run.id],
    )?;
    Ok(gains.into_names())
}

/// Whether applying a change can touch nothing that another worker's results do, but for a hold.
pub fn keeps_to_its_request(change: &Change) -> bool {
    match change {
        Change::Fetched(_, _, verdicts) | Change::Validated(_, _, verdicts) => {
            verdicts.iter().all(|ItemResult { discoveries: finds, .. }| {
                finds.items.is_empty() && matches!(finds.next_page, NextPage::NotPaginated)
            })
        }
        Change::Moved(..) | Change::LaneStopped(..) => false,
        _ => true,
    }
}

/// A request that left well inside a hold shows that a person has lifted it.
fn lift_released_hold(db: &dyn Db, holds: &[String], attempt: &HistoryEntry) -> Result<()> {
    if holds.contains(&attempt.scope) {
        let sent = attempt.observed_at.0 - Duration::from_millis(attempt.duration_ms.saturating_add(100));
        db.run("DELETE FROM holds WHERE scope = ? AND stated < ?", params![attempt.scope, sent.micros()])?;
    }
    Ok(())
}

fn add_history(db: &dyn Db, request: RequestId, attempt: &HistoryEntry, is_provisional: bool) -> Result<()> {
    if attempt.kind == "gateway" {
        db.run(
            "DELETE FROM history WHERE request = ? AND run = ? AND is_provisional",
            [request, attempt.run],
        )?;
    }
    db.run(
        "INSERT INTO history
         VALUES (?1, (SELECT coalesce(max(position), 0) + 1 FROM history WHERE request = ?1),
             ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            request,
            attempt.run,
            attempt.attempt,
            attempt.kind,
            attempt.observed_at.0.micros(),
            attempt.duration_ms,
            attempt.method,
            attempt.url,
            attempt.scope,
            attempt.http_status,
            attempt.target_status,
            attempt.reason.map(Reason::name),
            attempt.error_code,
            attempt.retryable,
            attempt.request_id,
            attempt.credits_used,
            attempt.retry_after_ms,
            attempt.delay_ms,
            Json(&attempt.headers),
            attempt.excerpt,
            attempt.is_billed,
            is_provisional,
        ],
    )?;
    Ok(())
}

/// Queues a request again for items that joined it, or changed, while it was leased.
fn requeue_if_wanted(db: &dyn Db, gains: &mut Gains, request: RequestId) -> Result<()> {
    let waiting = db.first(
        "SELECT lanes.name, rank FROM items CROSS JOIN lanes ON lanes.id = lane
         WHERE request = ? AND items.state = 'pending' AND NOT removed AND awaited ISNULL LIMIT 1",
        [request],
        |row| row.pair::<String, _>(),
    )?;
    let Some((lane, rank)) = waiting else { return Ok(()) };
    let lane = gains.lane(db, &lane)?;
    gains.enqueue(db, request, lane, rank)
}

/// Ends every item that waits for a request.
pub fn fail(db: &dyn Db, request: RequestId, failed: &Failed) -> Result<()> {
    let (state, reason, not_before) = outcome_columns(failed.outcome);
    db.run(
        "UPDATE items SET state = ?, reason = ?, not_before = ?, detail = ?
         WHERE request = ? AND state = 'pending' AND NOT removed AND awaited ISNULL",
        params![state, reason, not_before, failed.detail, request],
    )?;
    // A withheld write keeps the result that it had, for which undoing the edit asks.
    db.run(
        "UPDATE requests SET failure = iif(?1 AND response ISNULL, NULL, ?2), due = iif(?1, due, NULL)
         WHERE id = ?3 AND (sent_spec ISNULL OR failure ISNULL AND response ISNULL)",
        params![failed.outcome.state.resumes(), Json(failed), request],
    )?;
    Ok(())
}
