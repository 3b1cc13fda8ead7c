//! Stores the tokens and points that each run has used in each scope.
//!
//! The sums are rows of `readings`, under names that no scope has.

use std::collections::BTreeMap;

use forbear_common::error::Result;

use super::db::{AsJson, Db, params};
use crate::model::{Change, JobUsage, Used};
use crate::store::RunInfo;

/// No scope's name has a space.
const PREFIX: &str = "used ";

pub fn add(db: &dyn Db, run: RunInfo, changes: &[Change]) -> Result<()> {
    let mut sums = BTreeMap::<&str, Used>::new();
    for change in changes {
        if let Change::Used(scope, used) = change {
            *sums.entry(scope).or_default() += **used;
        }
    }
    for (scope, mut sum) in sums {
        let name = format!("{PREFIX}{scope}");
        let sql = "SELECT reading FROM readings WHERE scope = ? AND run = ?";
        sum += db.first(sql, params![name, run.id], |row| row.json("reading"))?.unwrap_or_default();
        db.run(
            "INSERT INTO readings VALUES (?1, ?2, 0, ?3) ON CONFLICT (scope, run) DO UPDATE SET reading = ?3",
            params![name, run.id, AsJson(&sum)],
        )?;
    }
    Ok(())
}

/// `own_runs` are those of this process. If there are none, the job's latest run stands for them.
pub fn totals(db: &dyn Db, own_runs: &[i64]) -> Result<JobUsage> {
    let mut usage = JobUsage::default();
    let sql =
        "SELECT scope, run, reading, (SELECT max(id) FROM runs) AS latest FROM readings WHERE scope LIKE ?";
    db.all(sql, [format!("{PREFIX}%")], |row| {
        let (name, run, used): (String, i64, Used) =
            (row.get("scope")?, row.get("run")?, row.json("reading")?);
        usage.total += used;
        *usage.scopes.entry(name.trim_start_matches(PREFIX).to_owned()).or_default() += used;
        if own_runs.contains(&run) || own_runs.is_empty() && run == row.get::<i64>("latest")? {
            usage.in_last_run += used;
        }
        Ok(())
    })?;
    Ok(usage)
}
