//! Looks up the items that a job already has.
//!
//! Siblings are differing rows without ids that share an identity. The first has place 0 and is
//! found by its id, so only the rare others need indexes.

use forbear_common::digest;
use forbear_common::error::Result;
use forbear_content::Rules;
use forbear_core::State;

use crate::model::{InputId, InputRow, ItemId, RequestId};
use crate::store::sql::batch::each;
use crate::store::sql::db::{Db, Params, SqlRow, params};
use crate::store::sql::items::derived_id;

/// An item's line when its input was last read to its end.
pub const LAST_READ_LINE: &str =
    "iif(pass > (SELECT closed_in FROM inputs WHERE inputs.id = input), former_line, line)";

/// The columns of an item that decide what importing a row does to it.
pub struct ExistingItem {
    pub seq: ItemId,
    pub identity: i64,
    pub fingerprint: i64,
    /// The run that first read the row.
    pub joined: i64,
    /// The run that last read the row.
    pub pass: i64,
    pub removed: bool,
    pub input: InputId,
    pub from_file: bool,
    pub file: Option<String>,
    pub line: u64,
    pub is_invalid: bool,
    /// The request that the row had when it was last valid.
    pub request: Option<RequestId>,
    pub rules: Rules,
    pub state: Option<State>,
}

macro_rules! select_where {
    ($condition:literal) => {
        select_where!("items", $condition)
    };
    ($items:literal, $condition:literal) => {
        concat!(
            "SELECT seq, identity, items.fingerprint, joined, pass, removed, name, line, rules, state, input,
                 inputs.fingerprint NOTNULL AS from_file, request ISNULL AS is_invalid,
                 coalesce(request, former_request) AS request
             FROM ",
            $items,
            " AS items CROSS JOIN inputs ON inputs.id = input WHERE ",
            $condition
        )
    };
}

pub fn by_id(db: &dyn Db, id: &str) -> Result<Option<ExistingItem>> {
    Ok(by_ids(db, &[id])?.pop().flatten().map(|item| *item))
}

pub fn by_ids(db: &dyn Db, ids: &[&str]) -> Result<Vec<Option<Box<ExistingItem>>>> {
    let keys = db.worth_looking_up(ids.iter().map(|id| digest::key([id])).zip(0..).collect())?;
    let mut found: Vec<_> = ids.iter().map(|_| None).collect();
    let sql = select_where!("keyed_items", "items.key = ? AND items.id = ?");
    db.query_each(sql, each!(keys, |&(key, index)| [key, ids[index]]), &mut |at, row| {
        read(row).map(|item| found[keys[at].1] = Some(Box::new(item)))
    })?;
    Ok(found)
}

pub fn by_seq(db: &dyn Db, seq: ItemId) -> Result<Option<ExistingItem>> {
    find(db, select_where!("seq = ?"), [seq])
}

pub fn identical_sibling(db: &dyn Db, row: &InputRow) -> Result<Option<ExistingItem>> {
    find(db, select_where!("place > 0 AND items.fingerprint = ?"), [row.fingerprint])
}

/// The item with this id, or a sibling, that has this fingerprint and this URL.
pub fn by_former_fingerprint(
    db: &dyn Db,
    id: &str,
    fingerprint: i64,
    url: &str,
) -> Result<Option<ExistingItem>> {
    let sql = select_where!(
        "seq IN (
             SELECT seq FROM keyed_items WHERE key = ?1
             UNION ALL SELECT seq FROM items WHERE place > 0 AND fingerprint = ?2)
         AND items.fingerprint = ?2 AND url = ?3"
    );
    find(db, sql, params![digest::key([id]), fingerprint, url])
}

/// A sibling with the row's `meta` that an earlier run read from a stream, and this run has not read.
pub fn earlier_sibling(db: &dyn Db, row: &InputRow, run: i64) -> Result<Option<ExistingItem>> {
    let sql = select_where!(
        "seq IN (
             SELECT seq FROM keyed_items WHERE key = ?1
             UNION ALL SELECT * FROM (
                 SELECT seq FROM items WHERE place > 0 AND identity = ?2 AND meta_key = ?3 AND pass < ?4
                 LIMIT 1) AS sibling)
         AND identity = ?2 AND meta_key = ?3 AND pass < ?4 AND inputs.fingerprint ISNULL"
    );
    find(db, sql, params![digest::key([derived_id(row.identity, 0)]), row.identity, row.meta_key(), run])
}

pub fn free_place(db: &dyn Db, identity: i64) -> Result<u64> {
    let sql = "SELECT place FROM items WHERE place > 0 AND identity = ? ORDER BY place DESC LIMIT 1";
    let mut place = db.first_value(sql, [identity])?.unwrap_or(0) + 1;
    // A row may have given itself an id of this form.
    while by_id(db, &derived_id(identity, place))?.is_some() {
        place += 1;
    }
    Ok(place)
}

fn find(db: &dyn Db, sql: &str, params: impl Params) -> Result<Option<ExistingItem>> {
    db.first(sql, params, read)
}

fn read(row: &dyn SqlRow) -> Result<ExistingItem> {
    Ok(ExistingItem {
        seq: row.get(0)?,
        identity: row.get(1)?,
        fingerprint: row.get(2)?,
        joined: row.get(3)?,
        pass: row.get(4)?,
        removed: row.get(5)?,
        input: row.get("input")?,
        from_file: row.get("from_file")?,
        file: row.get(6)?,
        line: row.get(7)?,
        is_invalid: row.get("is_invalid")?,
        request: row.get("request")?,
        rules: row.json("rules")?,
        state: row.named("state")?,
    })
}
