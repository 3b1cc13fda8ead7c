//! Reads an error that is not JSON: plain text, an HTML page or an XML document.
//!
//! Only the words matter, so tags are skipped rather than parsed.

use super::Complaint;
use crate::signal::clock::Clock;
use crate::signal::span::SECOND;
use crate::signal::text::{self, NAME_CHARS};

/// More text than this is a site's own page, whose menus and articles may mention anything.
const LONGEST_NOTICE: usize = 4096;

/// Elements that do not end a sentence.
const INLINE: &[&str] = &["a", "b", "i", "em", "strong", "span", "small"];

pub(super) fn read(body: &[u8], is_whole: bool, clock: Clock<'_>) -> Complaint {
    let mut complaint = Complaint::default();
    if body.iter().take(256).any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) {
        return complaint;
    }
    let source = String::from_utf8_lossy(body);
    let blocks =
        if source.starts_with('<') { blocks(&source) } else { vec![(String::new(), source.into_owned())] };
    let is_notice = is_whole && blocks.iter().map(|(_, text)| text.len()).sum::<usize>() <= LONGEST_NOTICE;
    let is_html = blocks.iter().any(|(tag, _)| matches!(tag.as_str(), "html" | "head" | "body" | "p"));
    for (tag, text) in blocks.iter().filter(|(_, text)| !text.trim().is_empty()) {
        let text = text.trim();
        match tag.as_str() {
            "code" | "errorcode" if !is_html => complaint.note_code(0, text),
            "requestid" => complaint.request_id = text::clip(text, NAME_CHARS),
            "retryafter" | "retryafterseconds" => {
                complaint.note_wait(clock.until(text, SECOND).map(|span| span.length))
            }
            "message" | "title" => complaint.note_message(0, text),
            "h1" => complaint.note_message(1, text),
            _ if is_notice => complaint.note_message(2, text),
            _ => {}
        }
    }
    complaint
}

/// Each tag that breaks the flow of text, with the visible text that follows it on one line.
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
