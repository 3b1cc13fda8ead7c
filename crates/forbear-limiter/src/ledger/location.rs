//! Where a ledger is kept, and how to open it.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forbear_common::clock::Clock;
use forbear_common::db::postgres::PostgresAddress;
use forbear_common::error::{Error, Result, bail};

use super::sqlite::SqliteLedger;
use super::{Ledger, MemoryLedger};

/// The setting that keeps limits within the process.
pub const NO_LEDGER: &str = "none";

/// Where limits are shared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LedgerLocation {
    /// A SQLite file in the user's state folder, which is the default.
    PerUser,
    File(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(PostgresAddress),
    /// Limits stay in this process's memory.
    Nowhere,
}

/// A source of settings that may name a ledger, such as a command line or a configuration file.
pub trait LedgerSetting {
    fn ledger_setting(&self) -> Option<&str>;
}

impl LedgerLocation {
    /// Takes the location from `flags`, or else from `FORBEAR_LEDGER`, or else from `config`.
    pub fn choose(
        flags: &impl LedgerSetting,
        config: &impl LedgerSetting,
        environment: &dyn Fn(&str) -> Option<String>,
    ) -> Result<LedgerLocation> {
        let variable = environment("FORBEAR_LEDGER").filter(|value| !value.is_empty());
        Ok(match flags.ledger_setting().or(variable.as_deref()).or(config.ledger_setting()) {
            None | Some("") => LedgerLocation::PerUser,
            Some(NO_LEDGER) => LedgerLocation::Nowhere,
            Some(path) if is_ledger_path(path) => {
                PostgresAddress::refuse_as_path(Path::new(path))?;
                LedgerLocation::File(path.into())
            }
            #[cfg(feature = "postgres")]
            Some(url) if PostgresAddress::has_scheme(url) => {
                LedgerLocation::Postgres(PostgresAddress::parse(url, environment)?)
            }
            #[cfg(not(feature = "postgres"))]
            Some(url) if PostgresAddress::has_scheme(url) => {
                bail!("{}", forbear_common::db::postgres::BUILT_WITHOUT_POSTGRES)
            }
            Some(_) => bail!("the ledger is the path of a file, a postgres:// address, or `none`"),
        })
    }

    /// Removes the password from a ledger setting that is about to be stored.
    pub fn remove_password(setting: &mut Option<String>) {
        if let Some(url) = setting.take_if(|ledger| PostgresAddress::has_scheme(ledger)) {
            *setting = PostgresAddress::parse(&url, &|_| None).ok().map(|address| address.to_string());
        }
    }

    /// The location for a job in `database`. It is that same database, unless the user chose another.
    #[cfg(feature = "postgres")]
    pub fn for_job_in(&self, database: &PostgresAddress) -> LedgerLocation {
        match self {
            LedgerLocation::PerUser => LedgerLocation::Postgres(database.clone()),
            chosen => chosen.clone(),
        }
    }

    /// The ledger's file, if it is kept in one.
    pub fn path(&self) -> Result<Option<PathBuf>> {
        match self {
            LedgerLocation::PerUser => match state_folder() {
                Some(folder) => Ok(Some(folder.join("forbear").join("ledger.db"))),
                None => bail!("there is no home folder for the ledger; name a file with --ledger"),
            },
            LedgerLocation::File(path) => Ok(Some(path.clone())),
            #[cfg(feature = "postgres")]
            LedgerLocation::Postgres(_) => Ok(None),
            LedgerLocation::Nowhere => Ok(None),
        }
    }

    /// Opens the ledger. Its file or database is first touched by the first round.
    ///
    /// `warn` is called at most once: when a file cannot be used, so that limits apply to this process
    /// alone, or when a database keeps this process waiting. Only a ledger in memory reads `clock`.
    pub fn open(
        &self,
        clock: Clock,
        warn: impl Fn(Error) + Clone + Send + 'static,
    ) -> Result<Arc<dyn Ledger>> {
        #[cfg(feature = "postgres")]
        if let LedgerLocation::Postgres(address) = self {
            return Ok(Arc::new(super::postgres::PostgresLedger::new(address.clone(), warn)?));
        }
        let warn = move |cause| warn(Error::caused("limits apply to this process alone", cause));
        let open_file = |path| SqliteLedger::new(path, warn.clone());
        match self.path().and_then(|path| path.map(open_file).transpose()) {
            Ok(Some(ledger)) => return Ok(Arc::new(ledger)),
            Ok(None) => {}
            Err(error) => warn(error),
        }
        Ok(Arc::new(MemoryLedger::new(clock)))
    }
}

/// Whether a ledger setting names a file.
pub fn is_ledger_path(setting: &str) -> bool {
    !(setting.is_empty() || setting == NO_LEDGER || setting.contains("://"))
}

/// The folder in which this platform's programs keep a user's state.
fn state_folder() -> Option<PathBuf> {
    let from_variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    if let Some(folder) = from_variable("XDG_STATE_HOME") {
        return Some(folder);
    }
    if cfg!(windows) {
        return from_variable("LOCALAPPDATA");
    }
    let in_home = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
    env::home_dir().filter(|home| home.is_absolute()).map(|home| home.join(in_home))
}
