//! The libpq parameters of an address. The driver's parser reads them, one host at a time.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use crate::error::{Result, bail};

/// Bounds the wait for a machine that neither accepts nor refuses the connection.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// With these, a connection notices within seconds that its server's machine has gone.
const DEFAULTS: [(&str, &str); 5] = [
    ("application_name", "forbear"),
    ("keepalives_idle", "2"),
    ("keepalives_interval", "2"),
    ("keepalives_retries", "3"),
    ("tcp_user_timeout", "8000"),
];

/// Values by the driver's names for them. As in libpq, a later value replaces an earlier one.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Parameters(BTreeMap<String, String>);

/// One entry of the lists `host`, `hostaddr` and `port`. A part that is not given is empty.
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub(super) struct Host<'a> {
    /// A name, an IP address, or the folder of a Unix socket.
    name: &'a str,
    address: &'a str,
    port: &'a str,
}

impl Default for Parameters {
    fn default() -> Parameters {
        Parameters(DEFAULTS.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect())
    }
}

impl Parameters {
    /// Takes a parameter by libpq's name for it. An error names the parameter, and never quotes its value.
    pub fn set(&mut self, name: &str, value: Option<String>) -> Result<()> {
        let (key, value) = match (name, value.as_deref().unwrap_or_default()) {
            // These ask for what forbear does anyway.
            ("gssencmode", "disable" | "prefer")
            | ("sslcertmode", "disable" | "allow")
            | ("sslcompression", "0")
            | ("sslsni", "1")
            | ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2")
            | ("fallback_application_name", _)
            | (_, "") => return Ok(()),
            ("client_encoding", it) if ["utf8", "utf-8", "auto"].contains(&&*it.to_lowercase()) => {
                return Ok(());
            }
            ("keepalives_count", value) => ("keepalives_retries", value),
            ("target_session_attrs", "primary") => (name, "read-write"),
            ("target_session_attrs", "standby") => (name, "read-only"),
            pair => pair,
        };
        if !is_known_to_driver(key, value) {
            bail!(
                "forbear cannot use the `{}` of this PostgreSQL address; correct or remove it",
                name.escape_debug()
            );
        }
        self.0.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    pub fn hosts(&self) -> Result<Vec<Host<'_>>> {
        let list = |key| self.0.get(key).map_or_else(Vec::new, |list| list.split(',').collect::<Vec<_>>());
        let (names, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
        let count = names.len().max(addresses.len());
        if count == 0 {
            bail!("a PostgreSQL address needs a host, as in postgres://localhost/database");
        }
        let fits = |list: &[&str]| list.is_empty() || list.len() == count;
        if !(fits(&names) && fits(&addresses) && (fits(&ports) || ports.len() == 1)) {
            bail!("`host`, `hostaddr` and `port` in a PostgreSQL address must be lists of the same length");
        }
        let host = |position: usize| {
            let address = addresses.get(position).copied().unwrap_or_default();
            let port = ports.get(position).or(ports.first()).copied().unwrap_or_default();
            Host { name: names.get(position).copied().unwrap_or(address), address, port }
        };
        Ok((0..count).map(host).collect())
    }

    pub fn needs_tls(&self) -> bool {
        self.get("channel_binding") == "require" || self.starts_with_tls()
    }

    pub fn starts_with_tls(&self) -> bool {
        self.get("sslnegotiation") == "direct"
    }

    /// The limit that the user has put on the whole login to one host.
    pub fn login_timeout(&self) -> Option<Duration> {
        let seconds = self.get("connect_timeout").parse::<u32>().ok().filter(|seconds| *seconds > 0);
        seconds.map(|seconds| Duration::from_secs(seconds.into()))
    }

    pub fn max_login_time(&self) -> Duration {
        let hosts = self.hosts().map_or(1, |hosts| hosts.len() as u32);
        self.login_timeout().unwrap_or(CONNECT_TIMEOUT).saturating_mul(hosts)
    }

    /// The driver's settings for each login to try, in order.
    #[cfg(feature = "postgres")]
    pub fn logins(&self) -> Result<Vec<postgres::Config>> {
        use std::hash::{BuildHasher, RandomState};

        let mut hosts = self.hosts()?;
        if self.get("load_balance_hosts") == "random" {
            let random = RandomState::new();
            hosts.sort_by_key(|host| random.hash_one((host.name, host.port)));
        }
        let targets = match self.get(TARGET) {
            PREFER_STANDBY => vec!["read-only", "any"],
            target => vec![target],
        };
        let mut logins = Vec::new();
        for (target, host) in targets.iter().flat_map(|target| hosts.iter().map(move |host| (target, host))) {
            let mut pairs: BTreeMap<_, _> = self.0.iter().map(|(key, value)| (&**key, &**value)).collect();
            pairs.extend([
                ("host", host.name),
                ("hostaddr", host.address),
                ("port", host.port),
                (TARGET, *target),
            ]);
            let mut login = driver_config(pairs)?;
            login.connect_timeout(self.login_timeout().unwrap_or(CONNECT_TIMEOUT));
            logins.push(login);
        }
        Ok(logins)
    }
}

impl Host<'_> {
    pub fn is_local(&self) -> bool {
        let host = if self.address.is_empty() { self.name } else { self.address };
        host.starts_with('/')
            || host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

#[cfg(feature = "postgres")]
const TARGET: &str = "target_session_attrs";
/// The driver lacks this target, so [`Parameters::logins`] makes two passes over the hosts for it.
#[cfg(feature = "postgres")]
const PREFER_STANDBY: &str = "prefer-standby";

#[cfg(feature = "postgres")]
fn is_known_to_driver(key: &str, value: &str) -> bool {
    let is_name = !key.is_empty() && key.bytes().all(|c| c.is_ascii_lowercase() || c == b'_');
    is_name && ((key, value) == (TARGET, PREFER_STANDBY) || driver_config([(key, value)]).is_ok())
}

/// A build that has no driver refuses the whole address when it is used.
#[cfg(not(feature = "postgres"))]
fn is_known_to_driver(_: &str, _: &str) -> bool {
    true
}

#[cfg(feature = "postgres")]
fn driver_config<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<postgres::Config> {
    let quoted =
        |(key, value): (&str, &str)| format!("{key}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"));
    Ok(pairs.into_iter().filter(|(_, value)| !value.is_empty()).map(quoted).collect::<String>().parse()?)
}

#[cfg(test)]
#[cfg(feature = "postgres")]
mod tests {
    use postgres::config::{ChannelBinding, Host, TargetSessionAttrs};

