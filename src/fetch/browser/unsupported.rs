//! Without the `browser` feature, or where a child cannot be handed numbered descriptors, no browser starts.

use std::io;
use std::path::Path;

use super::devtools::Connection;

pub fn is_executable(_: &Path) -> bool {
    false
}

pub struct Process;

impl Process {
    pub fn spawn(_: &Path, _: &[&str]) -> io::Result<(Process, Connection)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn last_words(&self) -> Option<String> {
        None
    }
}
