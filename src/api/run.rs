//! The caller's handle on a run.

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::error::Error;
use super::record::Record;
use super::status::Status;

type RunResult = Result<Status, Error>;

/// A run of a job, going on in the background. Its futures run on any executor.
///
/// Dropping it cancels the run, which then records what it has and closes the job.
///
/// ```
/// # let server = forbear_testkit::Server::healthy();
/// # let (urls, job) = (server.urls(3), forbear::Job::in_memory().config("ledger = 'none'"));
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// let mut run = job.run(urls)?;
/// while let Some(record) = run.next().await? {
///     match record.document() {
///         Some(document) => println!("{}", document.content().unwrap_or_default()),
///         None => eprintln!("{}: {}", record.url(), record.state()),
///     }
/// }
/// assert_eq!(run.finish().await?.usable(), 3);
/// # Ok::<(), forbear::Error>(()) }).unwrap();
/// ```
#[derive(Debug)]
#[must_use = "dropping a run cancels it"]
pub struct Run {
    records: mpsc::Receiver<Record>,
    ended: oneshot::Receiver<RunResult>,
    /// What `ended` gave, once `next` has received it.
    result: Option<RunResult>,
    canceller: Canceller,
    _cancel_on_drop: DropGuard,
}

/// Cancels a [`Run`] from any task or thread.
#[derive(Clone, Debug)]
pub struct Canceller(CancellationToken);

impl Run {
    pub(super) fn new(
        records: mpsc::Receiver<Record>,
        ended: oneshot::Receiver<RunResult>,
        token: CancellationToken,
    ) -> Run {
        let canceller = Canceller(token.clone());
        Run { records, ended, result: None, canceller, _cancel_on_drop: token.drop_guard() }
    }

    /// The next record, or `None` once each item of the job has had exactly one.
    ///
    /// Records come as items finish. Items that this run did not finish (invalid, deferred, cancelled,
    /// or done in an earlier run) come at its end. Unread records wait in the job, not in memory, and
    /// dropping this future loses none.
    ///
    /// # Errors
    ///
    /// If the job itself has failed. What it holds is safe, but no more records come.
    pub async fn next(&mut self) -> Result<Option<Record>, Error> {
        if let Some(record) = self.records.recv().await {
            return Ok(Some(record));
        }
        let result = match self.result.take() {
            Some(result) => result,
            None => (&mut self.ended).await.unwrap_or_else(panicked),
        };
        self.result.insert(result).as_ref().map(|_| None).map_err(Error::clone)
    }

    /// Waits for the run to end, and skips any records that are unread.
    ///
    /// # Errors
    ///
    /// If the job itself has failed.
    pub async fn finish(mut self) -> Result<Status, Error> {
        self.records.close();
        match self.result {
            Some(result) => result,
            None => self.ended.await.unwrap_or_else(panicked),
        }
    }

    /// A handle that cancels this run.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }
}

impl Canceller {
    /// Aborts the requests in flight and starts no more. The remaining records still come, as
    /// `cancelled`, and the next run resumes their items.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

fn panicked(_: oneshot::error::RecvError) -> RunResult {
    Err(Error::wrap(forbear_common::error::Error::new("the run ended in a panic")))
}
