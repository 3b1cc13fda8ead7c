//! Chooses the proxy that a URL goes through.

use std::env;

use http::Uri;
use http::uri::Authority;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::Url;

use crate::settings::Proxy;

pub(super) fn find_proxy(url: &Url, proxy: &Proxy) -> Option<Intercept> {
    let matcher = match proxy {
        Proxy::None => return None,
        Proxy::FromEnvironment => Matcher::from_env(),
        Proxy::At(proxy) => Matcher::builder().all(proxy.as_str()).build(),
    };
    let no_proxy = env::var("NO_PROXY").or_else(|_| env::var("no_proxy")).unwrap_or_default();
    matcher.intercept(&origin(url)?).filter(|_| !is_exempt(url, &no_proxy))
}

/// Whether a `NO_PROXY` list covers `url`. The library matches only bare names, addresses and ranges, so each
/// entry is first put in that form.
fn is_exempt(url: &Url, list: &str) -> bool {
    let bare = |entry: &str| match entry.parse::<Authority>() {
        _ if entry == "*" => "*,0.0.0.0/0,::/0".to_owned(),
        Ok(entry) if entry.port_u16().is_none_or(|port| Some(port) == url.port_or_known_default()) => {
            entry.host().trim_start_matches("*.").trim_matches(['[', ']']).to_owned()
        }
        _ => entry.to_owned(),
    };
    let entries: Vec<_> = list.split([',', ' ']).map(bare).collect();
    let matcher = Matcher::builder().all("proxy.invalid").no(entries.join(",")).build();
    origin(url).is_some_and(|origin| matcher.intercept(&origin).is_none())
}

fn origin(url: &Url) -> Option<Uri> {
    url.origin().ascii_serialization().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_in_its_usual_forms() {
        for (list, url, expected) in [
            ("*", "http://192.0.2.1/", true),
            ("a.test, *", "http://[2001:db8::1]/", true),
            ("*", "https://shop.test/", true),
            ("", "http://192.0.2.1/", false),
            ("192.0.2.0/24", "http://192.0.2.1:81/", true),
            ("192.0.2.0/24", "http://198.51.100.1/", false),
            ("192.0.2.1:81", "http://192.0.2.1:81/", true),
            ("192.0.2.1:81", "http://192.0.2.1/", false),
            ("shop.test:443", "https://www.shop.test/", true),
            ("shop.test:443", "http://shop.test/", false),
            ("a.test SHOP.test", "http://shop.test/", true),
            (".shop.test", "http://www.shop.test/", true),
            ("*.shop.test", "http://www.shop.test/", true),
            ("*.shop.test", "http://workshop.test/", false),
            ("::1", "http://[::1]:1/", true),
            ("[::1]", "http://[::1]/", true),
            ("[::1]:81", "http://[::1]:81/", true),
            ("[::1]:81", "http://[::1]/", false),
        ] {
            assert_eq!(is_exempt(&url.parse().unwrap(), list), expected, "{list} {url}");
        }
    }
}
