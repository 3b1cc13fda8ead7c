//! The one path that every request takes, whichever way it is fetched.
//!
//! | File | Functions, in order |
//! |---|---|
//! | `outbound` | `admit`, `check_robots`, `queue`; then, once the limiter allows it, `start` and `send`. |
//! | `inbound` | `read`, and `report` to the limiter, which may retry. `follow` queues a redirect's next hop. |
//! | `steps` | `advance` takes an item to its next step: `queue` again, `render`, validation or `finish`. |
//! | `failure` | `fail` ends a request at any point. |

mod failure;
mod inbound;
mod outbound;
mod steps;
