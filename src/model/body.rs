//! Response bodies. A large body is compressed as it arrives, and moves to disk.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use aws_lc_rs::digest::{Context, SHA256, digest};
use flate2::bufread::GzDecoder;

/// This many bytes are compressed together, so each request in flight holds at most this much uncompressed.
pub const CHUNK_BYTES: usize = 256 * 1024;
/// Once a body has this many compressed bytes in memory, the rest go to a temporary file.
const MAX_MEMORY_BYTES: u64 = 256 * 1024;
/// A stored body of up to this many chunks is decompressed only once for all its readers.
const MAX_PLAIN_CHUNKS: usize = 4;
/// Higher levels save a few percent and cost more than the rest of the pipeline.
const ZSTD_LEVEL: i32 = 1;

/// What is said of a stored body that is not [intact](Chunks::is_intact).
pub const NOT_INTACT: &str = "the stored body is damaged, and must be fetched again";

thread_local! {
    // Making a context costs about as much as compressing a small page.
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// How a chunk is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Zstd,
    /// A small body that came in this form is kept in it, which saves compressing it again.
    Gzip,
}

impl Codec {
    /// The name that jobs store.
    pub fn name(self) -> &'static str {
        match self {
            Codec::Zstd => "zstd",
            Codec::Gzip => "gzip",
        }
    }

    pub fn named(name: &str) -> Option<Codec> {
        [Codec::Zstd, Codec::Gzip].into_iter().find(|codec| codec.name() == name)
    }
}

/// One compressed chunk.
pub struct Frame<'a> {
    pub codec: Codec,
    pub bytes: Cow<'a, [u8]>,
}

/// The bytes of a body, as frames that each decompress to at most [`CHUNK_BYTES`].
#[derive(Debug)]
pub struct Chunks {
    spill_dir: Arc<Path>,
    codec: Codec,
    memory: Vec<Vec<u8>>,
    file: Option<Mutex<File>>,
    /// Where in `file` each frame after those in `memory` lies.
    spilled: Vec<Range<u64>>,
    /// A small body is kept uncompressed while it is being read. One that has just arrived has no frame yet.
    plain: Option<Vec<u8>>,
}

impl Chunks {
    pub fn new(spill_dir: Arc<Path>) -> Chunks {
        Chunks {
            spill_dir,
            codec: Codec::Zstd,
            memory: Vec::new(),
            file: None,
            spilled: Vec::new(),
            plain: None,
        }
    }

    /// All the frames of a body have one codec.
    pub fn push(&mut self, codec: Codec, frame: Vec<u8>) -> io::Result<()> {
        self.codec = codec;
        if self.file.is_none() && self.compressed_len() < MAX_MEMORY_BYTES {
            self.memory.push(frame);
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(Mutex::new(tempfile::tempfile_in(&self.spill_dir)?)),
        };
        file.get_mut().unwrap_or_else(PoisonError::into_inner).write_all(&frame)?;
        let start = self.spilled.last().map_or(0, |last| last.end);
        self.spilled.push(start..start + frame.len() as u64);
        Ok(())
    }

    pub fn compressed_len(&self) -> u64 {
        self.memory.iter().map(|frame| frame.len() as u64).sum::<u64>()
            + self.spilled.last().map_or(0, |last| last.end)
    }

