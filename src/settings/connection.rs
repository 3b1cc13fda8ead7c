//! How a server is reached: through which proxy, and trusting which certificates.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use forbear_common::error::{Result, bail};
use forbear_common::tls;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use rustls::client::ResolvesClientCert;
use url::Url;

use super::variables::{Environment, WITHHELD, expand, has_reference};
use super::{Layer, Settings, pick};

const PROXY_VARIABLES: [&str; 6] =
    ["ALL_PROXY", "all_proxy", "HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Proxy {
    #[default]
    FromEnvironment,
    None,
    At(Url),
}

/// How to reach one URL.
#[derive(Clone, Debug, Default)]
pub struct ConnectionSettings {
    /// The texts of `proxy`, `cacert` and `cert`. Two URLs of one origin may share a socket only if these are equal.
    pub pool_key: [Option<Arc<str>>; 3],
    pub proxy: Arc<Proxy>,
    /// Trusts the certificates of `cacert` in place of the system's.
    pub authorities: Option<Arc<ClientConfig>>,
    /// The client certificate.
    pub identity: Option<Arc<dyn ResolvesClientCert>>,
}

/// Every proxy and file of certificates that the settings name, each parsed once and kept by its text.
#[derive(Debug, Default)]
pub(super) struct ConnectionTable {
    proxies: HashMap<Arc<str>, Arc<Proxy>>,
    authorities: HashMap<Arc<str>, Option<Arc<ClientConfig>>>,
    identities: HashMap<Arc<str>, Option<Arc<dyn ResolvesClientCert>>>,
    pub secrets: Vec<String>,
}

impl ConnectionTable {
    pub fn of(layer: &Layer, environment: Environment<'_>) -> Result<ConnectionTable> {
        let mut all = ConnectionTable::default();
        let sites = layer.sites.iter().map(|site| (&site.proxy, &site.cacert));
        for (proxy, cacert) in sites.chain([(&layer.proxy, &layer.cacert)]) {
            if let Some(text) = proxy.as_deref() {
                all.proxies.insert(text.into(), Proxy::parse(text, environment)?.into());
            }
            if let Some(path) = cacert.as_deref() {
                all.authorities.insert(path.into(), read_authorities(path)?.map(Arc::new));
            }
        }
        for (cert, key) in layer
            .sites
            .iter()
            .map(|site| (&site.cert, &site.cert_key))
            .chain([(&layer.cert, &layer.cert_key)])
        {
            if let Some(path) = cert {
                all.identities.insert(path.as_str().into(), read_identity(Some(path), key.as_ref())?);
            }
        }
        let of_environment =
            PROXY_VARIABLES.iter().filter_map(|name| Proxy::parse(&environment(name)?, environment).ok());
        all.secrets = of_environment.flat_map(|proxy| proxy.secrets()).collect();
        all.secrets.extend(all.proxies.values().flat_map(|proxy| proxy.secrets()));
        Ok(all)
    }
}

impl Settings {
    pub fn connection(&self, url: &Url) -> ConnectionSettings {
        let ConnectionTable { proxies, authorities, identities, .. } = &self.connections;
        let (proxy_text, proxy) = look_up(proxies, pick!(self, url, proxy));
        let (path, authorities) = look_up(authorities, pick!(self, url, cacert));
        let (cert, identity) = look_up(identities, pick!(self, url, cert));
        ConnectionSettings { pool_key: [proxy_text, path, cert], proxy, authorities, identity }
    }
}

/// The table's own copy of `text` and its value, or the default value if there is no text.
fn look_up<T: Clone + Default>(table: &HashMap<Arc<str>, T>, text: Option<&String>) -> (Option<Arc<str>>, T) {
    let entry = text.and_then(|text| table.get_key_value(text.as_str()));
    entry.map(|(text, value)| (Some(text.clone()), value.clone())).unwrap_or_default()
}

impl Proxy {
    pub(super) fn parse(template: &str, environment: Environment<'_>) -> Result<Proxy> {
        match template {
            "" => return Ok(Proxy::None),
            WITHHELD => {
                bail!("the job does not keep the proxy's password; give it again, with --proxy or --config")
            }
            _ => {}
        }
        let text = expand("proxy", template, environment)?.text;
        let scheme = if text.contains("://") { "" } else { "http://" };
        match Url::parse(&format!("{scheme}{text}")) {
            Ok(url)
                if matches!(url.scheme(), "http" | "https" | "socks4" | "socks4a" | "socks5" | "socks5h") =>
            {
                Ok(Proxy::At(url))
            }
            _ => bail!(
                "write a proxy as http://[user:password@]host:port, or with https, socks5, socks5h, socks4 or socks4a as its scheme"
            ),
        }
    }

    /// Replaces a proxy with [`WITHHELD`] if its credential is written out, and is no `${VARIABLE}`.
    pub(super) fn withhold(template: &mut String) {
        let Some((before, _)) = template.rsplit_once('@') else { return };
        let user = before.split_once("://").map_or(before, |(_, user)| user);
        if !has_reference(user.split_once(':').map_or(user, |(_, password)| password)) {
            WITHHELD.clone_into(template);
        }
    }

    /// The credential, as it is written and as it is sent.
    fn secrets(&self) -> Vec<String> {
        let Proxy::At(url) = self else { return Vec::new() };
        let [user, password] = [url.username(), url.password().unwrap_or_default()]
            .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        let sent = BASE64_STANDARD.encode(format!("{user}:{password}"));
        [password, user].into_iter().find(|part| !part.is_empty()).map_or(Vec::new(), |part| vec![part, sent])
    }
}

/// Trusts the certificates in a PEM file. The empty path gives `None`, which means the system's.
pub(super) fn read_authorities(path: &str) -> Result<Option<ClientConfig>> {
    (!path.is_empty()).then(|| tls::trusting_file(path)).transpose()
}

/// The client certificate at `cert`. The empty path gives none.
pub(super) fn read_identity(
    cert: Option<&String>,
    key: Option<&String>,
) -> Result<Option<Arc<dyn ResolvesClientCert>>> {
    match (cert, key.filter(|key| !key.is_empty())) {
        (None, Some(_)) => bail!("--cert-key needs --cert"),
        (cert, key) => cert
            .filter(|cert| !cert.is_empty())
            .map(|cert| tls::identity(cert, key.unwrap_or(cert)))
            .transpose(),
    }
}
