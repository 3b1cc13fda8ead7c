//! Puts the driver's errors into words, and tells which are worth a retry.

use std::error::Error as StdError;
use std::{fmt, io};

use postgres::error::SqlState;

use crate::error::{Error, causes};
use crate::tls;

/// PgBouncer gives all of its errors, and those that it passes on from a login, the code of a broken
/// connection. These words mark the ones that a retry will not mend.
const POOLER_REFUSALS: [&str; 11] = [
    "authentication failed",
    "does not exist",
    "login rejected",
    "no such database",
    "no such user",
    "not permitted to log in",
    "permission denied",
    "pg_hba.conf",
    "SSL required",
    "statement pooling",
    "unsupported startup parameter",
];

/// A driver's error with its cause spelt out, since its own words may be just "db error".
#[derive(Debug)]
struct DriverError(postgres::Error);

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DriverError(error) = self;
        if let Some(fault) = causes(error).find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
            return write!(f, "TLS failed: {}", tls::explain(fault, "sslrootcert", "sslmode=disable"));
        }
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
    let Some(error) = causes(error).find_map(|cause| cause.downcast_ref::<postgres::Error>()) else {
        return is_timeout(error);
    };
    match error.as_db_error() {
        Some(error) if *error.code() == SqlState::PROTOCOL_VIOLATION => {
            !POOLER_REFUSALS.iter().any(|words| error.message().contains(words))
        }
        Some(error) => is_transient_code(error.code()),
        None if causes(error).any(|cause| cause.is::<rustls::Error>()) => false,
        None => error.is_closed() || causes(error).any(|cause| cause.is::<io::Error>()),
    }
}

/// Whether the server neither accepted nor refused a connection in time.
pub fn is_timeout(error: &Error) -> bool {
    causes(error)
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|it| it.kind() == io::ErrorKind::TimedOut)
}

fn is_transient_code(code: &SqlState) -> bool {
    // Class 08 is a lost connection, 40 a conflict between transactions, and 57 a restart or a timeout.
    ["08", "40", "57"].iter().any(|class| code.code().starts_with(class))
        || [
            SqlState::TOO_MANY_CONNECTIONS,
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
            // Another client of a pooler has left a statement prepared. The pooler drops that connection.
            SqlState::DUPLICATE_PSTATEMENT,
            // The old primary answers with this after a failover.
            SqlState::READ_ONLY_SQL_TRANSACTION,
        ]
        .contains(code)
}
