//! The thread that talks to the database, so that a caller can stop waiting whatever it is stuck on.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use forbear_common::db::postgres::Address;
use forbear_common::error::{Context, Result};
use forbear_core::Time;
use forbear_core::scope::ScopeState;
use tokio::sync::oneshot;

use super::session::Session;

/// How long a person is kept waiting by a server that accepts a connection and then says nothing.
const BRIEFLY: Duration = Duration::from_secs(15);

type Errand = Box<dyn FnOnce(&Address, &mut Option<Session>) + Send>;

#[derive(Debug)]
pub struct PostgresLedgerHandle {
    errands: mpsc::Sender<Errand>,
}

impl PostgresLedgerHandle {
    /// It connects at the first call, and again after any that fails.
    pub fn start(address: Address) -> Result<PostgresLedgerHandle> {
        let (errands, inbox) = mpsc::channel::<Errand>();
        let work = move || {
            let mut session = None;
            for errand in inbox {
                errand(&address, &mut session);
                // A real fault will show in the next call.
                session.take_if(|session| session.prune().is_err());
            }
        };
        thread::Builder::new().name("ledger".into()).spawn(work).context(|| "cannot start a thread")?;
        Ok(PostgresLedgerHandle { errands })
    }

    /// Every scope that has not expired, by name, and the database's time.
    pub async fn scopes(&self) -> Result<(Vec<(String, ScopeState)>, Time)> {
        briefly(self.send(|address, _| Session::survey(address))).await
    }

    pub async fn change(&self, name: &str, change: fn(&mut ScopeState, Time)) -> Result<()> {
        let name = name.to_owned();
        briefly(self.call(move |session| {
            session.transact(&[&name], |states, now| change(&mut states[0], now)).map(drop)
        }))
        .await
    }

    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.send(|address, kept| {
            let mut session = kept.take().map_or_else(|| Session::open(address), Ok)?;
            let value = work(&mut session)?;
            *kept = Some(session);
            Ok(value)
        })
        .await
    }

    async fn send<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Address, &mut Option<Session>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, receiver) = oneshot::channel();
        // Should the thread have died, the receiver says so.
        let _ = self.errands.send(Box::new(move |address, session| drop(reply.send(work(address, session)))));
        receiver.await.context(|| "its thread has stopped")?
    }
}

async fn briefly<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(BRIEFLY, call).await.context(|| "it does not answer")?
}
