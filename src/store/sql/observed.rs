//! Stores the counts, readings and timeline of each scope.

use std::collections::BTreeMap;

use forbear_common::error::Result;
use forbear_core::health::QueueSize;
use forbear_core::{State, Time};

use super::batch::{chosen, each};
use super::db::{AsJson, Db, params};
use crate::model::LaneName;
use crate::model::gateway::PRICE_PREFIX;
use crate::observe::{Counts, LaneCount, Observation, Observed, Point, merge_down};
use crate::store::RunInfo;

/// Bounds the rows that a long job keeps for each scope. A longer timeline is merged down to half of this.
const MAX_POINTS: usize = 1024;

pub fn count_lanes(db: &dyn Db, lanes: &[LaneName]) -> Result<Vec<LaneCount>> {
    let mut counts = vec![LaneCount::default(); lanes.len()];
    let sql = "SELECT tallies.state, required, items FROM lanes CROSS JOIN tallies ON tallies.lane = lanes.id
               WHERE lanes.name = ? AND items > 0";
    db.query_each(sql, each!(lanes, |lane| [lane]), &mut |index, row| {
        let (state, items): (_, u64) = (row.named("state")?.unwrap_or(State::Pending), row.get("items")?);
        let LaneCount { queue: QueueSize { items: all, queued }, exhausted } = &mut counts[index];
        *all += items;
        match state {
            _ if state.resumes() => *queued += items,
            State::RetryExhausted | State::BudgetExhausted if row.get("required")? => *exhausted += items,
            _ => {}
        }
        Ok(())
    })?;
    Ok(counts)
}

/// Each scope may have one observation.
pub fn record(db: &dyn Db, run: RunInfo, all: &[Observation]) -> Result<()> {
    // Readings from before this run are deleted. Other workers that are running now keep theirs.
    db.change_each(
        "DELETE FROM readings WHERE scope = ?1 AND (run = ?2 OR taken <= (SELECT began FROM runs WHERE id = ?2))",
        each!(all, |it| [it.scope, run.id]),
    )?;
    db.insert_each(
        "INSERT INTO readings VALUES (?, ?, ?, ?)",
        each!(all, |it| [it.scope, run.id, it.reading.at, AsJson(&it.reading)]),
    )?;
    add_points(db, all.iter().flat_map(|it| it.points.iter().map(|point| (&*it.scope, point))).collect())?;
    let sql =
        format!("SELECT 1 WHERE coalesce((SELECT points FROM scopes WHERE name = ?), 0) + ? > {MAX_POINTS}");
    let full = db.first_each(&sql, each!(all, |it| [it.scope, it.points.len() as u64]), |_| Ok(()))?;
    // Workers share these rows, so they are locked as late as possible.
    db.insert_each(
        "INSERT INTO scopes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET
             attempts = scopes.attempts + excluded.attempts, throttled = scopes.throttled + excluded.throttled,
             failed = scopes.failed + excluded.failed, retries = scopes.retries + excluded.retries,
             completed = scopes.completed + excluded.completed, accepted = scopes.accepted + excluded.accepted,
             holds = scopes.holds + excluded.holds, waited_ms = scopes.waited_ms + excluded.waited_ms,
             accepted_at = coalesce(excluded.accepted_at, scopes.accepted_at), points = scopes.points + excluded.points",
        each!(all, |Observation { scope, counts, accepted_at, points, .. }| [
            scope,
            counts.attempts,
            counts.throttled,
            counts.failed,
            counts.retries,
            counts.completed,
            counts.accepted,
            counts.holds,
            counts.waited_ms,
            accepted_at,
            points.len() as u64
        ]),
    )?;
    for Observation { scope, .. } in chosen(all, full.iter().map(Option::is_some)) {
        let merged = timeline(db, scope, MAX_POINTS / 2)?;
        db.run("DELETE FROM points WHERE scope = ?", [scope])?;
        db.run("UPDATE scopes SET points = ? WHERE name = ?", params![merged.len() as u64, scope])?;
        add_points(db, merged.iter().map(|point| (&**scope, point)).collect())?;
    }
    Ok(())
}

fn add_points(db: &dyn Db, points: Vec<(&str, &Point)>) -> Result<()> {
    db.insert_each(
        "INSERT INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        each!(points, |(scope, Point { at, span, accepted, throttled, failed, pace, is_held })| [
            scope,
            at,
            *at + *span,
            accepted,
            throttled,
            failed,
            pace,
            is_held
        ]),
    )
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
        // Only a fleet leaves more than one reading, and a job may have very many scopes.
        let new = |scope: &String| Observed {
            scope: scope.clone(),
            counts,
            accepted_at,
            readings: Vec::with_capacity(1),
        };
        scopes.entry(row.get("name")?).or_insert_with_key(new).readings.push(row.json("reading")?);
        Ok(())
    })?;
    // The first release recorded a lane's price as if it were a scope.
    Ok(scopes.into_values().filter(|observed| !observed.scope.starts_with(PRICE_PREFIX)).collect())
}
