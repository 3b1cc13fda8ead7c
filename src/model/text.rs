//! Makes text fit for a message: shortens what can have any length, and rewords a parser's terms.

/// The first `max_chars` characters, and then `…` if there were more.
///
/// Mask secrets first, since a secret that is cut in half is no longer recognised.
pub fn clip(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Rewords the end of one of serde's errors, where it names the type that it expected as Rust does.
/// `table` is what the format calls a set of keys and values, with an example.
pub fn without_type_names(message: &str, table: &str) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message.to_owned() };
    let expected = match expected.trim_end() {
        nonzero if nonzero.starts_with("a nonzero ") => "a whole number above 0, without quotes",
        "u16" | "u32" | "u64" | "usize" => "a whole number of 0 or more, without quotes",
        "i32" | "i64" => "a whole number, without quotes",
        "f64" => "a number, without quotes",
        "a boolean" => "true or false, without quotes",
        "a sequence" => "a list in square brackets",
        "a string" | "a borrowed string" | "path string" | "string or map" | "variant identifier" => {
            "a string, in quotes"
        }
        name if name.starts_with("enum ") => "a string, in quotes",
        name if name == "a map" || name.starts_with("struct ") => table,
        other => other,
    };
    if found.starts_with("invalid type") || found.starts_with("invalid length") {
        format!("the value has the wrong type; write {expected}")
    } else {
        format!("{found}, expected {expected}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_text_that_loses_characters_is_marked() {
        assert_eq!([4, 3, 2, 0].map(|max| clip("é😀é", max)), ["é😀é", "é😀é", "é😀…", "…"]);
    }
}
