//! The ids, ranks and outcomes of items, for both imported and discovered ones.

use forbear_common::error::Result;
use forbear_core::{Outcome, Reason};

use super::batch::each;
use super::db::{AsJson, Db, outcome_columns};
use crate::model::{Failed, RequestId};

/// The SQL assignments that make an item wait for its request.
pub const PENDING: &str = "state = 'pending', reason = NULL, detail = NULL, not_before = NULL";

/// Priorities are clamped to this, so that every required item ranks before every optional one.
const MAX_PRIORITY: i64 = 1 << 60;
const OPTIONAL_RANK_OFFSET: i64 = 3 * MAX_PRIORITY;

/// The length of a derived id, without its place.
pub const DERIVED_ID_BYTES: usize = 16;

/// The id of an item whose row gives none. `place` tells apart the rows that share an identity.
pub fn derived_id(identity: i64, place: u64) -> String {
    if place == 0 { format!("{identity:016x}") } else { format!("{identity:016x}-{}", place + 1) }
}

/// The lowest rank is sent first: required items before optional ones, and then by priority.
pub fn rank_of(required: bool, priority: i64) -> i64 {
    -priority.clamp(-MAX_PRIORITY, MAX_PRIORITY) + if required { 0 } else { OPTIONAL_RANK_OFFSET }
}

/// Gives each failure to every item that waits for its request.
pub fn fail(db: &dyn Db, failures: &[(RequestId, &Failed)]) -> Result<()> {
    set_outcomes(db, "request = ? AND state = 'pending' AND NOT removed AND awaited ISNULL", failures)?;

    // Invalid input is no result of a request, and the row or the settings may be mended.
    let is_open = |outcome: Outcome| outcome.state.resumes() || outcome.reason == Some(Reason::InvalidInput);
    // A withheld write keeps its earlier result, which applies again if the user undoes the edit.
    let sql = "UPDATE requests SET failure = iif(?1 AND response ISNULL, NULL, ?2), due = iif(?1, due, NULL)
               WHERE id = ?3 AND (sent_spec ISNULL OR failure ISNULL AND response ISNULL)";
    db.change_each(
        sql,
        each!(failures, |(request, failed)| [is_open(failed.outcome), AsJson(failed), request]),
    )
    .map(drop)
}

/// Gives each failure to the items that meet `condition`, whose one parameter is the id beside it.
pub fn set_outcomes(db: &dyn Db, condition: &str, failures: &[(i64, &Failed)]) -> Result<()> {
    let rows: Vec<_> =
        failures.iter().map(|(id, it)| (outcome_columns(it.outcome), &it.detail, id)).collect();
    db.change_each(
        &format!("UPDATE items SET state = ?, reason = ?, not_before = ?, detail = ? WHERE {condition}"),
        each!(rows, |((state, reason, not_before), detail, id)| [state, reason, not_before, detail, id]),
    )
    .map(drop)
}
