//! A row's named values, from a JSON object or from a table.

use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use super::names::{self, URL_NAMES};
use crate::model::Layout;
use crate::settings::one_or_many;

#[derive(Default, Deserialize)]
struct Texts(#[serde(deserialize_with = "one_or_many")] Vec<String>);

type Pairs = Vec<(String, Box<RawValue>)>;

/// Values keep their order and their spelling, so that `meta` comes back digit for digit.
#[derive(Default)]
pub struct Fields {
    /// Those that may be fields. What is not taken from here is `meta` too.
    named: Pairs,
    /// Those that are `meta` even if they have a field's name.
    meta: Pairs,
}

impl Fields {
    pub fn of_object(text: &str, layout: &Layout) -> Result<Fields, String> {
        let mut deserializer = serde_json::Deserializer::from_str(text);
        let named =
            (deserializer.deserialize_map(InOrder).and_then(|pairs| deserializer.end().map(|()| pairs)))
                .map_err(|error| format!("this is not valid JSON, at column {}", error.column()))?;
        let mut fields = Fields { named, meta: Vec::new() };
        fields.follow(layout);
        fields.respell(layout);
        Ok(fields)
    }

    /// Gives fields the keys that `--column` names, in place of their own.
    fn follow(&mut self, layout: &Layout) {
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
    fn respell(&mut self, layout: &Layout) {
        let is_unusual =
            |key: &str| key.bytes().any(|byte| byte.is_ascii_uppercase() || b" -".contains(&byte));
        let mut tried = Vec::new();
        for at in 0..self.named.len() {
            let (key, value) = &self.named[at];
            if is_unusual(key)
                && let Some(field) = names::field(&names::plain(key))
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
        let place = |name: &&str| self.named.iter().position(|(key, _)| key.eq_ignore_ascii_case(name));
        if self.get("url").is_none()
            && let Some(at) = URL_NAMES.iter().find_map(place)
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

    pub fn get(&self, name: &str) -> Option<&str> {
        self.named.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.get())
    }

    /// Of a repeated key, the last counts.
    fn remove(&mut self, name: &str) -> Option<Box<RawValue>> {
        self.named.extract_if(.., |(key, _)| key == name).last().map(|(_, value)| value)
    }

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

    pub fn take_flag(&mut self, name: &str) -> Result<Option<bool>, String> {
        let text = self.take_text(name).filter(|text| !text.is_empty());
        text.map(|text| names::flag(&text).ok_or(format!("`{name}` must be true or false"))).transpose()
    }

    pub fn take_whole<T: TryFrom<i64>>(&mut self, name: &str) -> Result<Option<T>, String> {
        let whole = |text: String| names::whole(&text).and_then(|number| number.try_into().ok());
        let text = self.take_text(name).filter(|text| !text.is_empty());
        text.map(|text| whole(text).ok_or(format!("`{name}` must be a whole number"))).transpose()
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

/// A string as it reads, or any other value as it is written.
fn text_of(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()))
}

struct InOrder;

impl<'de> Visitor<'de> for InOrder {
    type Value = Pairs;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Pairs, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
