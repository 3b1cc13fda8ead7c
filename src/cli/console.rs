//! Words for people, on streams that may have been closed.

use std::fmt::Display;
use std::io::{self, Write};

use crate::error::{Context, Result};

/// Writes a line to standard error. Losing it is no reason to stop a job.
macro_rules! note {
    ($($message:tt)*) => {{
        let line = format!($($message)*) + "\n";
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }};
}
pub(super) use note;

pub fn print(text: impl Display) -> Result<()> {
    let mut out = io::stdout().lock();
    write!(out, "{text}").and_then(|()| out.flush()).context(|| "cannot write to standard output")
}
