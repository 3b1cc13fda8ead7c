//! Gateways are services that fetch a page for us. This module builds their requests and parses their
//! replies, and does no I/O.

mod anycrawler;
mod firecrawl;
mod reply;

use std::time::Duration;

use bytes::Bytes;
pub use forbear_content::MARKDOWN;
use forbear_content::replace_lone_surrogates;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};
use url::Url;

pub use self::reply::GatewayReply;
use crate::model::gateway::{Gateway, GatewayService, Provider};

pub struct GatewayRequest<'a> {
    pub target: &'a Url,
    pub service: GatewayService,
    /// Whether the provider must bypass its cache.
    pub fresh: bool,
    pub timeout: Duration,
}

/// Reads a reply. `body` is whole if the status is a success, and may be only its start otherwise.
pub fn read(
    provider: Provider,
    service: GatewayService,
    status: u16,
    headers: &HeaderMap,
    body: &[u8],
) -> GatewayReply {
    let read = if provider == Provider::Firecrawl { firecrawl::read } else { anycrawler::read };
    // One bad character must not cost a page that has been paid for.
    let fields = read(&replace_lone_surrogates(&String::from_utf8_lossy(body)));
    GatewayReply::classify(fields, service, status, headers)
}

/// The URL, headers and body to send to the gateway.
pub fn request(gateway: &Gateway, request: &GatewayRequest<'_>) -> (Url, HeaderMap, Option<Bytes>) {
    let json = HeaderValue::from_static("application/json");
    let (mut url, mut headers) = (gateway.endpoint(request.service), HeaderMap::new());
    headers.insert(ACCEPT, json.clone());
    let body = match gateway.provider {
        Provider::Anycrawler => anycrawler::body(request),
        Provider::Firecrawl => firecrawl::body(request),
        Provider::AnycrawlerFree => {
            url.query_pairs_mut().append_pair("url", request.target.as_str());
            return (url, headers, None);
        }
    };
    headers.insert(CONTENT_TYPE, json);
    let bearer = gateway.key.as_ref().and_then(|key| format!("Bearer {key}").parse().ok());
    headers.extend(bearer.map(|bearer| (AUTHORIZATION, bearer)));
    (url, headers, Some(body.to_string().into()))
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
                let reply = read(provider, GatewayService::Fetch, 200, &HeaderMap::new(), &body);
                assert_eq!(reply.fields.markdown.as_deref(), Some("Lamp \u{fffd}"));
            }
        }
    }
}
