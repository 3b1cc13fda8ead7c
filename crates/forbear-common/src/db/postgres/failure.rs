//! Puts the driver's errors into words, and tells which are worth a retry.

use std::error::Error as StdError;
use std::{fmt, io};

use postgres::error::SqlState;

use crate::error::{Error, causes};

/// A driver's error with its cause spelt out, since its own words may be just "db error".
#[derive(Debug)]
struct DriverError(postgres::Error);

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DriverError(error) = self;
        match (error.as_db_error(), error.source().map(ToString::to_string)) {
            (Some(db_error), _) => f.write_str(db_error.message()),
            (_, Some(cause)) if cause == "password missing" => {
                f.write_str("it wants a password; set PGPASSWORD")
            }
            (_, Some(cause)) if error.to_string().contains("TLS") => {
                write!(f, "{error}: {cause}; see sslmode and sslrootcert")
            }
            (_, Some(cause)) => write!(f, "{error}: {cause}"),
            (_, None) => write!(f, "{error}"),
        }
    }
}

impl StdError for DriverError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&self.0)
    }
}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Error {
        Error::caused("PostgreSQL failed", DriverError(error))
    }
}

/// Whether the same work may succeed on a new connection.
///
/// A commit that fails with a transient error may nevertheless have been applied.
pub fn is_transient(error: &Error) -> bool {
    causes(error).filter_map(|cause| cause.downcast_ref::<postgres::Error>()).any(|error| {
        match error.code() {
            Some(code) => is_transient_code(code),
            None if causes(error).any(|cause| cause.is::<rustls::Error>()) => false,
            None => error.is_closed() || causes(error).any(|cause| cause.is::<io::Error>()),
        }
    })
}

fn is_transient_code(code: &SqlState) -> bool {
    // Class 08 is a lost connection, 40 a conflict between transactions, and 57 a restart or a timeout.
    ["08", "40", "57"].iter().any(|class| code.code().starts_with(class))
        || [
            SqlState::TOO_MANY_CONNECTIONS,
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
            // The old primary answers with this after a failover.
            SqlState::READ_ONLY_SQL_TRANSACTION,
        ]
        .contains(code)
}
