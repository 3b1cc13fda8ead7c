//! What a list's first bytes say about it, whatever its name.

use std::io::{self, Cursor, Read};

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

pub type Bytes = Box<dyn Read + Send>;

pub enum Unpacked {
    /// UTF-8 or windows-1252.
    Text(Bytes),
    Workbook(Bytes),
}

pub fn unpack(bytes: Bytes) -> io::Result<Unpacked> {
    let (mut start, mut bytes) = peek(bytes)?;
    if start.starts_with(b"\x1f\x8b") {
        (start, bytes) = peek(Box::new(MultiGzDecoder::new(bytes)))?;
    }
    let encoding = match start[..] {
        [b'P', b'K', 3, 4] => return Ok(Unpacked::Workbook(bytes)),
        [0xd0, 0xcf, 0x11, 0xe0] => {
            return Err(io::Error::other(
                "it is an .xls workbook, or one with a password; save it as a plain .xlsx or as CSV",
            ));
        }
        [0xef, 0xbb, 0xbf, ..] => return bytes.read_exact(&mut [0; 3]).map(|()| Unpacked::Text(bytes)),
        [0xff, 0xfe, ..] | [1..=127, 0, 1..=127, 0] => UTF_16LE,
        [0xfe, 0xff, ..] | [0, 1..=127, 0, 1..=127] => UTF_16BE,
        _ => return Ok(Unpacked::Text(bytes)),
    };
    let decoded = DecodeReaderBytesBuilder::new().encoding(Some(encoding)).strip_bom(true).build(bytes);
    Ok(Unpacked::Text(Box::new(decoded)))
}

/// The first four bytes, and a reader that still has them.
fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut start = Vec::new();
    bytes.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(bytes))))
}
