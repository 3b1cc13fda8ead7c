//! What the PostgreSQL store and ledger have in common: addresses, connections and migrations.
//!
//! A connection blocks and has a runtime of its own. Make, use and drop it on a thread that is not tokio's.

mod address;
#[cfg(feature = "postgres")]
mod connect;
#[cfg(feature = "postgres")]
mod failure;
#[cfg(feature = "postgres")]
mod schema;

pub use self::address::Address;
#[cfg(feature = "postgres")]
pub use self::{
    connect::{Timeouts, connect},
    failure::is_transient,
    schema::Tables,
};

/// What is said of an address when there is nothing to connect with.
#[cfg(not(feature = "postgres"))]
pub const LEFT_OUT: &str = "this forbear was built without PostgreSQL; build it with the `postgres` feature";
