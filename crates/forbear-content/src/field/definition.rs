//! Parses `NAME=EXPR`.

use crate::pattern;

const MAX_NAME_CHARS: usize = 100;
const FORMS: &str =
    "a JSONPath such as $.price, css:SELECTOR, css:SELECTOR@attribute, jsonld:PATH or regex:PATTERN";

/// A named value to take from a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    /// The name, without its marks.
    pub name: &'a str,
    /// Whether it is written `NAME?=`, so that a body may lack it.
    pub is_optional: bool,
    pub(crate) takes_all: bool,
    pub(crate) expression: &'a str,
    pub(crate) search: Search<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Search<'a> {
    Json(&'a str),
    Css { selector: &'a str, attribute: Option<&'a str> },
    JsonLd(&'a str),
    Regex(&'a str),
}

impl<'a> Field<'a> {
    /// Parses a definition, or says what is wrong with it.
    pub fn parse(text: &'a str) -> Result<Field<'a>, String> {
        let refuse = |why: &str| format!("the field `{text}` is not valid: {why}");
        let (marked, expression) =
            text.split_once('=').ok_or_else(|| refuse("write NAME=EXPR, as in price=css:.price"))?;
        let marked = marked.trim();
        let name = marked.trim_end_matches(|c: char| matches!(c, '?' | '[' | ']') || c.is_whitespace());
        let marks = marked[name.len()..].trim();
        if name.is_empty() || name.chars().count() > MAX_NAME_CHARS || name.contains(['$', '[', ':']) {
            return Err(refuse(&format!(
                "begin it with a name of up to {MAX_NAME_CHARS} characters, as in price=$.price"
            )));
        }
        if !matches!(marks, "" | "?" | "[]" | "[]?" | "?[]") {
            return Err(refuse("a name may end in ?, in [] or in []?"));
        }
        let expression = expression.trim_start();
        let search =
            Search::parse(expression).ok_or_else(|| refuse(&format!("after the = comes {FORMS}")))?;
        search.check().map_err(|why| refuse(&why))?;
        Ok(Field {
            name,
            is_optional: marks.contains('?'),
            takes_all: marks.contains('['),
            expression,
            search,
        })
    }
}

impl<'a> Search<'a> {
    fn parse(expression: &'a str) -> Option<Search<'a>> {
        if expression.starts_with('$') {
            return Some(Search::Json(expression.trim_end()));
        }
        let is_attribute =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c));
        Some(match expression.split_once(':').filter(|(_, rest)| !rest.trim().is_empty())? {
            ("css", rest) => match rest.trim().rsplit_once('@').filter(|(_, name)| is_attribute(name)) {
                Some((selector, attribute)) => {
                    Search::Css { selector: selector.trim_end(), attribute: Some(attribute) }
                }
                None => Search::Css { selector: rest.trim(), attribute: None },
            },
            ("jsonld", path) => Search::JsonLd(path.trim()),
            ("regex", regex) => Search::Regex(regex),
            _ => return None,
        })
    }

    fn check(self) -> Result<(), String> {
        match self {
            Search::JsonLd(names) if !names.starts_with('$') && names.contains('[') => {
                Err("a path with brackets is a JSONPath, and begins with $".to_owned())
            }
            Search::JsonLd(names) if !names.starts_with('$') => Ok(()),
            Search::Json(path) | Search::JsonLd(path) => pattern::json_path(path).map(drop),
            Search::Css { selector, .. } => pattern::selector(selector).map(drop),
            Search::Regex(regex) => pattern::regex(regex).map(drop),
        }
    }
}
