//! Who is working the job: joining, leases, and what one worker waits for from the others.

use forbear_common::error::Result;

use super::connection::Connection;
use crate::model::{Input, InputId};
use crate::store::sql::db::{Db, Values, params};
use crate::store::sql::roster::{Company, Roster};
use crate::store::sql::{import, queue, runs};
use crate::store::{FleetStatus, Joined, LEASE, RunInfo, RunPlan, SendFilter, WorkerActivity};

/// Whether a worker is dead, given the lease's length as `?1`. None could renew while the server was down.
const IS_DEAD: &str =
    "greatest(expires, pg_postmaster_start_time() + make_interval(secs => ?1)) < clock_timestamp()";
const NEW_EXPIRY: &str = "clock_timestamp() + make_interval(secs => ?1)";
const SECONDS: f64 = LEASE.as_secs_f64();

impl Roster for Connection {
    fn muster(&self) -> Result<Company> {
        self.db().run("DELETE FROM receipts WHERE written < now() - interval '7 days'", ())?;
        // A process has one run at a time.
        self.remove(&format!("{IS_DEAD} OR session = ?2"), params![SECONDS, self.session])?;
        self.company()
    }

    fn enrol(&self, run: RunInfo) -> Result<()> {
        self.db().run("UPDATE runs SET session = ? WHERE id = ?", [self.session, run.id])?;
        let sql = format!("INSERT INTO workers VALUES (?2, ?3, ?4, {NEW_EXPIRY})");
        self.db().run(&sql, params![SECONDS, run.id, self.session, run.sends == SendFilter::All]).map(drop)
    }

    fn dismiss(&self, run: RunInfo) -> Result<Company> {
        self.remove(&format!("{IS_DEAD} OR run = ?2"), params![SECONDS, run.id])?;
        self.company()
    }

    fn is_enrolled(&self, run: RunInfo) -> Result<bool> {
        self.db().exists("SELECT 1 FROM workers WHERE run = ?", [run.id])
    }

    fn own_runs(&self) -> Result<Vec<i64>> {
        self.db().all("SELECT id FROM runs WHERE session = ?", [self.session], |row| row.get(0))
    }

    fn sign_out(&self, input: InputId) -> Result<()> {
        let sql = "UPDATE inputs SET opened_in = run FROM workers WHERE session = ? AND inputs.id = ?";
        self.db().run(sql, [self.session, input]).map(drop)
    }

    fn absent_lists(&self, run: RunInfo) -> Result<Vec<InputId>> {
        let sql = "SELECT id FROM inputs WHERE fingerprint NOTNULL AND opened_in <> ?";
        self.db().all(sql, [run.id], |row| row.get(0))
    }

    fn may_claim(&self, run: RunInfo) -> Result<bool> {
        // While another reads an edited file, the queue may hold rows that the file has lost.
        let sql = "SELECT 1 FROM workers WHERE run = ?1 AND NOT (
            EXISTS (SELECT 1 FROM workers WHERE run <> ?1 AND reading NOTNULL)
            AND EXISTS (SELECT 1 FROM inputs WHERE fingerprint = '' AND NOT complete))";
        self.db().exists(sql, [run.id])
    }
}

impl Connection {
    fn db(&self) -> &dyn Db {
        self
    }

    fn remove(&self, condition: &str, values: Values<'_>) -> Result<()> {
        let sql = format!("DELETE FROM workers WHERE {condition} RETURNING run");
        let removed: Vec<i64> = self.db().all(&sql, values, |row| row.get(0))?;
        removed.into_iter().try_for_each(|run| runs::release(self, run..=run))
    }

    fn company(&self) -> Result<Company> {
        Ok(match self.db().one("SELECT bool_or(takes_all) FROM workers", (), |row| row.get(0))? {
            None => Company::None,
            Some(false) => Company::Selective,
            Some(true) => Company::Full,
        })
    }

