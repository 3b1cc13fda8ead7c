//! A body as a handle: compressed as it arrives, and on disk once it is large.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use aws_lc_rs::digest::{Context, SHA256};

/// Bytes that are compressed together. Each request in flight holds up to this much plain.
pub const CHUNK_BYTES: usize = 256 * 1024;
/// Compressed bytes that a body keeps in memory before it spills.
const IN_MEMORY: usize = 256 * 1024;
/// Higher levels save a few percent and cost more than the rest of the pipeline.
const LEVEL: i32 = 1;

thread_local! {
    // Making a context costs about as much as compressing a small page.
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// A body's zstd frames, each of at most [`CHUNK`] plain bytes.
#[derive(Debug)]
pub struct Chunks {
    spill_dir: Arc<Path>,
    memory: Vec<Vec<u8>>,
    file: Option<Mutex<File>>,
    spilled: Vec<Range<u64>>,
    /// All of a body of one chunk, from its arrival until it has been judged.
    plain: Option<Vec<u8>>,
}

impl Chunks {
    pub fn new(spill_dir: Arc<Path>) -> Chunks {
        Chunks { spill_dir, memory: Vec::new(), file: None, spilled: Vec::new(), plain: None }
    }

    pub fn push(&mut self, frame: Vec<u8>) -> io::Result<()> {
        if self.file.is_none() && self.compressed_len() < IN_MEMORY as u64 {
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

    /// The compressed size.
    pub fn compressed_len(&self) -> u64 {
        self.memory.iter().map(|frame| frame.len() as u64).sum::<u64>()
            + self.spilled.last().map_or(0, |last| last.end)
    }

    pub fn frames(&self) -> impl Iterator<Item = io::Result<Vec<u8>>> {
        let spilled =
            self.file.iter().flat_map(|file| self.spilled.iter().map(move |range| read_range(file, range)));
        self.memory.iter().cloned().map(Ok).chain(spilled)
    }

    /// The plain bytes.
    pub fn reader(&self) -> impl Read {
        let frames = self.plain.is_none().then(|| self.frames()).into_iter().flatten();
        let chunks = frames
            .map(|frame| DECOMPRESSOR.with_borrow_mut(|context| context.decompress(&frame?, CHUNK_BYTES)));
        self.plain.as_deref().unwrap_or_default().chain(Reader { chunks, current: Cursor::default() })
    }

    /// Keeps only the compressed bytes.
    pub fn shrink(&mut self) {
        self.plain = None;
    }
}

fn read_range(file: &Mutex<File>, range: &Range<u64>) -> io::Result<Vec<u8>> {
    let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
    let mut frame = vec![0; (range.end - range.start) as usize];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut frame)?;
    Ok(frame)
}

struct Reader<I> {
    chunks: I,
    current: Cursor<Vec<u8>>,
}

impl<I: Iterator<Item = io::Result<Vec<u8>>>> Read for Reader<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() >= self.current.get_ref().len() as u64 {
            let Some(chunk) = self.chunks.next() else { return Ok(0) };
            self.current = Cursor::new(chunk?);
        }
        self.current.read(buffer)
    }
}

/// A whole body.
#[derive(Debug)]
pub struct Body {
    pub len: u64,
    pub sha256: Vec<u8>,
    pub chunks: Chunks,
    /// A PNG of the page that it makes.
    pub screenshot: Option<Vec<u8>>,
}

impl Body {
    /// All of it in memory.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.len as usize);
        self.chunks.reader().read_to_end(&mut bytes).map(|_| bytes)
    }
}

/// A body that is still arriving.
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
            let (now, later) = bytes.split_at(bytes.len().min(CHUNK_BYTES - self.plain.len()));
            self.plain.extend_from_slice(now);
            bytes = later;
            if self.plain.len() == CHUNK_BYTES {
                self.compress()?;
                self.plain.clear();
            }
        }
        Ok(())
    }

    fn compress(&mut self) -> io::Result<()> {
        let mut frame = COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.set_compression_level(LEVEL)?;
            compressor.compress(&self.plain)
        })?;
        frame.shrink_to_fit();
        self.chunks.push(frame)
    }

    pub fn finish(mut self) -> io::Result<Body> {
        if !self.plain.is_empty() {
            self.compress()?;
        }
        self.chunks.plain = (self.len < CHUNK_BYTES as u64).then_some(self.plain);
        Ok(Body {
            len: self.len,
            sha256: self.hash.finish().as_ref().to_vec(),
            chunks: self.chunks,
            screenshot: None,
        })
    }
}

#[cfg(test)]
impl Body {
    pub fn of(bytes: &[u8]) -> Body {
        let mut spool = BodyWriter::new(std::env::temp_dir().into());
        spool.write(bytes).unwrap();
        spool.finish().unwrap()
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
                body.chunks.shrink();
            }
            assert_eq!(body.sha256, aws_lc_rs::digest::digest(&SHA256, &bytes).as_ref());
            assert_eq!(body.chunks.file.is_some(), len > CHUNK_BYTES);
        }
    }
}
