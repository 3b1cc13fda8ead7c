//! What the user should know of an input's rows: its writes, and what in it will have no effect.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use serde_json::value::RawValue;

use super::list::ListEntry;
use super::names::{self, REQUEST_FIELDS};
use super::near_miss;
use crate::model::request::RequestSpec;
use crate::model::template::text_of;
use crate::model::text::clip;
use crate::model::{InputRow, Layout, Notice};
use crate::settings::unexpanded_variable;

/// Bounds the memory for an input in which every row has keys of its own.
const MAX_KNOWN_KEYS: usize = 4096;
/// These two keep what a job stores and shows of an input short.
const MAX_NOTICES: usize = 10;
const MAX_NAME_CHARS: usize = 64;
/// Any word can be a method, so further ones are counted together.
const MAX_METHODS: usize = 8;

/// The rows that are writes, counted by method.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Writes {
    by_method: BTreeMap<String, u64>,
    /// Whether a POST has a body and other keys too, as an API's own objects do.
    may_be_data: bool,
}

impl Writes {
    pub fn count(&mut self, spec: &RequestSpec, has_meta: bool) {
        if spec.is_write() {
            let method = clip(spec.method().as_str(), MAX_NAME_CHARS);
            self.may_be_data |= method == "POST" && has_meta && spec.body.is_some() && !spec.is_batch;
            let has_room = self.by_method.len() < MAX_METHODS || self.by_method.contains_key(&method);
            *self.by_method.entry(if has_room { method } else { "other".to_owned() }).or_default() += 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_method.is_empty()
    }

    /// A sentence to follow the count, with a space before it, or nothing.
    pub fn hint(&self) -> &'static str {
        let hint = " A row with a `body` is sent as a POST; if `body` is your own data, add --column body=.";
        if self.may_be_data { hint } else { "" }
    }
}

impl fmt::Display for Writes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total: u64 = self.by_method.values().sum();
        let each: Vec<_> = self.by_method.iter().map(|(method, count)| format!("{count} {method}")).collect();
        write!(f, "{total} write{} ({})", if total == 1 { "" } else { "s" }, each.join(", "))
    }
}

pub struct Remarks {
    /// The input, as a sentence calls it.
    name: String,
    layout: Layout,
    /// The fields and names of `--column` that no row has had.
    unused_columns: Vec<(String, String)>,
    /// Each key of `meta` so far, with the field that it is near, until that has been told.
    keys: HashMap<String, Option<&'static str>>,
    has_variable: bool,
    has_rows: bool,
    pub has_ended: bool,
    pub notices: Vec<Notice>,
    pub writes: Writes,
}

impl Remarks {
    pub(super) fn new(name: Option<&str>, layout: &Layout, is_workbook: bool) -> Remarks {
        let name = name.map_or("the command line", |name| if name == "-" { "standard input" } else { name });
        let has_unused_sheet = !is_workbook && layout.sheet_name().is_some();
        let sheet = has_unused_sheet.then(|| {
            let text = format!("--sheet has no effect on {name}, which is not a workbook.");
            Notice::new(text, "Give the xlsx file, or drop the flag with --sheet ''.")
        });
        Remarks {
            name: name.to_owned(),
            layout: layout.clone(),
            unused_columns: layout.columns.clone().into_iter().filter(|(_, name)| !name.is_empty()).collect(),
            keys: HashMap::new(),
            has_variable: false,
            has_rows: false,
            has_ended: false,
            notices: sheet.into_iter().collect(),
            writes: Writes::default(),
        }
    }

    /// A sentence about the writes. Until the input has ended, it can only tell of those read so far.
    pub fn describe_writes(&self) -> String {
        let (name, writes, hint) = (&self.name, &self.writes, self.writes.hint());
        if self.has_ended {
            format!("The rows of {name} hold {writes}.{hint}")
        } else {
            format!("The rows of {name} hold {writes} so far, and more may follow.{hint}")
        }
    }

    pub(super) fn see_entry(&mut self, entry: &ListEntry) {
        match entry {
            _ if self.unused_columns.is_empty() => {}
            // A table that lacks a column has been refused.
            ListEntry::Fields(..) => self.unused_columns.clear(),
            ListEntry::Line(line) => {
                let object = pairs_of(line.text.trim().trim_end_matches(','));
                self.unused_columns
                    .retain(|(_, name)| !object.keys().any(|key| key.eq_ignore_ascii_case(name)));
            }
            ListEntry::Blank => {}
        }
    }

    pub(super) fn see_row(&mut self, row: &InputRow, is_table: bool) {
        self.has_rows = true;
        // Beside `--url`, every column is data by design.
        let meta = row.meta.as_deref().filter(|_| !self.layout.is_templated());
        for (key, value) in meta.map(pairs_of).unwrap_or_default() {
            self.see_meta(&key, value, row.line, is_table);
        }
        let Ok((spec, _)) = &row.request else { return };
        self.writes.count(spec, meta.is_some());
        // A prompt may well quote a script.
        let body = spec.body.iter().filter(|_| !spec.is_batch);
        let mut texts =
            [spec.url.as_str()].into_iter().chain(spec.headers.values().chain(body).map(String::as_str));
        if !self.has_variable
            && let Some(variable) = texts.find_map(unexpanded_variable)
        {
            self.has_variable = true;
            let (line, name, variable) = (row.line, &self.name, clip(variable, MAX_NAME_CHARS));
            self.add(Notice::new(
                format!("${{{variable}}} in line {line} of {name} is sent as it is written, because variables are not expanded in rows."),
                "Put it in the `query` or the `headers` of a [[site]], or write its value into the row.",
            ));
        }
    }

    fn see_meta(&mut self, key: &str, value: &RawValue, line: u64, is_table: bool) {
        if !self.keys.contains_key(key) && self.keys.len() < MAX_KNOWN_KEYS && key.len() <= MAX_NAME_CHARS {
            // A table's column with the very name of a request's field is data, unless `--column` chooses it.
            let is_data =
                |field: &&str| is_table && REQUEST_FIELDS.contains(field) && names::normalize(key) == *field;
            let field = near_miss::field_near(key)
                .filter(|field| !self.layout.columns.contains_key(*field) && !is_data(field));
            self.keys.insert(key.to_owned(), field);
        }
        let is_meant =
            |field: &mut &str| near_miss::is_meant_as(field, key, &text_of(value).unwrap_or_default());
        if let Some(field) = self.keys.get_mut(key).and_then(|field| field.take_if(is_meant)) {
            self.add(Notice::new(
                format!("`{key}` in line {line} of {} is not a field, so it only goes to `meta`.", self.name),
                format!("If you meant `{field}`, rename it, or add --column '{field}={key}'."),
            ));
        }
    }

    pub(super) fn end(&mut self) {
        self.has_ended = true;
        for (field, name) in std::mem::take(&mut self.unused_columns) {
            if self.has_rows {
                self.add(Notice::new(
                    format!(
                        "--column {field}={name} has no effect, because no row of {} has that column or key.",
                        self.name
                    ),
                    format!("Correct the name, or drop the flag with --column {field}=."),
                ));
            }
        }
    }

    fn add(&mut self, notice: Notice) {
        if self.notices.len() < MAX_NOTICES {
            self.notices.push(notice);
        }
    }
}

fn pairs_of(object: &str) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(object).unwrap_or_default()
}
