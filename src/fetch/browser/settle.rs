//! Loads a page and polls it until it holds the evidence, stops changing, or runs out of time.

use std::sync::Arc;
use std::time::Duration;

use forbear_core::Reason;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::devtools::{MAX_MESSAGE_BYTES, TargetSession};
use super::requests::RequestCounts;
use super::{RenderFailure, RenderRequest, Rendered};

pub const TRACK_TIMERS: &str = include_str!("timers.js");
const HAS_TIMERS: &str = r#"window[Symbol.for("forbear.timers")] > 0"#;
const SNAPSHOT: &str = include_str!("snapshot.js");

/// Trades how soon a change is noticed against the cost of serializing the page.
const POLL_INTERVAL: Duration = Duration::from_millis(150);
/// How long a loaded page must stay unchanged to count as settled.
const QUIET: Duration = Duration::from_millis(600);
/// The same while evidence is missing. It allows for delays in intervals, frames and workers.
const QUIET_WITHOUT_EVIDENCE: Duration = Duration::from_secs(3);
/// The same while a `setTimeout` is pending. It has a bound because some pages always have one.
const QUIET_WITH_TIMERS: Duration = Duration::from_secs(6);
/// How long the last snapshot may take, after the budget has run out.
const LAST_SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(3);
/// JSON can take six bytes for one byte of HTML. The other two leave room for the rest of the message.
const MAX_JSON_GROWTH: u64 = 8;
/// The longest HTML that surely fits in a DevTools message.
const MAX_HTML_BYTES: u64 = MAX_MESSAGE_BYTES / MAX_JSON_GROWTH;

/// What `snapshot.js` returns.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageSnapshot {
    url: Url,
    state: String,
    is_too_large: bool,
    /// `None` if it has not changed since the last snapshot.
    html: Option<String>,
}

pub struct PageLoader<'a> {
    pub tab: &'a TargetSession,
    pub frame: &'a str,
    pub requests: &'a RequestCounts,
    pub page: &'a RenderRequest,
}

impl PageLoader<'_> {
    pub async fn load(&self) -> Result<Rendered, RenderFailure> {
        let limit = self.page.budget.saturating_add(LAST_SNAPSHOT_TIMEOUT);
        timeout(limit, self.navigate_and_poll()).await.unwrap_or_else(|_| {
            Err(RenderFailure::new(Reason::Timeout, "the page's scripts kept it busy past the render budget"))
        })
    }

    async fn navigate_and_poll(&self) -> Result<Rendered, RenderFailure> {
        let &RenderRequest { budget, max_body, screenshot, .. } = self.page;
        let start = Instant::now();
        let navigation = self.tab.call("Page.navigate", json!({ "url": self.page.url })).await?;
        if let Some(error) = navigation["errorText"].as_str() {
            return Err(RenderFailure::broken(format!("the browser could not show the document: {error}")));
        }

        let mut html = Arc::new(String::new());
        let mut has_evidence = false;
        let mut sent = None;
        let mut last_activity = start;
        let mut last_timer = None;
        loop {
            sleep(POLL_INTERVAL).await;
            if self.has_timers().await {
                last_timer = Some(Instant::now());
            }
            // A timer that has just fired counts too: its request may not have reached us yet.
            let has_timers = last_timer.is_some_and(|seen| seen.elapsed() < QUIET);
            let snapshot = match self.snapshot().await {
                Ok(snapshot) => snapshot,
                Err(failure) if start.elapsed() >= budget => return Err(failure),
                // The page is between two documents.
                Err(_) => continue,
            };
            // The script counts UTF-16 units, so the bytes are checked here.
            if snapshot.is_too_large || snapshot.html.as_ref().map_or(0, String::len) as u64 > max_body {
                let detail = format!("the rendered document is over {} bytes", self.max_length());
                return Err(RenderFailure::new(Reason::TooLarge, detail));
            }

            let before = std::mem::replace(&mut sent, self.requests.sent_if_idle());
            let is_loaded = snapshot.state == "complete" && sent.is_some();
            if !is_loaded || sent != before || snapshot.html.is_some() {
                last_activity = Instant::now();
            }
            let quiet_for = last_activity.elapsed();
            if let Some(changed) = snapshot.html {
                html = Arc::new(changed);
                has_evidence = self.finds_evidence(html.clone()).await;
            }

            // A screenshot needs the images too, so it waits for all requests even if the evidence is there.
            let is_whole = if screenshot { is_loaded } else { snapshot.state != "loading" };
            let is_settled = (has_evidence && is_whole) || quiet_for >= self.required_quiet(has_timers);
            if is_settled || start.elapsed() >= budget {
                let html = Arc::unwrap_or_clone(html);
                return Ok(Rendered { html, final_url: snapshot.url, screenshot: None, is_settled });
            }
        }
    }

    fn required_quiet(&self, has_timers: bool) -> Duration {
        match self.page.is_ready {
            _ if has_timers => QUIET_WITH_TIMERS,
            Some(_) => QUIET_WITHOUT_EVIDENCE,
            None => QUIET,
        }
    }

    fn max_length(&self) -> u64 {
        self.page.max_body.min(MAX_HTML_BYTES)
    }

    async fn snapshot(&self) -> Result<PageSnapshot, RenderFailure> {
        let world = json!({ "frameId": self.frame, "worldName": "forbear" });
        let world = self.tab.call("Page.createIsolatedWorld", world).await?;
        let call = json!({
            "functionDeclaration": SNAPSHOT,
            "arguments": [{ "value": self.max_length() }],
            "executionContextId": world["executionContextId"],
            "returnByValue": true,
        });
        let mut answer = self.tab.call("Runtime.callFunctionOn", call).await?;
        (answer.pointer_mut("/result/value"))
            .and_then(|value| serde_json::from_value::<PageSnapshot>(value.take()).ok())
            .filter(|snapshot| matches!(snapshot.url.scheme(), "http" | "https"))
            .ok_or_else(|| RenderFailure::broken("the page left no document to read"))
    }

    async fn has_timers(&self) -> bool {
        let answer = self.tab.call("Runtime.evaluate", json!({ "expression": HAS_TIMERS })).await;
        answer.is_ok_and(|answer| answer["result"]["value"] == true)
    }

    async fn finds_evidence(&self, html: Arc<String>) -> bool {
        let Some(is_ready) = self.page.is_ready.clone() else { return false };
        tokio::task::spawn_blocking(move || is_ready(&html)).await.unwrap_or(false)
    }
}
