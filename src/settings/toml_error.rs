//! Rewords the TOML parser's errors for users. They never quote a line or a value, which may hold a secret.

use super::layer::Layer;

/// A known key is suggested for an unknown one if their Jaro-Winkler similarity (0 to 1) is at least this.
const MIN_SIMILARITY: f64 = 0.8;

/// `message` is the parser's, and `line` is the text of the line that it is about.
pub(super) fn explain(message: &str, line: &str) -> String {
    without_type_names(unknown_key(message).unwrap_or_else(|| without_values(message)))
        + pasted_text_hint(line)
}

fn without_type_names(message: String) -> String {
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
