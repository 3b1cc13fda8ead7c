//! What goes into a store and comes out of it.

mod input;
mod item;
mod response;
mod run;
mod totals;
mod work;

use std::sync::Arc;

pub use self::input::*;
pub use self::item::*;
pub use self::response::*;
pub use self::run::*;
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
