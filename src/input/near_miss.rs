//! Recognises a key or a column that was probably meant to be one of a row's fields.

use super::names;

/// The fields that a near miss is sought for. The others are so short that ordinary words are near them.
const FIELDS: [&str; 12] = [
    "expect",
    "expect_regex",
    "expect_css",
    "expect_json",
    "reject",
    "min_chars",
    "claims",
    "required",
    "priority",
    "method",
    "headers",
    "idempotency_key",
];
/// Words that are one letter away from a field, and mean something else.
const ORDINARY_WORDS: [&str; 5] = ["expert", "clams", "readers", "leaders", "heaters"];
/// Names that are further away from a field, and still mean it.
const SYNONYMS: [(&str, &str); 9] = [
    ("expected", "expect"),
    ("expecttext", "expect"),
    ("expectedtext", "expect"),
    ("expectedregex", "expect_regex"),
    ("expectedcss", "expect_css"),
    ("expectselector", "expect_css"),
    ("expectjsonpath", "expect_json"),
    ("rejecttext", "reject"),
    ("mincharacters", "min_chars"),
];

/// The field that a name is one slip away from, or differs from only in case and punctuation.
pub fn field_near(name: &str) -> Option<&'static str> {
    let letters = names::normalize(name).replace('_', "");
    // A number tells apart columns of the user's own, as in `claims2`. Rules are the exception.
    let is_numbered = letters.ends_with(|c: char| c.is_ascii_digit()) && !letters.starts_with("expect");
    if is_numbered || ORDINARY_WORDS.contains(&&*letters) {
        return None;
    }
    let is_near = |field: &&str| {
        letters.len().abs_diff(field.len()) <= 2
            && strsim::osa_distance(&letters, &field.replace('_', "")) <= 1
    };
    let synonym = SYNONYMS.iter().find(|(synonym, _)| *synonym == letters).map(|(_, field)| *field);
    synonym.or_else(|| FIELDS.into_iter().find(is_near))
}

/// Whether the value of `name` would have had an effect as this field. An object is written as JSON.
pub fn is_meant_as(field: &str, name: &str, value: &str) -> bool {
    match field {
        _ if value.is_empty() => false,
        "headers" => value.starts_with('{'),
        "method" => {
            ["POST", "PUT", "PATCH", "DELETE", "HEAD"].iter().any(|verb| verb.eq_ignore_ascii_case(value))
        }
        "expect" if !name.eq_ignore_ascii_case("expected") => true,
        // These take text. A number or a truth value is a count or a mark of the user's own.
        "expect" | "reject" | "claims" => value.parse::<f64>().is_err() && names::parse_flag(value).is_none(),
        _ => names::fits(field, value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_told_from_an_ordinary_column() {
        let meant = |name, value| field_near(name).filter(|field| is_meant_as(field, name, value));
        for (name, value, field) in [
            ("expects", "Price", "expect"),
            ("Expected", "Price", "expect"),
            ("exepct", "Price", "expect"),
            ("expect 2", "Price", "expect"),
            ("expectCss", "h1", "expect_css"),
            ("expect_regexp", "a+", "expect_regex"),
            ("rejects", "Oops", "reject"),
            ("min_char", "50", "min_chars"),
            ("claim", "pricing", "claims"),
            ("requried", "no", "required"),
            ("priorty", "3", "priority"),
            ("header", "{\"A\": 1}", "headers"),
            ("Method", "post", "method"),
            ("idempotencyKey", "k", "idempotency_key"),
        ] {
            assert_eq!(meant(name, value), Some(field), "{name}");
        }
        let ordinary = "name title model code uid ids urls expert aspect export except project subject rejected \
            expected_date expires claimed requires requirement header methods prior minority readers claims2";
        for name in ordinary.split_whitespace() {
            assert_eq!(meant(name, "some text"), None, "{name}");
        }
        assert_eq!([meant("expected", "200"), meant("rejects", "0"), meant("expects", "")], [None; 3]);
    }
}
