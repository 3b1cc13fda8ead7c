//! A thread that owns a database connection and runs calls on it in order.
//!
//! Database drivers block. With the connection on a thread of its own, an async caller can stop waiting
//! for a locked file or a frozen server. When to retry and when to give up is left to each caller.

use std::sync::mpsc;
use std::thread;

use tokio::sync::oneshot;

use crate::error::{Context, Result};

/// The cause of the error for a call whose thread has panicked.
pub const THREAD_STOPPED: &str = "the database thread has stopped";

/// The state that a database thread owns. It is used and dropped on that thread only.
pub trait DbActor: Send + 'static {
    /// Runs after each call has been answered, for slow work that no caller should wait for.
    fn maintain(&mut self) {}
}

type Call<A> = Box<dyn FnOnce(&mut A) + Send>;

/// Sends calls to a [`DbActor`]. The thread ends once the handle is dropped and its calls have run.
#[derive(Debug)]
pub struct DbHandle<A> {
    calls: mpsc::Sender<Call<A>>,
}

impl<A: DbActor> DbHandle<A> {
    pub fn spawn(thread_name: &str, mut actor: A) -> Result<DbHandle<A>> {
        let (calls, received) = mpsc::channel::<Call<A>>();
        let serve = move || {
            for call in received {
                call(&mut actor);
                actor.maintain();
            }
        };
        thread::Builder::new().name(thread_name.into()).spawn(serve).context(|| "cannot start a thread")?;
        Ok(DbHandle { calls })
    }

    /// Queues `work` without waiting for it. If the thread has stopped, `work` is dropped.
    pub fn submit(&self, work: impl FnOnce(&mut A) + Send + 'static) {
        let _ = self.calls.send(Box::new(work));
    }

    /// Queues `work` and waits for its result. Work that is queued runs even if the caller stops waiting.
    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut A) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        self.submit(move |actor| drop(sender.send(work(actor))));
        receiver.await.context(|| THREAD_STOPPED)?
    }
}
