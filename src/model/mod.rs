//! The types that every layer shares: inputs, requests, items, responses and outcomes.
//!
//! Nothing here imports another module of this crate.

pub mod body;
pub mod gateway;
pub mod hooks;
mod input;
mod item;
pub mod json;
mod provenance;
pub mod redact;
pub mod request;
mod response;
#[cfg(any(test, feature = "cli"))]
pub mod schema;
mod stamp;
pub mod text;
mod totals;
pub mod units;
mod work;

use std::sync::Arc;

pub use self::input::*;
pub use self::item::*;
pub use self::provenance::*;
pub use self::response::*;
pub use self::stamp::Timestamp;
pub use self::totals::*;
pub use self::work::*;

pub type InputId = i64;
pub type ItemId = i64;
pub type RequestId = i64;
pub type ResponseId = i64;
/// The name of a route.
pub type LaneName = Arc<str>;

/// The lane of requests that need no sending, only their stored result applied to an item.
pub const STORED_LANE: &str = "";
/// The `kind` of an attempt that was counted as an errand, and is in a history only to explain it.
pub const ROBOTS: &str = "robots";
