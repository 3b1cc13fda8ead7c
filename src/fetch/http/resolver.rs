//! Looks up names: few at once, each once a minute, and only for public addresses where that is asked.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::Instant;

use super::HttpFailure;
use crate::fetch::address::is_public;

/// Each holds a thread, and home routers drop what comes in floods.
const MAX_AT_ONCE: usize = 32;
const KEPT_FOR: Duration = Duration::from_secs(60);
const MAX_KEPT: usize = 4096;

/// A name's addresses, or the resolver's words for why it has none.
type Answer = Result<Vec<IpAddr>, String>;
type Pending = Arc<OnceCell<Answer>>;

pub(super) struct Resolver {
    /// It blocks.
    look_up: Arc<dyn Fn(&str) -> Answer + Send + Sync>,
    turns: Arc<Semaphore>,
    answers: Mutex<HashMap<String, (Instant, Pending)>>,
}

impl Resolver {
    pub fn system() -> Resolver {
        Resolver::new(|name| match (name, 0).to_socket_addrs() {
            Ok(found) => Ok(found.map(|address| address.ip()).collect()),
            Err(error) => Err(error.to_string()),
        })
    }

    pub fn new(look_up: impl Fn(&str) -> Answer + Send + Sync + 'static) -> Resolver {
        let turns = Arc::new(Semaphore::new(MAX_AT_ONCE));
        Resolver { look_up: Arc::new(look_up), turns, answers: Mutex::default() }
    }

    pub async fn addresses(&self, name: &str) -> Answer {
        let ask = async || {
            let (look_up, name) = (self.look_up.clone(), name.to_owned());
            // A look-up cannot be cancelled, so its turn ends with it and not with its request.
            let turn = self.turns.clone().acquire_owned().await;
            let task = tokio::task::spawn_blocking(move || (look_up(&name), turn).0);
            task.await.unwrap_or_else(|error| Err(error.to_string()))
        };
        self.pending(name).get_or_init(ask).await.clone()
    }

    /// A failure is shared by those who waited for it, and is not kept.
    fn pending(&self, name: &str) -> Pending {
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((asked, pending)) = answers.get(name)
            && asked.elapsed() < KEPT_FOR
            && pending.get().is_none_or(Result::is_ok)
        {
            return pending.clone();
        }
        if answers.len() >= MAX_KEPT {
            answers.clear();
        }
        let pending = Pending::default();
        answers.insert(name.to_owned(), (Instant::now(), pending.clone()));
        pending
    }
}

/// The resolver as one pool sees it. What it checks is what is dialled, so a name cannot change between.
pub(super) struct PoolResolver {
    pub resolver: Arc<Resolver>,
    pub public_only: bool,
}

impl Resolve for PoolResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (resolver, public_only) = (self.resolver.clone(), self.public_only);
        Box::pin(async move {
            let addresses = resolver.addresses(name.as_str()).await?;
            if public_only && !addresses.iter().copied().all(is_public) {
                return Err(HttpFailure::private_address().into());
            }
            Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}
