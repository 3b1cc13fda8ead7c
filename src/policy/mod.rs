//! What may be sent, and what may be kept of it.

pub mod address;
pub mod chain;
pub mod cookies;
pub mod inherit;
pub mod redact;
pub mod request;
