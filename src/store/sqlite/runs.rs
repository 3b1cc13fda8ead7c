//! The beginning and the end of a run.

use forbear_core::{Outcome, Reason, State, Time};
use rusqlite::{Connection, params};

use super::columns::{Cached, Columns, Json, outcome_columns};
use super::commit;
use crate::error::Result;
use crate::settings::Memory;
use crate::store::{Aim, Failed, Reach, Run, RunPlan, Selection};

pub fn memory(db: &Connection) -> Result<Memory> {
    Ok(db
        .first("SELECT settings FROM runs ORDER BY id DESC", [], |row| row.json("settings"))?
        .unwrap_or_default())
}

pub fn begin(db: &Connection, plan: &RunPlan) -> Result<Run> {
    let last_rules =
        db.first("SELECT rules_fingerprint FROM runs ORDER BY id DESC", [], |row| row.get::<_, i64>(0))?;
    db.run(
        "INSERT INTO runs (began, settings, rules_fingerprint) VALUES (?, ?, ?)",
        params![plan.now.micros(), Json(&plan.memory), plan.rules_fingerprint],
    )?;
    let reach = match plan.aim {
        Aim::Resume { .. } => Reach::All,
        Aim::Retry(_) | Aim::Refresh { .. } => Reach::Selected,
        Aim::Check => Reach::None,
    };
    let run = Run { id: db.last_insert_rowid(), reach };
    db.run("DELETE FROM holds WHERE until < ?", [plan.now.micros()])?;
    settle_cut_writes(db)?;
    let rules_changed = last_rules.is_some_and(|last| last != plan.rules_fingerprint);
    match &plan.aim {
        Aim::Resume { checked_before } => {
            resume(db)?;
            select_for_refresh(db, 0, *checked_before)?;
        }
        Aim::Retry(selection) => select_for_retry(db, run, selection)?,
        Aim::Refresh { checked_before } => select_for_refresh(db, -run.id, *checked_before)?,
        Aim::Check => {}
    }
    if rules_changed || matches!(plan.aim, Aim::Check) {
        judge_again(db)?;
    }
    Ok(run)
}

fn settle_cut_writes(db: &Connection) -> Result<()> {
    let failed = Failed {
        outcome: Outcome::new(State::NeedsReview, Reason::UnknownOutcome),
        detail: Some("forbear was killed while this write was on its way".to_owned()),
    };
    for request in db.all("DELETE FROM queue WHERE sending RETURNING request", [], |row| row.get(0))? {
        commit::fail(db, request, &failed)?;
    }
    Ok(())
}

fn resume(db: &Connection) -> Result<()> {
    let unfinished =
        "state NOT IN ('success', 'pending') AND state IN ('deferred', 'cancelled') AND NOT removed";
    let (queued, item) = (last_failure("queue"), last_failure("items"));
    db.execute_batch(&format!(
        "UPDATE lanes SET state = NULL, reason = NULL, not_before = NULL WHERE state NOTNULL;
         UPDATE queue SET turn = 0, lease = 0, tried = max(tried, {queued}) WHERE lease <> 0 OR turn <> 0;
         INSERT INTO queue (request, lane, tried, rank)
             SELECT request, lane, {item}, rank FROM items WHERE {unfinished} AND awaited ISNULL
             ON CONFLICT DO UPDATE SET lane = excluded.lane;
         UPDATE items SET {PENDING} WHERE {unfinished};"
    ))?;
    Ok(())
}

/// When an attempt last failed for the request of a row of `table`, or 0.
fn last_failure(table: &str) -> String {
    format!(
        "(SELECT coalesce(max(observed_at), 0) FROM history WHERE request = {table}.request AND history.reason NOTNULL)"
    )
}

