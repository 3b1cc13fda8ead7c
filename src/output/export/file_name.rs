//! Names for exported documents, safe on every file system whatever the URL holds.

use forbear_common::digest;
use percent_encoding::percent_decode_str;

use crate::output::content::ContentForm;

/// At most this much of a name comes from the URL, since Windows allows 260 characters for a whole path.
const MAX_URL_BYTES: usize = 80;

/// How files of each type begin. These outrank `Content-Type`, which servers often get wrong.
const SIGNATURES: [(&[u8], &str); 7] = [
    (b"%PDF-", "pdf"),
    (b"\x89PNG", "png"),
    (b"\xff\xd8\xff", "jpg"),
    (b"GIF8", "gif"),
    (b"\x1f\x8b", "gz"),
    (b"<!doctype html", "html"),
    (b"<html", "html"),
];

/// A name without its extension: the words of the URL, then a hash of the id. It is the same in every export.
///
/// It has no dot or separator and always ends in the hash, so it can never name a path or a device.
pub fn stem(url: &str, id: &str) -> String {
    let address = url.split_once("://").map_or(url, |(_, address)| address);
    let address = percent_decode_str(address).decode_utf8_lossy().to_lowercase();
    let words: Vec<_> =
        address.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let words = words.join("-");
    let words = words[..words.floor_char_boundary(MAX_URL_BYTES)].trim_end_matches('-');
    format!("{}-{:08x}", if words.is_empty() { "item" } else { words }, digest::key([id]) as u32)
}

/// The extension for a raw body that begins with `start`.
pub fn raw_extension(media_type: Option<&str>, start: &[u8]) -> &'static str {
    let trimmed = start.trim_ascii_start();
    let begins = |magic: &[u8]| trimmed.get(..magic.len()).is_some_and(|it| it.eq_ignore_ascii_case(magic));
    let sniffed = SIGNATURES.iter().find(|(magic, _)| begins(magic)).map(|(_, extension)| *extension);
    // Office files and e-books are zip files too, so that signature ranks below the media type.
    let fallback = if start.starts_with(b"PK\x03\x04") { "zip" } else { "bin" };
    sniffed.or_else(|| extension_of(media_type?)).unwrap_or(fallback)
}

/// The extension for a body that was converted to text in `form`.
pub fn text_extension(media_type: Option<&str>, form: ContentForm) -> &'static str {
    match media_type.and_then(extension_of) {
        Some(unchanged @ ("css" | "csv" | "jsonl" | "md" | "tsv")) => unchanged,
        Some("html") | None if form != ContentForm::Text => "md",
        _ => "txt",
    }
}

/// No media type gets the extension of a program or a script, so that a double click runs nothing.
fn extension_of(media_type: &str) -> Option<&'static str> {
    let (top, sub) = media_type.split_once('/')?;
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
            prop_assert!(stem.len() <= MAX_URL_BYTES + 9 && !stem.starts_with('-'));
            prop_assert!(stem.chars().all(|c| c.is_alphanumeric() || c == '-'));
        }
    }
}
