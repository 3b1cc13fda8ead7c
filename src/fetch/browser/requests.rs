//! Answers what a tab asks of the world: its requests go to the caller, and its dialogs are dismissed.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use url::Url;

use super::devtools::{Events, Session, text};
use super::{RenderFailure, Resource, Subrequest};

/// For one page, with its frames and workers. Later requests fail.
pub const MAX_SUBREQUESTS: usize = 500;
/// Chromium drops the connection at a command of 100 MiB, and Base64 adds a third.
const MAX_RESOURCE: usize = 64 << 20;
const MAX_UPLOAD: usize = 1 << 20;

/// These describe a connection that the browser does not have.
const WIRE_HEADERS: [HeaderName; 7] = [
    header::ACCEPT_ENCODING,
    header::ALT_SVC,
    header::CONNECTION,
    header::CONTENT_ENCODING,
    header::CONTENT_LENGTH,
    header::HOST,
    header::TRANSFER_ENCODING,
];

/// Pauses each request of a tab or frame, and each new frame or worker until it gets the same treatment.
pub fn intercept(session: &Session, user_agent: &str) {
    session.tell("Fetch.enable", json!({}));
    session.tell("Network.setUserAgentOverride", json!({ "userAgent": user_agent }));
    session.tell(
        "Target.setAutoAttach",
        json!({ "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true }),
    );
}

/// Counts a page's subrequests.
#[derive(Default)]
pub struct Traffic {
    sent: AtomicUsize,
    answered: AtomicUsize,
}

impl Traffic {
    /// How many have been sent, or `None` while one is pending.
    pub fn idle_after(&self) -> Option<usize> {
        Some(self.sent.load(Relaxed)).filter(|&sent| sent == self.answered.load(Relaxed))
    }
}

pub struct Relay<'a> {
    pub tab: &'a Session,
    /// The answer to the tab's first navigation.
    pub document: Option<Resource>,
    /// The frame that took it.
    pub main_frame: Option<Value>,
    pub user_agent: String,
    pub loads_images: bool,
    pub network: mpsc::UnboundedSender<Subrequest>,
    pub traffic: &'a Traffic,
}

impl Relay<'_> {
    /// Runs for as long as the tab lives.
    pub async fn serve(mut self, mut events: Events) -> RenderFailure {
        let mut pending = JoinSet::new();
        loop {
            let event = tokio::select! {
                event = events.recv() => event,
                Some(_) = pending.join_next() => {
                    self.traffic.answered.fetch_add(1, Relaxed);
                    continue;
                }
            };
            let Some(event) = event else { return RenderFailure::broken("the browser crashed") };
            let session = self.tab.connection.session(&event.session_id);
            match event.method.as_str() {
                "Fetch.requestPaused" => self.route(session, &event.params, &mut pending),
                "Target.attachedToTarget" => {
                    let child = session.connection.session(text(&event.params["sessionId"]));
                    intercept(&child, &self.user_agent);
                    child.tell("Runtime.runIfWaitingForDebugger", json!({}));
                }
                "Page.javascriptDialogOpening" => {
                    session.tell("Page.handleJavaScriptDialog", json!({ "accept": false }));
                }
                "Inspector.targetCrashed" if session.id == self.tab.id => {
                    return RenderFailure::broken("the browser's tab crashed");
                }
                _ => {}
            }
        }
    }

    fn route(&mut self, session: Session, event: &Value, pending: &mut JoinSet<()>) {
        let paused = Paused { session, id: event["requestId"].clone() };
        let (reply, answer) = oneshot::channel();
        let kind = text(&event["resourceType"]);
        if let Some(mut document) = self.document.take_if(|_| kind == "Document") {
            self.main_frame = Some(event["frameId"].clone());
            // It is to be shown, not saved.
            document.headers.remove(header::CONTENT_DISPOSITION);
            let _ = reply.send(Some(document));
        } else if self.admits(kind, &event["request"])
            && let Some(request) = self.subrequest(&event["request"], reply)
        {
            let is_navigation = kind == "Document" && self.main_frame.as_ref() == Some(&event["frameId"]);
            let _ = self.network.send(Subrequest { is_navigation, ..request });
        } else {
            return paused.fail();
        }
        self.traffic.sent.fetch_add(1, Relaxed);
        pending.spawn(paused.resolve(answer));
    }

    fn admits(&self, kind: &str, request: &Value) -> bool {
        let is_wanted = match kind {
            "Image" | "Font" => self.loads_images,
            "Media" => false,
            // The tab's icon.
            "Other" => !text(&request["headers"]["Accept"]).starts_with("image/"),
            _ => true,
        };
        // The count includes the document itself.
        is_wanted && self.traffic.sent.load(Relaxed) <= MAX_SUBREQUESTS
    }

    fn subrequest(&self, request: &Value, reply: oneshot::Sender<Option<Resource>>) -> Option<Subrequest> {
        let url =
            Url::parse(text(&request["url"])).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let mut headers: HeaderMap = (request["headers"].as_object()?.iter())
            .filter_map(|(name, value)| Some((name.parse().ok()?, text(value).parse::<HeaderValue>().ok()?)))
            .filter(|(name, _)| !WIRE_HEADERS.contains(name))
            .collect();
        // Workers and preflights can miss the override.
        headers.insert(header::USER_AGENT, self.user_agent.parse().ok()?);
        let body = if request["hasPostData"] == true { Some(upload(request)?) } else { None };
        Some(Subrequest {
            method: text(&request["method"]).parse().ok()?,
            url,
            headers,
            body,
            is_navigation: false,
            reply,
        })
    }
}

/// A request's body, unless it is too large or the browser withholds a part.
fn upload(request: &Value) -> Option<Bytes> {
    let mut body = Vec::new();
    for part in request["postDataEntries"].as_array()? {
        BASE64_STANDARD.decode_vec(part["bytes"].as_str()?, &mut body).ok()?;
    }
    (body.len() <= MAX_UPLOAD).then(|| body.into())
}

/// A request that the browser holds until we answer.
struct Paused {
    session: Session,
    id: Value,
}

impl Paused {
    async fn resolve(self, answer: oneshot::Receiver<Option<Resource>>) {
        let Some(resource) = answer.await.ok().flatten().filter(|it| it.body.len() <= MAX_RESOURCE) else {
            return self.fail();
        };
        let headers: Vec<Value> = (resource.headers.iter())
            .filter(|(name, _)| !WIRE_HEADERS.contains(name))
            .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))
            .map(|(name, value)| json!({ "name": name, "value": value }))
            .collect();
        let phrase = StatusCode::from_u16(resource.status).ok().and_then(|status| status.canonical_reason());
        let response = json!({
            "requestId": self.id,
            "responseCode": resource.status,
            "responsePhrase": phrase.unwrap_or("Unknown"),
            "responseHeaders": headers,
            "body": BASE64_STANDARD.encode(resource.body),
        });
        if self.session.call("Fetch.fulfillRequest", response).await.is_err() {
            self.fail();
        }
    }

    /// An aborted navigation leaves the document in place, where any other failure shows an error page.
    fn fail(self) {
        self.session.tell("Fetch.failRequest", json!({ "requestId": self.id, "errorReason": "Aborted" }));
    }
}
