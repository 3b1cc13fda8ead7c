//! Shortens text that comes from a server, an input or a caller, and so can have any length.

/// The first `max_chars` characters, and then `…` if there were more.
///
/// Mask secrets first, since a secret that is cut in half is no longer recognised.
pub fn clip(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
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
