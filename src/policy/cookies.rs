//! Cookies, kept for one run and never stored.

use std::collections::HashMap;

use cookie_store::{CookieStore, RawCookie};
use http::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};
use url::Url;

use crate::settings::Credential;

/// As in browsers.
const LONGEST_COOKIE: usize = 4096;
const MOST_FOR_A_URL: usize = 180;

/// One jar for each credential, so that one account's session never goes with another's requests.
#[derive(Debug, Default)]
pub struct Jars(HashMap<Option<Credential>, CookieStore>);

impl Jars {
    pub fn add_to(&self, headers: &mut HeaderMap, url: &Url, credential: Option<Credential>) {
        let Some(jar) = self.0.get(&credential) else { return };
        let given = headers.get(COOKIE).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let kept = jar.get_request_values(url).map(|(name, value)| format!("{name}={value}"));
        let all = given.into_iter().chain(kept).collect::<Vec<_>>().join("; ");
        if let Some(value) = HeaderValue::try_from(all).ok().filter(|value| !value.is_empty()) {
            headers.insert(COOKIE, value);
        }
    }

    pub fn take_from(&mut self, headers: &HeaderMap, url: &Url, credential: Option<Credential>) {
        let texts =
            headers.get_all(SET_COOKIE).iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok());
        let cookies =
            texts.filter(|text| text.len() <= LONGEST_COOKIE).filter_map(|text| RawCookie::parse(text).ok());
        for cookie in cookies.filter(|cookie| !spans_sites(cookie, url)) {
            let jar = self.0.entry(credential).or_default();
            let held = jar.matches(url);
            if held.len() < MOST_FOR_A_URL || held.iter().any(|held| held.name() == cookie.name()) {
                // A cookie that the jar refuses is one that a browser would drop too.
                let _ = jar.insert_raw(&cookie, url);
            }
        }
    }
}

/// Whether a cookie claims a whole public suffix, such as `co.uk`.
fn spans_sites(cookie: &RawCookie<'_>, url: &Url) -> bool {
    let domain = cookie.domain().map(str::to_ascii_lowercase);
    domain.is_some_and(|domain| Some(&*domain) != url.host_str() && psl::domain_str(&domain).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent_to(url: &str, credential: Option<Credential>, set_cookie: &str) -> Option<String> {
        let mut jars = Jars::default();
        let response = HeaderMap::from_iter([(SET_COOKIE, set_cookie.parse().unwrap())]);
        jars.take_from(&response, &"https://www.shop.co.uk/".parse().unwrap(), None);
        let mut request = HeaderMap::new();
        jars.add_to(&mut request, &url.parse().unwrap(), credential);
        request.get(COOKIE).map(|value| value.to_str().unwrap().to_owned())
    }

    #[test]
    fn a_cookie_goes_to_its_own_site_and_account_only() {
        assert_eq!(
            sent_to("https://api.shop.co.uk/", None, "a=1; Domain=shop.co.uk").as_deref(),
            Some("a=1")
        );
        assert_eq!(sent_to("https://other.co.uk/", None, "a=1; Domain=co.uk"), None);
        assert_eq!(sent_to("https://www.shop.co.uk/", Some(Credential::of("token")), "a=1"), None);
    }
}
