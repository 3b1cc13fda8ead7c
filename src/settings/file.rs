//! Reads a configuration file, and says where in it something is wrong.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use forbear_common::error::{Context, Result};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Layer;

/// How alike two keys must be for one to be a slip for the other.
const NEAR: f64 = 0.8;

/// Where each key stands in a file, by a path such as `site.0.headers.Accept`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Places {
    file: String,
    lines: BTreeMap<String, usize>,
}

impl Places {
    /// Puts the line of `path` before an error, or else the line of the table that it belongs in.
    pub(super) fn blame<T>(&self, path: &str, result: Result<T>) -> Result<T> {
        let mut paths = std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0));
        match paths.find_map(|path| self.lines.get(path)) {
            Some(line) => result.context(|| format!("{}, line {line}", self.file)),
            None => result,
        }
    }

    fn note(&mut self, path: String, value: &Spanned<DeValue<'_>>, breaks: &Breaks) {
        match value.get_ref() {
            DeValue::Table(table) => {
                table.iter().for_each(|(key, value)| self.note(format!("{path}.{key}"), value, breaks));
            }
            DeValue::Array(list) => {
                (0..).zip(list.iter()).for_each(|(n, value)| self.note(format!("{path}.{n}"), value, breaks));
            }
            _ => {}
        }
        self.lines.insert(path, breaks.line_of(value.span().start));
    }
}

/// The offsets at which lines end.
struct Breaks(Vec<usize>);

impl Breaks {
    fn of(text: &[u8]) -> Breaks {
        Breaks((0..).zip(text).filter(|(_, byte)| **byte == b'\n').map(|(offset, _)| offset).collect())
    }

    fn line_of(&self, offset: usize) -> usize {
        self.0.partition_point(|end| *end < offset) + 1
    }
}

impl Layer {
    pub fn read(path: &Path) -> Result<Layer> {
        let bytes = fs::read(path).context(|| format!("cannot read {}", path.display()))?;
        Layer::parse(&bytes, &path.display().to_string())?.loaded(path.parent().unwrap_or(path))
    }

    pub fn parse(bytes: &[u8], file: &str) -> Result<Layer> {
        let bytes = from_utf16(bytes).map_or_else(|| bytes.to_vec(), String::into_bytes);
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let breaks = Breaks::of(bytes);
        let refuse = |offset: usize, why: String| {
            Err(why).context(|| format!("{file}, line {}", breaks.line_of(offset)))
        };
        let text = match str::from_utf8(bytes) {
            Ok(text) => text,
            Err(error) => {
                return refuse(error.valid_up_to(), "this is not UTF-8; save the file as that".into());
            }
        };
        match toml::from_str(text).and_then(|layer| Ok((layer, DeTable::parse(text)?))) {
            Ok((layer, table)) => {
                let mut places = Places { file: file.to_owned(), ..Places::default() };
                table.get_ref().iter().for_each(|(key, value)| places.note(key.to_string(), value, &breaks));
                Ok(Layer { places, ..layer })
            }
            // The parser's own report quotes the line, which may hold a secret.
            Err(error) => {
                let offset = error.span().map_or(0, |span| span.start);
                let line = text.lines().nth(breaks.line_of(offset) - 1).unwrap_or_default();
                let why = unknown_key(error.message()).unwrap_or_else(|| without_values(error.message()));
                refuse(offset, in_plain_words(why) + look_alike(line))
            }
        }
    }
}

/// The text of a file that begins with a UTF-16 byte-order mark, as Windows PowerShell writes them.
fn from_utf16(bytes: &[u8]) -> Option<String> {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return None,
    };
    char::decode_utf16(bytes.as_chunks().0.iter().map(|pair| unit(*pair))).collect::<Result<_, _>>().ok()
}

/// A parser's message, less the names of Rust's types.
fn in_plain_words(message: String) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message };
    let expected = match expected {
        "a nonzero u32" => "a whole number above 0, without quotes",
        "u32" | "u64" => "a whole number, without quotes",
        "a boolean" => "true or false, without quotes",
        "a map" => "a table, such as { Name = \"value\" }",
        other => other,
    };
    format!("{found}, expected {expected}")
}

/// What a word processor may have put in a line, unseen.
fn look_alike(line: &str) -> &'static str {
    if line.contains(['“', '”', '‘', '’']) {
        " (the line has curly quotes, and TOML needs straight ones)"
    } else if line.contains('\u{a0}') {
        " (the line has a no-break space)"
    } else {
        ""
    }
}

/// Better words for a parser's message about a key that it does not know.
fn unknown_key(message: &str) -> Option<String> {
    let (key, expected) = message.strip_prefix("unknown field `")?.split_once("`, expected ")?;
    let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    let typed = key.to_lowercase().replace('-', "_");
    let likeness = |known: &str| strsim::jaro_winkler(&typed, known);
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    Some(match () {
        () if key != "header" && is_general_key(key) => {
            format!("`{key}` is for the whole job, so it goes above the first [[site]] or [[quota]]")
        }
        () if likeness(nearest) >= NEAR => format!("there is no key `{key}`; did you mean `{nearest}`?"),
        () => format!("there is no key `{key}` here, only {}", known.join(", ")),
    })
}

fn is_general_key(key: &str) -> bool {
    let trial = serde_json::from_value::<Layer>(serde_json::json!({key: null}));
    !trial.is_err_and(|error| error.to_string().starts_with("unknown field"))
}

/// A parser's message less the value that it quotes, which may be a secret in the wrong place.
fn without_values(message: &str) -> String {
    if let Some((_, expected)) = message.rsplit_once("` is not ").filter(|_| message.starts_with('`')) {
        return format!("the value is not {expected}");
    }
    let quoting = ["invalid type", "invalid value", "unknown variant"];
    match (message.split_once(['"', '`']), message.rsplit_once(", expected ")) {
        (Some((kind, _)), Some((found, expected)))
            if kind.len() < found.len() && quoting.iter().any(|start| kind.starts_with(start)) =>
        {
            format!("{}, expected {expected}", kind.trim_end())
        }
        _ => message.to_owned(),
    }
}
