//! Watches a page until it holds the evidence, comes to rest, or runs out of time.

use std::sync::Arc;
use std::time::Duration;

use forbear_core::Reason;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::devtools::{MAX_MESSAGE, Session};
use super::requests::Traffic;
use super::{IsReady, RenderFailure, Rendered};

pub const TRACK_TIMERS: &str = include_str!("timers.js");
const HAS_TIMERS: &str = r#"window[Symbol.for("forbear.timers")] > 0"#;
const SNAPSHOT: &str = include_str!("snapshot.js");

const POLL: Duration = Duration::from_millis(150);
/// How long a loaded page must be still.
const QUIET: Duration = Duration::from_millis(600);
/// The same while evidence is missing, for delays that we cannot see: intervals, frames and workers.
const QUIET_WITHOUT_EVIDENCE: Duration = Duration::from_secs(3);
/// The same while a timeout is pending. Some pages always have one.
const QUIET_WITH_TIMERS: Duration = Duration::from_secs(6);
/// How long a page has, after its budget, to hand over its document.
const LAST_LOOK: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Snapshot {
    url: Url,
    state: String,
    is_too_large: bool,
    /// Absent if it is as before.
    html: Option<String>,
}

pub struct Watch<'a> {
    pub tab: &'a Session,
    pub frame: &'a str,
    pub traffic: &'a Traffic,
    pub max_body: u64,
    /// Whether to let requests finish even though the evidence is there.
    pub awaits_images: bool,
    pub is_ready: Option<IsReady>,
}

impl Watch<'_> {
    pub async fn visit(&self, url: &Url, budget: Duration) -> Result<Rendered, RenderFailure> {
        timeout(budget.saturating_add(LAST_LOOK), self.follow(url, budget)).await.unwrap_or_else(|_| {
            Err(RenderFailure::new(Reason::Timeout, "the page's scripts kept it busy past the render budget"))
        })
    }

    async fn follow(&self, url: &Url, budget: Duration) -> Result<Rendered, RenderFailure> {
        let start = Instant::now();
        let navigation = self.tab.call("Page.navigate", json!({ "url": url })).await?;
        if let Some(error) = navigation["errorText"].as_str() {
            return Err(RenderFailure::broken(format!("the browser could not show the document: {error}")));
        }

        let mut html = Arc::<str>::from("");
        let mut has_evidence = false;
        let mut requests = None;
        let mut last_activity = start;
        let mut last_timer = None;
        loop {
            sleep(POLL).await;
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
            if snapshot.is_too_large
                || snapshot.html.as_ref().is_some_and(|it| it.len() as u64 > self.max_body)
            {
                let detail = format!("the rendered document is over {} bytes", self.max_length());
                return Err(RenderFailure::new(Reason::TooLarge, detail));
            }

            let before = std::mem::replace(&mut requests, self.traffic.idle_after());
            let is_loaded = snapshot.state == "complete" && requests.is_some();
            if !is_loaded || requests != before || snapshot.html.is_some() {
                last_activity = Instant::now();
            }
            let stillness = last_activity.elapsed();
            if let Some(changed) = snapshot.html {
                html = changed.into();
                has_evidence = self.finds_evidence(html.clone()).await;
            }

            let is_whole = if self.awaits_images { is_loaded } else { snapshot.state != "loading" };
            let is_settled = has_evidence && is_whole || stillness >= self.patience(has_timers);
            if is_settled || start.elapsed() >= budget {
                return Ok(Rendered {
                    html: html.to_string(),
                    final_url: snapshot.url,
                    screenshot: None,
                    is_settled,
                });
            }
        }
    }

    fn patience(&self, has_timers: bool) -> Duration {
        match self.is_ready {
            _ if has_timers => QUIET_WITH_TIMERS,
            Some(_) => QUIET_WITHOUT_EVIDENCE,
            None => QUIET,
        }
    }

    /// JSON can spend six bytes on a character, and the message must still fit.
    fn max_length(&self) -> u64 {
        self.max_body.min(MAX_MESSAGE / 8)
    }

    async fn snapshot(&self) -> Result<Snapshot, RenderFailure> {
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
            .and_then(|value| serde_json::from_value::<Snapshot>(value.take()).ok())
            .filter(|snapshot| matches!(snapshot.url.scheme(), "http" | "https"))
            .ok_or_else(|| RenderFailure::broken("the page left no document to read"))
    }

    async fn has_timers(&self) -> bool {
        let answer = self.tab.call("Runtime.evaluate", json!({ "expression": HAS_TIMERS })).await;
        answer.is_ok_and(|answer| answer["result"]["value"] == true)
    }

    async fn finds_evidence(&self, html: Arc<str>) -> bool {
        let Some(is_ready) = self.is_ready.clone() else { return false };
        tokio::task::spawn_blocking(move || is_ready(&html)).await.unwrap_or(false)
    }
}
