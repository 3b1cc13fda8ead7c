//! Posts alerts in order, from a task of their own, so that a slow webhook never delays the job.
//! The URL is a secret, so no message holds any part of it.

use std::time::Duration;

use forbear_common::error::{Result, bail};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::warn;
use url::Url;

use crate::fetch::http::{Client, request};
use crate::observe::Alert;

/// Bounds how long one unanswered post holds up the alerts behind it.
const POST_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause before each retry. A post is retried only if the webhook did not accept it.
const RETRY_DELAYS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(30)];
/// Bounds the memory for alerts while the webhook is down.
const MAX_QUEUED_ALERTS: usize = 256;
/// How long unsent alerts may delay the exit after a run.
const MAX_EXIT_DELAY: Duration = Duration::from_millis(1500);
/// The same after a signal or the deadline, when the exit must be prompt.
const MAX_HURRIED_EXIT_DELAY: Duration = Duration::from_millis(400);

pub struct Webhook {
    queue: mpsc::Sender<String>,
    closing: CancellationToken,
    task: JoinHandle<()>,
}

impl Webhook {
    pub fn start(url: &str) -> Result<Webhook> {
        let Some(url) = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
            bail!("--alert-url takes an http or https URL");
        };
        let client = Client::standalone(&url)?;
        let closing = CancellationToken::new();
        let (queue, alerts) = mpsc::channel(MAX_QUEUED_ALERTS);
        let task = tokio::spawn(deliver_all(client, url, alerts, closing.clone()));
        Ok(Webhook { queue, closing, task })
    }

    pub fn sender(&self) -> impl Fn(&Alert) + Send + Sync + use<> {
        let queue = self.queue.clone();
        move |alert| {
            if queue.try_send(serde_json::json!(alert).to_string()).is_err() {
                warn!("an alert was not delivered: too many are waiting");
            }
        }
    }

    pub async fn finish(mut self, is_hurried: bool) {
        self.closing.cancel();
        let limit = if is_hurried { MAX_HURRIED_EXIT_DELAY } else { MAX_EXIT_DELAY };
        if timeout(limit, &mut self.task).await.is_err() {
            self.task.abort();
            warn!("an alert may not have been delivered: the webhook has not answered");
        }
    }
}

/// Ends when `closing` is cancelled and the queue is empty.
async fn deliver_all(
    client: Client,
    url: Url,
    mut alerts: mpsc::Receiver<String>,
    closing: CancellationToken,
) {
    while let Some(body) = tokio::select! {
        biased;
        body = alerts.recv() => body,
        () = closing.cancelled() => None,
    } {
        if let Err(why) = deliver(&client, &url, body, &closing).await {
            warn!("an alert was not delivered: {why}");
        }
    }
}

async fn deliver(
    client: &Client,
    url: &Url,
    body: String,
    closing: &CancellationToken,
) -> Result<(), String> {
    let mut pauses = RETRY_DELAYS.into_iter();
    loop {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let post = async { client.send(request(Method::POST, url, headers, body.clone().into())?).await.0 };
        let status = timeout(POST_TIMEOUT, post).await.map(|sent| sent.map(|response| response.status()));
        let (why, may_retry) = match status {
            Ok(Ok(status)) if status.is_success() => return Ok(()),
            Ok(Ok(status)) => (
                format!("the webhook answered {status}"),
                status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
            ),
            Ok(Err(failure)) if !failure.reached => ("cannot connect to the webhook".to_owned(), true),
            _ => ("the webhook did not answer".to_owned(), false),
        };
        match pauses.next().filter(|_| may_retry && !closing.is_cancelled()) {
            Some(pause) => drop(timeout(pause, closing.cancelled()).await),
            None => return Err(why),
        }
    }
}
