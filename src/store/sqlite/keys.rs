//! Keeps the index of keys cheap to add to, however large the job.
//!
//! Keys are hashes, so a batch of them would rewrite nearly every page of one large index. They go
//! into a small table instead, and what that has too many of moves on in order, to neighbouring pages.

use forbear_common::error::Result;

use super::Db;

/// A batch rewrites all of the small table, and less of the large one the more the small one holds.
const MAX_NEW: u64 = 1 << 18;

/// Goes round and round the keys, since they lie thickest where it has not been for longest.
#[derive(Debug)]
pub struct Sweep {
    from: i64,
    most_new: u64,
}

impl Sweep {
    pub fn new() -> Sweep {
        Sweep { from: i64::MIN, most_new: MAX_NEW }
    }

    pub fn advance(&mut self, db: &dyn Db) -> Result<()> {
        let held: u64 = db.one("SELECT count(*) FROM new_keys", (), |row| row.get(0))?;
        let mut excess = held.saturating_sub(self.most_new);
        while excess > 0 {
            let sql = "SELECT key FROM new_keys WHERE key >= ? ORDER BY key LIMIT 1 OFFSET ?";
            let last = db.first(sql, [self.from, excess.cast_signed() - 1], |row| row.get(0))?;
            let range = [self.from, last.unwrap_or(i64::MAX)];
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
        let (db, mut sweep) = (&connection as &dyn Db, Sweep { most_new: 100, ..Sweep::new() });
        let mut rng = fastrand::Rng::with_seed(1);
        let mut keys = vec![i64::MAX, i64::MIN, 7, 7];
        keys.extend((0..1000).map(|_| rng.i64(..)));
        for batch in keys.chunks(70) {
            for &key in batch {
                db.run("INSERT INTO requests (key, spec) VALUES (?, '')", [key]).unwrap();
            }
            sweep.advance(db).unwrap();
            assert!(db.one("SELECT count(*) FROM new_keys", (), |row| row.get::<u64>(0)).unwrap() <= 100);
        }

        let mut find = connection.prepare("SELECT 1 FROM keyed_requests WHERE key = ? AND id = ?").unwrap();
        for (id, key) in (1..).zip(keys) {
            assert!(find.exists([key, id]).unwrap(), "{key}");
        }
        for view in ["keyed_items", "keyed_requests"] {
            let sql = format!("EXPLAIN QUERY PLAN SELECT * FROM {view} WHERE key = ?");
            let plan = db.all(&sql, [1i64], |row| row.get::<String>("detail")).unwrap().join("\n");
            assert!(plan.contains("SEARCH old_keys") && !plan.contains("SCAN"), "{plan}");
        }
    }
}
