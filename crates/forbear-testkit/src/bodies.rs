//! Bodies for tests to serve, and the hash that a record gives for a body.

use std::io::{Read, Write};

use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use flate2::{Compression, Crc};

/// A `Content-Encoding`, as servers really produce it.
#[derive(Clone, Copy, Debug)]
pub enum Encoding {
    Gzip,
    /// `deflate` as the standard has it, inside a zlib wrapper.
    Zlib,
    /// `deflate` without the wrapper.
    RawDeflate,
    Brotli,
    Zstd,
}

impl Encoding {
    pub const ALL: [Self; 5] = [Self::Gzip, Self::Zlib, Self::RawDeflate, Self::Brotli, Self::Zstd];

    /// The name in `Content-Encoding` and `Accept-Encoding`.
    pub fn token(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zlib | Self::RawDeflate => "deflate",
            Self::Brotli => "br",
            Self::Zstd => "zstd",
        }
    }

    pub fn encode(self, plain: &[u8]) -> Vec<u8> {
        let level = Compression::default();
        let mut encoder: Box<dyn Read> = match self {
            Self::Gzip => Box::new(GzEncoder::new(plain, level)),
            Self::Zlib => Box::new(ZlibEncoder::new(plain, level)),
            Self::RawDeflate => Box::new(DeflateEncoder::new(plain, level)),
            // The numbers are the buffer size, the quality and the log of the window size.
            Self::Brotli => Box::new(brotli::CompressorReader::new(plain, 4096, 4, 22)),
            Self::Zstd => Box::new(zstd::stream::read::Encoder::new(plain, 0).unwrap()),
        };
        let mut encoded = Vec::new();
        encoder.read_to_end(&mut encoded).unwrap();
        encoded
    }
}

/// A valid gzip stream of `mebibytes` of zeros, about a thousandth of that size.
pub fn gzip_bomb(mebibytes: usize) -> Vec<u8> {
    const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    const LAST_BLOCK: [u8; 2] = [3, 0];

    // Flushed blocks end on a byte, so one mebibyte is compressed and the rest are copies of it.
    let zeros = vec![0; 1 << 20];
    let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&zeros).unwrap();
    encoder.flush().unwrap();
    let blocks = encoder.get_ref().repeat(mebibytes);

    let (mut one, mut all) = (Crc::new(), Crc::new());
    one.update(&zeros);
    for _ in 0..mebibytes {
        all.combine(&one);
    }
    [&HEADER[..], &blocks, &LAST_BLOCK, &all.sum().to_le_bytes(), &all.amount().to_le_bytes()].concat()
}

/// Bytes that do not compress, the same for the same `seed`.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// The SHA-256 of `bytes`, in lower-case hex.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes.as_ref());
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
