//! Runs a page's scripts in headless Chromium.
//!
//! The browser has no network of its own. It is given the document, and each request that the page
//! makes is handed to the caller, so it meets the same limits and rules as any other.

mod devtools;
mod launch;
mod on_demand;
#[cfg_attr(not(all(unix, feature = "browser")), path = "unsupported.rs")]
mod process;
mod requests;
mod settle;
mod tab;
#[cfg(all(test, unix, feature = "browser"))]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use forbear_common::error::{Context, Result};
use forbear_core::Reason;
use http::{HeaderMap, Method};
use tokio::sync::{Mutex, Semaphore, mpsc, oneshot};
use url::Url;

use self::devtools::Connection;
use self::launch::{Instance, find};
pub use self::on_demand::LazyBrowser;
use self::tab::Tab;

/// Each tab is a process of a hundred megabytes or more.
const MAX_TABS: usize = 4;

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
    /// Without it, we wait until the page settles.
    pub is_ready: Option<IsReady>,
    pub network: mpsc::UnboundedSender<Subrequest>,
}

/// A response with its body decompressed. The browser follows a redirect by asking again.
#[derive(Clone, Debug)]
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
    /// Whether the page is leaving for it.
    pub is_navigation: bool,
    /// `None`, or no reply at all, fails the request. It closes when the tab does.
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

/// Starts at the first render, and again after a crash. Dropping it kills the process.
pub struct Browser {
    program: PathBuf,
    instance: Mutex<Option<Instance>>,
    tabs: Semaphore,
}

impl Browser {
    pub fn new(program: PathBuf) -> Browser {
        Browser { program, instance: Mutex::new(None), tabs: Semaphore::new(MAX_TABS) }
    }

    /// The outer error is a browser that cannot start. The budget runs from when the tab is open,
    /// and dropping the future closes the tab.
    pub async fn render(&self, page: RenderRequest) -> Result<Result<Rendered, RenderFailure>> {
        let _turn = self.tabs.acquire().await.context(|| "the browser is closed")?;
        let connection = self.connect().await?;
        // A task of its own, so that a tab that nobody waits for any more is still closed.
        let opened = tokio::spawn(Tab::open(connection)).await.context(|| "cannot open a tab")?;
        Ok(async { opened?.render(page).await }.await)
    }

    /// Ends the process and removes its profile.
    pub async fn close(&self) {
        discard(self.instance.lock().await.take()).await;
    }

    async fn connect(&self) -> Result<Connection> {
        let mut slot = self.instance.lock().await;
        discard(slot.take_if(|instance| instance.connection.is_closed())).await;
        let instance = match slot.take() {
            Some(instance) => instance,
            None => match Instance::start(&self.program).await {
                Ok(instance) => instance,
                // One crash while starting should not end the run.
                Err(_) => Instance::start(&self.program).await?,
            },
        };
        Ok(slot.insert(instance).connection.clone())
    }
}

async fn discard(instance: Option<Instance>) {
    if let Some(instance) = instance {
        let _ = tokio::task::spawn_blocking(|| drop(instance)).await;
    }
}
