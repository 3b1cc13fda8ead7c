//! Whether the work is moving: one set of figures, behind every view of a job.

mod figures;
mod timeline;

pub use self::figures::*;
pub use self::timeline::*;
