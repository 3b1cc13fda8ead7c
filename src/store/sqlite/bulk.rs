//! Inserts a large batch in statements of many rows, and does the work of its triggers once for all of them.
//!
//! Each statement and each run of a trigger opens its tables and indexes anew, which costs more than the row.

use std::ops::Range;
use std::sync::LazyLock;

use forbear_common::error::Result;
use regex::{Captures, Regex};
use rusqlite::Connection;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER;

use super::db::{bind_values, without_journal};
use crate::store::sql::batch::Batch;
use crate::store::sql::db::Db;

/// Turning triggers off makes SQLite prepare every statement again, which a smaller batch would not repay.
const MIN_ROWS: usize = 512;
const ROWS_PER_STATEMENT: usize = 32;

/// Each table that has triggers for an insert, with statements that do the same for all rows after the id `?`.
const TRIGGERS: [(&str, &[&str]); 2] = [
    (
        "items",
        &[
            "INSERT INTO new_keys SELECT key, seq FROM items WHERE seq > ? ORDER BY key ON CONFLICT DO NOTHING",
            "INSERT INTO tallies
             SELECT lane, state, coalesce(reason, ''), required, usable, claims, sum(NOT staged) FROM items
             WHERE seq > ? GROUP BY 1, 2, 3, 4, 5, 6
             ON CONFLICT DO UPDATE SET items = items + excluded.items",
        ],
    ),
    (
        "requests",
        &["INSERT INTO new_keys SELECT key, id FROM requests WHERE id > ? AND key <> 0 ORDER BY key
           ON CONFLICT DO NOTHING"],
    ),
];

/// An `INSERT … VALUES` for one row, in its parts.
pub struct BulkInsert<'a> {
    table: &'a str,
    head: &'a str,
    values: &'a str,
    tail: &'a str,
}

impl BulkInsert<'_> {
    /// `None` if the batch is small, or if a value is an expression, which might read the rows before it.
    pub fn of<'a>(sql: &'a str, batch: &Batch<'_>) -> Option<BulkInsert<'a>> {
        static INSERT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?s)^(INSERT INTO ([a-z_]+).*VALUES )(\([^()]*\))(.*)$").expect("a constant pattern")
        });
        let (_, [head, table, values, tail]) =
            (batch.len >= MIN_ROWS).then(|| INSERT.captures(sql))??.extract();
        Some(BulkInsert { table, head, values, tail })
    }

    /// Returns the id of the last row. SQLite numbers the rows of a transaction without gaps.
    pub fn run(&self, connection: &Connection, batch: &Batch<'_>) -> Result<i64> {
        let Some((_, triggers)) = TRIGGERS.iter().find(|(table, _)| *table == self.table) else {
            return self.insert_rows(connection, batch);
        };
        let db = connection as &dyn Db;
        let before: i64 = db.one_value(&format!("SELECT coalesce(max(rowid), 0) FROM {}", self.table), ())?;
        connection.set_db_config(SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        let last = self.insert_rows(connection, batch);
        connection.set_db_config(SQLITE_DBCONFIG_ENABLE_TRIGGER, true)?;
        let last = last?;
        triggers.iter().try_for_each(|sql| db.run(sql, [before]).map(drop)).map(|()| last)
    }

    fn insert_rows(&self, connection: &Connection, batch: &Batch<'_>) -> Result<i64> {
        let whole = batch.len - batch.len % ROWS_PER_STATEMENT;
        self.insert_by(ROWS_PER_STATEMENT, 0..whole, connection, batch)?;
        self.insert_by(1, whole..batch.len, connection, batch)?;
        Ok(connection.last_insert_rowid())
    }

    fn insert_by(
        &self,
        count: usize,
        rows: Range<usize>,
        connection: &Connection,
        batch: &Batch<'_>,
    ) -> Result<()> {
        let mut statement = connection.prepare_cached(&without_journal(&self.for_rows(count)))?;
        for first in rows.step_by(count) {
            for row in 0..count {
                (batch.bind)(first + row, &mut |values| {
                    bind_values(&mut statement, row * values.len(), values)
                })?;
            }
            statement.raw_execute()?;
        }
        Ok(())
    }

    /// The statement for `count` rows. The parameters of each follow those of the one before.
    fn for_rows(&self, count: usize) -> String {
        static NUMBERED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\?([0-9]*)").expect("a constant pattern"));
        let mut highest = 0;
        let row = |_| {
            let before = highest;
            NUMBERED.replace_all(self.values, |found: &Captures<'_>| {
                let number = found[1].parse().map_or(highest + 1, |own: usize| before + own);
                highest = highest.max(number);
                // SQLite searches a list for each parameter that has a number, so a plain `?` stays plain.
                if found[1].is_empty() { "?".to_owned() } else { format!("?{number}") }
            })
        };
        format!("{}{}{}", self.head, (0..count).map(row).collect::<Vec<_>>().join(", "), self.tail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::sql::batch::each;

    /// The rows that inserting 1,100 requests and items in batches of `size` leaves, and the ids that it returns.
    fn inserted_by(size: usize) -> (Vec<String>, Vec<i64>) {
        let connection = super::super::open::temporary().unwrap();
        let (db, mut ids) = (&connection as &dyn Db, Vec::new());
        for numbers in Vec::from_iter(0..1100i64).chunks(size) {
            let sql = "INSERT INTO requests (key, spec) VALUES (?, '')";
            ids.extend(db.create_each(sql, "id", each!(numbers, |number| [number * 7919 % 13])).unwrap());
            let sql = "INSERT INTO items (key, identity, place, input, joined, pass, line, former_line, fingerprint,
                    id, url, lane, rank, rules, required, claims, state, reason, staged)
                VALUES (?1, ?1, 0, 1, 1, 1, ?, ?2, 0, '', '', ?, 0, '{}', ?, '[]', 'pending', ?, ?)";
            let batch =
                each!(numbers, |n| [n * 31 % 97, n, n % 3, n % 2, (n % 5 == 0).then_some("why"), n % 7 == 0]);
            ids.extend(db.create_each(sql, "seq", batch).unwrap());
        }
        // The triggers are on again.
        db.run("UPDATE items SET state = 'success' WHERE seq = 2", ()).unwrap();

        let rows = ["requests", "items", "new_keys", "tallies"].map(|table| {
            let mut all = connection.prepare(&format!("SELECT * FROM {table}")).unwrap();
            all.query_map([], |row| Ok(format!("{row:?}"))).unwrap().collect::<Result<Vec<_>, _>>().unwrap()
        });
        ids.sort();
        (rows.concat(), ids)
    }

    #[test]
    fn a_large_batch_leaves_what_small_ones_do() {
        assert_eq!(inserted_by(MIN_ROWS + 5), inserted_by(10));
    }

    #[test]
    fn no_other_trigger_runs_for_an_insert() {
        let connection = super::super::open::temporary().unwrap();
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'trigger' AND sql LIKE '% INSERT ON %' ORDER BY name";
        let names: Vec<String> = (&connection as &dyn Db).all_values(sql, ()).unwrap();
        assert_eq!(names, ["key_new_item", "key_new_request", "tally_new_item"]);
    }
}
