//! Names for exported documents, safe on every file system whatever the URL holds.

use forbear_common::digest;
use percent_encoding::percent_decode_str;

use crate::output::content::ContentForm;

/// Bytes of a name that come from the URL. Windows allows 260 characters for a whole path.
const MAX_FROM_URL: usize = 80;

/// How files of a type begin. Servers mislabel them, so these outrank the label.
const SIGNATURES: [(&[u8], &str); 7] = [
    (b"%PDF-", "pdf"),
    (b"\x89PNG", "png"),
    (b"\xff\xd8\xff", "jpg"),
    (b"GIF8", "gif"),
    (b"\x1f\x8b", "gz"),
    (b"<!doctype html", "html"),
    (b"<html", "html"),
];

/// The words of the URL, then a mark of the id, which keeps the name the same in every export.
///
/// It has no dot or separator, and always ends in the mark, so it is never a path or a device.
pub fn stem(url: &str, id: &str) -> String {
    let address = url.split_once("://").map_or(url, |(_, address)| address);
    let address = percent_decode_str(address).decode_utf8_lossy().to_lowercase();
    let words: Vec<_> =
        address.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let words = words.join("-");
    let words = words[..words.floor_char_boundary(MAX_FROM_URL)].trim_end_matches('-');
    format!("{}-{:08x}", if words.is_empty() { "item" } else { words }, digest::key([id]) as u32)
}

/// For a body as it was sent, which begins with `start`.
pub fn raw_extension(label: Option<&str>, start: &[u8]) -> &'static str {
    let begins = |signature: &[u8]| {
        start
            .trim_ascii_start()
            .get(..signature.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(signature))
    };
    let signed = SIGNATURES.iter().find(|(signature, _)| begins(signature)).map(|(_, extension)| *extension);
    signed.or_else(|| extension_of(label?)).unwrap_or(if start.starts_with(b"PK\x03\x04") {
        "zip"
    } else {
        "bin"
    })
}

/// For the text that a body gave in `form`.
pub fn text_extension(label: Option<&str>, form: ContentForm) -> &'static str {
    match label.and_then(extension_of) {
        Some(unchanged @ ("css" | "csv" | "jsonl" | "md" | "tsv")) => unchanged,
        Some("html") | None if form != ContentForm::Text => "md",
        _ => "txt",
    }
}

/// Programs and scripts are left out, so that a double click runs none.
fn extension_of(label: &str) -> Option<&'static str> {
    let (top, sub) = label.split_once('/')?;
    Some(match (top, sub) {
        (_, "html" | "xhtml+xml") => "html",
        (_, "json") => "json",
        (_, "x-ndjson" | "jsonl") => "jsonl",
        (_, "svg+xml") => "svg",
        (_, "xml") => "xml",
        (_, "markdown") => "md",
        (_, "csv") => "csv",
        (_, "tab-separated-values") => "tsv",
        (_, "css") => "css",
        (_, "pdf") => "pdf",
        (_, "zip") => "zip",
        (_, "epub+zip") => "epub",
        (_, "gzip" | "x-gzip") => "gz",
        (_, "x-tar") => "tar",
        (_, "msword") => "doc",
        (_, "vnd.ms-excel") => "xls",
        (_, "vnd.openxmlformats-officedocument.wordprocessingml.document") => "docx",
        (_, "vnd.openxmlformats-officedocument.spreadsheetml.sheet") => "xlsx",
        (_, "vnd.openxmlformats-officedocument.presentationml.presentation") => "pptx",
        ("image", "jpeg") => "jpg",
        ("image", "x-icon" | "vnd.microsoft.icon") => "ico",
        ("audio", "mpeg") => "mp3",
        ("image" | "audio" | "video" | "font", _) => {
            let named_alike =
                ["avif", "bmp", "gif", "mp4", "ogg", "png", "tiff", "wav", "webm", "webp", "woff", "woff2"];
            named_alike.into_iter().find(|extension| *extension == sub)?
        }
        _ if sub.ends_with("+json") => "json",
        _ if sub.ends_with("+xml") => "xml",
        ("text", _) | (_, "javascript") => "txt",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_stem_is_one_short_plain_name(url in r"(\.\./|%2[EeFf]|%00|\\|CON|:|\PC){0,200}", id in ".*") {
            let stem = stem(&url, &id);
            prop_assert!(stem.len() <= MAX_FROM_URL + 9 && !stem.starts_with('-'));
            prop_assert!(stem.chars().all(|c| c.is_alphanumeric() || c == '-'));
        }
    }
}
