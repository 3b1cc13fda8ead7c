//! A `postgres://` URL, taken apart so that its password cannot be shown by accident.

use std::fmt;
use std::path::Path;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::error::{Result, bail};

const DEFAULT_PORT: u16 = 5432;
const SYNTAX: &str = "a PostgreSQL address is postgres://[user[:password]@]host[:port]/database[?sslmode=…], \
                      with any @ / ? # or & in a name or password percent-encoded";
const PARAMETERS: &str = "sslmode, sslrootcert, host, port (a number), user and password";

/// Where a database is. Both `Display` and `Debug` give its URL without the password.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub struct PostgresAddress {
    shown: String,
    /// A name, an IP address, or the folder of a Unix socket.
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) user: Option<String>,
    pub(super) password: Option<String>,
    pub(super) database: Option<String>,
    pub(super) encryption: Encryption,
    /// A PEM file to trust in place of the system's certificates.
    pub(super) authorities: Option<String>,
}

/// Whenever TLS is used, the certificate and its name are verified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encryption {
    Never,
    IfOffered,
    Always,
}

impl PostgresAddress {
    /// Whether `text` has a PostgreSQL scheme. The rest of it may still be malformed.
    pub fn has_scheme(text: &str) -> bool {
        let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
        ["postgres", "postgresql"].iter().any(|ours| scheme.eq_ignore_ascii_case(ours))
    }

    /// Refuses a path that looks like a mistyped address or a libpq connection string. Messages quote
    /// paths, so its password would be shown.
    pub fn refuse_as_path(path: &Path) -> Result<()> {
        let text = path.to_string_lossy().to_ascii_lowercase().replace(' ', "");
        let has_login = |part: &str| part.split_once(':').is_some_and(|(_, rest)| rest.contains('@'));
        if ["postgres:", "postgresql:", "password=", "dbname="].iter().any(|part| text.contains(part))
            || text.split(['/', '\\']).any(has_login)
        {
            bail!("{SYNTAX}");
        }
        Ok(())
    }

    /// `PGPASSWORD` stands in for a missing password. No error quotes `text`, since any part of a
    /// malformed address may be a piece of the password.
    pub fn parse(text: &str, environment: &dyn Fn(&str) -> Option<String>) -> Result<PostgresAddress> {
        let Some(mut url) =
            Url::parse(text).ok().filter(|url| PostgresAddress::has_scheme(text) && is_unambiguous(url))
        else {
            bail!("{SYNTAX}");
        };
        let mut host = match url.host() {
            Some(Host::Ipv6(address)) => Some(address.to_string()),
            _ => url.host_str().and_then(decoded),
        };
        let mut user = decoded(url.username());
        let mut password = url.password().and_then(decoded);
        let mut port = url.port().unwrap_or(DEFAULT_PORT);
        let (mut mode, mut authorities) = (None, None);
        let mut shown = Vec::new();
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            match key {
                "password" => {
                    password = decoded(value);
                    continue;
                }
                "host" => host = decoded(value),
                "port" if let Ok(number) = value.parse() => port = number,
                "user" => user = decoded(value),
                "sslmode" => mode = Some(Encryption::parse(value)?),
                "sslrootcert" => authorities = decoded(value),
                _ => bail!("a PostgreSQL address takes only {PARAMETERS}"),
            }
            shown.push(pair);
        }
        let Some(host) = host else { bail!("{SYNTAX}") };
        let is_plain = is_local(&host) && authorities.is_none();
        let query = shown.join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        // This fails only for a URL that has no place for a password.
        let _ = url.set_password(None);
        Ok(PostgresAddress {
            host,
            port,
            user,
            password: password.or_else(|| environment("PGPASSWORD")).filter(|password| !password.is_empty()),
            database: decoded(url.path().trim_start_matches('/')),
            encryption: mode.unwrap_or(if is_plain { Encryption::Never } else { Encryption::Always }),
            authorities: authorities.filter(|path| path != "system"),
            shown: url.into(),
        })
    }
}

impl Encryption {
    fn parse(sslmode: &str) -> Result<Encryption> {
        Ok(match sslmode {
            "disable" => Encryption::Never,
            "allow" | "prefer" => Encryption::IfOffered,
            "require" | "verify-ca" | "verify-full" => Encryption::Always,
            _ => bail!("sslmode is disable, allow, prefer, require, verify-ca or verify-full"),
        })
    }
}

/// An unencoded `/`, `?` or `#` in a password ends the host early. The rest of the password would then be
/// in the path, query or fragment, which are shown.
fn is_unambiguous(url: &Url) -> bool {
    url.fragment().is_none() && !url.path().contains('@') && !url.query().unwrap_or_default().contains('@')
}

fn is_local(host: &str) -> bool {
    host.starts_with('/')
        || host == "localhost"
        || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

fn decoded(part: &str) -> Option<String> {
    (!part.is_empty()).then(|| percent_decode_str(part).decode_utf8_lossy().into_owned())
}

impl fmt::Display for PostgresAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl fmt::Debug for PostgresAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<PostgresAddress> {
        PostgresAddress::parse(text, &|_| Some("ambient".into()))
    }

    #[test]
    fn the_password_is_used_and_never_shown() {
        for (text, password, shown) in [
            ("postgres://ada:s%40cret@db.test:6000/jobs", "s@cret", "postgres://ada@db.test:6000/jobs"),
            ("postgresql://db.test/j?password=a+b&user=ada", "a+b", "postgresql://db.test/j?user=ada"),
            ("postgres:///jobs?host=/run/postgresql", "ambient", "postgres:///jobs?host=/run/postgresql"),
        ] {
            let address = parse(text).unwrap();
            assert_eq!(address.password.as_deref(), Some(password));
            assert_eq!([address.to_string(), format!("{address:?}")], [shown; 2]);
        }
    }

    #[test]
    fn a_malformed_address_is_not_quoted() {
        for rest in ["a:1/hunter@h/d", "a:1?hunter@h", "a:1#hunter@h", "a:hunter/@h", "h/d?password=a&hunter"]
        {
            let error = parse(&format!("postgres://{rest}")).unwrap_err();
            assert!(!format!("{error:?}").contains("hunter"), "{rest}");
        }
    }

    #[test]
    fn only_this_machine_is_reached_in_the_clear_by_default() {
        for (rest, encryption) in [
            ("db.test/d", Encryption::Always),
            ("db.test/d?sslmode=disable", Encryption::Never),
            ("[::1]/d", Encryption::Never),
            ("%2Frun%2Fpostgresql/d", Encryption::Never),
            ("localhost/d?sslrootcert=ca.pem", Encryption::Always),
        ] {
            assert_eq!(parse(&format!("postgres://{rest}")).unwrap().encryption, encryption, "{rest}");
        }
    }
}
