//! Results going into the job.

use forbear_core::{Reason, State};
use rusqlite::{Connection, params};

use super::bodies;
use super::columns::{Cached, Json, outcome_columns};
use super::queue::Gains;
use crate::error::Result;
use crate::store::{Attempt, Change, Failed, LaneName, RequestId, ResponseId, Run, Verdict};

pub fn apply(db: &Connection, run: Run, changes: Vec<Change>) -> Result<Vec<LaneName>> {
    let mut gains = Gains::default();
    let (mut requests, mut throttled) = (0, 0);
    // Ending a lease is the fence: a result counts only if its run still held the request.
    let end_lease = |request| {
        db.run("DELETE FROM queue WHERE request = ? AND lease = ?", [request, run.id]).map(|rows| rows > 0)
    };
    for change in changes {
        match change {
            Change::Attempt(request, attempt) => {
                requests += 1;
                throttled += i64::from(attempt.reason == Some(Reason::Throttled));
                add_history(db, request, &attempt)?;
            }
            Change::Sending(request) => {
                db.run("UPDATE queue SET sending = 1 WHERE request = ?", [request])?;
            }
            Change::Fetched(request, fetched, verdicts) if end_lease(request)? => {
                let response = bodies::insert(db, &fetched.0, &fetched.1)?;
                judge(db, &mut gains, request, response, &verdicts, true)?;
            }
            Change::Judged(request, response, verdicts) if end_lease(request)? => {
                judge(db, &mut gains, request, response, &verdicts, false)?;
            }
            Change::Failed(request, failed) if end_lease(request)? => fail(db, request, &failed)?,
            Change::Unwanted(request) if end_lease(request)? => requeue_if_wanted(db, &mut gains, request)?,
            Change::Fetched(..) | Change::Judged(..) | Change::Failed(..) | Change::Unwanted(..) => {}
            Change::Moved(request, lane) => {
                let lane = gains.lane(db, &lane)?;
                db.run(
                    "UPDATE queue SET lane = ?, lease = 0 WHERE request = ? AND lease = ?",
                    [lane, request, run.id],
                )?;
                db.run("UPDATE items SET lane = ? WHERE request = ?", [lane, request])?;
            }
            Change::LaneStopped(lane, outcome) => {
                let (state, reason, not_before) = outcome_columns(outcome);
                db.run(
                    "INSERT INTO lanes (name, stopped_in, state, reason, not_before) VALUES (?1, ?2, ?3, ?4, ?5)
                     ON CONFLICT DO UPDATE SET stopped_in = ?2, state = ?3, reason = ?4, not_before = ?5",
                    params![lane, run.id, state, reason, not_before],
                )?;
            }
            Change::Held(hold) => {
                db.run(
                    "REPLACE INTO holds VALUES (?, ?, ?)",
                    params![hold.scope, hold.stated.micros(), hold.until.micros()],
                )?;
            }
        }
    }
    db.run(
        "UPDATE runs SET requests = requests + ?, throttled = throttled + ? WHERE id = ?",
        [requests, throttled, run.id],
    )?;
    Ok(gains.into_names())
}

fn add_history(db: &Connection, request: RequestId, attempt: &Attempt) -> Result<()> {
    db.run(
        "INSERT INTO history VALUES (?1, (SELECT coalesce(max(position), 0) + 1 FROM history WHERE request = ?1),
         ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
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
        ],
    )?;
    Ok(())
}

fn judge(
    db: &Connection,
    gains: &mut Gains,
    request: RequestId,
    response: ResponseId,
    verdicts: &[Verdict],
    is_new: bool,
) -> Result<()> {
    for Verdict { item, fingerprint, result } in verdicts {
        match result {
            Ok(evidence) => db.run(
                "UPDATE items SET state = 'success', document = ?, evidence = ?, usable = 1
                 WHERE seq = ? AND fingerprint = ? AND state = 'pending'",
                params![response, (!evidence.is_empty()).then_some(Json(evidence)), item, fingerprint],
            )?,
            // The document stays: a failure never replaces one that was accepted.
            Err((reason, detail)) => db.run(
                "UPDATE items SET state = ?, reason = ?, detail = ? WHERE seq = ? AND fingerprint = ? AND state = 'pending'",
                params![State::ContentInvalid.name(), reason.name(), detail, item, fingerprint],
            )?,
        };
    }
    if is_new {
        replace_response(db, request, response)?;
    }
    requeue_if_wanted(db, gains, request)
}

/// Makes `response` the request's last, and drops the one before unless it is some item's document.
fn replace_response(db: &Connection, request: RequestId, response: ResponseId) -> Result<()> {
    let unused = db.first(
        "SELECT response FROM requests WHERE id = ?1 AND response NOTNULL
         AND NOT EXISTS (SELECT 1 FROM items WHERE request = ?1 AND document = response)
         AND NOT (SELECT pinned FROM responses WHERE responses.id = response)",
        [request],
        |row| row.get(0),
    )?;
    db.run("UPDATE requests SET response = ?, failure = NULL WHERE id = ?", [response, request])?;
    unused.map_or(Ok(()), |unused| bodies::delete(db, unused))
}

/// Queues a request again for items that joined it, or changed, while it was leased.
fn requeue_if_wanted(db: &Connection, gains: &mut Gains, request: RequestId) -> Result<()> {
    let waiting = db.first(
        "SELECT lanes.name, rank FROM items CROSS JOIN lanes ON lanes.id = lane
         WHERE request = ? AND items.state = 'pending' AND NOT removed",
        [request],
        |row| Ok((row.get::<_, String>(0)?, row.get(1)?)),
    )?;
    let Some((lane, rank)) = waiting else { return Ok(()) };
    let lane = gains.lane(db, &lane)?;
    gains.enqueue(db, request, lane, rank)
}

/// Ends every item that waits for a request.
pub fn fail(db: &Connection, request: RequestId, failed: &Failed) -> Result<()> {
    let (state, reason, not_before) = outcome_columns(failed.outcome);
    db.run(
        "UPDATE items SET state = ?, reason = ?, not_before = ?, detail = ?
         WHERE request = ? AND state = 'pending' AND NOT removed",
        params![state, reason, not_before, failed.detail, request],
    )?;
    let stands = (!failed.outcome.state.resumes()).then_some(Json(failed));
    // A withheld write keeps the result that it had, for which undoing the edit asks.
    db.run(
        "UPDATE requests SET failure = ? WHERE id = ? AND (sent_spec ISNULL OR failure ISNULL)",
        params![stands, request],
    )?;
    Ok(())
}
