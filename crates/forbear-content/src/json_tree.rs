//! A JSON document that can be searched by JSONPath.
//!
//! The document is held twice. The JSONPath library searches only a `serde_json::Value`, which rounds large
//! numbers and drops repeated keys. So a search only finds where its matches are, and each match is then
//! taken from the text that the server wrote.

use std::borrow::Cow;
use std::collections::HashMap;
use std::{fmt, io};

use serde::Deserializer;
use serde::de::{self, Error, MapAccess};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{self, replace_lone_surrogates};
use crate::json_path::{JsonPath, JsonSize};
use crate::media::{self, BodyKind};
use crate::rules::{RuleFailure, ValidationFault};
use crate::source::BodySource;

/// The largest body that is parsed into a tree, which can take many times the memory of its source.
const MAX_BYTES: u64 = 64 * 1024 * 1024;

/// A value takes a hundred bytes or more in a tree, however short it is in the source.
const MAX_VALUES: usize = 2_000_000;

/// Whether the body is JSON, or is labelled so.
pub fn is_json(source: &BodySource<'_>) -> io::Result<bool> {
    Ok(source.decode()?.0 == BodyKind::Json)
}

/// A whole JSON document.
#[derive(Debug)]
pub struct JsonDocument {
    raw: Box<RawValue>,
    tree: JsonTree,
}

impl JsonDocument {
    /// The inner error says why the body is not JSON, or which limit it is over.
    pub fn read(source: &BodySource<'_>) -> io::Result<Result<JsonDocument, String>> {
        Ok(JsonTree::load(source)?
            .map_err(|(_, why)| why)
            .and_then(|(text, tree)| JsonDocument::of(&text, tree)))
    }

    pub fn parse(text: &str) -> Result<JsonDocument, String> {
        JsonDocument::of(text, JsonTree::parse(text).map_err(|(_, why)| why)?)
    }

    fn of(text: &str, tree: JsonTree) -> Result<JsonDocument, String> {
        Ok(JsonDocument { raw: json::compact(text).ok_or("the body is not JSON")?, tree })
    }

    pub fn root(&self) -> JsonNode<'_> {
        JsonNode(&self.raw)
    }

    /// What `path` matches, unless finding that could take too long.
    pub fn select(&self, path: &JsonPath) -> Result<Vec<JsonNode<'_>>, String> {
        let path = match self.tree.aim(path.as_str()) {
            Cow::Borrowed(_) => path,
            Cow::Owned(text) => &text.parse::<JsonPath>()?,
        };
        self.tree.size.check_cost(path.as_str(), &self.tree.root)?;
        // Each container is split once, however many matches lie in it.
        let mut children_of: HashMap<*const u8, HashMap<String, JsonNode<'_>>> = HashMap::new();
        let matches = path.compiled.query_located(&self.tree.root);
        let found = matches.locations().filter_map(|location| {
            location.iter().try_fold(self.root(), |node, step| {
                let children = children_of.entry(node.text().as_ptr()).or_insert_with(|| node.children());
                let name = step.as_name().map(str::to_owned).or(step.as_index().map(|at| at.to_string()))?;
                children.get(&name).copied()
            })
        });
        Ok(found.collect())
    }
}

/// A value as it was written, without the white space between its tokens.
#[derive(Clone, Copy, Debug)]
pub struct JsonNode<'a>(&'a RawValue);

