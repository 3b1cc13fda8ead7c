//! Stores the counts, readings and timeline of each scope.

use std::collections::BTreeMap;

use forbear_common::error::Result;
use forbear_core::health::QueueSize;
use forbear_core::{State, Time};

use super::db::{AsJson, Db, params};
use crate::model::gateway::PRICE_PREFIX;
use crate::observe::{Counts, LaneCount, Observation, Observed, Point, merge_down};
use crate::store::RunInfo;

/// Bounds the rows that a long job keeps for each scope. A longer timeline is merged down to half of this.
const MAX_POINTS: usize = 1024;

pub fn count_lane(db: &dyn Db, lane: &str) -> Result<LaneCount> {
    let mut count = LaneCount::default();
    let sql = "SELECT tallies.state, required, items FROM lanes CROSS JOIN tallies ON tallies.lane = lanes.id
               WHERE lanes.name = ? AND items > 0";
    db.all(sql, [lane], |row| {
        let (state, items): (_, u64) = (row.named("state")?.unwrap_or(State::Pending), row.get("items")?);
        let QueueSize { items: all, queued } = &mut count.queue;
        *all += items;
        match state {
            _ if state.resumes() => *queued += items,
            State::RetryExhausted | State::BudgetExhausted if row.get("required")? => {
                count.exhausted += items
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(count)
}

pub fn record(db: &dyn Db, run: RunInfo, observation: &Observation) -> Result<()> {
    let Observation { scope, counts, accepted_at, reading, points } = observation;
    let Counts { attempts, throttled, failed, retries, completed, accepted, holds, waited_ms } = counts;
    let stored_points: u64 = db.one_value(
        "INSERT INTO scopes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET
             attempts = scopes.attempts + ?2, throttled = scopes.throttled + ?3, failed = scopes.failed + ?4,
             retries = scopes.retries + ?5, completed = scopes.completed + ?6,
             accepted = scopes.accepted + ?7, holds = scopes.holds + ?8, waited_ms = scopes.waited_ms + ?9,
             accepted_at = coalesce(?10, scopes.accepted_at), points = scopes.points + ?11
         RETURNING points",
        params![
            scope,
            attempts,
            throttled,
            failed,
            retries,
            completed,
            accepted,
            holds,
            waited_ms,
            accepted_at,
            points.len() as u64
        ],
    )?;
    // Readings from before this run are deleted. Other workers that are running now keep theirs.
    db.run(
        "DELETE FROM readings
         WHERE scope = ?1 AND (run = ?2 OR taken <= (SELECT began FROM runs WHERE id = ?2))",
        params![scope, run.id],
    )?;
    db.run("INSERT INTO readings VALUES (?, ?, ?, ?)", params![scope, run.id, reading.at, AsJson(reading)])?;
    add_points(db, scope, points)?;
    if stored_points > MAX_POINTS as u64 {
        let merged = timeline(db, scope, MAX_POINTS / 2)?;
        db.run("DELETE FROM points WHERE scope = ?", [scope])?;
        db.run("UPDATE scopes SET points = ? WHERE name = ?", params![merged.len() as u64, scope])?;
        add_points(db, scope, &merged)?;
    }
    Ok(())
}

fn add_points(db: &dyn Db, scope: &str, points: &[Point]) -> Result<()> {
    for Point { at, span, accepted, throttled, failed, pace, is_held } in points {
        let values = params![scope, at, *at + *span, accepted, throttled, failed, pace, is_held];
        db.run("INSERT INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)?;
    }
    Ok(())
}

pub fn timeline(db: &dyn Db, scope: &str, max_points: usize) -> Result<Vec<Point>> {
    let points = db.all("SELECT * FROM points WHERE scope = ? ORDER BY began", [scope], |row| {
        let at = row.get("began")?;
        let span = row.get::<Time>("ended")?.since(at);
        Ok(Point {
            at,
            span,
            accepted: row.get("accepted")?,
            throttled: row.get("throttled")?,
            failed: row.get("failed")?,
            pace: row.get("pace")?,
            is_held: row.get("is_held")?,
        })
    })?;
    Ok(merge_down(&points, max_points))
}

pub fn all(db: &dyn Db) -> Result<Vec<Observed>> {
    let mut scopes = BTreeMap::<String, Observed>::new();
    db.all("SELECT scopes.*, reading FROM scopes CROSS JOIN readings ON scope = name", (), |row| {
        let counts = Counts {
            attempts: row.get("attempts")?,
            throttled: row.get("throttled")?,
            failed: row.get("failed")?,
            retries: row.get("retries")?,
            completed: row.get("completed")?,
            accepted: row.get("accepted")?,
            holds: row.get("holds")?,
            waited_ms: row.get("waited_ms")?,
        };
        let accepted_at = row.get("accepted_at")?;
        let new =
            |scope: &String| Observed { scope: scope.clone(), counts, accepted_at, readings: Vec::new() };
        scopes.entry(row.get("name")?).or_insert_with_key(new).readings.push(row.json("reading")?);
        Ok(())
    })?;
    // The first release recorded a lane's price as if it were a scope.
    Ok(scopes.into_values().filter(|observed| !observed.scope.starts_with(PRICE_PREFIX)).collect())
}
