//! Reads an error that is not JSON: plain text, an HTML page or an XML document.
//!
//! Only the words matter, so tags are skipped rather than parsed.

use super::{ErrorDetails, Rank};
use crate::signal::clock::ServerClock;
use crate::signal::duration::SECOND;
use crate::signal::text::{self, MAX_NAME_CHARS};

/// A body with more text is one of the site's own pages, whose menus and articles may mention anything.
const MAX_NOTICE_BYTES: usize = 4096;

/// A control character in this many bytes at the start shows that the body is binary.
const SNIFF_BYTES: usize = 256;

/// An element made for the code or the message comes first, then a heading, then any other text.
const ELEMENT_RANK: Rank = 0;
const HEADING_RANK: Rank = 1;
const TEXT_RANK: Rank = 2;

/// Elements that do not end a sentence.
const INLINE: &[&str] = &["a", "b", "i", "em", "strong", "span", "small"];

pub(super) fn read(body: &[u8], is_whole: bool, clock: ServerClock<'_>) -> ErrorDetails {
    let mut details = ErrorDetails::default();
    if body.iter().take(SNIFF_BYTES).any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) {
        return details;
    }
    let source = String::from_utf8_lossy(body);
    let blocks =
        if source.starts_with('<') { blocks(&source) } else { vec![(String::new(), source.into_owned())] };
    let is_notice = is_whole && blocks.iter().map(|(_, text)| text.len()).sum::<usize>() <= MAX_NOTICE_BYTES;
    let is_html = blocks.iter().any(|(tag, _)| matches!(tag.as_str(), "html" | "head" | "body" | "p"));
    for (tag, text) in blocks.iter().filter(|(_, text)| !text.trim().is_empty()) {
        let text = text.trim();
        match tag.as_str() {
            "code" | "errorcode" if !is_html => details.add_code(ELEMENT_RANK, text),
            "requestid" => details.request_id = text::clip(text, MAX_NAME_CHARS),
            "retryafter" | "retryafterseconds" => {
                details.add_wait(clock.until(text, SECOND).map(|stated| stated.length))
            }
            "message" | "title" => details.add_message(ELEMENT_RANK, text),
            "h1" => details.add_message(HEADING_RANK, text),
            _ if is_notice => details.add_message(TEXT_RANK, text),
            _ => {}
        }
    }
    details
}

/// Splits markup into blocks. Each is the name of a tag that is not inline, and the visible text after it.
fn blocks(source: &str) -> Vec<(String, String)> {
    let mut blocks = vec![(String::new(), String::new())];
    let mut hidden_until = None;
    for piece in source.split('<').skip(1) {
        let (tag, text) = piece.split_once('>').unwrap_or((piece, ""));
        let name = tag.split_ascii_whitespace().next().unwrap_or_default().to_ascii_lowercase();
        if hidden_until.is_some_and(|end| name != end) {
            continue;
        }
        hidden_until = match name.as_str() {
            "script" => Some("/script"),
            "style" => Some("/style"),
            "nav" => Some("/nav"),
            _ => None,
        };
        if !INLINE.contains(&name.trim_start_matches('/')) {
            blocks.push((name, String::new()));
        }
        if let (None, Some((_, line))) = (hidden_until, blocks.last_mut()) {
            for word in text.split_whitespace() {
                line.push_str(word);
                line.push(' ');
            }
        }
    }
    blocks
}
