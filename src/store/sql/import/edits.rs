//! Rows that may be edits: set aside while the files are read, and given their items afterwards.

use forbear_common::digest;
use forbear_common::error::Result;

use super::known::{self, SETTLED_LINE};
use super::pairing::{self, Look, Sibling, Whereabouts};
use super::{Import, requests};
use crate::model::{InputId, InputRow, ItemId, LaneName};
use crate::store::RunInfo;
use crate::store::sql::db::{Columns, Db, Json, params};

/// About as many rows as one transaction places.
const BATCH: usize = 4096;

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
            Json(row),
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
    if next()?.is_none() || !db.is_enrolled(run)? {
        return Ok(None);
    }
    let is_mending = has_lost_an_invalid_row(db, run, inputs)?;
    let mut import = Import::new(db, run, 0, true)?;
    let mut placed = 0;
    while placed < BATCH
        && let Some((identity, is_write)) = next()?
    {
        let (ids, rows): (Vec<i64>, Vec<_>) = unplaced(db, identity)?.into_iter().unzip();
        let (seqs, siblings): (Vec<_>, Vec<_>) =
            siblings(db, run, inputs, identity, is_mending)?.into_iter().unzip();
        for (id, pair) in ids.iter().zip(pairing::pair(&rows, &siblings, is_write)) {
            let row: InputRow;
            (import.input, row) =
                db.one("DELETE FROM unplaced WHERE id = ? RETURNING input, row", [id], |found| {
                    Ok((found.get("input")?, found.json("row")?))
                })?;
            let known = pair.map_or(Ok(None), |pair| known::by_seq(db, seqs[pair.sibling]))?;
            match known.zip(pair) {
                Some((known, pair)) => import.edit(&row, &known, pair.is_certain)?,
                None => import.add_sibling(&row)?,
            }
        }
        placed += ids.len();
    }
    Ok(Some(import.gains.into_names()))
}

/// A broken line cannot say whose it is, so its item was removed. Now it may be coming back.
fn has_lost_an_invalid_row(db: &dyn Db, run: RunInfo, inputs: &[InputId]) -> Result<bool> {
    let sql = "SELECT 1 FROM items INDEXED BY items_by_request
        WHERE request ISNULL AND NOT removed AND pass < ?
          AND input IN (SELECT CAST(value AS BIGINT) FROM json_each(?))
        LIMIT 1";
    db.exists(sql, params![run.id, Json(inputs)])
}

fn unplaced(db: &dyn Db, identity: i64) -> Result<Vec<(i64, Look)>> {
    let sql =
        "SELECT id, input, line, request_key, meta_key FROM unplaced WHERE identity = ? ORDER BY input, line";
    db.all(sql, [identity], |row| Ok((row.get("id")?, look(row)?)))
}

fn siblings(
    db: &dyn Db,
    run: RunInfo,
    inputs: &[InputId],
    identity: i64,
    is_mending: bool,
) -> Result<Vec<(ItemId, Sibling)>> {
    let sql = format!(
        "SELECT seq, pass, removed, input, {SETTLED_LINE} AS line, line AS line_now, meta_key,
             (SELECT key FROM requests WHERE id = coalesce(request, former_request)) AS request_key
         FROM items
         WHERE seq IN (SELECT seq FROM keyed_items WHERE key = ?1 AND identity = ?2
                       UNION ALL SELECT seq FROM items WHERE place > 0 AND identity = ?2)
           AND (removed OR input IN (SELECT CAST(value AS BIGINT) FROM json_each(?3)))
         ORDER BY removed, input, line"
    );
    db.all(&sql, params![digest::key([known::derived_id(identity, 0)]), identity, Json(inputs)], |row| {
        let whereabouts = if row.get::<i64>("pass")? == run.id {
            Whereabouts::At((row.get("input")?, row.get("line_now")?))
        } else if row.get("removed")? && !is_mending {
            Whereabouts::Removed
        } else {
            Whereabouts::Missing
        };
        Ok((row.get("seq")?, Sibling { was: look(row)?, whereabouts }))
    })
}

fn look(row: &dyn Columns) -> Result<Look> {
    Ok(Look {
        spot: (row.get("input")?, row.get("line")?),
        request: row.get("request_key")?,
        meta: row.get("meta_key")?,
    })
}
