//! Stands in for `process.rs` without the `browser` feature, and on systems that cannot pass numbered file
//! descriptors to a child. No browser starts there.

use std::io;
use std::path::Path;

use super::devtools::DevTools;

pub fn is_executable(_: &Path) -> bool {
    false
}

pub struct BrowserProcess;

impl BrowserProcess {
    pub fn spawn(_: &Path, _: &[&str]) -> io::Result<(BrowserProcess, DevTools)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn last_log_line(&self) -> Option<String> {
        None
    }
}
