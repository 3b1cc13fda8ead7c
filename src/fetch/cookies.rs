//! Cookies, kept for one run and never stored.

use std::cmp::Reverse;
use std::collections::HashMap;

use cookie_store::{Cookie, RawCookie};
use forbear_limiter::route::Credential;
use http::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};
use url::Url;

use crate::model::header;
use crate::settings::GivenCookie;

// Both limits are those of browsers. They bound the memory that a site can take.
const MAX_COOKIE_BYTES: usize = 4096;
const MAX_COOKIES_PER_SITE: usize = 180;

/// One jar for each credential and site, so that one account's session is never sent with another's
/// requests, and a request has few cookies to search. A jar is ordered from the oldest cookie to the newest.
#[derive(Debug, Default)]
pub struct CookieJars {
    jars: HashMap<(Option<Credential>, String), Vec<Cookie<'static>>>,
    /// By site, the user's own cookies, which each of its jars begins with.
    given: HashMap<String, Vec<Cookie<'static>>>,
}

impl CookieJars {
    pub fn with_given(cookies: &[GivenCookie]) -> CookieJars {
        let mut all = CookieJars::default();
        for GivenCookie { url, set_cookie } in cookies {
            let headers =
                HeaderValue::from_bytes(set_cookie.as_bytes()).ok().map(|value| (SET_COOKIE, value));
            all.store_from_response(&HeaderMap::from_iter(headers), url, None);
        }
        CookieJars {
            jars: HashMap::new(),
            given: all.jars.into_iter().map(|((_, site), jar)| (site, jar)).collect(),
        }
    }

    /// Appends the cookies that match `url` to a request's `Cookie` header.
    pub fn add_to_request(&self, headers: &mut HeaderMap, url: &Url, credential: Option<Credential>) {
        let key = (credential, site(url));
        let Some(jar) = self.jars.get(&key).or_else(|| self.given.get(&key.1)) else { return };
        let given = headers.get(COOKIE).map(|value| header::escape(value.as_bytes()).into_owned());
        let mut kept: Vec<_> =
            jar.iter().filter(|cookie| !cookie.is_expired() && cookie.matches(url)).collect();
        // Of two cookies with one name, servers expect that of the longer path first (RFC 6265, 5.4).
        kept.sort_by_key(|cookie| Reverse(cookie.path.len()));
        let kept = kept.into_iter().map(|cookie| format!("{}={}", cookie.name(), cookie.value()));
        let all = given.into_iter().chain(kept).collect::<Vec<_>>().join("; ");
        if let Some(value) =
            HeaderValue::try_from(header::unescape(&all)).ok().filter(|value| !value.is_empty())
        {
            headers.insert(COOKIE, value);
        }
    }

    /// Keeps the cookies that a response sets.
    pub fn store_from_response(&mut self, headers: &HeaderMap, url: &Url, credential: Option<Credential>) {
        let cookies = (headers.get_all(SET_COOKIE).iter())
            .filter(|value| value.len() <= MAX_COOKIE_BYTES)
            .filter_map(|value| RawCookie::parse(header::escape(value.as_bytes())).ok())
            .filter(|cookie| !claims_public_suffix(cookie, url))
            .filter_map(|cookie| Cookie::try_from_raw_cookie(&cookie, url).ok())
            .filter(|cookie| cookie.domain.matches(url));
        for cookie in cookies {
            let jar = self
                .jars
                .entry((credential, site(url)))
                .or_insert_with_key(|(_, site)| self.given.get(site).cloned().unwrap_or_default());
            jar.retain(|old| !is_same(old, &cookie) && !old.is_expired());
            if !cookie.is_expired() {
                if jar.len() == MAX_COOKIES_PER_SITE {
                    jar.remove(0);
                }
                jar.push(cookie.into_owned());
            }
        }
    }
}