    pub fn join(&self, plan: &RunPlan, inputs: &[Input], is_edited: bool) -> Result<Option<Joined>> {
        self.muster()?;
        let files: Vec<_> = inputs.iter().filter(|input| input.fingerprint.is_some()).collect();
        let mut names: Vec<_> = files.iter().map(|file| (&file.key, &file.fingerprint)).collect();
        names.sort_unstable();
        let own_reading = serde_json::to_string(&names).unwrap_or_default();
        let sql = "SELECT reading FROM workers WHERE reading NOTNULL";
        let other_reading: Option<String> = self.db().first(sql, (), |row| row.get(0))?;

        let known = import::inputs(self)?;
        let is_read = |file: &&Input| {
            known
                .iter()
                .any(|last| last.complete && last.key == file.key && last.fingerprint == file.fingerprint)
        };
        let are_read = !is_edited && files.iter().all(is_read);
        let reads_files = !are_read && other_reading.as_ref() != Some(&own_reading);
        let reads = reads_files || inputs.len() > files.len();
        if reads && other_reading.is_some() {
            return Ok(None);
        }
        let run = runs::begin(self, plan)?;
        if reads {
            self.db().run("UPDATE workers SET reading = ? WHERE run = ?", params![own_reading, run.id])?;
        }
        Ok(Some(Joined { run, reads_files }))
    }

    pub fn renew(&self, run: RunInfo) -> Result<bool> {
        let sql = format!("UPDATE workers SET expires = {NEW_EXPIRY} WHERE run = ?2");
        Ok(self.db().run(&sql, params![SECONDS, run.id])? > 0)
    }

    /// Whether [`Connection::tidy`] has anything to do. It mostly has not, and asking takes no lock.
    pub fn is_untidy(&self, run: RunInfo, activity: WorkerActivity) -> Result<bool> {
        let sql = format!(
            "SELECT 1 FROM workers WHERE ?2 AND {IS_DEAD} OR run = ?3 AND (
                 ?4 AND reading NOTNULL
                 OR ?5 AND EXISTS (SELECT 1 FROM queue WHERE lease <> 0 AND lease = ?3))"
        );
        let (has_read, is_idle) = (activity != WorkerActivity::Importing, activity == WorkerActivity::Idle);
        self.db().exists(&sql, params![SECONDS, self.may_judge_others(), run.id, has_read, is_idle])
    }

    pub fn tidy(&self, run: RunInfo, activity: WorkerActivity) -> Result<()> {
        if self.may_judge_others() {
            self.remove(&format!("{IS_DEAD} AND run <> ?2"), params![SECONDS, run.id])?;
        }
        if activity != WorkerActivity::Importing {
            self.db().run("UPDATE workers SET reading = NULL WHERE run = ?", [run.id])?;
        }
        if activity == WorkerActivity::Idle { runs::release(self, run.id..=run.id) } else { Ok(()) }
    }

    /// What cut this worker off may have cut off the others, who need a moment to renew.
    fn may_judge_others(&self) -> bool {
        self.regained.is_none_or(|regained| regained.elapsed() > LEASE / 2)
    }

    pub fn survey(&self, run: RunInfo) -> Result<FleetStatus> {
        let last_turn = queue::last_turn(run);
        let lanes = "SELECT name FROM lanes WHERE (
                SELECT TRUE FROM queue
                WHERE lane = lanes.id AND lease = 0 AND turn <= iif(lanes.id = 0, 0, CAST(? AS BIGINT))
                LIMIT 1)
            ORDER BY id";
        let busy = "SELECT EXISTS (
                SELECT 1 FROM queue WHERE lease <> 0 AND lease <> ?1 AND (turn <= ?2 OR lane = 0))
            OR ?3 AND EXISTS (SELECT 1 FROM workers WHERE run <> ?1 AND reading NOTNULL)";
        Ok(FleetStatus {
            lanes: self.db().all(lanes, [last_turn], |row| row.get(0))?,
            are_others_busy: self.db().one(
                busy,
                params![run.id, last_turn, run.sends == SendFilter::All],
                |row| row.get(0),
            )?,
        })
    }
}