    pub fn frames(&self) -> impl Iterator<Item = io::Result<Frame<'_>>> {
        let spilled =
            self.file.iter().flat_map(|file| self.spilled.iter().map(move |range| read_range(file, range)));
        let made = self.only_plain().map(compress).into_iter().chain(spilled);
        let all =
            self.memory.iter().map(|frame| Ok(frame.into())).chain(made.map(|frame| frame.map(Cow::Owned)));
        all.map(|bytes| Ok(Frame { codec: self.codec, bytes: bytes? }))
    }

    /// Reads the decompressed bytes.
    pub fn reader(&self) -> impl Read {
        let frames = self.plain.is_none().then(|| self.frames()).into_iter().flatten();
        let chunks = frames.map(decompress);
        self.plain.as_deref().unwrap_or_default().chain(ChunkReader { chunks, current: Cursor::default() })
    }

    /// Whether the bytes can be read, and are those that had this hash when they arrived.
    pub fn is_intact(&self, sha256: &[u8]) -> bool {
        self.sha256().is_ok_and(|actual| actual == sha256)
    }

    pub fn sha256(&self) -> io::Result<Vec<u8>> {
        let mut hash = Context::new(&SHA256);
        match &self.plain {
            Some(plain) => hash.update(plain),
            None => self.frames().try_for_each(|frame| decompress(frame).map(|chunk| hash.update(&chunk)))?,
        }
        Ok(hash.finish().as_ref().to_vec())
    }

    /// Decompresses a body that is small enough once, for all the readers that follow.
    pub fn keep_uncompressed(&mut self) {
        if self.memory.len() <= MAX_PLAIN_CHUNKS && self.spilled.is_empty() && self.plain.is_none() {
            let chunks = self.frames().map(decompress).collect::<io::Result<Vec<_>>>().unwrap_or_default();
            self.plain = chunks.into_iter().reduce(|mut whole, chunk| {
                whole.extend(chunk);
                whole
            });
        }
    }

    /// Compresses a small body that has just arrived. That is left until its request has ended, so that the slot is
    /// free sooner, and a body that is never stored is spared it.
    pub fn compress(&mut self) -> io::Result<()> {
        self.only_plain().map(compress).map_or(Ok(()), |frame| self.push(Codec::Zstd, frame?))
    }

    /// Frees the uncompressed copy. It is kept if the body cannot be compressed.
    pub fn drop_uncompressed(&mut self) {
        if self.compress().is_ok() {
            self.plain = None;
        }
    }

    fn only_plain(&self) -> Option<&[u8]> {
        self.plain.as_deref().filter(|plain| self.memory.is_empty() && !plain.is_empty())
    }
}

fn compress(plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut frame = COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(ZSTD_LEVEL)?;
        // Shorter matches take a seventh of the time, and save a fiftieth of the size.
        compressor.set_parameter(zstd::zstd_safe::CParameter::MinMatch(7))?;
        compressor.compress(plain)
    })?;
    frame.shrink_to_fit();
    Ok(frame)
}

fn decompress(frame: io::Result<Frame<'_>>) -> io::Result<Vec<u8>> {
    let Frame { codec, bytes } = frame?;
    match codec {
        Codec::Zstd => {
            let stated = zstd::zstd_safe::get_frame_content_size(&bytes).ok().flatten();
            let capacity = stated.map_or(CHUNK_BYTES, |len| len.min(CHUNK_BYTES as u64) as usize);
            DECOMPRESSOR.with_borrow_mut(|context| context.decompress(&bytes, capacity))
        }
        Codec::Gzip => inflate(&bytes).ok_or_else(|| io::ErrorKind::InvalidData.into()),
    }
}

/// A body that came as `gzip`, of which [`inflate`] has made `plain`.
pub struct SmallGzip {
    pub gzip: Vec<u8>,
    pub plain: Vec<u8>,
}

/// The content of exactly one whole gzip member that is smaller than a chunk.
pub fn inflate(gzip: &[u8]) -> Option<Vec<u8>> {
    // The last four bytes state the length, and the decoder checks them.
    let len = Some(u32::from_le_bytes(*gzip.last_chunk()?) as usize).filter(|len| *len < CHUNK_BYTES)?;
    let (mut decoder, mut plain) = (GzDecoder::new(gzip), Vec::with_capacity(len + 1));
    decoder.by_ref().take(len as u64 + 1).read_to_end(&mut plain).ok()?;
    (plain.len() == len && decoder.into_inner().is_empty()).then_some(plain)
}

fn read_range(file: &Mutex<File>, range: &Range<u64>) -> io::Result<Vec<u8>> {
    let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
    let mut frame = vec![0; (range.end - range.start) as usize];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut frame)?;
    Ok(frame)
}

