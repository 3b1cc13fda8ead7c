//! Inputs and their rows: what the user asks to have fetched.

use std::collections::BTreeMap;

use forbear_content::Rules;
use serde::{Deserialize, Serialize};

use super::LaneName;
use super::request::RequestSpec;

/// The key of the input that has a job's searches.
pub const SEARCHES_KEY: &str = "searches:";

/// One source of rows: a file, standard input, or the URLs on the command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// Identifies the input from one run to the next.
    pub key: String,
    /// The name that records show. URLs on the command line have none.
    pub name: Option<String>,
    /// Changes when the rows do. Only a file and a library caller's list have one, since the job mirrors
    /// only those.
    pub fingerprint: Option<String>,
    /// The fingerprint that the file had when the job last began to read it.
    pub last_fingerprint: Option<String>,
    /// Whether the job has read it to its end.
    pub complete: bool,
    pub layout: Layout,
}

/// Where a table keeps its rows and their fields, as `--sheet` and `--column` say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub sheet: Option<String>,
    /// Each field's column, by name or number. An empty name means no column.
    pub columns: BTreeMap<String, String>,
    /// The names that `--url` and its fellow templates take from each row. With any, a row needs no URL.
    #[serde(skip)]
    pub placeholders: Vec<String>,
    /// Whether a workbook's cells come with their number formats.
    #[serde(skip)]
    pub reads_formats: bool,
}

impl Layout {
    /// Fills what this layout does not set from an earlier one.
    pub fn over(&self, earlier: &Layout) -> Layout {
        let columns = if self.columns.is_empty() { &earlier.columns } else { &self.columns };
        Layout {
            sheet: self.sheet.clone().or_else(|| earlier.sheet.clone()),
            columns: columns.clone(),
            ..Layout::default()
        }
    }

    /// An empty `--sheet` names none, and so drops the name that the job remembers.
    pub fn sheet_name(&self) -> Option<&str> {
        self.sheet.as_deref().filter(|name| !name.is_empty())
    }

    pub fn is_templated(&self) -> bool {
        !self.placeholders.is_empty()
    }
}

/// One parsed row of an input. It becomes an item, even if it is invalid.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputRow {
    pub line: u64,
    pub id: Option<String>,
    /// A hash from which the item's id derives, if the row gives no id.
    pub identity: i64,
    /// A hash that is equal for identical rows.
    pub fingerprint: i64,
    /// The URL as records show it, with credentials masked.
    pub url: String,
    /// The request and its lane, or why the row has none.
    pub request: Result<(RequestSpec, LaneName), String>,
    pub rules: Rules,
    pub required: bool,
    pub priority: i64,
    pub claims: Vec<String>,
    /// The user's own fields, as a JSON object.
    pub meta: Option<String>,
    /// Whether its document is a sitemap, whose URLs join the job.
    pub is_sitemap: bool,
}

impl InputRow {
    pub fn lane(&self) -> Option<&str> {
        self.request.as_ref().ok().map(|(_, lane)| &**lane)
    }

    /// The fingerprint that this row has with the request `spec`.
    pub fn fingerprint_with(&self, spec: &RequestSpec) -> i64 {
        let InputRow { id, rules, required, priority, claims, meta, is_sitemap, .. } = self;
        let meta = meta.as_deref().map(super::json::canonical);
        // Jobs store the hash of this tuple, so its members and their order cannot change.
        let fields = serde_json::to_vec(&(spec, id, rules, required, priority, claims, meta, is_sitemap));
        forbear_common::digest::key(fields)
    }

    /// A hash of `meta` that ignores the order of its keys.
    pub fn meta_key(&self) -> i64 {
        self.meta.as_deref().map_or(0, |meta| forbear_common::digest::key([super::json::canonical(meta)]))
    }
}
