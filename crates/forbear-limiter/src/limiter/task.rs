//! The background task that takes the queue's rounds to the ledger, and the lock that it shares with callers.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use forbear_common::clock::Clock;
use forbear_common::error::Result;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::queue::{PermitQueue, TaskStep};
use crate::ledger::Ledger;

pub(super) struct SharedQueue {
    /// It is `None` once the task has ended. The lock is never held while the ledger works.
    queue: Mutex<Option<PermitQueue>>,
    changed: Notify,
}

impl SharedQueue {
    /// Changes the queue and wakes the task. Returns `None` if the task has ended.
    pub fn update<R>(&self, change: impl FnOnce(&mut PermitQueue) -> R) -> Option<R> {
        let result = self.lock().as_mut().map(change);
        self.changed.notify_one();
        result
    }

    fn lock(&self) -> MutexGuard<'_, Option<PermitQueue>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The task's hold on the queue. If the task panics or its runtime stops, this releases the waiters.
struct QueueGuard(Arc<SharedQueue>);

impl Drop for QueueGuard {
    fn drop(&mut self) {
        self.0.lock().take();
    }
}

pub(super) fn spawn(ledger: Arc<dyn Ledger>) -> (Arc<SharedQueue>, JoinHandle<Result<()>>) {
    let clock = Clock::start();
    let queue = Mutex::new(Some(PermitQueue::new(ledger, clock)));
    let shared = Arc::new(SharedQueue { queue, changed: Notify::new() });
    (shared.clone(), tokio::spawn(run(QueueGuard(shared), clock)))
}

async fn run(guard: QueueGuard, clock: Clock) -> Result<()> {
    let shared = &guard.0;
    loop {
        let step = shared.lock().as_mut().map_or(TaskStep::ShutDown, PermitQueue::next_step);
        match step {
            TaskStep::AwaitReply(round) => {
                match round.await {
                    Ok(reply) => shared.update(|queue| queue.on_reply(reply)),
                    Err(error) => shared.update(|queue| queue.on_ledger_error(error)),
                };
                // A ledger in memory never waits, so without this the task could keep callers from running.
                tokio::task::yield_now().await;
            }
            TaskStep::SleepUntil(time) => tokio::select! {
                () = shared.changed.notified() => {}
                () = clock.sleep_until(time) => {}
            },
            TaskStep::ShutDown => break,
        }
    }
    let Some(mut queue) = shared.lock().take() else { return Ok(()) };
    queue.dispatcher.close().await
}
