//! How a server is reached: through which proxy, and trusting which certificates.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use forbear_common::error::{Context, Result, bail};
use percent_encoding::percent_decode_str;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use url::Url;

use super::variables::{Environment, expand, has_reference};
use super::{Layer, Settings};

/// What a job remembers of a proxy whose password is written out.
const WITHHELD: &str = "(withheld)";
const PROXY_VARIABLES: [&str; 6] =
    ["ALL_PROXY", "all_proxy", "HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Proxy {
    #[default]
    AsTheEnvironmentSays,
    None,
    At(Url),
}

/// How to reach one URL.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// Equal for URLs that may share a socket, if they share an origin.
    pub kind: [Option<Arc<str>>; 2],
    pub proxy: Arc<Proxy>,
    /// Trusted in place of the system's.
    pub authorities: Option<Arc<RootCertStore>>,
}

/// Every proxy and file of certificates that the settings name, by the text that names it.
#[derive(Debug, Default)]
pub(super) struct Connections {
    proxies: HashMap<Arc<str>, Arc<Proxy>>,
    authorities: HashMap<Arc<str>, Option<Arc<RootCertStore>>>,
    pub secrets: Vec<String>,
}

impl Connections {
    pub fn of(layer: &Layer, environment: Environment<'_>) -> Result<Connections> {
        let mut all = Connections::default();
        let sites = layer.sites.iter().map(|site| (&site.proxy, &site.cacert));
        for (proxy, cacert) in sites.chain([(&layer.proxy, &layer.cacert)]) {
            if let Some(text) = proxy.as_deref() {
                all.proxies.insert(text.into(), Proxy::parse(text, environment)?.into());
            }
            if let Some(path) = cacert.as_deref() {
                all.authorities.insert(path.into(), authorities(path)?.map(Arc::new));
            }
        }
        let ambient =
            PROXY_VARIABLES.iter().filter_map(|name| Proxy::parse(&environment(name)?, environment).ok());
        all.secrets = ambient.flat_map(|proxy| proxy.secrets()).collect();
        all.secrets.extend(all.proxies.values().flat_map(|proxy| proxy.secrets()));
        Ok(all)
    }
}

impl Settings {
    pub fn connection(&self, url: &Url) -> Connection {
        macro_rules! chosen {
            ($key:ident, $among:ident) => {
                (self.flags.$key.as_deref())
                    .or_else(|| self.sites_for(url).find_map(|(site, _)| site.$key.as_deref()))
                    .or(self.general.$key.as_deref())
                    .and_then(|text| self.connections.$among.get_key_value(text))
                    .map(|(text, value)| (text.clone(), value.clone()))
                    .unzip()
            };
        }
        let ((proxy_text, proxy), (path, authorities)) =
            (chosen!(proxy, proxies), chosen!(cacert, authorities));
        Connection {
            kind: [proxy_text, path],
            proxy: proxy.unwrap_or_default(),
            authorities: authorities.flatten(),
        }
    }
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
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Proxy::At(url)),
            _ => bail!("a proxy is http://[user:password@]host:port, or https://…; SOCKS is not supported"),
        }
    }

    /// Leaves out a proxy whose credential is not a reference.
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

/// The certificates in a PEM file, or `None` for the empty path, which means the system's.
pub(super) fn authorities(path: &str) -> Result<Option<RootCertStore>> {
    if path.is_empty() {
        return Ok(None);
    }
    let pem = fs::read(path).context(|| format!("cannot read the certificates in {path}"))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).map_while(Result::ok));
    if roots.is_empty() {
        bail!("{path} holds no certificate in PEM form");
    }
    Ok(Some(roots))
}