impl<'a> JsonNode<'a> {
    pub fn text(self) -> &'a str {
        self.0.get()
    }

    pub fn as_bool(self) -> Option<bool> {
        self.text().parse().ok()
    }

    /// A string's content, or a number's digits.
    pub fn scalar(self) -> Option<String> {
        let is_number = self.text().starts_with(|c: char| c == '-' || c.is_ascii_digit());
        if is_number { Some(self.text().to_owned()) } else { serde_json::from_str(self.text()).ok() }
    }

    /// Whether it is null, false, or an empty string, array or object.
    pub fn is_blank(self) -> bool {
        matches!(self.text(), "null" | "false" | "\"\"" | "[]" | "{}")
    }

    pub fn elements(self) -> Option<Vec<JsonNode<'a>>> {
        Some(serde_json::from_str::<Vec<_>>(self.text()).ok()?.into_iter().map(JsonNode).collect())
    }

    /// An object's members, in order.
    pub fn members(self) -> Option<Vec<(String, JsonNode<'a>)>> {
        serde_json::Deserializer::from_str(self.text()).deserialize_map(MembersVisitor).ok()
    }

    pub fn get(self, name: &str) -> Option<JsonNode<'a>> {
        self.members()?.into_iter().rfind(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The members or elements, by name or by index.
    fn children(self) -> HashMap<String, JsonNode<'a>> {
        match self.elements() {
            Some(elements) => (0usize..).map(|at| at.to_string()).zip(elements).collect(),
            None => self.members().into_iter().flatten().collect(),
        }
    }
}

/// Reads an object's members in order, without parsing their values.
struct MembersVisitor;

impl<'a> de::Visitor<'a> for MembersVisitor {
    type Value = Vec<(String, JsonNode<'a>)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((name, value)) = map.next_entry::<&RawValue, _>()? {
            let name = serde_json::from_str(&replace_lone_surrogates(name.get())).map_err(Error::custom)?;
            members.push((name, JsonNode(value)));
        }
        Ok(members)
    }
}

/// A parsed document, with the size from which the cost of a query is estimated.
#[derive(Debug)]
pub(crate) struct JsonTree {
    pub(crate) root: Value,
    pub(crate) size: JsonSize,
    /// Whether the root is an array that stands for the lines of JSON Lines.
    is_lines: bool,
}

impl JsonTree {
    /// The body's text and its tree.
    pub(crate) fn load(source: &BodySource<'_>) -> io::Result<Result<(String, JsonTree), RuleFailure>> {
        let (BodyKind::Json | BodyKind::Text, text) = source.decode()? else {
            return Ok(Err((ValidationFault::InvalidShape, "the body is not JSON".to_owned())));
        };
        if source.len > MAX_BYTES {
            return Ok(Err((ValidationFault::TooLarge, format!("the body is over {} MiB", MAX_BYTES >> 20))));
        }
        let text = text.into_string()?;
        let array = json::lines_as_array(&text, media::is_labelled_json_lines(source.content_type));
        let (is_lines, text) = array.map_or((false, text), |array| (true, array));
        Ok(JsonTree::parse(&text).map(|tree| (text, JsonTree { is_lines, ..tree })))
    }

    /// The path to query for `path`. In JSON Lines, one that begins with a name applies to each line.
    pub(crate) fn aim<'a>(&self, path: &'a str) -> Cow<'a, str> {
        match path.as_bytes() {
            [b'$', b'.', b'.' | b'*', ..] => path.into(),
            [b'$', b'.', ..] | [b'$', b'[', b'\'' | b'"', ..] if self.is_lines => {
                format!("$[*]{}", &path[1..]).into()
            }
            _ => path.into(),
        }
    }

    fn parse(text: &str) -> Result<JsonTree, RuleFailure> {
        let size = JsonSize::of(text);
        if size.values > MAX_VALUES {
            return Err((ValidationFault::TooLarge, format!("the body has more than {MAX_VALUES} values")));
        }
        match serde_json::from_str(&replace_lone_surrogates(text)).map_err(|error| error.to_string()) {
            Ok(root) => Ok(JsonTree { root, size, is_lines: false }),
            // serde_json tells this error from the others only in words.
            Err(why) if why.starts_with("recursion limit") => {
                Err((ValidationFault::TooLarge, "the JSON is nested too deeply".to_owned()))
            }
            Err(why) => {
                Err((ValidationFault::InvalidShape, format!("the body cannot be read as JSON: {why}")))
            }
        }
    }
}
