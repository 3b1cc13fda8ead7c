//! Keeps the index of keys cheap to add to, however large the job.
//!
//! Keys are hashes, so a batch of them would rewrite nearly every page of one large index. They go
//! into a small table instead. Its excess moves to the large table in key order, which touches few pages.
//! Looking a batch up would read nearly every page too, so a filter in memory rules most new keys out.

use std::sync::{Arc, OnceLock};

use forbear_common::error::Result;
use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;

use super::key_filter::KeyFilter;
use crate::store::sql::db::{AsJson, Db};

/// Each batch rewrites all of the small table. The more that holds, the less of the large one is rewritten.
const MAX_NEW_KEYS: u64 = 1 << 18;
/// Filling the filter reads all of the large table, which only a batch of this many keys is likely to repay.
const MIN_KEYS_TO_FILTER: u64 = 1000;

/// The keys that are in the index, in their order. One statement rules out new ones faster than one for each would.
pub fn only_indexed(db: &dyn Db, mut keys: Vec<(i64, usize)>) -> Result<Vec<(i64, usize)>> {
    keys.sort_unstable();
    let sql = "SELECT list.key FROM json_each(?) AS list
        WHERE EXISTS (SELECT 1 FROM new_keys WHERE key = value)
           OR may_be_old(value) AND EXISTS (SELECT 1 FROM old_keys WHERE key = value)";
    let list: Vec<_> = keys.iter().map(|(key, _)| key).collect();
    db.all(sql, [AsJson(list)], |row| Ok(keys[row.get::<u64>(0)? as usize]))
}

/// Moves keys from `new_keys` to `old_keys`. It continues where it last stopped and wraps around, because
/// new keys are densest in the range that it has left alone for longest.
#[derive(Debug)]
pub struct KeyMerger {
    from: i64,
    max_new_keys: u64,
    /// Once it is set, it has every old key. The lock on the job keeps other processes from adding any.
    filter: Arc<OnceLock<KeyFilter>>,
}

impl KeyMerger {
    /// Gives the connection the function `may_be_old`, which [`only_indexed`] needs.
    pub fn of(connection: &Connection) -> Result<KeyMerger> {
        let filter = Arc::<OnceLock<KeyFilter>>::default();
        let merger = KeyMerger { from: i64::MIN, max_new_keys: MAX_NEW_KEYS, filter: filter.clone() };
        connection.create_scalar_function(
            "may_be_old",
            1,
            FunctionFlags::SQLITE_DIRECTONLY,
            move |call| call.get(0).map(|key| filter.get().is_none_or(|filter| filter.may_have(key))),
        )?;
        Ok(merger)
    }

    pub fn merge_excess(&mut self, db: &dyn Db) -> Result<()> {
        let count: u64 = db.one_value("SELECT count(*) FROM new_keys", ())?;
        let mut excess = count.saturating_sub(self.max_new_keys);
        if excess >= MIN_KEYS_TO_FILTER && self.filter.get().is_none() {
            let filter = KeyFilter::new();
            db.all("SELECT key FROM old_keys", (), |row| row.get(0).map(|key| filter.add(key)))?;
            self.filter.get_or_init(|| filter);
        }
        while excess > 0 {
            let sql = "SELECT key FROM new_keys WHERE key >= ? ORDER BY key LIMIT 1 OFFSET ?";
            let last = db.first_value(sql, [self.from, excess.cast_signed() - 1])?;
            let range = [self.from, last.unwrap_or(i64::MAX)];
            if let Some(filter) = self.filter.get() {
                let sql = "SELECT key FROM new_keys WHERE key BETWEEN ? AND ?";
                db.all(sql, range, |row| row.get(0).map(|key| filter.add(key)))?;
            }
            let sql = "INSERT INTO old_keys SELECT * FROM new_keys WHERE key BETWEEN ? AND ?
                ON CONFLICT DO NOTHING";
            db.run(sql, range)?;
            excess = excess.saturating_sub(db.run("DELETE FROM new_keys WHERE key BETWEEN ? AND ?", range)?);
            self.from = range[1].wrapping_add(1);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_found_through_an_index_while_the_new_ones_stay_few() {
        let connection = super::super::open::temporary().unwrap();
        let (db, mut key_merger) =
            (&connection as &dyn Db, KeyMerger { max_new_keys: 100, ..KeyMerger::of(&connection).unwrap() });
        let mut rng = fastrand::Rng::with_seed(1);
        let mut keys = vec![i64::MAX, i64::MIN, 7, 7];
        keys.extend((0..1000).map(|_| rng.i64(..)));
        for batch in keys.chunks(70) {
            for &key in batch {
                db.run("INSERT INTO requests (key, spec) VALUES (?, '')", [key]).unwrap();
            }
            key_merger.merge_excess(db).unwrap();
            assert!(db.one("SELECT count(*) FROM new_keys", (), |row| row.get::<u64>(0)).unwrap() <= 100);
        }

        let mut find = connection.prepare("SELECT 1 FROM keyed_requests WHERE key = ? AND id = ?").unwrap();
        let asked = vec![(8, 0), (i64::MAX, 1), (7, 2), (keys[1003], 3), (i64::MIN, 4), (7, 5)];
        let mut indexed =
            Vec::from_iter(only_indexed(db, asked).unwrap().into_iter().map(|(_, place)| place));
        indexed.sort();
        assert_eq!(indexed, [1, 2, 3, 4, 5]);
        for (id, key) in (1..).zip(keys) {
            assert!(find.exists([key, id]).unwrap(), "{key}");
        }
        for view in ["keyed_items", "keyed_requests"] {
            let sql = format!("EXPLAIN QUERY PLAN SELECT * FROM {view} WHERE key = ?");
            let plan = db.all(&sql, [1i64], |row| row.get::<String>("detail")).unwrap().join("\n");
            assert!(plan.contains("SEARCH old_keys") && !plan.contains("SCAN"), "{plan}");
        }
    }

    #[test]
    fn the_filter_hides_no_key_that_was_moved_before_or_after_it_was_filled() {
        let connection = super::super::open::temporary().unwrap();
        let db = &connection as &dyn Db;
        let mut key_merger = KeyMerger { max_new_keys: 10, ..KeyMerger::of(&connection).unwrap() };
        let (mut rng, mut added) = (fastrand::Rng::with_seed(1), Vec::new());
        for (count, has_filter) in [(50, false), (2000, true), (50, true)] {
            for key in std::iter::repeat_with(|| rng.i64(..)).take(count) {
                db.run("INSERT INTO requests (key, spec) VALUES (?, '')", [key]).unwrap();
                added.push((key, added.len()));
            }
            key_merger.merge_excess(db).unwrap();
            assert_eq!(key_merger.filter.get().is_some(), has_filter);

            added.sort_unstable();
            let absent = std::iter::repeat_with(|| (rng.i64(..), 0)).take(100);
            assert_eq!(only_indexed(db, added.iter().copied().chain(absent).collect()).unwrap(), added);
        }
        assert!(!key_merger.filter.get().unwrap().may_have(rng.i64(..)));
    }
}
