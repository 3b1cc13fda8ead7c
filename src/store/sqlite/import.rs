//! Rows becoming items, so that a job mirrors its input files.

use std::collections::{HashMap, HashSet};

use forbear_content::Rules;
use forbear_core::State;
use rusqlite::{Connection, params};

use super::columns::{Cached, Columns, Json};
use super::queue::Gains;
use super::runs::PENDING;
use crate::digest;
use crate::error::{Result, bail};
use crate::policy::request::RequestSpec;
use crate::store::{Input, InputId, ItemId, LaneName, RequestId, Row, Run};

/// For each identity that differing rows share, the fingerprints of those that have their place.
/// Without it, each such row would be compared with all before it.
#[derive(Debug, Default)]
pub struct Places(HashMap<i64, (u64, HashSet<i64>)>);

pub fn inputs(db: &Connection) -> Result<Vec<Input>> {
    Ok(db.all("SELECT key, name, fingerprint, complete FROM inputs ORDER BY id", [], |row| {
        Ok(Input { key: row.get(0)?, name: row.get(1)?, fingerprint: row.get(2)?, complete: row.get(3)? })
    })?)
}

pub fn open(db: &Connection, places: &mut Places, inputs: &[Input]) -> Result<Vec<InputId>> {
    *places = Places::default();
    let mut statement = db.prepare(
        "INSERT INTO inputs (key, name, fingerprint, complete, duplicates) VALUES (?1, ?2, ?3, 0, 0)
         ON CONFLICT DO UPDATE SET name = ?2, fingerprint = ?3, complete = 0, duplicates = 0 RETURNING id",
    )?;
    let ids = inputs.iter().map(|input| {
        statement.query_one(params![input.key, input.name, input.fingerprint], |row| row.get(0))
    });
    Ok(ids.collect::<Result<_, _>>()?)
}

pub fn close(db: &Connection, run: Run, inputs: &[InputId]) -> Result<()> {
    for &input in inputs {
        db.run("UPDATE inputs SET complete = 1 WHERE id = ?", [input])?;
        db.run(
            "UPDATE items SET removed = 1
             WHERE input = (SELECT id FROM inputs WHERE id = ? AND fingerprint NOTNULL) AND pass < ? AND NOT removed",
            [input, run.id],
        )?;
    }
    Ok(())
}

pub fn rows(
    db: &Connection,
    places: &mut Places,
    run: Run,
    input: InputId,
    rows: &[Row],
) -> Result<Vec<LaneName>> {
    let mut import = Import { db, run, input, gains: Gains::default() };
    let mut duplicates = 0;
    for row in rows {
        match import.identify(row, places)? {
            Some((id, known)) => import.take(row, &id, known)?,
            None => duplicates += 1,
        }
    }
    db.run("UPDATE inputs SET duplicates = duplicates + ? WHERE id = ?", [duplicates, input])?;
    Ok(import.gains.into_names())
}

struct Import<'a> {
    db: &'a Connection,
    run: Run,
    input: InputId,
    gains: Gains,
}

/// An item that the job has already.
struct Known {
    seq: ItemId,
    /// Whether another row stands for it, as opposed to an earlier reading of this one.
    taken: bool,
    removed: bool,
    fingerprint: i64,
    source: (Option<String>, u64),
    request: Option<RequestId>,
    rules: Rules,
    state: Option<State>,
}

fn derived_id(identity: i64, place: u64) -> String {
    if place == 0 { format!("{identity:016x}") } else { format!("{identity:016x}-{}", place + 1) }
}

