//! Writing a row into its item.

use forbear_common::digest;
use forbear_common::error::Result;
use forbear_core::State;

use super::Import;
use super::known::{self, Known, SETTLED_LINE};
use super::requests::{self, Revision};
use crate::model::request::IDEMPOTENCY_KEY;
use crate::model::{InputRow, ItemId, Provenance, RequestId, Role};
use crate::store::sql::db::{Json, params};
use crate::store::sql::found;
use crate::store::sql::runs::PENDING;

impl Import<'_> {
    pub(super) fn add(&mut self, row: &InputRow, id: &str, place: u64) -> Result<()> {
        if self.has_found_items {
            found::forget(self.db, id)?;
        }
        let request = self.request_of_new(row, place)?;
        let lane = self.lane(row)?;
        let item = self.db.insert(
            "INSERT INTO items (key, id, place, input, joined, pass, line, former_line, identity,
                 fingerprint, url, request, lane, rank, rules, required, claims, meta, meta_key, lead, state)
             VALUES (?, ?, ?, ?, ?5, ?5, ?6, ?6, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending')",
            "seq",
            params![
                digest::key([id]),
                id,
                place,
                self.input,
                self.run.id,
                row.line,
                row.identity,
                row.fingerprint,
                row.url,
                request,
                lane,
                rank(row),
                Json(&row.rules),
                row.required,
                Json(&row.claims),
                row.meta,
                row.meta_key(),
                lead(row),
            ],
        )?;
        match request {
            Some(request) => self.gains.enqueue(self.db, request, lane, rank(row)),
            None => self.mark_invalid(row, item),
        }
    }

    fn request_of_new(&self, row: &InputRow, place: u64) -> Result<Option<RequestId>> {
        let Ok((spec, _)) = &row.request else { return Ok(None) };
        let request = requests::find_or_add(self.db, spec)?;
        // A stream's rows are never edits, yet this one may be a sent write under a new header.
        let may_repeat =
            place > 0 && !self.is_file && spec.is_write() && !spec.headers.contains_key(IDEMPOTENCY_KEY);
        if may_repeat
            && let Some(earlier) = known::earlier_lookalike(self.db, row, self.run.id)?
            && let Some(earlier) = earlier.request
        {
            requests::withhold_if_sent(self.db, request, earlier)?;
        }
        Ok(Some(request))
    }

    pub(super) fn move_to(&self, row: &InputRow, known: &Known) -> Result<()> {
        self.db.run(
            &format!(
                "UPDATE items SET former_line = {SETTLED_LINE}, input = ?, pass = ?, line = ? WHERE seq = ?"
            ),
            params![self.input, self.run.id, row.line, known.seq],
        )?;
        Ok(())
    }

    /// `is_certain` says that the row is this item's, and cannot be another account's in its place.
    pub(super) fn edit(&mut self, row: &InputRow, known: &Known, is_certain: bool) -> Result<()> {
        let db = self.db;
        let revision = match (&row.request, known.request) {
            (Err(_), _) => None,
            (Ok((spec, _)), Some(own)) => Some(requests::revise(db, known.seq, own, spec, is_certain)?),
            (Ok((spec, _)), None) => {
                Some(Revision { request: requests::find_or_add(db, spec)?, stands: false })
            }
        };
        let lane = self.lane(row)?;
        self.move_to(row, known)?;
        db.run(
            "UPDATE items SET removed = FALSE, identity = ?, fingerprint = ?, url = ?, request = ?,
                 former_request = ?, lane = ?, rank = ?, rules = ?, required = ?, claims = ?, meta = ?,
                 meta_key = ?, lead = ?
             WHERE seq = ?",
            params![
                row.identity,
                row.fingerprint,
                row.url,
                revision.map(|revision| revision.request),
                known.request,
                lane,
                rank(row),
                Json(&row.rules),
                row.required,
                Json(&row.claims),
                row.meta,
                row.meta_key(),
                lead(row),
                known.seq,
            ],
        )?;
        if revision.map(|revision| revision.request) != known.request {
            let sql =
                "UPDATE responses SET pinned = TRUE WHERE id = (SELECT document FROM items WHERE seq = ?)";
            db.run(sql, [known.seq])?;
        }
        let Some(Revision { request, stands }) = revision else { return self.mark_invalid(row, known.seq) };
        // An outdated document stays, as stale, until another is accepted.
        let is_outdated = !stands || known.is_invalid || known.rules != row.rules;
        if is_outdated || known.state.is_some_and(State::resumes) {
            db.run(
                &format!(
                    "UPDATE items SET {PENDING}, awaited = NULL, usable = usable AND NOT ? WHERE seq = ?"
                ),
                params![is_outdated, known.seq],
            )?;
            self.gains.enqueue(db, request, lane, rank(row))?;
        }
        Ok(())
    }

    fn lane(&mut self, row: &InputRow) -> Result<i64> {
        row.request.as_ref().map_or(Ok(0), |(_, lane)| self.gains.lane(self.db, lane))
    }

    fn mark_invalid(&self, row: &InputRow, item: ItemId) -> Result<()> {
        self.db.run(
            "UPDATE items SET state = 'permanent', reason = 'invalid_input', detail = ?,
                 not_before = NULL, usable = FALSE
             WHERE seq = ?",
            params![row.request.as_ref().err(), item],
        )?;
        Ok(())
    }
}

/// The least goes first: required items before optional ones, and then by priority.
pub fn rank_of(required: bool, priority: i64) -> i64 {
    const WIDEST: i64 = 1 << 60;
    -priority.clamp(-WIDEST, WIDEST) + if required { 0 } else { 3 * WIDEST }
}

fn rank(row: &InputRow) -> i64 {
    rank_of(row.required, row.priority)
}

fn lead(row: &InputRow) -> Option<Json<Provenance>> {
    row.is_sitemap.then(|| Json(Provenance { role: Role::Sitemap, ..Provenance::default() }))
}
