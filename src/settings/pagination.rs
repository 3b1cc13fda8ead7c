//! A site's `paginate` table. It is checked while it is parsed, so that an error can name its line.

use std::fmt;

use forbear_content::JsonPath;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// How a site's pages follow one another. By default, each page names the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Pagination"))]
// `remote` makes the derived code inherent functions, which the trait impls below wrap.
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Pagination {
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub next: Option<JsonPath>,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub cursor: Option<JsonPath>,
    param: Option<String>,
    page: Option<String>,
    offset: Option<String>,
    /// The page number or offset of a request that states none.
    pub start: Option<u64>,
    #[serde(rename = "in")]
    pub place: Option<ParameterPlace>,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub has_more: Option<JsonPath>,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub until: Option<JsonPath>,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub items: Option<JsonPath>,
    /// The JSONPath of the value that identifies an object, with the object as `$`.
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub key: Option<JsonPath>,
    /// Whether to disregard the number of objects or pages that the API states.
    // It is left out when false, because jobs store a hash of these keys.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignore_total: bool,
}

/// Where a request carries its cursor, page number or offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Place"))]
#[serde(rename_all = "snake_case")]
pub enum ParameterPlace {
    Query,
    Body,
}

/// How a page leads to the next. Each `&str` names a parameter of the request.
pub enum PaginationScheme<'a> {
    Automatic,
    Next(&'a JsonPath),
    Cursor(&'a JsonPath, &'a str),
    Numbers(&'a str),
    Offsets(&'a str),
}

impl Pagination {
    pub fn scheme(&self) -> PaginationScheme<'_> {
        match self {
            Pagination { next: Some(path), .. } => PaginationScheme::Next(path),
            Pagination { cursor: Some(path), param: Some(name), .. } => PaginationScheme::Cursor(path, name),
            Pagination { page: Some(name), .. } => PaginationScheme::Numbers(name),
            Pagination { offset: Some(name), .. } => PaginationScheme::Offsets(name),
            _ => PaginationScheme::Automatic,
        }
    }

    pub fn needs_json(&self) -> bool {
        !matches!(self.scheme(), PaginationScheme::Automatic)
            || [&self.items, &self.has_more, &self.until].iter().any(|path| path.is_some())
    }

    /// The line of `forbear.toml` that has these keys, changed by `new`. A new way to page replaces the old one.
    pub fn line(&self, new: Vec<(&str, Value)>) -> String {
        const WAY: [&str; 7] = ["next", "cursor", "param", "page", "offset", "start", "in"];
        let has_way = new.is_empty() || new.iter().any(|(key, _)| WAY.contains(key));
        let old = serde_json::json!(self);
        let old = old.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value));
        let kept = old.filter(|(key, value)| !(value.is_null() || has_way && WAY.contains(key)));
        let all = new.iter().map(|(key, value)| (*key, value)).chain(kept);
        // JSON's strings and numbers are TOML's too.
        format!(
            "paginate = {{ {} }}",
            all.map(|(key, value)| format!("{key} = {value}")).collect::<Vec<_>>().join(", ")
        )
    }

    /// Refuses keys that make no sense together.
    fn checked(self) -> Result<Pagination, &'static str> {
        let schemes =
            [self.next.is_some(), self.cursor.is_some(), self.page.is_some(), self.offset.is_some()];
        let name = self.param.as_ref().or(self.page.as_ref()).or(self.offset.as_ref());
        Err(if schemes.iter().filter(|is_given| **is_given).count() > 1 {
            "`paginate` takes only one of `next`, `cursor`, `page` and `offset`"
        } else if self.cursor.is_some() && self.param.is_none() {
            "`cursor` needs `param`, the name under which it is sent"
        } else if self.cursor.is_none() && self.param.is_some() {
            "`param` needs `cursor`; to count instead, give the parameter's name as `page` or `offset`"
        } else if name.is_some_and(|name| name.is_empty() || name.starts_with("$.")) {
            "`param`, `page` and `offset` take the name of a request's parameter"
        } else if self.start.is_some() && self.page.is_none() && self.offset.is_none() {
            "`start` needs `page` or `offset`"
        } else if self.place.is_some() && name.is_none() {
            "`in` needs `cursor`, `page` or `offset`"
        } else {
            return Ok(self);
        })
    }
}

impl Serialize for Pagination {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Pagination::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Pagination {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Pagination, D::Error> {
        deserializer.deserialize_any(TrueOrTable)
    }
}

struct TrueOrTable;

impl<'de> Visitor<'de> for TrueOrTable {
    type Value = Pagination;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("true, or a table of pagination keys")
    }

    fn visit_bool<E: Error>(self, is_on: bool) -> Result<Pagination, E> {
        is_on.then(Pagination::default).ok_or_else(|| E::custom("a site's `paginate` is true or a table"))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Pagination, A::Error> {
        Pagination::deserialize(MapAccessDeserializer::new(map))?.checked().map_err(Error::custom)
    }
}
