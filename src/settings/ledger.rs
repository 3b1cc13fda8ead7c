//! Where the ledger is.

use std::env;
use std::path::{Path, PathBuf};

use forbear_common::db::postgres::Address;
use forbear_common::error::{Error, Result, bail};

use super::{Environment, Layer};

/// Keeps limits within the process.
pub const NO_LEDGER: &str = "none";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LedgerLocation {
    PerUser,
    File(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(Address),
    Nowhere,
}

impl LedgerLocation {
    /// The flag beats `FORBEAR_LEDGER`, which beats what lies `below`.
    pub fn choose(flags: &Layer, below: &Layer, environment: Environment<'_>) -> Result<LedgerLocation> {
        let variable = environment("FORBEAR_LEDGER").filter(|value| !value.is_empty());
        Ok(match flags.ledger.as_deref().or(variable.as_deref()).or(below.ledger.as_deref()) {
            None | Some("") => LedgerLocation::PerUser,
            Some(NO_LEDGER) => LedgerLocation::Nowhere,
            Some(path) if is_path(path) => {
                Address::refuse_as_path(Path::new(path))?;
                LedgerLocation::File(path.into())
            }
            #[cfg(feature = "postgres")]
            Some(url) if Address::is_meant(url) => {
                LedgerLocation::Postgres(Address::parse(url, environment)?)
            }
            #[cfg(not(feature = "postgres"))]
            Some(url) if Address::is_meant(url) => bail!("{}", forbear_common::db::postgres::LEFT_OUT),
            Some(_) => bail!("the ledger is the path of a file, a postgres:// address, or `none`"),
        })
    }

    /// The place for a job that lives in `database`: that same database, unless another was chosen.
    #[cfg(feature = "postgres")]
    pub fn for_job_in(&self, database: &Address) -> LedgerLocation {
        match self {
            LedgerLocation::PerUser => LedgerLocation::Postgres(database.clone()),
            chosen => chosen.clone(),
        }
    }

    /// Leaves the password out of a setting that a job is to remember.
    pub(super) fn withhold(setting: &mut Option<String>) {
        if let Some(url) = setting.take_if(|ledger| Address::is_meant(ledger)) {
            *setting = Address::parse(&url, &|_| None).ok().map(|address| address.to_string());
        }
    }

    /// The ledger's file, if it is one.
    pub fn path(&self) -> Result<Option<PathBuf>> {
        match self {
            LedgerLocation::PerUser => {
                state_folder().map(|folder| Some(folder.join("forbear").join("ledger.db"))).ok_or_else(|| {
                    Error::new("there is no home folder for the ledger; name a file with --ledger")
                })
            }
            LedgerLocation::File(path) => Ok(Some(path.clone())),
            #[cfg(feature = "postgres")]
            LedgerLocation::Postgres(_) => Ok(None),
            LedgerLocation::Nowhere => Ok(None),
        }
    }
}

pub(super) fn is_path(ledger: &str) -> bool {
    !(ledger.is_empty() || ledger == NO_LEDGER || ledger.contains("://"))
}

fn state_folder() -> Option<PathBuf> {
    let named = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
    named("XDG_STATE_HOME").or_else(|| match cfg!(windows) {
        true => named("LOCALAPPDATA"),
        false => env::home_dir().filter(|home| home.is_absolute()).map(|home| home.join(usual)),
    })
}
