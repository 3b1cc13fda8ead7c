//! Runs a page's scripts in headless Chromium.
//!
//! The browser has no network access. We give it the fetched document, and pass each request that the page
//! makes to the caller, so that the same limits and rules apply to it as to any other request.

#[cfg_attr(not(all(unix, feature = "browser")), allow(dead_code))]
mod devtools;
mod frames;
mod launch;
mod lazy;
#[cfg_attr(not(all(unix, feature = "browser")), path = "unsupported.rs")]
mod process;
mod readiness;
mod requests;
mod settle;
mod tab;
#[cfg(all(test, unix, feature = "browser"))]
mod tests;
mod troubles;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use forbear_common::error::{Context, Result};
use forbear_core::Reason;
use http::{HeaderMap, Method};
use tokio::sync::{Mutex, Semaphore, mpsc, oneshot};
use url::Url;

use self::devtools::DevTools;
use self::launch::{BrowserInstance, find};
pub use self::lazy::LazyBrowser;
use self::tab::BrowserTab;
pub use self::troubles::Troubles;

use crate::model::request::WaitFor;

/// Each tab is a process of a hundred megabytes or more.
pub const MAX_TABS: usize = 4;

/// Says whether some HTML holds the evidence. It may block.
pub type IsReady = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// A fetched document, and how to render it.
pub struct RenderRequest {
    pub url: Url,
    pub document: Resource,
    pub user_agent: String,
    pub budget: Duration,
    pub max_body: u64,
    pub screenshot: bool,
    pub wait_for: WaitFor,
    /// How many times the page may be scrolled to its end.
    pub scrolls: u32,
    pub troubles: Arc<Troubles>,
    /// A page that lacks its evidence must be quiet for longer before it counts as settled.
    pub is_ready: Option<IsReady>,
    /// Receives the page's requests.
    pub network: mpsc::UnboundedSender<Subrequest>,
}

/// A response with its body decompressed. The browser follows a redirect with a new request.
#[derive(Clone, Debug, Default)]
pub struct Resource {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// A request that a page, or one of its frames or workers, wants sent.
pub struct Subrequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    /// Whether the main frame is navigating to this URL.
    pub is_navigation: bool,
    /// `None`, or no reply at all, fails the request. The channel closes when the tab does.
    pub reply: oneshot::Sender<Option<Resource>>,
}

pub struct Rendered {
    /// Open shadow roots are written out as ordinary children, so their text is visible text.
    pub html: String,
    pub final_url: Url,
    /// A PNG.
    pub screenshot: Option<Vec<u8>>,
    /// False if the budget ended the wait.
    pub is_settled: bool,
}

#[derive(Debug)]
pub struct RenderFailure {
    pub reason: Reason,
    pub detail: String,
}

impl RenderFailure {
    fn new(reason: Reason, detail: impl Into<String>) -> RenderFailure {
        RenderFailure { reason, detail: detail.into() }
    }

    fn broken(detail: impl Into<String>) -> RenderFailure {
        RenderFailure::new(Reason::Connection, detail)
    }
}

/// Chromium is started at the first render, and again after a crash. Dropping this kills the process.
pub struct Browser {
    program: PathBuf,
    instance: Mutex<Option<BrowserInstance>>,
    tabs: Semaphore,
}

impl Browser {
    pub fn new(program: PathBuf) -> Browser {
        Browser { program, instance: Mutex::new(None), tabs: Semaphore::new(MAX_TABS) }
    }

    /// The outer error means that the browser cannot start, and the inner one that this page failed.
    /// The budget starts when the tab is open. Dropping the future closes the tab.
    pub async fn render(&self, page: RenderRequest) -> Result<Result<Rendered, RenderFailure>> {
        let _permit = self.tabs.acquire().await.context(|| "the browser is closed")?;
        let connection = self.connect().await?;
        // Opening runs as a task, so that the tab is still closed if this future is dropped meanwhile.
        let opened = tokio::spawn(BrowserTab::open(connection)).await.context(|| "cannot open a tab")?;
        Ok(async { opened?.render(page).await }.await)
    }

    /// Ends the process and removes its profile.
    pub async fn close(&self) {
        discard(self.instance.lock().await.take()).await;
    }

    async fn connect(&self) -> Result<DevTools> {
        let mut slot = self.instance.lock().await;
        discard(slot.take_if(|instance| instance.connection.is_closed())).await;
        let instance = match slot.take() {
            Some(instance) => instance,
            None => match BrowserInstance::start(&self.program).await {
                Ok(instance) => instance,
                // One crash while starting should not end the run.
                Err(_) => BrowserInstance::start(&self.program).await?,
            },
        };
        Ok(slot.insert(instance).connection.clone())
    }
}

/// Dropping an instance waits for its process, so that is done on a blocking thread.
async fn discard(instance: Option<BrowserInstance>) {
    if let Some(instance) = instance {
        let _ = tokio::task::spawn_blocking(|| drop(instance)).await;
    }
}
