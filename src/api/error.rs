//! The library's one error type.

use std::fmt;
use std::sync::Arc;

/// A failure of the job itself: bad settings, broken storage, or two different items with one id.
///
/// An item that fails is never an `Error`: its [`Record`](crate::Record) says what happened.
/// Format an error with `{:#}` to include its causes.
#[derive(Clone)]
pub struct Error(Arc<forbear_common::error::Error>);

impl Error {
    pub(super) fn wrap(error: forbear_common::error::Error) -> Error {
        Error(Arc::new(error))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

// A `main` that returns an error prints it with `Debug`, so this form is for people too.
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
