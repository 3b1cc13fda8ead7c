//! The queue: putting requests in lanes, and leasing them out.

use std::collections::HashMap;

use forbear_common::error::Result;
use forbear_core::{Outcome, Reason, State};

use super::bodies;
use super::db::{Columns, Db, Json, params};
use crate::model::{
    ClaimedRequest, Failed, LaneName, RequestId, ResponseId, STORED_LANE, StoredResult, WaitingItem,
};
use crate::store::{RunInfo, SendFilter};

/// How many attempts have failed for a request in the queue, since the last that did not.
const FAILURES: &str = "SELECT count(reason) FROM history
    WHERE history.request = queue.request AND position > (
        SELECT coalesce(max(position), 0) FROM history AS good
        WHERE good.request = queue.request AND reason ISNULL AND http_status IN (200, 304))";

/// The lanes to which one transaction adds work.
#[derive(Default)]
pub struct Gains {
    lanes: HashMap<LaneName, i64>,
    turn: i64,
}

impl Gains {
    /// For work that `run`'s own results bring, which even a retry or a refresh goes on to do.
    pub fn within(run: RunInfo) -> Gains {
        Gains { turn: if run.sends == SendFilter::Selected { -run.id } else { 0 }, ..Gains::default() }
    }

    /// The id of a lane, which is made if it is new.
    pub fn lane(&mut self, db: &dyn Db, name: &str) -> Result<i64> {
        if let Some(&id) = self.lanes.get(name) {
            return Ok(id);
        }
        let id = match db.first("SELECT id FROM lanes WHERE name = ?", [name], |row| row.get(0))? {
            Some(id) => id,
            None => db.insert("INSERT INTO lanes (name) VALUES (?)", "id", params![name])?,
        };
        self.lanes.insert(name.into(), id);
        Ok(id)
    }

    /// Queues a request for an item that has begun to wait for it. It is sent only if it has no result.
    pub fn enqueue(&mut self, db: &dyn Db, request: RequestId, lane: i64, rank: i64) -> Result<()> {
        let sql = "SELECT 1 FROM requests
            WHERE id = ? AND due ISNULL AND (response NOTNULL OR failure NOTNULL OR sent_spec NOTNULL)";
        let has_result = db.exists(sql, [request])?;
        let lane = if has_result { self.lane(db, STORED_LANE)? } else { lane };
        db.run(
            "INSERT INTO queue (request, lane, rank, turn) VALUES (?, ?, ?, ?)
             ON CONFLICT (request) DO UPDATE SET rank = excluded.rank WHERE excluded.rank < queue.rank",
            [request, lane, rank, self.turn],
        )?;
        Ok(())
    }

    /// In the order in which the lanes were made, which is that of the input.
    pub fn into_names(self) -> Vec<LaneName> {
        let mut lanes: Vec<_> = self.lanes.into_iter().collect();
        lanes.sort_by_key(|(_, id)| *id);
        lanes.into_iter().map(|(name, _)| name).collect()
    }
}

pub fn lanes(db: &dyn Db) -> Result<Vec<LaneName>> {
    let sql = "SELECT name FROM lanes WHERE EXISTS (SELECT 1 FROM queue WHERE lane = lanes.id) ORDER BY id";
    db.all(sql, (), |row| row.get(0))
}

/// The last `turn` in the queue that a run sends.
pub fn last_turn(run: RunInfo) -> i64 {
    if run.sends == SendFilter::All { 0 } else { -run.id }
}

pub fn claim(db: &dyn Db, run: RunInfo, lane: &str, most: u32) -> Result<Vec<ClaimedRequest>> {
    let last_turn = if lane == STORED_LANE { 0 } else { last_turn(run) };
    let sql = format!(
        "SELECT request, spec, response, failure, sent_spec NOTNULL AS is_withheld,
             due IS NOT DISTINCT FROM 'refresh' AS is_refresh, iif(tried = 0, 0, ({FAILURES})) AS failures
         FROM queue CROSS JOIN requests ON requests.id = request
         WHERE lane = (SELECT id FROM lanes WHERE name = ?) AND turn <= ? AND lease = 0
         ORDER BY turn, rank, tried, request LIMIT ? {}",
        db.claiming()
    );
    let claims =
        db.all(&sql, params![lane, last_turn, most], |row| claim_of(db, row, lane == STORED_LANE))?;
    if !claims.is_empty() {
        let requests: Vec<_> = claims.iter().map(|claim| claim.request).collect();
        let sql =
            "UPDATE queue SET lease = ? WHERE request IN (SELECT CAST(value AS BIGINT) FROM json_each(?))";
        db.run(sql, params![run.id, Json(requests)])?;
    }
    Ok(claims)
}

fn claim_of(db: &dyn Db, row: &dyn Columns, is_stored: bool) -> Result<ClaimedRequest> {
    let request = row.get("request")?;
    let response = row.get::<Option<_>>("response")?.map_or(Ok(None), |id| bodies::document(db, id))?;
    let (items, is_document) = wanted(db, request, response.as_ref().map(|response| response.id), is_stored)?;
    let (previous, stored) = match response {
        response if !is_stored => (response.filter(|_| is_document), None),
        _ if row.get("is_withheld")? => (None, Some(StoredResult::Failure(withheld_write()))),
        Some(response) => (None, Some(StoredResult::Response(response))),
        None => (None, row.optional_json("failure")?.map(StoredResult::Failure)),
    };
    Ok(ClaimedRequest {
        request,
        spec: row.json("spec")?,
        items,
        failures: row.get("failures")?,
        is_refresh: row.get("is_refresh")?,
        previous,
        stored,
    })
}

fn withheld_write() -> Failed {
    Failed {
        outcome: Outcome::new(State::NeedsReview, Reason::WriteNotRepeated),
        detail: Some("this write, or one like it, was sent before its row changed".to_owned()),
    }
}

/// The items that wait for a request, and whether its last response is the document of any.
fn wanted(
    db: &dyn Db,
    request: RequestId,
    response: Option<ResponseId>,
    is_stored: bool,
) -> Result<(Vec<WaitingItem>, bool)> {
    let mut is_document = false;
    // A document from another request, such as one with a credential since replaced, is not this one's.
    let sql = "SELECT seq, fingerprint, rules, lead,
            (SELECT id FROM responses WHERE id = document AND responses.request = items.request) AS document,
            (SELECT id FROM responses WHERE id = spare AND responses.request = items.request) AS spare
        FROM items WHERE request = ? AND state = 'pending' AND NOT removed AND awaited ISNULL";
    let items = db.all(sql, [request], |row| {
        let document: Option<ResponseId> = row.get("document")?;
        is_document |= document == response;
        let earlier = if document == response { row.get("spare")? } else { document }.filter(|_| is_stored);
        Ok(WaitingItem {
            item: row.get("seq")?,
            fingerprint: row.get("fingerprint")?,
            rules: row.json("rules")?,
            provenance: row.optional_json("lead")?.unwrap_or_default(),
            earlier: earlier.map_or(Ok(None), |id| bodies::document(db, id))?,
        })
    })?;
    Ok((items, is_document))
}