/// Reads a series of chunks as one stream.
struct ChunkReader<I> {
    chunks: I,
    current: Cursor<Vec<u8>>,
}

impl<I: Iterator<Item = io::Result<Vec<u8>>>> Read for ChunkReader<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() >= self.current.get_ref().len() as u64 {
            let Some(chunk) = self.chunks.next() else { return Ok(0) };
            self.current = Cursor::new(chunk?);
        }
        self.current.read(buffer)
    }
}

/// A complete body, with its uncompressed length and hash.
#[derive(Debug)]
pub struct Body {
    pub len: u64,
    pub sha256: Vec<u8>,
    pub chunks: Chunks,
    /// A PNG of the rendered page.
    pub screenshot: Option<Vec<u8>>,
}

impl Body {
    pub fn of_gzip(SmallGzip { gzip, plain }: SmallGzip, spill_dir: Arc<Path>) -> Body {
        let (len, sha256) = (plain.len() as u64, digest(&SHA256, &plain).as_ref().to_vec());
        let chunks =
            Chunks { codec: Codec::Gzip, memory: vec![gzip], plain: Some(plain), ..Chunks::new(spill_dir) };
        Body { len, sha256, chunks, screenshot: None }
    }

    /// Decompresses the whole body into memory.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.len as usize);
        self.chunks.reader().read_to_end(&mut bytes).map(|_| bytes)
    }
}

/// Builds a [`Body`] from bytes as they arrive.
pub struct BodyWriter {
    plain: Vec<u8>,
    len: u64,
    hash: Context,
    chunks: Chunks,
}

impl BodyWriter {
    pub fn new(spill_dir: Arc<Path>) -> BodyWriter {
        BodyWriter { plain: Vec::new(), len: 0, hash: Context::new(&SHA256), chunks: Chunks::new(spill_dir) }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.len += bytes.len() as u64;
        self.hash.update(bytes);
        while !bytes.is_empty() {
            let (fitting, rest) = bytes.split_at(bytes.len().min(CHUNK_BYTES - self.plain.len()));
            self.plain.extend_from_slice(fitting);
            bytes = rest;
            if self.plain.len() == CHUNK_BYTES {
                self.chunks.push(Codec::Zstd, compress(&self.plain)?)?;
                self.plain.clear();
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Body> {
        if self.len < CHUNK_BYTES as u64 {
            self.chunks.plain = Some(self.plain);
        } else if !self.plain.is_empty() {
            self.chunks.push(Codec::Zstd, compress(&self.plain)?)?;
        }
        let sha256 = self.hash.finish().as_ref().to_vec();
        Ok(Body { len: self.len, sha256, chunks: self.chunks, screenshot: None })
    }
}

#[cfg(test)]
impl Body {
    pub fn of(bytes: &[u8]) -> Body {
        let mut writer = BodyWriter::new(std::env::temp_dir().into());
        writer.write(bytes).unwrap();
        writer.finish().unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_reads_back_the_same_from_memory_and_from_disk() {
        for len in [0, 1, CHUNK_BYTES - 1, CHUNK_BYTES, CHUNK_BYTES + 1, 5 * CHUNK_BYTES + 7] {
            let mut bytes = vec![0; len];
            fastrand::Rng::with_seed(1).fill(&mut bytes);
            let mut body = Body::of(&bytes);
            for _before_and_after_shrinking in 0..2 {
                assert!(body.read().unwrap() == bytes, "{len} bytes");
                let stored: Vec<_> =
                    body.chunks.frames().flat_map(|frame| decompress(frame).unwrap()).collect();
                assert!(stored == bytes, "{len} bytes");
                body.chunks.drop_uncompressed();
            }
            assert_eq!(body.sha256, aws_lc_rs::digest::digest(&SHA256, &bytes).as_ref());
            assert_eq!(body.chunks.file.is_some(), len > CHUNK_BYTES);
        }
    }
}
