//! Services that fetch a page for us: what to send each, and what its reply says. No I/O.

mod anycrawler;
mod firecrawl;
mod reply;

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
pub use forbear_content::MARKDOWN;
use forbear_content::mend_surrogates;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::reply::Reply;
use crate::policy::request::Mode;

/// Who fetches a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Via {
    /// No gateway
    Direct,
    /// AnyCrawler, with ANYCRAWLER_API_KEY
    Anycrawler,
    /// AnyCrawler's free endpoint, with no key
    AnycrawlerFree,
    /// Firecrawl, with FIRECRAWL_API_KEY
    Firecrawl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Anycrawler,
    AnycrawlerFree,
    Firecrawl,
}

/// One thing that a gateway can be asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Fetch,
    Render,
    Screenshot,
}

/// A provider at an address, with the user's key.
#[derive(Clone)]
pub struct Gateway {
    pub provider: Provider,
    pub base: Url,
    pub key: Option<String>,
}

pub struct Order<'a> {
    pub target: &'a Url,
    pub service: Service,
    /// Whether a copy from the provider's cache will not do.
    pub fresh: bool,
    pub timeout: Duration,
}

impl Via {
    pub fn provider(self) -> Option<Provider> {
        match self {
            Via::Direct => None,
            Via::Anycrawler => Some(Provider::Anycrawler),
            Via::AnycrawlerFree => Some(Provider::AnycrawlerFree),
            Via::Firecrawl => Some(Provider::Firecrawl),
        }
    }
}

impl Provider {
    pub fn name(self) -> &'static str {
        match self {
            Provider::Anycrawler => "anycrawler",
            Provider::AnycrawlerFree => "anycrawler-free",
            Provider::Firecrawl => "firecrawl",
        }
    }

    pub fn base(self) -> &'static str {
        if self == Provider::Firecrawl { firecrawl::BASE } else { anycrawler::BASE }
    }

    pub fn key_variable(self) -> Option<&'static str> {
        match self {
            Provider::Anycrawler => Some("ANYCRAWLER_API_KEY"),
            Provider::AnycrawlerFree => None,
            Provider::Firecrawl => Some("FIRECRAWL_API_KEY"),
        }
    }

    pub fn method(self) -> Method {
        if self == Provider::AnycrawlerFree { Method::GET } else { Method::POST }
    }

    /// The most that one request is taken to cost.
    pub fn price(self, service: Service) -> u32 {
        match self {
            Provider::Anycrawler => anycrawler::price(service),
            Provider::AnycrawlerFree => 0,
            Provider::Firecrawl => firecrawl::PRICE,
        }
    }

    /// Says why not, if the provider cannot get a page in this way.
    pub fn check(self, mode: Mode) -> Result<(), &'static str> {
        match (self, mode) {
            (Provider::AnycrawlerFree, Mode::Render | Mode::Auto | Mode::Screenshot) => {
                Err("anycrawler-free can only fetch; use --mode fetch, or --via anycrawler")
            }
            (Provider::Firecrawl, Mode::Screenshot) => {
                Err("screenshots do not go through firecrawl; use another --mode, or --via anycrawler")
            }
            _ => Ok(()),
        }
    }

    /// Whether asking for a render can bring more than asking for a fetch did.
    pub fn renders_apart(self) -> bool {
        self == Provider::Anycrawler
    }

    /// Reads a reply. `body` is whole if the status is a success, and may be only its start otherwise.
    pub fn read(self, service: Service, status: u16, headers: &HeaderMap, body: &[u8]) -> Reply {
        let read = if self == Provider::Firecrawl { firecrawl::read } else { anycrawler::read };
        // One bad character must not cost a page that has been paid for.
        let said = read(&mend_surrogates(&String::from_utf8_lossy(body)));
        Reply::of(said, service, status, headers)
    }
}

impl Service {
    /// What a page is first asked for with.
    pub fn first(mode: Mode) -> Service {
        if matches!(mode, Mode::Fetch | Mode::Auto) { Service::Fetch } else { Service::Render }
    }
}

impl Gateway {
    pub fn endpoint(&self, service: Service) -> Url {
        let path = match self.provider {
            Provider::Anycrawler => anycrawler::path(service),
            Provider::AnycrawlerFree => anycrawler::FREE_PATH,
            Provider::Firecrawl => firecrawl::PATH,
        };
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        url
    }

    /// The address, headers and body that place an order.
    pub fn request(&self, order: &Order<'_>) -> (Url, HeaderMap, Option<Bytes>) {
        let json = HeaderValue::from_static("application/json");
        let (mut url, mut headers) = (self.endpoint(order.service), HeaderMap::new());
        headers.insert(ACCEPT, json.clone());
        let body = match self.provider {
            Provider::Anycrawler => anycrawler::body(order),
            Provider::Firecrawl => firecrawl::body(order),
            Provider::AnycrawlerFree => {
                url.query_pairs_mut().append_pair("url", order.target.as_str());
                return (url, headers, None);
            }
        };
        headers.insert(CONTENT_TYPE, json);
        let bearer = self.key.as_ref().and_then(|key| format!("Bearer {key}").parse().ok());
        headers.extend(bearer.map(|bearer| (AUTHORIZATION, bearer)));
        (url, headers, Some(body.to_string().into()))
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.provider.name(), self.base)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_character_does_not_cost_the_page() {
        for (provider, member) in [(Provider::Anycrawler, "results"), (Provider::Firecrawl, "data")] {
            for broken in [&br"\ud83d"[..], br"\uDCA1", b"\xff"] {
                let start = format!(r#"{{"\ud800": 0, "{member}": {{"markdown": "Lamp "#);
                let body = [start.as_bytes(), broken, br#""}}"#].concat();
                let reply = provider.read(Service::Fetch, 200, &HeaderMap::new(), &body);
                assert_eq!(reply.said.markdown.as_deref(), Some("Lamp \u{fffd}"));
            }
        }
    }

    #[test]
    fn the_endpoints_are_the_published_ones() {
        for (provider, service, expected) in [
            (Provider::AnycrawlerFree, Service::Fetch, "https://api.anycrawler.com/free/v1/crawl"),
            (Provider::Anycrawler, Service::Render, "https://api.anycrawler.com/v1/crawl/page"),
            (Provider::Anycrawler, Service::Screenshot, "https://api.anycrawler.com/v1/crawl/screenshot"),
            (Provider::Firecrawl, Service::Fetch, "https://api.firecrawl.dev/v2/scrape"),
        ] {
            let gateway = Gateway { provider, base: provider.base().parse().unwrap(), key: None };
            assert_eq!(gateway.endpoint(service).as_str(), expected);
        }
    }
}
