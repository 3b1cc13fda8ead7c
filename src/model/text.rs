//! Text whose length a server, an input or a caller has chosen.

/// The first `most_chars` characters, and then `…` if there were more.
///
/// Mask secrets first, or half of one could stay.
pub fn clip(text: &str, most_chars: usize) -> String {
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_text_that_loses_characters_is_marked() {
        assert_eq!([4, 3, 2, 0].map(|most| clip("é😀é", most)), ["é😀é", "é😀é", "é😀…", "…"]);
    }
}