/// The widest domain that a cookie from this URL can claim.
fn site(url: &Url) -> String {
    url.domain().and_then(psl::domain_str).or(url.host_str()).unwrap_or_default().to_owned()
}

fn is_same(one: &Cookie<'_>, other: &Cookie<'_>) -> bool {
    one.name() == other.name() && *one.path == *other.path && one.domain.as_cow() == other.domain.as_cow()
}

/// Whether a cookie claims a whole public suffix, such as `co.uk`.
fn claims_public_suffix(cookie: &RawCookie<'_>, url: &Url) -> bool {
    let domain = cookie.domain().map(str::to_ascii_lowercase);
    domain.is_some_and(|domain| Some(&*domain) != url.host_str() && psl::domain_str(&domain).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent_to(url: &str, credential: Option<Credential>, set_cookie: &str) -> Option<String> {
        let mut jars = CookieJars::default();
        let response = HeaderMap::from_iter([(SET_COOKIE, set_cookie.parse().unwrap())]);
        jars.store_from_response(&response, &"https://www.shop.co.uk/".parse().unwrap(), None);
        let mut request = HeaderMap::new();
        jars.add_to_request(&mut request, &url.parse().unwrap(), credential);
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
        assert_eq!(sent_to("https://api.shop.co.uk/", None, "a=1"), None);
        assert_eq!(sent_to("https://api.shop.co.uk/", None, "a=1; Domain=api.shop.co.uk"), None);
        assert_eq!(sent_to("http://www.shop.co.uk/", None, "a=1; Secure"), None);
    }

    #[test]
    fn the_cookie_of_the_longer_path_goes_first() {
        let (mut jars, url) = (CookieJars::default(), "https://shop.example/cart/1".parse().unwrap());
        let response = ["id=site; Path=/", "id=cart; Path=/cart"].map(|it| (SET_COOKIE, it.parse().unwrap()));
        jars.store_from_response(&HeaderMap::from_iter(response), &url, None);

        let mut request = HeaderMap::new();
        jars.add_to_request(&mut request, &url, None);
        assert_eq!(request[COOKIE], "id=cart; id=site");
    }

    #[test]
    fn bytes_go_back_as_they_came() {
        let (mut jars, url) = (CookieJars::default(), "https://shop.example/".parse().unwrap());
        // The last byte of `à` is a space in Latin-1.
        let cookies: [&[u8]; 4] = [b"a=1", "b=Köln".as_bytes(), b"c=K\xf6ln", "é=voilà".as_bytes()];
        let response = cookies.map(|cookie| (SET_COOKIE, HeaderValue::from_bytes(cookie).unwrap()));
        jars.store_from_response(&HeaderMap::from_iter(response), &url, None);

        let given = "own=Zürich".as_bytes();
        let mut request = HeaderMap::from_iter([(COOKIE, HeaderValue::from_bytes(given).unwrap())]);
        jars.add_to_request(&mut request, &url, None);
        assert_eq!(request[COOKIE].as_bytes(), [&[given], &cookies[..]].concat().join(&b"; "[..]));
    }

    #[test]
    fn a_full_jar_drops_what_was_set_longest_ago() {
        let (mut jars, url) = (CookieJars::default(), "https://shop.example/0".parse().unwrap());
        let mut set = |text: String| {
            jars.store_from_response(
                &HeaderMap::from_iter([(SET_COOKIE, text.parse().unwrap())]),
                &url,
                None,
            );
        };
        for number in 0..1000 {
            set(format!("visit{number}=1; Path=/{number}"));
            set(format!("session={number}"));
        }
        set("newest=1".into());
        set("dropped=1".into());
        set("dropped=; Max-Age=0".into());

        let mut request = HeaderMap::new();
        jars.add_to_request(&mut request, &url, None);
        assert_eq!(request[COOKIE], "session=999; newest=1");
        assert!(jars.jars.values().flatten().count() <= MAX_COOKIES_PER_SITE);
    }
}
