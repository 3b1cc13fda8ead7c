//! DNS look-ups, limited in number and cached. Private addresses are refused where a request asks for that.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;
use std::vec;

use futures_util::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::Instant;
use tower::Service;

use super::HttpFailure;
use super::failure::BoxError;
use crate::fetch::address::is_public;

/// Each look-up occupies a thread, and home routers drop queries that come in floods.
const MAX_LOOKUPS: usize = 32;
/// The system's resolver does not report a TTL. This trades look-ups against noticing a changed address.
const CACHE_TIME: Duration = Duration::from_secs(60);
/// Bounds the cache's memory. A full cache is emptied.
const MAX_CACHED_NAMES: usize = 4096;

/// A name's addresses, or the resolver's error message.
type LookupResult = Result<Vec<IpAddr>, String>;
type SharedLookup = Arc<OnceCell<LookupResult>>;

pub(super) struct Resolver {
    /// This function blocks.
    look_up: Arc<dyn Fn(&str) -> LookupResult + Send + Sync>,
    permits: Arc<Semaphore>,
    cache: Mutex<HashMap<String, (Instant, SharedLookup)>>,
}

impl Resolver {
    pub fn system() -> Resolver {
        Resolver::new(|name| match (name, 0).to_socket_addrs() {
            Ok(found) => Ok(found.map(|address| address.ip()).collect()),
            Err(error) => Err(error.to_string()),
        })
    }

    pub fn new(look_up: impl Fn(&str) -> LookupResult + Send + Sync + 'static) -> Resolver {
        let permits = Arc::new(Semaphore::new(MAX_LOOKUPS));
        Resolver { look_up: Arc::new(look_up), permits, cache: Mutex::default() }
    }

    pub async fn addresses(&self, name: &str) -> LookupResult {
        let ask = async || {
            let (look_up, name) = (self.look_up.clone(), name.to_owned());
            // A look-up cannot be cancelled, so it keeps the permit even if its request is dropped.
            let permit = self.permits.clone().acquire_owned().await;
            let task = tokio::task::spawn_blocking(move || {
                let _permit = permit;
                look_up(&name)
            });
            task.await.unwrap_or_else(|error| Err(error.to_string()))
        };
        self.entry(name).get_or_init(ask).await.clone()
    }

    /// Requests that wait for the same look-up share its failure, but a failure is not cached.
    fn entry(&self, name: &str) -> SharedLookup {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((asked, lookup)) = cache.get(name)
            && asked.elapsed() < CACHE_TIME
            && lookup.get().is_none_or(Result::is_ok)
        {
            return lookup.clone();
        }
        if cache.len() >= MAX_CACHED_NAMES {
            cache.clear();
        }
        let lookup = SharedLookup::default();
        cache.insert(name.to_owned(), (Instant::now(), lookup.clone()));
        lookup
    }
}

/// One pool's resolver. It connects to the very addresses that were checked, which defeats DNS rebinding.
#[derive(Clone)]
pub(super) struct PoolResolver {
    pub resolver: Arc<Resolver>,
    pub public_only: bool,
}

impl PoolResolver {
    pub async fn addresses(&self, name: &str) -> Result<Vec<IpAddr>, BoxError> {
        let addresses = self.resolver.addresses(name).await?;
        if self.public_only && !addresses.iter().copied().all(is_public) {
            return Err(HttpFailure::private_address().into());
        }
        Ok(addresses)
    }
}

impl Service<Name> for PoolResolver {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let resolver = self.clone();
        Box::pin(async move {
            let addresses = resolver.addresses(name.as_str()).await?;
            Ok(Vec::from_iter(addresses.into_iter().map(|address| SocketAddr::new(address, 0))).into_iter())
        })
    }
}
