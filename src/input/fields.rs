//! A row's named values, from a JSON object or from a table.

use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use super::names::{self, URL_NAMES};
use crate::model::Layout;
use crate::model::template::{Filling, member, text_of};
use crate::settings::one_or_many;

#[derive(Default, Deserialize)]
struct Texts(#[serde(deserialize_with = "one_or_many")] Vec<String>);

type Pairs = Vec<(String, Box<RawValue>)>;

/// Values stay as raw JSON and in the row's order, so that `meta` comes back digit for digit.
#[derive(Default)]
pub struct Fields {
    /// The values that may be fields. Whatever is not taken from here becomes `meta` too.
    named: Pairs,
    /// The values that are `meta` even if they have a field's name.
    meta: Pairs,
    /// Whether the values are a table's cells, which have no types.
    pub are_cells: bool,
}

impl Fields {
    pub fn of_object(text: &str, layout: &Layout) -> Result<Fields, String> {
        let mut json = serde_json::Deserializer::from_str(text);
        let named = json
            .deserialize_map(PairsVisitor)
            .and_then(|pairs| json.end().map(|()| pairs))
            .map_err(|error| format!("this is not valid JSON, at column {}", error.column()))?;
        let mut fields = Fields { named, ..Fields::default() };
        if layout.is_templated() {
            fields.keep_all_as_meta(layout);
            return Ok(fields);
        }
        fields.apply_columns(layout);
        fields.recognize_names(layout);
        Ok(fields)
    }

    /// Beside `--url`, every key is data, and some give a field as well.
    fn keep_all_as_meta(&mut self, layout: &Layout) {
        self.meta = std::mem::take(&mut self.named);
        for (key, value) in &self.meta {
            let given = layout
                .columns
                .iter()
                .find(|(_, name)| name.eq_ignore_ascii_case(key))
                .map(|(field, _)| &**field);
            let automatic = names::automatic_field_beside_template(key).filter(|field| {
                !layout.columns.contains_key(*field)
                    && names::fits(field, &text_of(value).unwrap_or_default())
            });
            self.named.extend(given.or(automatic).map(|field| (field.to_owned(), value.clone())));
        }
    }

    /// The value that a placeholder stands for.
    pub fn filling(&self, name: &str) -> Option<Filling<'_>> {
        let nested = || {
            let (first, rest) = name.split_once('.')?;
            member(self.meta.iter().find(|(key, _)| key == first)?.1.get(), rest)
        };
        let json = self.position_of(name).map(|at| &*self.meta[at].1).or_else(nested)?;
        Some(Filling { json, is_cell: self.are_cells })
    }

    /// Keeps the value of a placeholder out of `meta`.
    pub fn withhold(&mut self, name: &str) {
        if let Some(at) = self.position_of(name).or_else(|| self.position_of(name.split_once('.')?.0)) {
            self.meta.remove(at);
        }
    }

    fn position_of(&self, placeholder: &str) -> Option<usize> {
        names::column_of_placeholder(placeholder, self.meta_keys())
    }

    pub fn meta_keys(&self) -> impl Iterator<Item = &str> + Clone {
        self.meta.iter().map(|(key, _)| key.as_str())
    }

    /// Renames the keys that `--column` chose. A key that they displace becomes `meta`.
    fn apply_columns(&mut self, layout: &Layout) {
        if layout.columns.is_empty() {
            return;
        }
        for (key, value) in std::mem::take(&mut self.named) {
            match layout.columns.iter().find(|(_, name)| name.eq_ignore_ascii_case(&key)) {
                Some((field, _)) => self.named.push((field.clone(), value)),
                None if layout.columns.contains_key(&key) => self.meta.push((key, value)),
                None => self.named.push((key, value)),
            }
        }
    }

    /// Lets `URL`, `link` or `Required` stand for a field that the object lacks, as in a table.
    fn recognize_names(&mut self, layout: &Layout) {
        let is_unusual =
            |key: &str| key.bytes().any(|byte| byte.is_ascii_uppercase() || b" -".contains(&byte));
        // Each field is looked up once, or an object with a much repeated key would take quadratic time.
        let mut tried = Vec::new();
        for at in 0..self.named.len() {
            let (key, value) = &self.named[at];
            if is_unusual(key)
                && let Some(field) = names::automatic_field(key)
                && !layout.columns.contains_key(field)
                && names::fits(field, &text_of(value).unwrap_or_default())
                && !tried.contains(&field)
            {
                tried.push(field);
                if self.get(field).is_none() {
                    self.named[at].0 = field.to_owned();
                }
            }
        }
        let position = |name: &&str| self.named.iter().position(|(key, _)| key.eq_ignore_ascii_case(name));
        if self.get("url").is_none()
            && !layout.columns.contains_key("url")
            && let Some(at) = URL_NAMES.iter().find_map(position)
        {
            self.named[at].0 = "url".to_owned();
        }
    }

    /// Sets a field from a table's cell, in which a list or an object is written as JSON.
    pub fn set(&mut self, field: &str, text: &str) {
        let is_json = match field {
            "headers" | "body" => text.starts_with(['{', '[']),
            "url" | "id" => false,
            _ => serde_json::from_str::<Vec<String>>(text).is_ok(),
        };
        let json = is_json.then(|| RawValue::from_string(text.to_owned()).ok()).flatten();
        let value = json.or_else(|| match field {
            "claims" => {
                let claims = text.split([',', ';']).map(str::trim).filter(|claim| !claim.is_empty());
                to_raw_value(&claims.collect::<Vec<_>>()).ok()
            }
            _ => to_raw_value(text).ok(),
        });
        self.named.extend(value.map(|value| (field.to_owned(), value)));
    }

    pub fn set_meta(&mut self, name: &str, text: &str) {
        self.meta.extend(to_raw_value(text).map(|value| (name.to_owned(), value)));
    }

    pub fn set_meta_json(&mut self, name: String, json: Box<RawValue>) {
        self.meta.push((name, json));
    }

    /// A value as raw JSON.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.named.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.get())
    }

    /// The text of a value, also of one that can only be `meta`.
    pub fn text_or_meta(&self, name: &str) -> Option<String> {
        text_of(self.pairs().find(|(key, _)| *key == name)?.1)
    }

    /// Removes every value with this name, and returns the last.
    fn remove(&mut self, name: &str) -> Option<Box<RawValue>> {
        self.named.extract_if(.., |(key, _)| key == name).last().map(|(_, value)| value)
    }

    /// Removes and parses a value. `expected` describes `T` for the error.
    pub fn take<T: DeserializeOwned>(&mut self, name: &str, expected: &str) -> Result<Option<T>, String> {
        let Some(value) = self.remove(name) else { return Ok(None) };
        serde_json::from_str(value.get()).map_err(|_| format!("`{name}` must be {expected}"))
    }

    pub fn take_texts(&mut self, name: &str) -> Result<Vec<String>, String> {
        Ok(self.take::<Texts>(name, "a string or a list of strings")?.unwrap_or_default().0)
    }

    pub fn take_text(&mut self, name: &str) -> Option<String> {
        text_of(&self.remove(name)?)
    }

    pub fn take_nonempty(&mut self, name: &str) -> Option<String> {
        self.take_text(name).filter(|text| !text.is_empty())
    }

    pub fn take_flag(&mut self, name: &str) -> Result<Option<bool>, String> {
        let text = self.take_nonempty(name);
        text.map(|text| names::parse_flag(&text).ok_or(format!("`{name}` must be true or false"))).transpose()
    }

    pub fn take_whole<T: TryFrom<i64>>(&mut self, name: &str) -> Result<Option<T>, String> {
        let Some(text) = self.take_nonempty(name) else { return Ok(None) };
        let number = names::parse_whole(&text).and_then(|number| number.try_into().ok());
        number.map(Some).ok_or_else(|| format!("`{name}` must be a whole number"))
    }

    /// All that has not been taken, as a JSON object in the row's own order.
    pub fn to_json(&self) -> Option<String> {
        let mut pairs = self.pairs().peekable();
        pairs.peek()?;
        let mut json = Vec::new();
        serde_json::Serializer::new(&mut json).collect_map(pairs).ok()?;
        String::from_utf8(json).ok()
    }

    pub fn size(&self) -> usize {
        self.pairs().map(|(key, value)| key.len() + value.get().len()).sum()
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.named.iter().chain(&self.meta).map(|(key, value)| (key.as_str(), &**value))
    }
}

/// Reads an object as pairs. A map would drop repeated keys.
struct PairsVisitor;

impl<'de> Visitor<'de> for PairsVisitor {
    type Value = Pairs;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Pairs, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
