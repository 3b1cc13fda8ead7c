//! Connections and migrations for the two databases that hold jobs and ledgers.

pub mod postgres;
pub mod sqlite;
