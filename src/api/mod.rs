//! The public library. Its types wrap the internal ones, which are then free to change.

mod error;
mod event;
mod feed;
mod item;
mod job;
mod record;
mod run;
mod session;
mod status;

pub use self::error::Error;
pub use self::event::Event;
pub use self::item::{Item, Mode};
pub use self::job::{Content, Job};
pub use self::record::{Attempt, Document, Record};
pub use self::run::{Canceller, Run};
pub use self::status::{Claim, Status, Verdict};
