//! A Bloom filter of hashed keys. It can tell that a key has not been added, without reading the disk.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// It takes 8 MB. By calculation, it errs for one new key in 200 in a job of a million items, and for one in 4
/// at ten million.
const WORD_BITS: u32 = 20;

#[derive(Debug)]
pub struct KeyFilter(Box<[AtomicU64]>);

impl KeyFilter {
    pub fn new() -> KeyFilter {
        KeyFilter(std::iter::repeat_with(AtomicU64::default).take(1 << WORD_BITS).collect())
    }

    pub fn add(&self, key: i64) {
        let (word, bits) = self.place(key);
        word.fetch_or(bits, Relaxed);
    }

    pub fn may_have(&self, key: i64) -> bool {
        let (word, bits) = self.place(key);
        word.load(Relaxed) & bits == bits
    }

    /// A key is a hash already. Its high bits choose the word, so that keys in order are read in order.
    fn place(&self, key: i64) -> (&AtomicU64, u64) {
        let key = key.cast_unsigned();
        (&self.0[(key >> (64 - WORD_BITS)) as usize], 1 << (key & 63) | 1 << (key >> 6 & 63))
    }
}
