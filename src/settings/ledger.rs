//! Where the ledger is.

use std::env;
use std::path::{self, Path, PathBuf};

use super::{Environment, Layer};
use crate::error::{Error, Result, bail};

/// Keeps limits within the process.
pub const NO_LEDGER: &str = "none";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LedgerPlace {
    PerUser,
    File(PathBuf),
    Nowhere,
}

impl LedgerPlace {
    /// The flag beats `FORBEAR_LEDGER`, which beats what lies `below`.
    pub fn choose(flags: &Layer, below: &Layer, environment: Environment<'_>) -> Result<LedgerPlace> {
        let variable = environment("FORBEAR_LEDGER").filter(|value| !value.is_empty());
        Ok(match flags.ledger.as_deref().or(variable.as_deref()).or(below.ledger.as_deref()) {
            None | Some("") => LedgerPlace::PerUser,
            Some(NO_LEDGER) => LedgerPlace::Nowhere,
            Some(path) if is_path(path) => LedgerPlace::File(path.into()),
            Some(_) => bail!("the ledger is the path of a file, or `none`"),
        })
    }

    pub fn path(&self) -> Result<Option<PathBuf>> {
        match self {
            LedgerPlace::PerUser => {
                state_folder().map(|folder| Some(folder.join("forbear").join("ledger.db"))).ok_or_else(|| {
                    Error::new("there is no home folder for the ledger; name a file with --ledger")
                })
            }
            LedgerPlace::File(path) => Ok(Some(path.clone())),
            LedgerPlace::Nowhere => Ok(None),
        }
    }
}

impl Layer {
    /// Takes a relative ledger to be in `folder`, so that a job finds the same one from anywhere.
    pub(super) fn anchored(mut self, folder: &Path) -> Layer {
        if let Some(ledger) = self.ledger.as_mut().filter(|ledger| is_path(ledger))
            && let Some(whole) = path::absolute(folder.join(&ledger)).ok().as_deref().and_then(Path::to_str)
        {
            whole.clone_into(ledger);
        }
        self
    }
}

fn is_path(ledger: &str) -> bool {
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
