//! Makes items of a search's results, and asks for its next page while more are wanted.

use forbear_common::digest;
use url::{Host, Url};

use crate::input;
use crate::model::request::{RequestSpec, parse_url};
use crate::model::search::{NO_RESULTS, ResultMeta, SearchPage, SearchRequest, SearchResult};
use crate::model::{Discoveries, FoundItem, InputRow, NextPage, Provenance, ResponseHead, Role};
use crate::settings::Settings;

/// Brave gives no more pages than this. The limit also bounds what a service with short pages can cost.
const MAX_PAGES: u32 = 10;

pub fn results(
    search: &SearchRequest,
    page: SearchPage,
    head: &ResponseHead,
    settings: &Settings,
) -> Discoveries {
    let (wanted, mut seen) = (search.results.min(settings.search_results()) as usize, search.earlier.clone());
    let private_service = Url::parse(&head.url).ok().filter(|_| !head.is_public);
    let mut found = Discoveries { next_page: NextPage::End, ..Discoveries::default() };
    for SearchResult { url, title, snippet } in page.results {
        let Ok(url) = parse_url(&url, None) else { continue };
        let key = digest::key([url.as_str()]);
        if seen.len() >= wanted || seen.contains(&key) {
            continue;
        }
        seen.push(key);
        if !settings.wants(&url) {
            continue;
        }
        let is_trusted = private_service
            .as_ref()
            .is_some_and(|service| is_beside(service, &url) || settings.has_site(&url));
        let meta = ResultMeta { query: search.query.clone(), rank: seen.len() as u32, title, snippet };
        let provenance =
            Provenance { role: Role::Result, depth: meta.rank, public_only: !is_trusted, before: None };
        let row = input::of_request(RequestSpec::get(url), settings);
        let row = InputRow {
            // Each query has an item of its own for a URL. They share the request.
            identity: row.identity ^ digest::key([&search.query]),
            claims: vec![search.query.clone()],
            meta: serde_json::to_string(&meta).ok(),
            ..row
        };
        found.items.push(FoundItem { row, provenance });
    }
    if seen.is_empty() {
        found.warning = Some(NO_RESULTS.to_owned());
    }
    let number = search.page + 1;
    let has_added = seen.len() > search.earlier.len();
    if page.has_more && number < MAX_PAGES && has_added && seen.len() < wanted {
        let row = input::of_search(
            0,
            SearchRequest {
                query: search.query.clone(),
                results: search.results,
                page: number,
                earlier: seen,
            },
            settings,
        );
        let provenance = Provenance { role: Role::Page, depth: number, ..Provenance::default() };
        found.next_page = NextPage::Next(Box::new(FoundItem { row, provenance }));
    }
    found
}

/// A private service still searches the public web. So it may lead only to its own machine, and not to its network.
fn is_beside(service: &Url, result: &Url) -> bool {
    let is_loopback = |url: &Url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    service.host() == result.host() || is_loopback(service) && is_loopback(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_service_is_trusted_only_for_its_own_machine() {
        let beside =
            |service: &str, result: &str| is_beside(&service.parse().unwrap(), &result.parse().unwrap());
        assert!(
            beside("http://localhost:8888", "http://127.0.0.1:81")
                && beside("http://10.0.0.5", "http://10.0.0.5:81")
        );
        for result in ["http://10.0.0.6", "http://127.0.0.1", "http://example.com"] {
            assert!(!beside("http://10.0.0.5", result), "{result}");
        }
    }
}
