//! Connection pools, one for each origin, within the limit on open files.
//!
//! A single pool would keep idle connections to every origin of a long list, and run out of file descriptors.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use forbear_common::error::Result;
use url::{Origin, Url};

use super::client::{self, Client, MAX_IDLE};
use super::connector::Network;
use super::descriptors::DescriptorBudget;
use crate::settings::ConnectionSettings;

pub(super) struct Pools {
    network: Network,
    max_pools: usize,
    cache: Mutex<PoolCache>,
}

#[derive(Default)]
struct PoolCache {
    uses: u64,
    /// Each pool's client, with the value of `uses` when it was last used.
    by_key: HashMap<PoolKey, (Arc<Client>, u64)>,
}

#[derive(PartialEq, Eq, Hash)]
struct PoolKey {
    origin: Origin,
    kind: [Option<Arc<str>>; 3],
    /// A connection that was opened without the address check must not serve a request that needs it.
    public_only: bool,
    /// Such a pool keeps no connection, so each of its requests opens one.
    is_alone: bool,
}

impl Pools {
    pub fn new(descriptors: DescriptorBudget, network: Network) -> Pools {
        Pools { network, max_pools: descriptors.pools, cache: Mutex::default() }
    }

    pub fn client(
        &self,
        url: &Url,
        connection: &ConnectionSettings,
        public_only: bool,
        is_alone: bool,
    ) -> Result<Arc<Client>> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        cache.uses += 1;
        let now = cache.uses;
        let key = PoolKey { origin: url.origin(), kind: connection.pool_key.clone(), public_only, is_alone };
        if let Some((client, used)) = cache.by_key.get_mut(&key) {
            *used = now;
            return Ok(client.clone());
        }

        if cache.by_key.len() >= self.max_pools {
            let oldest = cache.by_key.values().map(|(_, used)| *used).min();
            cache.by_key.retain(|_, (_, used)| Some(*used) != oldest);
        }
        let connector = self.network.connector(url, connection, public_only)?;
        let builder = client::builder(if is_alone { Duration::ZERO } else { MAX_IDLE });
        let client = Arc::new(Client::new(&builder, connector));
        cache.by_key.insert(key, (client.clone(), now));
        Ok(client)
    }
}
