//! Who else is working the job. The defaults are for a database that admits one process at a time.

use forbear_common::error::Result;

use crate::model::InputId;
use crate::store::RunInfo;

/// The other runs that are under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub enum Company {
    None,
    /// Only retries, refreshes and checks.
    Selective,
    /// At least one takes up all that is queued.
    Full,
}

pub trait Roster {
    /// Strikes off the runs that have died, and frees their claims.
    fn muster(&self) -> Result<Company> {
        Ok(Company::None)
    }

    fn enrol(&self, _: RunInfo) -> Result<()> {
        Ok(())
    }

    /// Strikes off a run that is ending, and says who is left.
    fn dismiss(&self, _: RunInfo) -> Result<Company> {
        Ok(Company::None)
    }

    /// False for a run that was taken for dead.
    fn is_enrolled(&self, _: RunInfo) -> Result<bool> {
        Ok(true)
    }

    /// This process's runs, where the latest may be another's.
    fn own_runs(&self) -> Result<Vec<i64>> {
        Ok(Vec::new())
    }

    /// Notes that this process's run is to read an input.
    fn sign_out(&self, _: InputId) -> Result<()> {
        Ok(())
    }

    /// The lists that a run is not reading, and that other workers may have.
    fn absent_lists(&self, _: RunInfo) -> Result<Vec<InputId>> {
        Ok(Vec::new())
    }

    fn may_claim(&self, _: RunInfo) -> Result<bool> {
        Ok(true)
    }
}
