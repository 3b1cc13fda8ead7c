//! Undoes gzip and UTF-16 and recognises a workbook, going by a list's first bytes and never by its name.

use std::io::{self, BufReader, Cursor, Read};

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// How much of a list is read at a time. It trades memory against system calls.
pub const READ_BUFFER_BYTES: usize = 256 * 1024;
/// Enough of a file's start for every signature that [`unpack`] knows.
const SIGNATURE_BYTES: u64 = 4;
const GZIP_SIGNATURE: &[u8] = b"\x1f\x8b";

pub type ByteStream = Box<dyn Read + Send>;

pub enum Unpacked {
    /// UTF-8 or windows-1252.
    Text(ByteStream),
    Workbook(ByteStream),
}

pub fn unpack(bytes: ByteStream) -> io::Result<Unpacked> {
    let (mut start, mut bytes) = peek(bytes)?;
    if start.starts_with(GZIP_SIGNATURE) {
        (start, bytes) = peek(Box::new(MultiGzDecoder::new(bytes)))?;
    }
    let encoding = match start[..] {
        [b'P', b'K', 3, 4] => return Ok(Unpacked::Workbook(bytes)),
        [0xd0, 0xcf, 0x11, 0xe0] => {
            return Err(io::Error::other(
                "it is an .xls workbook, or one with a password; save it as a plain .xlsx or as CSV",
            ));
        }
        // The byte-order mark of UTF-8, then those of UTF-16. ASCII between zeros is UTF-16 with no mark.
        [0xef, 0xbb, 0xbf, ..] => return bytes.read_exact(&mut [0; 3]).map(|()| Unpacked::Text(bytes)),
        [0xff, 0xfe, ..] | [1..=127, 0, 1..=127, 0] => UTF_16LE,
        [0xfe, 0xff, ..] | [0, 1..=127, 0, 1..=127] => UTF_16BE,
        _ => return Ok(Unpacked::Text(bytes)),
    };
    let decoded = DecodeReaderBytesBuilder::new().encoding(Some(encoding)).strip_bom(true).build(bytes);
    // The decoder's first read gives only a character or two.
    Ok(Unpacked::Text(peek(Box::new(decoded))?.1))
}

/// The first bytes, and a reader that starts again before them. Its first read gives all that has arrived, since
/// the kind of a list is told from that.
fn peek(bytes: ByteStream) -> io::Result<(Vec<u8>, ByteStream)> {
    let (mut bytes, mut start) = (BufReader::new(bytes), Vec::new());
    bytes.by_ref().take(SIGNATURE_BYTES).read_to_end(&mut start)?;
    let arrived = [&start, bytes.buffer()].concat();
    Ok((start, Box::new(Cursor::new(arrived).chain(bytes.into_inner()))))
}
