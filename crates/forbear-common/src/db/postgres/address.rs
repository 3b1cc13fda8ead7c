//! A `postgres://` URL, taken apart so that its password cannot be shown by accident.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::parameters::Parameters;
use crate::error::{Result, bail};

const SYNTAX: &str = "a PostgreSQL address is postgres://[user[:password]@]host[:port]/database[?sslmode=…], \
                      with any @ / ? # or & in a name or password percent-encoded";

/// Where a database is. Both `Display` and `Debug` give its URL without the password.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub struct PostgresAddress {
    shown: String,
    pub(super) password: Option<String>,
    pub(super) encryption: Encryption,
    /// A PEM file to trust in place of the system's certificates.
    pub(super) authorities: Option<String>,
    /// The rest of the address, which the driver interprets.
    pub(super) parameters: Parameters,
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
        let Some(parts) = UrlParts::of(text) else { bail!("{SYNTAX}") };
        let mut parameters = Parameters::default();
        for (key, value) in parts.as_parameters() {
            parameters.set(key, decoded(&value))?;
        }
        let mut password = decoded(parts.password);
        let (mut mode, mut authorities) = (None, None);
        let (mut shown, mut follows_password) = (Vec::new(), false);
        for pair in parts.query.split('&').filter(|pair| !pair.is_empty()) {
            let Some((key, value)) = pair.split_once('=') else { bail!("{SYNTAX}") };
            match (key, value) {
                ("password", _) => {
                    (password, follows_password) = (decoded(value), true);
                    continue;
                }
                // An empty parameter passes every check, and this one may be the end of the password.
                (_, "") if follows_password => bail!("{SYNTAX}"),
                ("sslmode", _) => mode = Some(Encryption::parse(value)?),
                ("ssl", "true") => mode = Some(Encryption::Always),
                ("sslrootcert", _) => authorities = decoded(value),
                _ => match parameters.set(key, decoded(value)) {
                    // The name in the error might be the part of the password that follows an `&`.
                    Err(_) if follows_password => bail!(
                        "forbear cannot use a parameter that follows `password` in a PostgreSQL address; \
                         put `password` last to see which, and percent-encode any & in it"
                    ),
                    result => result?,
                },
            }
            shown.push(pair);
        }
        let is_local = parameters.hosts()?.iter().all(|host| host.is_local());
        let is_plain = is_local && authorities.is_none() && !parameters.needs_tls();
        Ok(PostgresAddress {
            shown: parts.without_password(&shown.join("&")),
            password: password.or_else(|| environment("PGPASSWORD")).filter(|password| !password.is_empty()),
            encryption: mode.unwrap_or(if is_plain { Encryption::Never } else { Encryption::Always }),
            authorities: authorities.filter(|path| path != "system"),
            parameters,
        })
    }

    /// How long a login may take, if every host uses up its `connect_timeout`.
    pub fn max_login_time(&self) -> Duration {
        self.parameters.max_login_time()
    }
}

/// The parts of a URL, still percent-encoded. A general URL parser would refuse a list of hosts.
struct UrlParts<'a> {
    scheme: &'a str,
    user: &'a str,
    password: &'a str,
    hosts: &'a str,
    database: &'a str,
    query: &'a str,
}

impl<'a> UrlParts<'a> {
    fn of(text: &'a str) -> Option<UrlParts<'a>> {
        let split = |text: &'a str, at: char| text.split_once(at).unwrap_or((text, ""));
        let (scheme, rest) =
            text.trim_end().split_once("://").filter(|_| PostgresAddress::has_scheme(text))?;
        let (rest, query) = split(rest, '?');
        let (authority, database) = split(rest, '/');
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = split(login, ':');
        // An unencoded `/`, `?` or `#` in a password ends the host early. The rest of the password would then
        // be in a part that is shown.
        let is_ambiguous = text.contains('#') || database.contains('@') || query.contains('@');
        let has_ports = hosts.split(',').all(|host| split_port(host).1.bytes().all(|c| c.is_ascii_digit()));
        (has_ports && !is_ambiguous).then_some(UrlParts { scheme, user, password, hosts, database, query })
    }

    fn as_parameters(&self) -> [(&'static str, String); 4] {
        let (hosts, ports): (Vec<_>, Vec<_>) = self.hosts.split(',').map(split_port).unzip();
        [
            ("user", self.user.to_owned()),
            ("host", hosts.join(",")),
            ("port", ports.join(",")),
            ("dbname", self.database.to_owned()),
        ]
    }

    fn without_password(&self, query: &str) -> String {
        let UrlParts { scheme, user, hosts, database, .. } = self;
        let mark = |mark, part: &str| if part.is_empty() { "" } else { mark };
        let (at, slash, question) = (mark("@", user), mark("/", database), mark("?", query));
        format!("{}://{user}{at}{hosts}{slash}{database}{question}{query}", scheme.to_ascii_lowercase())
    }
}

/// Splits `name:5432` or `[::1]:5432`. The port is empty if there is none.
fn split_port(host: &str) -> (&str, &str) {
    match host.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, port)) => (address, port.trim_start_matches(':')),
        None => host.split_once(':').unwrap_or((host, "")),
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
    fn what_cannot_be_honoured_is_refused_by_name_unless_that_may_be_part_of_the_password() {
        for query in [
            "sslcert=client.pem",
            "gssencmode=require",
            "client_encoding=LATIN1",
            "connect_timeout=soon",
            "channel_binding=perhaps",
            "target_session_attrs=writer",
            "port=1,2",
        ] {
            let (name, _) = query.split_once('=').unwrap();
            let error = parse(&format!("postgres://h/d?{query}&password=a")).map(drop).unwrap_err();
            assert!(error.to_string().contains(&format!("`{name}`")), "{query}: {error}");
        }
        for end in ["hunter=2", "hunter="] {
            assert!(
                !parse(&format!("postgres://h/d?password=a&{end}"))
                    .unwrap_err()
                    .to_string()
                    .contains("hunter")
            );
        }
    }

    #[test]
    fn tls_is_the_default_if_any_host_is_remote_or_a_parameter_needs_it() {
        for (rest, encryption) in [
            ("localhost:1,[::1]:2/d", Encryption::Never),
            ("localhost,db.test/d", Encryption::Always),
            ("localhost/d?host=db.test", Encryption::Always),
            ("localhost/d?hostaddr=192.0.2.1", Encryption::Always),
            ("localhost/d?channel_binding=require", Encryption::Always),
            ("localhost/d?ssl=true", Encryption::Always),
        ] {
            let address = parse(&format!("postgres://ada:hunter@{rest}")).unwrap();
            assert_eq!((address.encryption, address.shown), (encryption, format!("postgres://ada@{rest}")));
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