impl Import<'_> {
    /// The row's id and the item that has it, or `None` for a duplicate.
    fn identify(&self, row: &Row, places: &mut Places) -> Result<Option<(String, Option<Known>)>> {
        loop {
            let place = match places.0.get(&row.identity).filter(|_| row.id.is_none()) {
                Some((_, placed)) if placed.contains(&row.fingerprint) => return Ok(None),
                Some((next, _)) => *next,
                None => 0,
            };
            let id = row.id.clone().unwrap_or_else(|| derived_id(row.identity, place));
            match self.find(&id)? {
                Some(known) if known.taken && known.fingerprint == row.fingerprint => return Ok(None),
                Some(Known { taken: true, source: (file, line), .. }) if row.id.is_some() => bail!(
                    "line {} has the id `{id}`, and so has a different row, line {line} of {}",
                    row.line,
                    file.as_deref().unwrap_or("the command line"),
                ),
                Some(known) if known.taken => {
                    let (next, placed) = places.0.entry(row.identity).or_default();
                    *next += 1;
                    placed.insert(known.fingerprint);
                }
                known => return Ok(Some((id, known))),
            }
        }
    }

    /// Files are read again all together, so a row may move from one to another.
    fn find(&self, id: &str) -> Result<Option<Known>> {
        let sql = "SELECT seq, removed, items.fingerprint, name, line, request, rules, state,
                pass = ?3 OR NOT removed AND input <> ?4
                    AND (inputs.fingerprint ISNULL OR (SELECT fingerprint ISNULL FROM inputs WHERE id = ?4)) AS taken
            FROM items CROSS JOIN inputs ON inputs.id = input WHERE items.key = ?1 AND items.id = ?2";
        Ok(self.db.first(sql, params![digest::key([id]), id, self.run.id, self.input], |row| {
            Ok(Known {
                seq: row.get("seq")?,
                taken: row.get("taken")?,
                removed: row.get("removed")?,
                fingerprint: row.get("fingerprint")?,
                source: (row.get("name")?, row.get("line")?),
                request: row.get("request")?,
                rules: row.json("rules")?,
                state: row.named("state")?,
            })
        })?)
    }

    fn take(&mut self, row: &Row, id: &str, known: Option<Known>) -> Result<()> {
        let (db, run, input) = (self.db, self.run.id, self.input);
        if let Some(known) =
            known.as_ref().filter(|known| known.fingerprint == row.fingerprint && !known.removed)
        {
            db.run(
                "UPDATE items SET input = ?, pass = ?, line = ? WHERE seq = ?",
                params![input, run, row.line, known.seq],
            )?;
            return Ok(());
        }
        let (request, lane) = match &row.request {
            Ok((spec, lane)) => {
                (Some(self.request_for(row, spec, known.as_ref())?), self.gains.lane(db, lane)?)
            }
            Err(_) => (None, 0),
        };
        let rank = row.priority.saturating_neg();
        let (rules, claims) = (Json(&row.rules), Json(&row.claims));
        db.run(
            "INSERT INTO items
                 (seq, key, id, input, pass, line, fingerprint, url, request, lane, rank, rules, required, claims, meta, state)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, 'pending')
             ON CONFLICT DO UPDATE SET removed = 0, input = ?4, pass = ?5, line = ?6, fingerprint = ?7, url = ?8,
                 request = ?9, lane = ?10, rank = ?11, rules = ?12, required = ?13, claims = ?14, meta = ?15",
            params![
                known.as_ref().map(|known| known.seq),
                digest::key([id]),
                id,
                input,
                run,
                row.line,
                row.fingerprint,
                row.url,
                request,
                lane,
                rank,
                rules,
                row.required,
                claims,
                row.meta,
            ],
        )?;
        let seq = known.as_ref().map_or(db.last_insert_rowid(), |known| known.seq);
        let waits = known.map_or(Ok(true), |known| self.reopen(&known, row, request))?;
        match (request, &row.request) {
            (Some(request), _) if waits => self.gains.enqueue(db, request, lane, rank)?,
            (_, Err(detail)) => {
                let sql = "UPDATE items SET state = 'permanent', reason = 'invalid_input', detail = ? WHERE seq = ?";
                db.run(sql, params![detail, seq])?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Withdraws an outcome that an edit has outdated, and says whether the item now waits.
    fn reopen(&self, known: &Known, row: &Row, request: Option<RequestId>) -> Result<bool> {
        let withdrawn = if known.request != request {
            ", usable = 0, document = NULL, evidence = NULL"
        } else if known.rules != row.rules {
            ", usable = 0"
        } else if known.state.is_some_and(State::resumes) {
            ""
        } else {
            return Ok(false);
        };
        self.db.run(&format!("UPDATE items SET {PENDING}{withdrawn} WHERE seq = ?"), [known.seq])?;
        Ok(true)
    }

    fn request_for(&self, row: &Row, spec: &RequestSpec, known: Option<&Known>) -> Result<RequestId> {
        let db = self.db;
        let text = serde_json::to_string(spec).unwrap_or_default();
        let key = digest::key([&text]);
        let own = known.and_then(|known| known.request);
        let equal = db.first(
            "SELECT id FROM requests WHERE key = ? AND spec = ? AND (? OR id = ?)",
            params![key, text, !spec.is_write(), own],
            |row| row.get(0),
        )?;
        if let Some(request) = equal {
            return Ok(request);
        }
        if let Some(request) = own
            && self.is_rotation(row, spec, request)?
        {
            db.run("UPDATE requests SET key = ?, spec = ? WHERE id = ?", params![key, text, request])?;
            return Ok(request);
        }
        Ok(db.prepare_cached("INSERT INTO requests (key, spec) VALUES (?, ?)")?.insert(params![key, text])?)
    }

    /// Whether a row has only a new credential, so that what it got still stands. Among several
    /// rows for one URL, it might instead be another account's row that has changed places.
    fn is_rotation(&self, row: &Row, spec: &RequestSpec, request: RequestId) -> Result<bool> {
        let old: Option<RequestSpec> =
            self.db.first("SELECT spec FROM requests WHERE id = ?", [request], |row| row.json("spec"))?;
        let is_certain =
            row.id.is_some() || spec.is_write() || self.find(&derived_id(row.identity, 1))?.is_none();
        Ok(is_certain && old.is_some_and(|old| old.differs_only_in_credentials(spec)))
    }
}
