//! The address rule and the resolver. Every name here resolves to the test's own server.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use forbear_core::Reason;
use forbear_core::signal::ResponseClass;
use forbear_testkit::{Server, millis, secs};
use futures_util::future::join_all;
use tokio::runtime::Runtime;

use super::resolver::Resolver;
use super::*;
use crate::settings::{GivenSettings, Layer, SavedSettings, Settings};

fn loopback() -> Resolver {
    Resolver::new(|_| Ok(vec![Ipv4Addr::LOCALHOST.into()]))
}

fn transport(proxy: &str) -> HttpTransport {
    let flags = Layer { proxy: Some(proxy.to_owned()), ..Layer::default() };
    let given = GivenSettings { flags, ..GivenSettings::default() };
    let settings = Settings::resolve(given, SavedSettings::default(), &|_| None);
    let spill_dir = std::env::temp_dir().into();
    HttpTransport::with_resolver(
        DescriptorBudget::reserve(8),
        spill_dir,
        Arc::new(settings.unwrap()),
        loopback(),
    )
}

/// Whether the response is public, or else how the request failed and whether it left.
fn send(
    runtime: &Runtime,
    http: &HttpTransport,
    url: &str,
    public_only: bool,
) -> Result<bool, (ResponseClass, bool)> {
    let request = HttpRequest {
        method: Method::GET,
        url: url.parse().unwrap(),
        headers: HeaderMap::new(),
        body: None,
        timeout: secs(30),
        max_duration: secs(30),
        max_body: 1000,
        public_only,
        is_alone: false,
        download: None,
    };
    let response = runtime.block_on(http.send(request)).unwrap().response;
    response.map(|response| response.is_public).map_err(|failure| (failure.class, failure.reached))
}

const REFUSED: Result<bool, (ResponseClass, bool)> =
    Err((ResponseClass::Permanent(Reason::PrivateAddress), false));

#[test]
fn a_private_address_is_refused_even_with_a_connection_to_it_in_the_pool() {
    let (server, runtime, http) = (Server::healthy(), Runtime::new().unwrap(), transport(""));
    for url in [server.url("/"), server.url("/").replace("127.0.0.1", "shop.test")] {
        assert_eq!(send(&runtime, &http, &url, false), Ok(false));
        assert_eq!(send(&runtime, &http, &url, true), REFUSED);
    }
    assert_eq!(server.count(), 2);
}

#[test]
fn behind_a_proxy_the_url_decides() {
    let (proxy, runtime) = (Server::healthy(), Runtime::new().unwrap());
    let http = transport(&proxy.origin().replace("127.0.0.1", "proxy.test"));

    assert_eq!(send(&runtime, &http, "http://shop.test/", true), Ok(true));
    assert_eq!(send(&runtime, &http, "http://shop.localhost.:1/", true), REFUSED);
    assert_eq!(send(&runtime, &http, &proxy.url("/"), false), Ok(false));
    assert_eq!(proxy.count(), 2);
}

#[test]
fn a_name_that_is_looked_up_for_a_socks_proxy_must_be_public_too() {
    let (proxy, runtime) = (Server::healthy(), Runtime::new().unwrap());
    let http = transport(&proxy.origin().replace("http", "socks5"));

    assert_eq!(send(&runtime, &http, "http://shop.test/", true), REFUSED);
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_kept_for_a_minute_and_a_failure_not_at_all() {
    let asked = Arc::new(AtomicUsize::new(0));
    let counter = asked.clone();
    let resolver = Resolver::new(move |_| match counter.fetch_add(1, SeqCst) {
        0 => Err("try again".to_owned()),
        _ => Ok(Vec::new()),
    });

    assert!(resolver.addresses("a.test").await.is_err());
    assert!(join_all([(); 8].map(|()| resolver.addresses("a.test"))).await.iter().all(Result::is_ok));
    for (wait, total) in [(59, 2), (2, 3)] {
        tokio::time::sleep(secs(wait)).await;
        resolver.addresses("a.test").await.unwrap();
        assert_eq!(asked.load(SeqCst), total);
    }
}

#[tokio::test]
async fn few_names_are_looked_up_at_once() {
    let (running, peak) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let highest = peak.clone();
    let resolver = Resolver::new(move |_| {
        highest.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(millis(50));
        running.fetch_sub(1, SeqCst);
        Ok(Vec::new())
    });
    let names: Vec<_> = (0..200).map(|n| format!("{n}.test")).collect();

    join_all(names.iter().map(|name| resolver.addresses(name))).await;

    assert!((2..=32).contains(&peak.load(SeqCst)), "{peak:?}");
}
