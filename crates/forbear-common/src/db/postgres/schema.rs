//! Forbear's own schema, and the numbered migrations of the tables in it.

use postgres::Client;

use super::session::Session;
use crate::db::check_version;
use crate::error::Result;

pub(super) const SCHEMA: &str = "forbear";
/// The advisory lock under which anything is created: "forbear" in ASCII.
const MIGRATION_LOCK: i64 = 0x0066_6f72_6265_6172;

/// A set of tables with a version of its own. All sets share the schema, so their names must differ.
#[derive(Clone, Copy, Debug)]
pub struct TableSet<'a> {
    /// What people call them: "job" or "ledger".
    pub noun: &'a str,
    /// The version is the number of these that have been applied. A released one never changes.
    pub migrations: &'a [&'a str],
}

impl TableSet<'_> {
    /// Creates the tables or brings them up to date, whole or not at all. If the tables are current, the
    /// role needs no privilege to create anything. If the schema exists, it needs none on the database.
    pub fn migrate(&self, session: &mut Session) -> Result<()> {
        session.transact(|transaction| self.migrate_in(SCHEMA, transaction))
    }

    /// Migrates the tables in `schema`, which must be first on the search path and contain no `"`.
    pub fn migrate_in(&self, schema: &str, transaction: &mut Client) -> Result<()> {
        if self.version_in(schema, transaction)? == self.migrations.len() {
            return Ok(());
        }
        transaction.batch_execute(&format!(
            "SET LOCAL statement_timeout = '10min'; SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"
        ))?;
        // The version is read again under the lock, since another process may have migrated meanwhile.
        let version = self.version_in(schema, transaction)?;
        // `IF NOT EXISTS` would ask for the privilege even when there is nothing to do.
        if transaction.query_opt("SELECT FROM pg_namespace WHERE nspname = $1", &[&schema])?.is_none() {
            transaction.batch_execute(&format!("CREATE SCHEMA \"{schema}\""))?;
        }
        // The table is named in full, since this session may not yet see a schema that another has made.
        transaction.batch_execute(&format!(
            "CREATE TABLE IF NOT EXISTS \"{schema}\".formats (noun text PRIMARY KEY, version bigint NOT NULL)"
        ))?;
        for migration in &self.migrations[version..] {
            transaction.batch_execute(migration)?;
        }
        transaction.execute(
            "INSERT INTO formats VALUES ($1, $2) ON CONFLICT (noun) DO UPDATE SET version = excluded.version",
            &[&self.noun, &(self.migrations.len() as i64)],
        )?;
        Ok(())
    }

    /// Returns zero if the tables do not exist, and an error if a newer forbear wrote them.
    pub fn version(&self, client: &mut Client) -> Result<usize> {
        self.version_in(SCHEMA, client)
    }

    pub fn version_in(&self, schema: &str, client: &mut Client) -> Result<usize> {
        let exists = "SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'formats'";
        if client.query_opt(exists, &[&schema])?.is_none() {
            return Ok(0);
        }
        let select = format!("SELECT version FROM \"{schema}\".formats WHERE noun = $1");
        let version: i64 = client.query_opt(&select, &[&self.noun])?.map_or(Ok(0), |row| row.try_get(0))?;
        check_version(version, self.migrations.len())
    }
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::time::Duration;

    use forbear_testkit::{Postgres, in_parallel};

    use super::*;
    use crate::db::postgres::{PostgresAddress, Timeouts, connect, is_transient};

    fn migrate(url: &str, migrations: &[&str]) -> Result<()> {
        let timeouts = Timeouts { statement: Duration::ZERO, idle_in_transaction: Duration::ZERO };
        let mut client = connect(&PostgresAddress::parse(url, &|_| None)?, timeouts)?;
        TableSet { noun: "job", migrations }.migrate(&mut client)
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn a_migration_applies_once_and_whole_and_a_newer_version_is_refused() {
        let mut cluster = Postgres::start();
        let url = cluster.database();
        let (create, insert) = ("CREATE TABLE notes (n int)", "INSERT INTO notes VALUES (1)");

        in_parallel(0..6, |_| migrate(&url, &[create]).unwrap());
        assert!(!is_transient(&migrate(&url, &[create, insert, "nonsense"]).unwrap_err()));
        in_parallel(0..6, |_| migrate(&url, &[create, insert]).unwrap());

        assert!(migrate(&url, &[create]).unwrap_err().to_string().contains("newer"));
        assert_eq!(cluster.query(&url, "SELECT count(*) FROM forbear.notes"), "1");
        cluster.stop();
        assert!(is_transient(&migrate(&url, &[]).unwrap_err()));
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn a_role_needs_to_own_only_the_schema() {
        let cluster = Postgres::start();
        let url = cluster.database();
        cluster.query(&url, &format!("CREATE ROLE worker LOGIN PASSWORD '{}'", Postgres::PASSWORD));
        let as_worker = || migrate(&url.replace("//tester:", "//worker:"), &["CREATE TABLE notes (n int)"]);
        assert!(format!("{:#}", as_worker().unwrap_err()).contains("permission denied"));

        cluster.query(&url, "CREATE SCHEMA forbear AUTHORIZATION worker");

        as_worker().unwrap();
    }
}
