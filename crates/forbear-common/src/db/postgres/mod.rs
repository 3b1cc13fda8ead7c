//! What the PostgreSQL store and ledger have in common: addresses, connections and migrations.
//!
//! A connection blocks and has a runtime of its own. Make, use and drop it on a thread that is not tokio's.

mod address;
#[cfg(feature = "postgres")]
mod connect;
#[cfg(feature = "postgres")]
mod failure;
mod parameters;
#[cfg(feature = "postgres")]
mod schema;
#[cfg(feature = "postgres")]
mod session;

pub use self::address::PostgresAddress;
#[cfg(feature = "postgres")]
pub use self::{
    connect::connect,
    failure::{is_timeout, is_transient},
    schema::TableSet,
    session::{Session, Timeouts},
};

/// The cause of the error for a server that keeps its connections open but sends nothing.
pub const NO_ANSWER: &str = "it does not answer";

/// The error message for a PostgreSQL address in a build that has no driver.
#[cfg(not(feature = "postgres"))]
pub const BUILT_WITHOUT_POSTGRES: &str =
    "this forbear was built without PostgreSQL; build it with the `postgres` feature";
