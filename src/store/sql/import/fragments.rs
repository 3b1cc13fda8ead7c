//! Recognises the item of a row whose fragment did not count when it was last read. The first release dropped
//! every fragment, and a job that does not render ignores them.

use forbear_common::error::Result;
use forbear_core::State;

use super::{RowWriter, existing};
use crate::model::InputRow;
use crate::model::request::{RequestSpec, without_fragment};
use crate::store::sql::db::params;
use crate::store::sql::items::derived_id;
use crate::store::sql::requests;

impl RowWriter<'_> {
    /// Gives the row its item, which keeps its id and its document. Returns false if there is no such item.
    pub(super) fn add_fragment(&mut self, row: &InputRow) -> Result<bool> {
        let Some((spec, _)) = row.request.as_ref().ok().filter(|(spec, _)| spec.url.fragment().is_some())
        else {
            return Ok(false);
        };
        let former = row.fingerprint_with(&RequestSpec { url: without_fragment(&spec.url), ..spec.clone() });
        if former == row.fingerprint {
            return Ok(false);
        }
        let id = row.id.clone().unwrap_or_else(|| derived_id(row.identity, 0));
        let item = existing::by_former_fingerprint(self.db, &id, former, &row.url)?;
        let Some(item) = item.filter(|item| !self.is_taken(item)) else { return Ok(false) };
        let Some(own) = item.request else { return Ok(false) };

        // An edit would fetch the page again if its request is shared, and so cannot take the fragment.
        if requests::replace_if_unshared(self.db, item.seq, own, spec)? || item.state != Some(State::Success)
        {
            self.edit(row, &item, true)?;
        } else {
            self.db
                .run("UPDATE items SET fingerprint = ? WHERE seq = ?", params![row.fingerprint, item.seq])?;
            self.import_unchanged(row, &item)?;
        }
        Ok(true)
    }
}
