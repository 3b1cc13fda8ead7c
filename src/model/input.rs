//! Inputs and their rows.

use std::collections::BTreeMap;

use forbear_content::Rules;
use serde::{Deserialize, Serialize};

use super::LaneName;
use crate::model::request::RequestSpec;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// What makes it the same input in another run.
    pub key: String,
    /// What records call it. URLs on the command line have no name.
    pub name: Option<String>,
    /// Changes when a file does. Only files have one, and only files are mirrored.
    pub fingerprint: Option<String>,
    /// The fingerprint of the copy that the job last began to read.
    pub opened_as: Option<String>,
    pub complete: bool,
    pub layout: Layout,
}

/// What the user has said of where a list keeps its rows and their fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub sheet: Option<String>,
    /// Each field's column, by name or number. An empty name means no column.
    pub columns: BTreeMap<String, String>,
}

impl Layout {
    /// This layout, with what it leaves unsaid taken from an earlier one.
    pub fn over(&self, earlier: &Layout) -> Layout {
        let columns = if self.columns.is_empty() { &earlier.columns } else { &self.columns };
        Layout { sheet: self.sheet.clone().or_else(|| earlier.sheet.clone()), columns: columns.clone() }
    }
}

/// One row of an input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputRow {
    pub line: u64,
    pub id: Option<String>,
    /// What the id derives from, if the row gives none.
    pub identity: i64,
    /// Equal for identical rows.
    pub fingerprint: i64,
    /// As records show it.
    pub url: String,
    /// The request and its lane, or why the row has none.
    pub request: Result<(RequestSpec, LaneName), String>,
    pub rules: Rules,
    pub required: bool,
    pub priority: i64,
    pub claims: Vec<String>,
    /// A JSON object.
    pub meta: Option<String>,
    /// Whether its document is a sitemap, whose URLs join the job.
    pub is_sitemap: bool,
}

impl InputRow {
    /// Equal for equal `meta`, in whatever order its keys are.
    pub fn meta_key(&self) -> i64 {
        self.meta.as_deref().map_or(0, |meta| forbear_common::digest::key([super::json::canonical(meta)]))
    }
}