    use super::*;
    use crate::db::postgres::PostgresAddress;

    fn logins(rest: &str) -> Vec<postgres::Config> {
        PostgresAddress::parse(&format!("postgres://{rest}"), &|_| None).unwrap().parameters.logins().unwrap()
    }

    #[test]
    fn the_driver_gets_what_the_address_says_and_our_defaults_for_the_rest() {
        let query = "channel_binding=require&connect_timeout=30&application_name=Ada's%20%5C&keepalives_count=9\
                     &options=endpoint%3Dep-1&gssencmode=disable&client_encoding=UTF8&target_session_attrs=primary";
        let (given, plain) = (&logins(&format!("ada@h/d?{query}"))[0], &logins("h")[0]);

        assert_eq!((given.get_user(), given.get_dbname()), (Some("ada"), Some("d")));
        assert_eq!(given.get_channel_binding(), ChannelBinding::Require);
        assert_eq!(given.get_target_session_attrs(), TargetSessionAttrs::ReadWrite);
        assert_eq!(given.get_options(), Some("endpoint=ep-1"));
        for (login, name, seconds, tries) in [(given, r"Ada's \", 30, 9), (plain, "forbear", 5, 3)] {
            assert_eq!(login.get_application_name(), Some(name));
            assert_eq!(login.get_connect_timeout(), Some(&Duration::from_secs(seconds)));
            assert_eq!(login.get_keepalives_retries(), Some(tries));
        }
    }

    #[test]
    fn each_host_is_tried_with_its_own_port() {
        for (rest, expected) in [
            ("a:1,[::1]:2,c/d", "a:[1] ::1:[2] c:[]"),
            ("a:1/d?host=b,c", "b:[1] c:[1]"),
            ("a:1/d?port=2", "a:[2]"),
            ("/d?hostaddr=192.0.2.1", "192.0.2.1:[]"),
            ("a,b/d?target_session_attrs=prefer-standby", "a:[] b:[] a:[] b:[]"),
        ] {
            let describe = |login: &postgres::Config| match login.get_hosts() {
                [Host::Tcp(name)] => format!("{name}:{:?}", login.get_ports()),
                hosts => format!("{hosts:?}"),
            };
            assert_eq!(logins(rest).iter().map(describe).collect::<Vec<_>>().join(" "), expected);
        }
    }
}
