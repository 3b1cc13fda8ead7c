//! A thread with a connection, which it makes again when it is lost.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use forbear_common::db::postgres::is_transient;
use forbear_common::error::{Context, Error, Result, causes};
use postgres::error::SqlState;
use tokio::sync::oneshot;

use super::connection::Connection;
use super::place::{JobAddress, SILENT};
use crate::store::sql::Intent;

/// How long the database may stay away.
pub const PATIENCE: Duration = Duration::from_secs(120);
const BETWEEN_TRIES: Duration = Duration::from_millis(250);

type Call = Box<dyn FnOnce(&mut Operator) + Send>;

/// Calls are served in the order in which they are made.
pub struct Line {
    place: JobAddress,
    calls: mpsc::Sender<Call>,
    patience_ms: Arc<AtomicU64>,
    /// Once set, the thread is taken to be stuck for good.
    has_given_up: AtomicBool,
}

struct Operator {
    place: JobAddress,
    session: i64,
    patience_ms: Arc<AtomicU64>,
    connection: Option<Connection>,
    failing_since: Option<Instant>,
    transactions: u64,
}

impl Line {
    /// It connects when it is first used.
    pub fn start(place: JobAddress, session: i64) -> Result<Line> {
        let (calls, received) = mpsc::channel::<Call>();
        let line =
            Line { place: place.clone(), calls, patience_ms: Arc::default(), has_given_up: false.into() };
        line.set_patience(PATIENCE);
        let patience_ms = line.patience_ms.clone();
        let serve = move || {
            let mut operator = Operator {
                place,
                session,
                patience_ms,
                connection: None,
                failing_since: None,
                transactions: 0,
            };
            received.into_iter().for_each(|call| call(&mut operator));
        };
        thread::Builder::new().name("job".into()).spawn(serve).context(|| "cannot start a thread")?;
        Ok(line)
    }

    pub fn set_patience(&self, patience: Duration) {
        self.patience_ms.store(patience.as_millis() as u64, Ordering::Relaxed);
    }

    /// Runs `work` in a transaction that takes effect once, however often the connection breaks.
    pub async fn transact<T: Send + 'static>(
        &self,
        intent: Intent,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.call(move |operator| {
            operator.transactions += 1;
            let (serial, mut value) = (operator.transactions, None);
            operator.persist(|connection| {
                if connection.begin(intent, serial)? {
                    value = Some(work(connection)?);
                }
                connection.commit(intent)
            })?;
            value.ok_or_else(|| Error::new("the job has a receipt for a transaction that was never made"))
        })
        .await
    }

    /// Runs `work`, which it must be safe to repeat, outside any transaction.
    pub async fn repeatable<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.call(move |operator| operator.persist(work)).await
    }

    async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Operator) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        // If the thread is gone, the dropped `reply` says so.
        let _ = self.calls.send(Box::new(move |operator| drop(reply.send(call(operator)))));
        tokio::select! {
            biased;
            reply = replied => reply.context(|| "the job's writer stopped")?,
            () = self.give_up() => Err(Error::caused(super::lost(&self.place), Error::new(SILENT))),
        }
    }

    /// Ends when patience has run out with a frozen server. A statement on a live one may take any time.
    async fn give_up(&self) {
        let mut since = Instant::now();
        while !self.has_given_up.load(Ordering::Relaxed) {
            tokio::time::sleep(BETWEEN_TRIES).await;
            if since.elapsed() >= Duration::from_millis(self.patience_ms.load(Ordering::Relaxed)) {
                self.has_given_up.fetch_or(self.place.is_silent().await, Ordering::Relaxed);
                since = Instant::now();
            }
        }
    }
}

impl Operator {
    fn persist<T>(&mut self, mut work: impl FnMut(&Connection) -> Result<T>) -> Result<T> {
        loop {
            match self.attempt(&mut work) {
                Err(error) if is_transient(&error) || is_collision(&error) => {
                    let failing_for = self.failing_since.get_or_insert_with(Instant::now).elapsed();
                    if failing_for >= Duration::from_millis(self.patience_ms.load(Ordering::Relaxed)) {
                        return Err(Error::caused(super::lost(&self.place), error));
                    }
                    thread::sleep(BETWEEN_TRIES);
                }
                result => {
                    self.failing_since = None;
                    return result;
                }
            }
        }
    }

    /// A failure closes the connection, which rolls back whatever was open on it.
    fn attempt<T>(&mut self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => Connection::open(&self.place, self.session, self.failing_since.map(|_| Instant::now()))?,
        };
        let value = work(&connection)?;
        self.connection = Some(connection);
        Ok(value)
    }
}

/// A worker that has lost a request may add to its history at the same moment as the one that has it now.
fn is_collision(error: &Error) -> bool {
    causes(error)
        .filter_map(|cause| cause.downcast_ref::<postgres::Error>()?.as_db_error())
        .any(|refusal| *refusal.code() == SqlState::UNIQUE_VIOLATION && refusal.table() == Some("history"))
}
