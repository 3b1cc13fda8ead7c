//! The fields that a row can have, and the names and values that lists give them.

/// Those that a column takes by its name alone, when the value fits.
pub const BY_NAME: [&str; 12] = [
    "url",
    "id",
    "expect",
    "expect_regex",
    "expect_css",
    "expect_json",
    "reject",
    "min_chars",
    "claims",
    "required",
    "priority",
    "mode",
];
/// Those that change what is sent. A column called `method` or `body` is more likely data.
pub const BY_REQUEST: [&str; 4] = ["method", "headers", "body", "idempotency_key"];
/// The first of these that a list has is its URL.
pub const URL_NAMES: [&str; 6] = ["url", "link", "urls", "links", "uri", "href"];

/// A name less its case, spacing and punctuation: `Min chars:` is `min_chars`.
pub fn plain(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

/// The field that a [`plain`] name stands for without being told to.
pub fn field(name: &str) -> Option<&'static str> {
    BY_NAME.into_iter().find(|field| *field == name)
}

/// Whether a value means something as this field. A `priority` of `high` does not.
pub fn fits(field: &str, value: &str) -> bool {
    match field {
        "required" => flag(value).is_some(),
        "priority" => whole(value).is_some(),
        "min_chars" => whole(value).is_some_and(|count| count >= 0),
        "mode" => {
            ["fetch", "render", "auto", "screenshot"].iter().any(|mode| mode.eq_ignore_ascii_case(value))
        }
        _ => true,
    }
}

pub fn flag(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" | "1.0" => Some(true),
        "false" | "f" | "no" | "n" | "0" | "0.0" => Some(false),
        _ => None,
    }
}

/// A whole number as spreadsheets write one: `3.0`, `3E+00`, `(3)`, `3-`. But `3.000` may be three thousand.
pub fn whole(text: &str) -> Option<i64> {
    let ascii = |c| match c {
        '−' => '-',
        ',' => '.',
        '０'..='９' => char::from_digit(c as u32 - '０' as u32, 10).unwrap_or(c),
        _ => c,
    };
    let text: String = text.trim().chars().map(ascii).collect();
    let negated = text.strip_suffix('-').or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let text = negated.map(|digits| format!("-{digits}")).unwrap_or(text);
    let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() < 1e15 && !text.ends_with(".000");
    text.parse().ok().or_else(|| text.parse().ok().filter(is_whole).map(|number| number as i64))
}

/// Parses the `FIELD=NAME` of `--column`.
pub fn parse_column(text: &str) -> Result<(String, String), String> {
    let (field, name) = text.split_once('=').ok_or("write FIELD=NAME, as in url=Website")?;
    let (field, fields) = (plain(field), [&BY_NAME[..], &BY_REQUEST].concat());
    if !fields.contains(&field.as_str()) {
        return Err(format!("a row has no field `{field}`; it has {}", fields.join(", ")));
    }
    Ok((field, name.trim().to_owned()))
}
