//! Whether the work is moving: one set of figures, behind every view of a job.
//!
//! The engine feeds an [`Observer`], whose reviews go to the store. Every view then reads
//! [`figures`] from there, so they all agree, also where several workers share the job.

mod alert;
mod figures;
mod observer;
mod review;
mod timeline;
mod tracked;

pub use self::alert::Alert;
pub use self::figures::*;
pub use self::observer::{LaneCount, Observer};
pub use self::review::{LiveState, Review, RunEnd};
pub use self::timeline::{Point, merge_down};
