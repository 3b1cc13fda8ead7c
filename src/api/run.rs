//! A run, as its caller holds it.

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Error, Record, Status};

type Ending = Result<Status, Error>;

/// A job being worked, in the background. Its futures run on any executor.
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
    ended: oneshot::Receiver<Ending>,
    ending: Option<Ending>,
    canceller: Canceller,
    _cancel_on_drop: DropGuard,
}

/// Cancels a [`Run`] from any task or thread.
#[derive(Clone, Debug)]
pub struct Canceller(CancellationToken);

impl Run {
    pub(super) fn new(
        records: mpsc::Receiver<Record>,
        ended: oneshot::Receiver<Ending>,
        token: CancellationToken,
    ) -> Run {
        Run {
            records,
            ended,
            ending: None,
            canceller: Canceller(token.clone()),
            _cancel_on_drop: token.drop_guard(),
        }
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
        if self.ending.is_none() {
            self.ending = Some((&mut self.ended).await.unwrap_or_else(lost));
        }
        self.ending.as_ref().and_then(|ending| ending.as_ref().err()).cloned().map_or(Ok(None), Err)
    }

    /// Waits for the run to end, passing over any records that are unread.
    ///
    /// # Errors
    ///
    /// If the job itself has failed.
    pub async fn finish(mut self) -> Result<Status, Error> {
        self.records.close();
        match self.ending {
            Some(ending) => ending,
            None => self.ended.await.unwrap_or_else(lost),
        }
    }

    /// A handle that cancels this run.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }
}

impl Canceller {
    /// Cuts off the requests in flight and starts no more. The remaining records still come, as
    /// `cancelled`, and the next run takes their items up.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

fn lost(_: oneshot::error::RecvError) -> Ending {
    Err(Error::of(forbear_common::error::Error::new("the run ended in a panic")))
}
