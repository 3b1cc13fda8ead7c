//! Rows becoming items, so that a job mirrors its input files.
//!
//! A row that the job knows keeps its item, wherever it has moved. One that may be an edit of
//! another waits until all files are read, as only then is it known which rows are gone.

mod edits;
mod items;
mod known;
mod pairing;
mod requests;

use forbear_common::error::{Result, bail};

pub use self::edits::place_some;
pub use self::items::rank_of;
use self::known::Known;
pub use self::known::derived_id;
pub use self::requests::{encode, find_or_add};
use super::db::{Db, Json, params};
use super::found;
use super::queue::Gains;
use crate::model::{Input, InputId, InputRow, LaneName};
use crate::store::RunInfo;

pub fn inputs(db: &dyn Db) -> Result<Vec<Input>> {
    db.all("SELECT key, name, fingerprint, complete, layout, opened_as FROM inputs ORDER BY id", (), |row| {
        Ok(Input {
            key: row.get(0)?,
            name: row.get(1)?,
            fingerprint: row.get(2)?,
            opened_as: row.get("opened_as")?,
            complete: row.get(3)?,
            layout: row.json("layout")?,
        })
    })
}

pub fn open(db: &dyn Db, inputs: &[Input]) -> Result<Vec<InputId>> {
    // A worker with nothing to read must leave these to the one that is reading.
    if !inputs.is_empty() {
        db.run("DELETE FROM unplaced", ())?;
    }
    // An edited file matches no fingerprint until it is read to its end, so it goes on counting as edited.
    let sql = "INSERT INTO inputs (key, name, fingerprint, opened_as, layout, complete, duplicates)
        VALUES (?1, ?2, ?3, ?3, ?4, FALSE, 0)
        ON CONFLICT (key) DO UPDATE SET name = ?2, opened_as = ?3, layout = ?4, complete = FALSE,
            duplicates = 0,
            fingerprint = iif(inputs.fingerprint IS NOT DISTINCT FROM ?3, inputs.fingerprint, '')
        RETURNING id";
    let ids = inputs.iter().map(|input| {
        let id =
            db.one(sql, params![input.key, input.name, input.fingerprint, Json(&input.layout)], |row| {
                row.get(0)
            })?;
        db.sign_out(id).map(|()| id)
    });
    ids.collect()
}

pub fn close(db: &dyn Db, run: RunInfo, inputs: &[InputId]) -> Result<Vec<LaneName>> {
    if !db.is_enrolled(run)? {
        return Ok(Vec::new());
    }
    let mut removed = 0;
    for &input in inputs {
        db.run(
            "UPDATE inputs SET complete = TRUE, fingerprint = opened_as, closed_in = ? WHERE id = ?",
            [run.id, input],
        )?;
        removed += db.run(
            "UPDATE items SET removed = TRUE
             WHERE input = (SELECT id FROM inputs WHERE id = ? AND fingerprint NOTNULL)
               AND pass < ? AND NOT removed",
            [input, run.id],
        )?;
    }
    if removed > 0 {
        outdate_absent_lists(db, run)?;
    }
    let mut gains = Gains::default();
    found::follow_roots(db, &mut gains)?;
    Ok(gains.into_names())
}

/// A list that repeats rows may hold one that was just removed, so it is to count as edited.
fn outdate_absent_lists(db: &dyn Db, run: RunInfo) -> Result<()> {
    let sql = "UPDATE inputs SET fingerprint = '' WHERE id = ? AND complete AND duplicates > 0";
    db.absent_lists(run)?.into_iter().try_for_each(|list| db.run(sql, [list]).map(drop))
}

pub fn rows(db: &dyn Db, run: RunInfo, input: InputId, rows: &[InputRow]) -> Result<Vec<LaneName>> {
    // A run that was taken for dead has lost its turn to read, and its inputs stay unfinished.
    if !db.is_enrolled(run)? {
        return Ok(Vec::new());
    }
    let is_file = db.one("SELECT fingerprint NOTNULL FROM inputs WHERE id = ?", [input], |row| row.get(0))?;
    let mut import = Import::new(db, run, input, is_file)?;
    for row in rows {
        match &row.id {
            Some(id) => import.take_named(row, id)?,
            None => import.take_unnamed(row)?,
        }
    }
    db.run("UPDATE inputs SET duplicates = duplicates + ? WHERE id = ?", [import.duplicates, input])?;
    Ok(import.gains.into_names())
}

struct Import<'a> {
    db: &'a dyn Db,
    run: RunInfo,
    input: InputId,
    is_file: bool,
    absent_lists: Vec<InputId>,
    has_found_items: bool,
    gains: Gains,
    duplicates: i64,
}

impl<'a> Import<'a> {
    fn new(db: &'a dyn Db, run: RunInfo, input: InputId, is_file: bool) -> Result<Import<'a>> {
        Ok(Import {
            db,
            run,
            input,
            is_file,
            absent_lists: db.absent_lists(run)?,
            has_found_items: found::any(db)?,
            gains: Gains::default(),
            duplicates: 0,
        })
    }

    fn take_named(&mut self, row: &InputRow, id: &str) -> Result<()> {
        let Some(known) = known::by_id(self.db, id)? else { return self.add(row, id, 0) };
        if known.fingerprint == row.fingerprint {
            return self.take_identical(row, &known);
        }
        // Only files are mirrored. Any other row can be mended, but not replaced by another request.
        let is_replaceable = known.from_file || known.is_invalid || known.identity == row.identity;
        if self.is_taken(&known) || !is_replaceable {
            bail!(
                "line {} has the id `{id}`, and so has a different row, line {} of {}{}",
                row.line,
                known.line,
                known.file.as_deref().unwrap_or("the command line"),
                if known.pass < self.run.id { " in an earlier run" } else { "" },
            );
        }
        self.edit(row, &known, true)
    }

    fn take_unnamed(&mut self, row: &InputRow) -> Result<()> {
        let id = known::derived_id(row.identity, 0);
        let Some(first) = known::by_id(self.db, &id)? else { return self.add(row, &id, 0) };
        if first.fingerprint == row.fingerprint {
            self.take_identical(row, &first)
        } else if let Some(known) = known::identical_sibling(self.db, row)? {
            self.take_identical(row, &known)
        } else if self.is_file && first.joined < self.run.id {
            self.duplicates += i64::from(!edits::set_aside(self.db, self.input, row)?);
            Ok(())
        } else {
            self.add_sibling(row)
        }
    }

    fn take_identical(&mut self, row: &InputRow, known: &Known) -> Result<()> {
        if self.is_taken(known) {
            self.duplicates += 1;
            Ok(())
        } else if known.removed {
            self.edit(row, known, true)
        } else {
            self.move_to(row, known)
        }
    }

    /// Whether another row stands for the item, as opposed to an earlier reading of this one.
    /// A row may move between the files that are read together, but not from one that is absent.
    fn is_taken(&self, known: &Known) -> bool {
        let is_elsewhere = known.from_file != self.is_file || self.absent_lists.contains(&known.input);
        known.pass == self.run.id || !known.removed && is_elsewhere
    }

    fn add_sibling(&mut self, row: &InputRow) -> Result<()> {
        let place = known::free_place(self.db, row.identity)?;
        self.add(row, &known::derived_id(row.identity, place), place)
    }
}
