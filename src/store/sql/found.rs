//! Items that responses lead to. They belong to the input row that their trail began at.

use forbear_common::digest;
use forbear_common::error::Result;

use super::db::{Db, Json, params};
use super::import::{self, derived_id};
use super::queue::Gains;
use super::runs::PENDING;
use crate::model::{FoundItem, InputId, ItemId, Provenance, RequestId, Role};

/// The `input` of found items, which sorts after every real one. Their `pass` is their root's `seq`.
pub const FOUND: InputId = 1 << 62;

/// The item whose response has been searched.
pub struct Parent {
    pub seq: ItemId,
    pub root: ItemId,
    pub is_staged: bool,
}

impl Parent {
    pub fn of(db: &dyn Db, seq: ItemId) -> Result<Parent> {
        db.one("SELECT iif(input = ?, pass, seq), staged FROM items WHERE seq = ?", [FOUND, seq], |row| {
            Ok(Parent { seq, root: row.get(0)?, is_staged: row.get(1)? })
        })
    }
}

/// Adds a link or a sitemap's entry, unless the job has it.
pub fn add(db: &dyn Db, gains: &mut Gains, parent: &Parent, found: &FoundItem) -> Result<()> {
    let Ok((spec, _)) = &found.row.request else { return Ok(()) };
    let id = derived_id(found.row.identity, 0);
    let twin = db.first(
        "SELECT seq, input = ? AS is_found, lead FROM keyed_items WHERE key = ? AND id = ? AND NOT removed",
        params![FOUND, digest::key([&id]), id],
        |row| Ok((row.get("seq")?, row.get("is_found")?, row.optional_json("lead")?.unwrap_or_default())),
    )?;
    match twin {
        Some((seq, true, lead)) => promote(db, gains, seq, lead, parent, found.provenance),
        Some(_) => Ok(()),
        None => {
            let request = import::find_or_add(db, spec)?;
            if !db.exists("SELECT 1 FROM items WHERE request = ? AND NOT removed LIMIT 1", [request])? {
                forget(db, &id)?;
                insert(db, gains, parent, found, &id, request, false)?;
            }
            Ok(())
        }
    }
}

/// Links are optional sources. All else is needed as much as its parent.
pub fn insert(
    db: &dyn Db,
    gains: &mut Gains,
    parent: &Parent,
    FoundItem { row, provenance: lead }: &FoundItem,
    id: &str,
    request: RequestId,
    is_staged: bool,
) -> Result<()> {
    let lane = row.request.as_ref().map_or(Ok(0), |(_, lane)| gains.lane(db, lane))?;
    let sql = "INSERT INTO items (key, id, place, input, joined, pass, line, former_line,
            identity, fingerprint, url, request, lane, rules, state, lead, page, staged,
            parent, required, claims, rank)
        SELECT ?1, ?2, 0, ?3, joined, ?4, (SELECT max(seq) + 1 FROM items), 0,
            ?5, ?6, ?7, ?8, ?9, '{}', 'pending', ?10, ?11, ?12,
            id, required AND NOT ?13, iif(?13, '[]', claims), iif(?13, ?14, rank)
        FROM items WHERE seq = ?15
        RETURNING rank";
    let values = params![
        digest::key([id]),
        id,
        FOUND,
        parent.root,
        row.identity,
        row.fingerprint,
        row.url,
        request,
        lane,
        Json(lead),
        (lead.role == Role::Page).then_some(lead.depth),
        is_staged,
        lead.role == Role::Link,
        import::rank_of(false, -i64::from(lead.depth)),
        parent.seq,
    ];
    gains.enqueue(db, request, lane, db.one(sql, values, |row| row.get(0))?)
}

/// Responses land in any order, so a page may turn out to be nearer than it was first found to be,
/// or to be in a sitemap. Its stored body then leads further.
fn promote(
    db: &dyn Db,
    gains: &mut Gains,
    seq: ItemId,
    old: Provenance,
    parent: &Parent,
    new: Provenance,
) -> Result<()> {
    if old.role != Role::Link || new.role == Role::Sitemap || new.links_away() >= old.depth {
        return Ok(());
    }
    // The new fingerprint voids a verdict that is on its way.
    let (request, lane, rank): (RequestId, String, i64) = db.one(
        &format!(
            "UPDATE items SET {PENDING}, lead = ?1, fingerprint = ~fingerprint,
                 required = ?2 AND (SELECT required FROM items WHERE seq = ?3)
             WHERE seq = ?4
             RETURNING request, (SELECT name FROM lanes WHERE id = lane), rank"
        ),
        params![Json(new), new.role == Role::Listed, parent.seq, seq],
        |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)),
    )?;
    let lane = gains.lane(db, &lane)?;
    gains.enqueue(db, request, lane, rank)
}

/// Drops the found item with this id, as another takes its place. Its request keeps the response.
pub fn forget(db: &dyn Db, id: &str) -> Result<()> {
    let sql = "DELETE FROM items
        WHERE seq IN (SELECT seq FROM keyed_items WHERE key = ? AND id = ? AND +input = ?)";
    db.run(sql, params![digest::key([id]), id, FOUND]).map(drop)
}

pub fn any(db: &dyn Db) -> Result<bool> {
    db.exists("SELECT 1 FROM items WHERE input = ? LIMIT 1", [FOUND])
}

/// Found items leave the job with their input row, and come back with it.
pub fn follow_roots(db: &dyn Db, gains: &mut Gains) -> Result<()> {
    let returned: Vec<(bool, RequestId, String, i64)> = db.all(
        "UPDATE items SET removed = NOT removed
         WHERE input = ? AND removed <> (SELECT removed FROM items AS root WHERE root.seq = items.pass)
         RETURNING NOT removed AND state = 'pending',
             request, (SELECT name FROM lanes WHERE id = lane), rank",
        [FOUND],
        |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?)),
    )?;
    for (_, request, lane, rank) in returned.into_iter().filter(|item| item.0) {
        let lane = gains.lane(db, &lane)?;
        gains.enqueue(db, request, lane, rank)?;
    }
    Ok(())
}
