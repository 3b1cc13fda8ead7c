//! Who else is working the job. The defaults are for a database that admits one process at a time.

use crate::error::Result;
use crate::store::Run;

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

    fn enrol(&self, _: Run) -> Result<()> {
        Ok(())
    }

    /// Strikes off a run that is ending, and says who is left.
    fn dismiss(&self, _: Run) -> Result<Company> {
        Ok(Company::None)
    }

    /// False for a run that was taken for dead.
    fn is_enrolled(&self, _: Run) -> Result<bool> {
        Ok(true)
    }

    fn may_claim(&self, _: Run) -> Result<bool> {
        Ok(true)
    }
}
