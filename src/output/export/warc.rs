//! WARC 1.1: a `response` for each document, and each item's record as `metadata`.

use std::io::{self, Read, Write};

use aws_lc_rs::digest::{Context as Hash, SHA256};
use flate2::Compression;
use flate2::write::GzEncoder;
use forbear_common::clock::system_time;
use forbear_common::digest::hex;
use forbear_common::error::{Context, Result};
use http::StatusCode;

use super::{CANNOT_WRITE, Selection};
use crate::model::body::Chunks;
use crate::model::{StoredDocument, Timestamp};
use crate::output::content::{ContentForm, LoadedDocument};
use crate::output::destination::Destination;
use crate::output::record::PendingRecord;

const INFO: &str = concat!(
    "software: forbear/",
    env!("CARGO_PKG_VERSION"),
    "\r\nformat: WARC File Format 1.1\r\n",
    "description: Bodies are decompressed, and credentials are masked in headers and URLs.\r\n"
);

/// Headers that describe the bytes on the wire, which the stored body no longer is.
const WIRE_HEADERS: [&str; 7] = [
    "content-digest",
    "content-encoding",
    "content-length",
    "content-md5",
    "digest",
    "repr-digest",
    "transfer-encoding",
];

type Field = (&'static str, String);

pub async fn write(mut selection: Selection<'_>, compressed: bool, mut out: Destination) -> Result<()> {
    let mut archive = Archive { out: out.writer(), compressed };
    let info = vec![("Content-Type", "application/warc-fields".to_owned())];
    archive
        .record("warcinfo", Timestamp(system_time()), info, INFO.as_bytes(), None)
        .context(|| CANNOT_WRITE)?;
    while let Some(entry) = selection.next_entry(ContentForm::Raw).await? {
        archive.entry(&entry).context(|| CANNOT_WRITE)?;
    }
    out.finish()
}

struct Archive<W> {
    out: W,
    compressed: bool,
}

impl<W: Write> Archive<W> {
    fn entry(&mut self, entry: &PendingRecord) -> io::Result<()> {
        let mut fields = vec![("Content-Type", "application/json".to_owned())];
        if let Some((opened, _)) = &entry.body {
            fields.push(("WARC-Refers-To", self.response(opened)?));
            fields.push(("WARC-Target-URI", opened.document.head.base().to_owned()));
        }
        self.record("metadata", Timestamp(system_time()), fields, &serde_json::to_vec(&entry.record)?, None)
            .map(drop)
    }

    fn response(&mut self, LoadedDocument { document, chunks, .. }: &LoadedDocument) -> io::Result<String> {
        let fields = vec![
            ("Content-Type", "application/http;msgtype=response".to_owned()),
            ("WARC-Target-URI", document.head.base().to_owned()),
            ("WARC-Payload-Digest", format!("sha256:{}", hex(&document.sha256))),
        ];
        self.record(
            "response",
            Timestamp(document.head.fetched_at),
            fields,
            http_head(document).as_bytes(),
            Some(chunks),
        )
    }

    /// Writes a record whose block is `start` and then `body`, and returns its id.
    fn record(
        &mut self,
        kind: &str,
        date: Timestamp,
        fields: Vec<Field>,
        start: &[u8],
        body: Option<&Chunks>,
    ) -> io::Result<String> {
        let block = || {
            start.chain(
                body.map_or_else(|| Box::new(io::empty()) as Box<dyn Read>, |body| Box::new(body.reader())),
            )
        };
        let mut digest = Digest(Hash::new(&SHA256));
        let len = io::copy(&mut block(), &mut digest)?;
        let id = record_id()?;
        let mut head =
            format!("WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Record-ID: {id}\r\nWARC-Date: {date}\r\n");
        head.extend(fields.iter().map(|(name, value)| header_line(name, value)));
        head += &format!(
            "WARC-Block-Digest: sha256:{}\r\nContent-Length: {len}\r\n\r\n",
            hex(digest.0.finish().as_ref())
        );

        let mut record = head.as_bytes().chain(block()).chain(&b"\r\n\r\n"[..]);
        if self.compressed {
            // A gzip member for each record lets a reader seek to any of them.
            let mut member = GzEncoder::new(&mut self.out, Compression::default());
            io::copy(&mut record, &mut member)?;
            member.finish()?;
        } else {
            io::copy(&mut record, &mut self.out)?;
        }
        Ok(id)
    }
}

fn http_head(StoredDocument { head, bytes, .. }: &StoredDocument) -> String {
    let phrase = StatusCode::from_u16(head.status).ok().and_then(|status| status.canonical_reason());
    let mut text = format!("HTTP/1.1 {} {}\r\n", head.status, phrase.unwrap_or_default());
    for (name, value) in &head.headers {
        let prefix = if WIRE_HEADERS.contains(&name.as_str()) { "x-archive-orig-" } else { "" };
        text += &header_line(&format!("{prefix}{name}"), value);
    }
    text + &format!("content-length: {bytes}\r\n\r\n")
}

fn header_line(name: &str, value: &str) -> String {
    format!("{name}: {}\r\n", value.replace(char::is_control, " "))
}

/// A random UUID, of version 4.
fn record_id() -> io::Result<String> {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| io::Error::other("the system gives no random numbers"))?;
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    Ok(format!("<urn:uuid:{}>", [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex(&bytes[group])).join("-")))
}

struct Digest(Hash);

impl Write for Digest {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
