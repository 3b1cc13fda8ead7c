//! A body as plain text.

pub use crate::markdown::markdown as text;
