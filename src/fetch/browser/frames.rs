//! Serializes a page with the content of its frames in their places.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;

use super::RenderFailure;
use super::devtools::{CallResult, TargetSession, text};

const SNAPSHOT: &str = include_str!("snapshot.js");
/// Each frame takes a few calls in every poll.
const MAX_FRAMES: usize = 32;
/// A frame from another site has its own process, which may be too busy to answer.
const FRAME_TIMEOUT: Duration = Duration::from_secs(2);

/// The sessions of a tab's frames that run in other processes.
#[derive(Default)]
pub struct FrameSessions(Mutex<Vec<TargetSession>>);

/// What `snapshot.js` returns.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub url: Url,
    pub state: String,
    pub is_too_large: bool,
    /// Whether it has the element that is waited for.
    pub has_element: bool,
    /// `None` if it is too large, or is a whole page that has not changed since the last snapshot.
    pub html: Option<String>,
}

pub struct Frame {
    pub session: TargetSession,
    pub id: String,
    pub parent: Option<String>,
}

/// Reads the frames of one tab.
pub struct FrameReader<'a> {
    pub inner: Vec<Frame>,
    pub max_length: u64,
    pub selector: Option<&'a str>,
}

impl FrameSessions {
    pub fn add(&self, session: TargetSession) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(session);
    }

    pub fn remove(&self, id: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).retain(|session| session.id != id);
    }

    /// The frames inside a tab's main frame.
    pub async fn frames(&self, tab: &TargetSession) -> Vec<Frame> {
        let others = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut frames = Vec::new();
        for session in [tab].into_iter().chain(others.iter().take(MAX_FRAMES)) {
            let Ok(Ok(tree)) = timeout(FRAME_TIMEOUT, session.call("Page.getFrameTree", json!({}))).await
            else {
                continue;
            };
            let mut nodes = vec![&tree["frameTree"]];
            while let Some(node) = nodes.pop() {
                let (id, parent) =
                    (text(&node["frame"]["id"]).to_owned(), node["frame"]["parentId"].as_str());
                frames.extend(parent.map(|parent| Frame {
                    session: session.clone(),
                    id,
                    parent: Some(parent.to_owned()),
                }));
                nodes.extend(node["childFrames"].as_array().into_iter().flatten().rev());
            }
        }
        frames.truncate(MAX_FRAMES);
        frames
    }
}

impl Frame {
    /// The context in which our scripts run, where the page's cannot interfere with them.
    pub async fn world(&self) -> CallResult {
        let world = json!({ "frameId": self.id, "worldName": "forbear" });
        Ok(self.session.call("Page.createIsolatedWorld", world).await?["executionContextId"].take())
    }

    pub async fn run(&self, world: &Value, function: &str, arguments: Vec<Value>) -> CallResult {
        let call = json!({
            "functionDeclaration": function,
            "arguments": arguments,
            "executionContextId": world,
            "returnByValue": true,
            "awaitPromise": true,
        });
        let mut answer = self.session.call("Runtime.callFunctionOn", call).await?;
        Ok(answer.pointer_mut("/result/value").map(Value::take).unwrap_or_default())
    }

    /// The element in this frame that holds another.
    async fn owner_of(&self, inner: &Frame, world: &Value) -> CallResult {
        let owner = self.session.call("DOM.getFrameOwner", json!({ "frameId": inner.id })).await?;
        let node = json!({ "backendNodeId": owner["backendNodeId"], "executionContextId": world });
        Ok(json!({ "objectId": self.session.call("DOM.resolveNode", node).await?["object"]["objectId"] }))
    }
}

impl FrameReader<'_> {
    pub async fn snapshot(&self, frame: &Frame) -> Result<Snapshot, RenderFailure> {
        let world = frame.world().await?;
        let options = json!({ "maxLength": self.max_length, "selector": self.selector, "isInner": frame.parent.is_some() });
        let (mut arguments, mut has_element, mut is_too_large) =
            (vec![json!({ "value": options })], false, false);
        for inner in self.inner.iter().filter(|inner| inner.parent.as_ref() == Some(&frame.id)) {
            // A frame that cannot be read is between two documents, or has none.
            let Ok(Ok(snapshot)) = timeout(FRAME_TIMEOUT, Box::pin(self.snapshot(inner))).await else {
                continue;
            };
            let Ok(owner) = frame.owner_of(inner, &world).await else { continue };
            (has_element, is_too_large) =
                (has_element || snapshot.has_element, is_too_large || snapshot.is_too_large);
            arguments.extend([owner, json!({ "value": snapshot.html })]);
        }
        let own: Snapshot = serde_json::from_value(frame.run(&world, SNAPSHOT, arguments).await?)
            .map_err(|_| RenderFailure::broken("the page left no document to read"))?;
        // A frame that shows an error gives no HTML, so nothing in it or in its own frames counts.
        let is_kept = own.html.as_deref() != Some("");
        Ok(Snapshot {
            has_element: is_kept && (has_element || own.has_element),
            is_too_large: is_kept && (is_too_large || own.is_too_large),
            ..own
        })
    }
}
