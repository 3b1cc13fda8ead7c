//! What a response's body says about a failure: its code, its message, its subject and its wait.

mod json;
mod page;
mod prose;
mod success;

use std::time::Duration;

use super::clock::Clock;
use super::text::{self, MESSAGE_CHARS, NAME_CHARS};
use super::topic::Topic;
use super::{Allowance, CountedBy, ResponseInfo, headers};

/// The server's account of a failure. For an ordinary success it is empty.
#[derive(Debug, Default)]
pub(super) struct Complaint {
    pub(super) topic: Option<Topic>,
    /// The status was a success, and the body is clearly not one.
    pub(super) overrules_success: bool,
    pub(super) wait: Option<Duration>,
    pub(super) retryable: Option<bool>,
    /// What is counted, by name.
    pub(super) scope: Option<CountedBy>,
    /// What is counted, by the vaguer `global` flag.
    pub(super) breadth: Option<CountedBy>,
    pub(super) max_in_flight: Option<u64>,
    pub(super) limit: Option<u64>,
    window: Option<Duration>,
    pub(super) code: Best,
    pub(super) message: Best,
    pub(super) request_id: Option<String>,
    /// What the messages are about, which is weaker evidence than a code.
    prose_topic: Option<Topic>,
}

impl Complaint {
    pub(super) fn read(response: &ResponseInfo<'_>, clock: Clock<'_>) -> Complaint {
        match response.status {
            200..300 => success::read(response, clock),
            400.. => Complaint::of_failure(response, clock),
            _ => Complaint::default(),
        }
    }

    fn of_failure(response: &ResponseInfo<'_>, clock: Clock<'_>) -> Complaint {
        let body = without_preamble(response.body_start);
        let mut complaint = match serde_json::from_slice(body) {
            Ok(document) => json::read(&document, clock),
            Err(_) => page::read(body, response.body_end.is_empty(), clock),
        };
        for code in headers::codes(response.headers) {
            complaint.note_code(u8::MAX, code);
        }
        // These statuses are exact, and their pages often echo a URL that may be about anything.
        if !matches!(response.status, 401 | 404 | 405 | 407 | 410 | 422) {
            complaint.trust_prose();
        }
        complaint
    }

    /// The budget that the body describes, if it gives a whole one.
    pub(super) fn allowance(&self) -> Option<Allowance> {
        let (limit, window) = (self.limit?, self.window?);
        Some(Allowance {
            counts_requests: true,
            limit: Some(limit),
            window: Some(window),
            ..Allowance::default()
        })
    }

    fn note_code(&mut self, rank: u8, code: &str) {
        self.topic = self.topic.max(Topic::of_code(code));
        self.code.offer(rank, code, NAME_CHARS);
    }

    fn note_message(&mut self, rank: u8, message: &str) {
        self.prose_topic = self.prose_topic.max(Topic::of_prose(message));
        self.note_wait(prose::wait(message));
        self.message.offer(rank, message, MESSAGE_CHARS);
    }

    fn note_wait(&mut self, wait: Option<Duration>) {
        self.wait = self.wait.max(wait.filter(|wait| !wait.is_zero()));
    }

    fn trust_prose(&mut self) {
        self.topic = self.topic.max(self.prose_topic);
    }
}

/// The first of the texts offered with the lowest rank.
#[derive(Debug, Default)]
pub(super) struct Best(Option<(u8, String)>);

impl Best {
    fn offer(&mut self, rank: u8, text: &str, most: usize) {
        if self.0.as_ref().is_none_or(|(best, _)| rank < *best)
            && let Some(text) = text::clip(text, most)
        {
            self.0 = Some((rank, text));
        }
    }

    pub(super) fn into_text(self) -> Option<String> {
        self.0.map(|(_, text)| text)
    }
}

fn without_preamble(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start()
}
