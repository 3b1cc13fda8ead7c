//! Lets a layer of settings choose the ledger.

use forbear_limiter::ledger::LedgerSetting;
pub(super) use forbear_limiter::ledger::is_ledger_path;
pub use forbear_limiter::ledger::{LedgerLocation, NO_LEDGER};

use super::Layer;

impl LedgerSetting for Layer {
    fn ledger_setting(&self) -> Option<&str> {
        self.ledger.as_deref()
    }
}
