//! The main content of a page.

pub use crate::markdown::markdown as article;
