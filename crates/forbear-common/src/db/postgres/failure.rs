//! What the driver's errors mean, and which of them may pass.

use std::convert::Infallible;
use std::error::Error as StdError;
use std::{fmt, io};

use postgres::error::SqlState;

use crate::error::{Context, Error, causes};

/// A driver's error with its cause spelt out, since its own words may be just "db error".
#[derive(Debug)]
struct Failure(postgres::Error);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failure(error) = self;
        match (error.as_db_error(), error.source().map(ToString::to_string)) {
            (Some(refusal), _) => f.write_str(refusal.message()),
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

impl StdError for Failure {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&self.0)
    }
}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Error {
        let Err(error) = Err::<Infallible, _>(Failure(error)).context(|| "PostgreSQL failed");
        error
    }
}

/// Whether the same work may succeed on a new connection. A commit that failed so may yet have been applied.
pub fn is_transient(error: &Error) -> bool {
    causes(error).filter_map(|cause| cause.downcast_ref::<postgres::Error>()).any(|error| {
        match error.code() {
            Some(code) => is_passing(code),
            None if causes(error).any(|cause| cause.is::<rustls::Error>()) => false,
            None => error.is_closed() || causes(error).any(|cause| cause.is::<io::Error>()),
        }
    })
}

fn is_passing(code: &SqlState) -> bool {
    // A lost connection, a conflict between transactions, and a shutdown, start-up or timeout.
    ["08", "40", "57"].iter().any(|class| code.code().starts_with(class))
        || [
            SqlState::TOO_MANY_CONNECTIONS,
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
            // The old primary, after a failover.
            SqlState::READ_ONLY_SQL_TRANSACTION,
        ]
        .contains(code)
}
