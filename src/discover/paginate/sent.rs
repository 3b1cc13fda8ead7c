//! Reads which parameters a request carries, in its query, its form, its JSON or its GraphQL variables.

use std::sync::LazyLock;

use forbear_content::{JsonDocument, JsonNode};
use regex::Regex;
use url::form_urlencoded;

use super::conventions::{CURSOR_PARAMETERS, is_among};
use crate::model::request::RequestSpec;

/// Deeper members of a JSON body are filters, and do not page.
const MAX_DEPTH: usize = 3;
/// Bounds the work for one page.
const MAX_PARAMETERS: usize = 1000;

pub struct Sent {
    /// Each name is as `paginate` takes it. A parameter that is null, or only declared, has an empty value.
    parameters: Vec<(String, String)>,
    pub graphql: Option<String>,
}

impl Sent {
    pub fn of(request: &RequestSpec) -> Sent {
        static DECLARED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$([[:word:]]+)[[:space:]]*:"));
        let mut parameters: Vec<_> = request.url.query_pairs().into_owned().collect();
        let body = request.body.as_deref().unwrap_or_default();
        let in_url = parameters.iter().find(|(name, _)| name == "variables");
        match JsonDocument::parse(in_url.map_or(body, |(_, variables)| variables)) {
            Ok(json) => flatten(json.root(), "", MAX_DEPTH, &mut parameters),
            Err(_) => parameters.extend(form_urlencoded::parse(body.as_bytes()).into_owned()),
        }
        let query = parameters.iter().find(|(name, value)| name == "query" && value.contains('{'));
        let graphql = query.map(|(_, query)| query.clone());
        let declared = DECLARED.captures_iter(graphql.as_deref().unwrap_or_default());
        parameters.extend(declared.map(|found| (found[1].to_owned(), String::new())));
        parameters.truncate(MAX_PARAMETERS);
        Sent { parameters, graphql }
    }

    /// The parameters whose names are among `names`, with their values.
    pub fn named<'s>(&'s self, names: &str) -> impl Iterator<Item = (&'s str, &'s str)> {
        let all = self.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        all.filter(move |(name, _)| {
            is_among(name, names) || name.rsplit_once('.').is_some_and(|(_, last)| is_among(last, names))
        })
    }

    /// Whether it asks for what comes after some cursor. A `*` asks for the beginning.
    pub fn has_cursor(&self) -> bool {
        self.named(CURSOR_PARAMETERS).any(|(_, value)| !["", "*"].contains(&value))
    }

    /// Whether a GraphQL query pages from the end to the beginning.
    pub fn goes_backwards(&self) -> bool {
        self.arguments(false).next().is_none() && self.arguments(true).next().is_some()
    }

    /// The variable in which a GraphQL query takes the cursor for `connection`.
    pub fn variable_for(&self, connection: &str) -> Option<&str> {
        self.arguments(self.goes_backwards())
            .find(|(name, _)| *name == connection)
            .map(|(_, variable)| variable)
    }

    /// Each field, by its alias if it has one, whose `after` or `before` is a variable, with that variable.
    fn arguments(&self, is_before: bool) -> impl Iterator<Item = (&str, &str)> {
        static ARGUMENTS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            ["after", "before"].map(|argument| {
                let field = r"([[:word:]]+) *(?:: *[[:word:]]+ *)?\(";
                let value = format!(r#"(?:"[^"]*"|[^()"])*?(?-u:\b){argument} *: *\$([[:word:]]+)"#);
                pattern(&format!("{field}{value}").replace(' ', "[[:space:]]"))
            })
        });
        let found =
            ARGUMENTS[usize::from(is_before)].captures_iter(self.graphql.as_deref().unwrap_or_default());
        found.map(|found| found.extract()).map(|(_, [field, variable])| (field, variable))
    }
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a constant pattern")
}

fn flatten(object: JsonNode<'_>, prefix: &str, depth: usize, parameters: &mut Vec<(String, String)>) {
    for (name, value) in object.members().into_iter().flatten().filter(|_| depth > 0) {
        match value.scalar().or_else(|| (value.text() == "null").then(String::new)) {
            Some(text) => parameters.push((format!("{prefix}{name}"), text)),
            None => flatten(value, &format!("{prefix}{name}."), depth - 1, parameters),
        }
    }
}
