//! The part of a scope's name that stands for a token or a key.

use std::fmt;

use forbear_common::digest;

/// A short hash of a token or a key. It tells credentials apart, but is too short to reveal one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Credential(u32);

impl Credential {
    /// The same token is the same credential, with or without `Bearer` before it.
    pub fn of(value: &str) -> Credential {
        Credential(digest::key(value.split_whitespace().last()) as u32)
    }
}

impl fmt::Display for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}