fn select_for_retry(db: &Connection, run: Run, selection: &Selection) -> Result<()> {
    let selected = "request NOTNULL AND awaited ISNULL AND seq IN (
        SELECT seq FROM records
        WHERE (?1 = '[]' OR state IN (SELECT value FROM json_each(?1)))
          AND (?2 = '[]' OR reason IN (SELECT value FROM json_each(?2))))";
    let (states, reasons) = (Json(&selection.states), Json(&selection.reasons));
    db.execute(
        &format!(
            "INSERT INTO queue (request, lane, tried, rank, turn)
             SELECT request, lane, {}, rank, ?3 FROM items WHERE {selected}
             ON CONFLICT DO UPDATE SET lane = excluded.lane, tried = excluded.tried, turn = excluded.turn",
            last_failure("items"),
        ),
        params![states, reasons, -run.id],
    )?;
    db.run(
        "UPDATE requests SET due = 'retry' WHERE id IN (SELECT request FROM queue WHERE turn = ?)",
        [-run.id],
    )?;
    // A retry is the user's word that an edited write may go out. The old answer is not its answer.
    db.run(
        "UPDATE requests SET sent_spec = NULL, response = NULL, failure = NULL
         WHERE id IN (SELECT request FROM queue WHERE turn = ?) AND sent_spec NOTNULL",
        [-run.id],
    )?;
    db.execute(&format!("UPDATE items SET {PENDING} WHERE {selected}"), params![states, reasons])?;
    Ok(())
}

fn select_for_refresh(db: &Connection, turn: i64, checked_before: Time) -> Result<()> {
    let due = "responses CROSS JOIN items ON items.request = responses.request AND document = responses.id
        WHERE checked_at < ?1 AND NOT removed AND page ISNULL AND awaited ISNULL";
    // A refresh of a chain that was cut off goes on from its last page.
    let cut_off = "seq IN (
        SELECT page.seq FROM items AS root INDEXED BY items_awaiting CROSS JOIN items AS page
        WHERE root.awaited NOTNULL AND page.pass = root.seq AND page.staged = 1 AND page.page NOTNULL
          AND page.state <> 'success' AND NOT root.removed)";
    db.execute_batch(&format!(
        "INSERT INTO queue (request, lane, rank, turn) SELECT request, lane, rank, {turn} FROM items WHERE {cut_off}
             ON CONFLICT DO UPDATE SET turn = excluded.turn;
         UPDATE items SET {PENDING} WHERE {cut_off};
         UPDATE items SET {PENDING} WHERE awaited NOTNULL;"
    ))?;
    db.execute(
        &format!(
            "INSERT INTO queue (request, lane, rank, tried, turn)
             SELECT items.request, lane, rank, checked_at, ?2 FROM {due}
             ON CONFLICT DO UPDATE SET lane = excluded.lane, turn = excluded.turn"
        ),
        [checked_before.micros(), turn],
    )?;
    // Items that rejected the last answer get to judge the next.
    let requests = format!("(SELECT items.request FROM {due})");
    for update in [
        format!("UPDATE requests SET due = 'refresh' WHERE id IN {requests}"),
        format!("UPDATE items SET {PENDING} WHERE request IN {requests} AND NOT removed"),
    ] {
        db.execute(&update, [checked_before.micros()])?;
    }
    Ok(())
}

/// Has each stored response judged again, under the current rules. One that is due is sent after that.
fn judge_again(db: &Connection) -> Result<()> {
    let answered = "awaited ISNULL AND request IN (SELECT id FROM requests WHERE response NOTNULL)";
    db.execute_batch(&format!(
        "INSERT INTO queue (request, lane, rank) SELECT request, 0, rank FROM items WHERE {answered}
             ON CONFLICT DO UPDATE SET lane = 0;
         UPDATE items SET {PENDING}, usable = 0 WHERE {answered};"
    ))?;
    Ok(())
}

/// Assignments that make an item wait for its request.
pub const PENDING: &str = "state = 'pending', reason = NULL, detail = NULL, not_before = NULL";

pub fn end(db: &Connection, run: Run, now: Time, stop: Option<Outcome>) -> Result<()> {
    db.run("UPDATE runs SET ended = ? WHERE id = ?", [now.micros(), run.id])?;
    if let Some((state, reason, not_before)) = stop.map(outcome_columns) {
        // A retry speaks only for the lanes in which it left something of its own.
        db.run(
            "UPDATE lanes SET stopped_in = ?1, state = ?2, reason = ?3, not_before = ?4
             WHERE state ISNULL
                OR stopped_in <> ?1 AND EXISTS (SELECT 1 FROM queue WHERE lane = lanes.id AND turn = -?1)",
            params![run.id, state, reason, not_before],
        )?;
    }
    Ok(())
}
