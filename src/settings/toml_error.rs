//! Rewords the TOML parser's errors for users. They never quote a line or a value, which may hold a secret.

use super::layer::Layer;
use crate::model::text::without_type_names;

/// A known key is suggested for an unknown one if their Jaro-Winkler similarity (0 to 1) is at least this.
const MIN_SIMILARITY: f64 = 0.8;
const TABLE: &str = "a table, such as { Name = \"value\" }";

/// `message` is the parser's, and `line` is the text of the line that it is about.
pub(super) fn explain(message: &str, line: &str) -> String {
    let explained = unknown_key(message).or_else(|| wrong_brackets(message, line));
    explained.unwrap_or_else(|| without_type_names(&without_values(message), TABLE)) + pasted_text_hint(line)
}

/// Advice for a heading with too few or too many brackets, or for a site or a quota that has no heading.
fn wrong_brackets(message: &str, line: &str) -> Option<String> {
    let line = line.trim_start();
    let key = line.trim_start_matches('[').split([']', '=']).next()?.trim();
    let name = key.split('.').next()?;
    if !message.starts_with("invalid type") {
        None
    } else if line.starts_with("[[") {
        Some(format!("write `{key} = …`, or for a table [{key}] with single brackets"))
    } else {
        let advice =
            format!("begin each {name} with the line [[{name}]], in double brackets, above its keys");
        ["site", "quota"].contains(&name).then_some(advice)
    }
}

/// Points out characters from a word processor that look like plain ones.
fn pasted_text_hint(line: &str) -> &'static str {
    if line.contains(['“', '”', '‘', '’']) {
        " (the line has curly quotes, and TOML needs straight ones)"
    } else if line.contains('\u{a0}') {
        " (the line has a no-break space)"
    } else {
        ""
    }
}

/// Advice for a message about an unknown key, or `None` for any other message.
fn unknown_key(message: &str) -> Option<String> {
    let (key, expected) = message.strip_prefix("unknown field `")?.split_once("`, expected ")?;
    let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    let typed = key.to_lowercase().replace('-', "_");
    let similarity = |known: &str| strsim::jaro_winkler(&typed, known);
    let nearest = known.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b)))?;
    // In a site, `header` is more likely a slip for `headers`.
    Some(if key != "header" && is_top_level_key(key) {
        format!("`{key}` is for the whole job, so it goes above the first [[site]] or [[quota]]")
    } else if similarity(nearest) >= MIN_SIMILARITY {
        format!("there is no key `{key}`; did you mean `{nearest}`?")
    } else {
        format!("there is no key `{key}` here, only {}", known.join(", "))
    })
}

fn is_top_level_key(key: &str) -> bool {
    let parsed = serde_json::from_value::<Layer>(serde_json::json!({key: null}));
    !parsed.is_err_and(|error| error.to_string().starts_with("unknown field"))
}

fn without_values(message: &str) -> String {
    if let Some((_, expected)) = message.rsplit_once("` is not ").filter(|_| message.starts_with('`')) {
        return format!("the value is not {expected}");
    }
    // The parser says this of a value that should be one of a few words.
    if message.starts_with("wanted ") {
        return "the value has the wrong type; write one word, in quotes".to_owned();
    }
    let quoting = ["invalid type", "invalid value", "unknown variant"];
    match (message.split_once(['"', '`']), message.rsplit_once(", expected ")) {
        (Some((kind, _)), Some((found, expected)))
            if kind.len() < found.len() && quoting.iter().any(|start| kind.starts_with(start)) =>
        {
            format!("{}, expected {expected}", kind.trim_end().replace("unknown variant", "unknown value"))
        }
        _ => message.to_owned(),
    }
}
