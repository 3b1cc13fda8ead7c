//! Gateways, which are services that fetch a page or search for us: their names, addresses and prices.

use std::fmt;

use http::Method;
use serde::{Deserialize, Serialize};
use url::Url;

use super::request::FetchMode;

/// Begins the word in a lane's name that gives the price of its requests. It is not the name of a scope.
pub const PRICE_PREFIX: &str = "credits:";
/// What a request to Firecrawl reserves. A page costs one credit, and a site that Firecrawl has unblocked for
/// the account costs four more.
const FIRECRAWL_PRICE: u32 = 5;
/// Firecrawl reads these sites through their API, at a price of its own.
const FIRECRAWL_X_DOMAINS: [&str; 2] = ["x.com", "twitter.com"];
const FIRECRAWL_X_PRICE: u32 = 30;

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

/// The service behind a gateway or a search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Anycrawler,
    AnycrawlerFree,
    Firecrawl,
    Brave,
    Tavily,
    Searxng,
}

/// One thing that a gateway can be asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GatewayService {
    Fetch,
    Render,
    Screenshot,
    /// Up to this many pages of a PDF that an earlier request has brought only the start of.
    Pdf(u32),
    /// One page of a search that wants this many results in all.
    Search(u32),
}

/// A provider at an address, with the user's API key.
#[derive(Clone)]
pub struct Gateway {
    pub provider: Provider,
    pub base: Url,
    pub key: Option<String>,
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
            Provider::Brave => "brave",
            Provider::Tavily => "tavily",
            Provider::Searxng => "searxng",
        }
    }

    /// The address that is used unless the user gives another. SearXNG has none.
    pub fn base(self) -> &'static str {
        match self {
            Provider::Anycrawler | Provider::AnycrawlerFree => "https://api.anycrawler.com",
            Provider::Firecrawl => "https://api.firecrawl.dev",
            Provider::Brave => "https://api.search.brave.com",
            Provider::Tavily => "https://api.tavily.com",
            Provider::Searxng => "",
        }
    }

    pub fn key_variable(self) -> Option<&'static str> {
        match self {
            Provider::Anycrawler => Some("ANYCRAWLER_API_KEY"),
            Provider::AnycrawlerFree | Provider::Searxng => None,
            Provider::Brave => Some("BRAVE_API_KEY"),
            Provider::Tavily => Some("TAVILY_API_KEY"),
            Provider::Firecrawl => Some("FIRECRAWL_API_KEY"),
        }
    }

    pub fn method(self) -> Method {
        if matches!(self, Provider::AnycrawlerFree | Provider::Brave | Provider::Searxng) {
            Method::GET
        } else {
            Method::POST
        }
    }

    /// The most credits that one request is assumed to cost.
    pub fn price(self, service: GatewayService, target: &Url) -> u32 {
        let is_x = |host: &str| {
            FIRECRAWL_X_DOMAINS.contains(&host.trim_start_matches("www.").trim_start_matches("mobile."))
        };
        match (self, service) {
            (_, GatewayService::Pdf(pages)) => pages,
            (Provider::AnycrawlerFree | Provider::Searxng, _) => 0,
            // Brave bills by the request, and has no credits of its own.
            (Provider::Brave | Provider::Tavily, _) => 1,
            (Provider::Anycrawler, GatewayService::Search(_)) => 20,
            (Provider::Firecrawl, GatewayService::Search(results)) => 2 * results.div_ceil(10),
            (Provider::Anycrawler, GatewayService::Fetch) => 2,
            // AnyCrawler publishes no price for a render, so this is that of its smaller screenshot, which
            // includes one.
            (Provider::Anycrawler, GatewayService::Render) => 20,
            (Provider::Anycrawler, GatewayService::Screenshot) => 50,
            (Provider::Firecrawl, _) if target.domain().is_some_and(is_x) => FIRECRAWL_X_PRICE,
            (Provider::Firecrawl, _) => FIRECRAWL_PRICE,
        }
    }

    /// How many pages of a PDF the price covers, if the provider bills by the page.
    pub fn pdf_pages(self, service: GatewayService) -> Option<u32> {
        match service {
            GatewayService::Pdf(pages) => Some(pages),
            _ => (self == Provider::Firecrawl).then_some(FIRECRAWL_PRICE),
        }
    }

    /// Fails with a message if the provider does not support this mode.
    pub fn check(self, mode: FetchMode) -> Result<(), &'static str> {
        match (self, mode) {
            (Provider::AnycrawlerFree, FetchMode::Render | FetchMode::Auto | FetchMode::Screenshot) => {
                Err("anycrawler-free can only fetch; use --mode fetch, or --via anycrawler")
            }
            (Provider::Firecrawl, FetchMode::Screenshot) => Err(
                "forbear cannot take screenshots through firecrawl; use another --mode, or --via anycrawler",
            ),
            _ => Ok(()),
        }
    }

    /// Whether a render is a request of its own, which may bring more than a fetch did.
    pub fn has_separate_render(self) -> bool {
        self == Provider::Anycrawler
    }
}

impl GatewayService {
    /// The service that the first request for a page asks for.
    pub fn first(mode: FetchMode) -> GatewayService {
        match mode {
            FetchMode::Fetch | FetchMode::Auto => GatewayService::Fetch,
            FetchMode::Render | FetchMode::Screenshot => GatewayService::Render,
        }
    }
}

impl Gateway {
    pub fn endpoint(&self, service: GatewayService) -> Url {
        let is_search = matches!(service, GatewayService::Search(_));
        let path = match self.provider {
            Provider::Anycrawler if is_search => "/v1/search",
            Provider::Firecrawl if is_search => "/v2/search",
            Provider::Brave => "/res/v1/web/search",
            Provider::Tavily | Provider::Searxng => "/search",
            Provider::Anycrawler if service == GatewayService::Screenshot => "/v1/crawl/screenshot",
            Provider::Anycrawler => "/v1/crawl/page",
            Provider::AnycrawlerFree => "/free/v1/crawl",
            Provider::Firecrawl => "/v2/scrape",
        };
        let mut url = self.base.clone();
        // People often give the endpoint itself.
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/').trim_end_matches(path)));
        url
    }
}

/// Leaves the key out.
impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.provider.name(), self.base)
    }
}

#[cfg(test)]
mod tests {
    use super::GatewayService::*;
    use super::*;

    #[test]
    fn firecrawl_reserves_more_for_x_and_for_no_site_like_it() {
        for (host, price) in
            [("x.com", 30), ("mobile.twitter.com", 30), ("netflix.com", 5), ("x.com.test", 5)]
        {
            let target = format!("https://{host}/a").parse().unwrap();
            assert_eq!(Provider::Firecrawl.price(Fetch, &target), price, "{host}");
        }
    }

    #[test]
    fn the_endpoints_are_the_published_ones() {
        for (provider, service, expected) in [
            (Provider::AnycrawlerFree, Fetch, "https://api.anycrawler.com/free/v1/crawl"),
            (Provider::Anycrawler, Render, "https://api.anycrawler.com/v1/crawl/page"),
            (Provider::Anycrawler, Screenshot, "https://api.anycrawler.com/v1/crawl/screenshot"),
            (Provider::Firecrawl, Fetch, "https://api.firecrawl.dev/v2/scrape"),
        ] {
            let gateway = Gateway { provider, base: provider.base().parse().unwrap(), key: None };
            assert_eq!(gateway.endpoint(service).as_str(), expected);
        }
    }
}
