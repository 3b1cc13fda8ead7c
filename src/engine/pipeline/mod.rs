//! The one path that every request takes, whichever way it is fetched.
//!
//! | File | Functions, in order |
//! |---|---|
//! | `outbound` | `admit`, `check_robots`, `queue`; then, once the limiter allows it, `start` and `send`. |
//! | `claims` | `check_claims` after `admit` keeps back the sources that `--min-sources` does not need. |
//! | `auth` | `wait_for_token` before the queue, `attach_token` as a request leaves, and `withdraw` after a 401. |
//! | `inbound` | `read`, and `report` to the limiter, which may retry. `follow` queues a redirect's next hop. |
//! | `steps` | `advance` takes an item to its next step: `queue` again, `render`, validation or `finish`. |
//! | `failure` | `fail` ends a request at any point. |

mod auth;
pub mod claims;
mod failure;
mod inbound;
mod outbound;
mod steps;
