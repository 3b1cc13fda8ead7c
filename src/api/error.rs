//! The one error type.

use std::fmt;
use std::sync::Arc;

/// A fault of the job itself: its settings, its storage, or two different items with one id.
///
/// What goes wrong with an item is never an `Error`; its [`Record`](crate::Record) tells of that.
/// Format it with `{:#}` to include its causes.
#[derive(Clone)]
pub struct Error(Arc<forbear_common::error::Error>);

impl Error {
    pub(super) fn of(error: forbear_common::error::Error) -> Error {
        Error(Arc::new(error))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

// This is what a `main` that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}
