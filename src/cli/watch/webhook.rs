//! Posts alerts, in order and off the job's path. The URL is a secret, so no message holds any of it.

use std::time::Duration;

use forbear_common::error::{Result, bail};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use reqwest::Client;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::cli::console::note;
use crate::fetch::http::standalone_client;
use crate::observe::Alert;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Before each further try, where the last is sure not to have been taken.
const PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(30)];
const MAX_WAITING: usize = 256;
/// How long alerts may keep the process after the run, and after a signal or the deadline.
const LINGER: Duration = Duration::from_millis(1500);
const LINGER_HURRIED: Duration = Duration::from_millis(400);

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
        let (client, closing) = (standalone_client(&url)?, CancellationToken::new());
        let (queue, mut waiting) = mpsc::channel(MAX_WAITING);
        let closed = closing.clone();
        let task = tokio::spawn(async move {
            while let Some(body) = tokio::select! {
                biased;
                body = waiting.recv() => body,
                () = closed.cancelled() => None,
            } {
                if let Err(why) = deliver(&client, &url, body, &closed).await {
                    note!("warning: an alert was not delivered: {why}");
                }
            }
        });
        Ok(Webhook { queue, closing, task })
    }

    pub fn poster(&self) -> impl Fn(&Alert) + Send + Sync + use<> {
        let queue = self.queue.clone();
        move |alert| {
            if queue.try_send(serde_json::json!(alert).to_string()).is_err() {
                note!("warning: an alert was not delivered: too many are waiting");
            }
        }
    }

    pub async fn finish(mut self, is_hurried: bool) {
        self.closing.cancel();
        if timeout(if is_hurried { LINGER_HURRIED } else { LINGER }, &mut self.task).await.is_err() {
            self.task.abort();
            note!("warning: an alert may not have been delivered: the webhook has not answered");
        }
    }
}

async fn deliver(
    client: &Client,
    url: &Url,
    body: String,
    closing: &CancellationToken,
) -> Result<(), String> {
    let mut pauses = PAUSES.into_iter();
    loop {
        let request = client.post(url.clone()).header(CONTENT_TYPE, "application/json").timeout(TIMEOUT);
        let (why, may_pass) = match request.body(body.clone()).send().await.map(|response| response.status())
        {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(status) => (
                format!("the webhook answered {status}"),
                status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
            ),
            Err(error) if error.is_connect() => ("cannot connect to the webhook".to_owned(), true),
            Err(_) => ("the webhook did not answer".to_owned(), false),
        };
        match pauses.next().filter(|_| may_pass && !closing.is_cancelled()) {
            Some(pause) => drop(timeout(pause, closing.cancelled()).await),
            None => return Err(why),
        }
    }
}
