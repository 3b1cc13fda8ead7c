//! Sets aside the rows that may be edits while files are read, and matches them with items afterwards.

use forbear_common::digest;
use forbear_common::error::Result;

use super::RowWriter;
use super::existing::{self, LAST_READ_LINE};
use super::pairing::{self, RowStatus, RowSummary, Sibling};
use crate::model::{InputId, InputRow, ItemId, LaneName};
use crate::store::RunInfo;
use crate::store::sql::db::{AsJson, Db, SqlRow, params};
use crate::store::sql::items::derived_id;
use crate::store::sql::requests;

/// Bounds the length of a transaction. Rows that share an identity stay together, even beyond this.
const MAX_ROWS_PER_BATCH: usize = 4096;

/// Returns false if an identical row is set aside already.
pub fn set_aside(db: &dyn Db, input: InputId, row: &InputRow) -> Result<bool> {
    let request = row.request.as_ref().ok().map(|(spec, _)| spec);
    let added = db.run(
        "INSERT INTO unplaced (identity, fingerprint, input, line, request_key, is_write, meta_key, row)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        params![
            row.identity,
            row.fingerprint,
            input,
            row.line,
            request.map(|spec| requests::encode(spec).0),
            request.is_some_and(|spec| spec.is_write()),
            row.meta_key(),
            AsJson(row),
        ],
    )?;
    Ok(added > 0)
}

/// Places a batch of the rows set aside from `inputs`, and returns the lanes that gain work, or
/// `None` if no row was left.
pub fn place_some(db: &dyn Db, run: RunInfo, inputs: &[InputId]) -> Result<Option<Vec<LaneName>>> {
    let next = || {
        db.first("SELECT identity, is_write FROM unplaced ORDER BY id LIMIT 1", (), |row| {
            Ok((row.get(0)?, row.get(1)?))
        })
    };
    if next()?.is_none() || !db.is_registered(run)? {
        return Ok(None);
    }
    let may_be_fixed = has_missing_invalid_row(db, run, inputs)?;
    let mut import = RowWriter::new(db, run, 0, true)?;
    let mut placed = 0;
    while placed < MAX_ROWS_PER_BATCH
        && let Some((identity, is_write)) = next()?
    {
        let (ids, rows): (Vec<i64>, Vec<_>) = unplaced(db, identity)?.into_iter().unzip();
        let (seqs, siblings): (Vec<_>, Vec<_>) =
            siblings(db, run, inputs, identity, may_be_fixed)?.into_iter().unzip();
        for (id, pair) in ids.iter().zip(pairing::pair(&rows, &siblings, is_write)) {
            let (input, row): (InputId, InputRow) =
                db.one("DELETE FROM unplaced WHERE id = ? RETURNING input, row", [id], |found| {
                    Ok((found.get("input")?, found.json("row")?))
                })?;
            import.input = input;
            let item = pair.map_or(Ok(None), |pair| existing::by_seq(db, seqs[pair.sibling]))?;
            match item.zip(pair) {
                Some((item, pair)) => import.edit(&row, &item, pair.is_certain)?,
                None => import.add_sibling(&row)?,
            }
        }
        placed += ids.len();
    }
    Ok(Some(import.queue.into_lanes()))
}

/// A line that became invalid could not be matched, so its item was removed. If an invalid line has now
/// gone, it may have been fixed, and removed items may be coming back.
fn has_missing_invalid_row(db: &dyn Db, run: RunInfo, inputs: &[InputId]) -> Result<bool> {
    let sql = "SELECT 1 FROM items INDEXED BY items_by_request
        WHERE request ISNULL AND NOT removed AND pass < ?
          AND input IN (SELECT CAST(value AS BIGINT) FROM json_each(?))
        LIMIT 1";
    db.exists(sql, params![run.id, AsJson(inputs)])
}

fn unplaced(db: &dyn Db, identity: i64) -> Result<Vec<(i64, RowSummary)>> {
    let sql =
        "SELECT id, input, line, request_key, meta_key FROM unplaced WHERE identity = ? ORDER BY input, line";
    db.all(sql, [identity], |row| Ok((row.get("id")?, row_summary(row)?)))
}

/// The items with this identity, which the rows that were set aside may be edits of.
fn siblings(
    db: &dyn Db,
    run: RunInfo,
    inputs: &[InputId],
    identity: i64,
    may_be_fixed: bool,
) -> Result<Vec<(ItemId, Sibling)>> {
    let sql = format!(
        "SELECT seq, pass, removed, input, {LAST_READ_LINE} AS line, line AS line_now, meta_key,
             (SELECT key FROM requests WHERE id = coalesce(request, former_request)) AS request_key
         FROM items
         WHERE seq IN (SELECT seq FROM keyed_items WHERE key = ?1 AND identity = ?2
                       UNION ALL SELECT seq FROM items WHERE place > 0 AND identity = ?2)
           AND (removed OR input IN (SELECT CAST(value AS BIGINT) FROM json_each(?3)))
         ORDER BY removed, input, line"
    );
    db.all(&sql, params![digest::key([derived_id(identity, 0)]), identity, AsJson(inputs)], |row| {
        let status = if row.get::<i64>("pass")? == run.id {
            RowStatus::Unchanged((row.get("input")?, row.get("line_now")?))
        } else if row.get("removed")? && !may_be_fixed {
            RowStatus::Removed
        } else {
            RowStatus::Missing
        };
        Ok((row.get("seq")?, Sibling { was: row_summary(row)?, status }))
    })
}

fn row_summary(row: &dyn SqlRow) -> Result<RowSummary> {
    Ok(RowSummary {
        position: (row.get("input")?, row.get("line")?),
        request: row.get("request_key")?,
        meta: row.get("meta_key")?,
    })
}
