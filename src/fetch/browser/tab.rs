//! One page in a browser context of its own, so that it shares no cookie, cache or process.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use forbear_core::Reason;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::devtools::{Connection, Session, text};
use super::requests::{Relay, Traffic, intercept};
use super::settle::{TRACK_TIMERS, Watch};
use super::{RenderFailure, RenderRequest, Rendered};

const OPEN_TIMEOUT: Duration = Duration::from_secs(60);
const SCREENSHOT_TIMEOUT: Duration = Duration::from_secs(30);

const WIDTH: u32 = 1280;
const HEIGHT: u32 = 800;
const MAX_SCREENSHOT_HEIGHT: u32 = 16_000;

pub struct Tab {
    session: Session,
    main_frame: String,
    _context: Context,
}

/// Dropping it closes its tabs and ends their processes, however busy.
struct Context {
    browser: Session,
    id: Value,
}

impl Drop for Context {
    fn drop(&mut self) {
        self.browser.tell("Target.disposeBrowserContext", json!({ "browserContextId": self.id }));
    }
}

impl Tab {
    pub async fn open(connection: Connection) -> Result<Tab, RenderFailure> {
        timeout(OPEN_TIMEOUT, Tab::create(&connection)).await.unwrap_or_else(|_| {
            // The next render then replaces the browser.
            connection.close();
            Err(RenderFailure::broken("the browser stopped answering"))
        })
    }

    async fn create(connection: &Connection) -> Result<Tab, RenderFailure> {
        let browser = connection.browser();
        let id = browser.call("Target.createBrowserContext", json!({})).await?["browserContextId"].take();
        let context = Context { browser: browser.clone(), id: id.clone() };
        browser
            .call("Browser.setDownloadBehavior", json!({ "behavior": "deny", "browserContextId": id }))
            .await?;
        let target = browser
            .call("Target.createTarget", json!({ "url": "about:blank", "browserContextId": id }))
            .await?;
        let target = text(&target["targetId"]);
        let attached =
            browser.call("Target.attachToTarget", json!({ "targetId": target, "flatten": true })).await?;

        let session = connection.session(text(&attached["sessionId"]));
        let screen = json!({ "width": WIDTH, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": false });
        tokio::try_join!(
            session.call("Inspector.enable", json!({})),
            session.call("Page.enable", json!({})),
            session.call("Emulation.setDeviceMetricsOverride", screen),
            session.call("Page.addScriptToEvaluateOnNewDocument", json!({ "source": TRACK_TIMERS })),
        )?;
        // A tab and its main frame have the same id.
        Ok(Tab { session, main_frame: target.to_owned(), _context: context })
    }

    pub async fn render(self, page: RenderRequest) -> Result<Rendered, RenderFailure> {
        let RenderRequest { url, document, user_agent, budget, max_body, screenshot, is_ready, network } =
            page;
        let events = self.session.listen();
        intercept(&self.session, &user_agent);
        let traffic = Traffic::default();
        let relay = Relay {
            main_frame: None,
            tab: &self.session,
            document: Some(document),
            user_agent,
            loads_images: screenshot,
            network,
            traffic: &traffic,
        };
        let watch = Watch {
            tab: &self.session,
            frame: &self.main_frame,
            traffic: &traffic,
            max_body,
            awaits_images: screenshot,
            is_ready,
        };
        let rendering = async {
            let mut rendered = watch.visit(&url, budget).await?;
            if screenshot {
                let late = |_| RenderFailure::new(Reason::Timeout, "the page was too busy for a screenshot");
                rendered.screenshot =
                    Some(timeout(SCREENSHOT_TIMEOUT, self.screenshot()).await.map_err(late)??);
            }
            Ok(rendered)
        };
        tokio::select! {
            crash = relay.serve(events) => Err(crash),
            rendered = rendering => rendered,
        }
    }

    async fn screenshot(&self) -> Result<Vec<u8>, RenderFailure> {
        let layout = self.session.call("Page.getLayoutMetrics", json!({})).await?;
        let height = layout["cssContentSize"]["height"].as_f64().unwrap_or_default();
        let height = (height.ceil() as u32).clamp(HEIGHT, MAX_SCREENSHOT_HEIGHT);
        let clip = json!({ "x": 0, "y": 0, "width": WIDTH, "height": height, "scale": 1 });
        let options = json!({ "format": "png", "captureBeyondViewport": true, "clip": clip });
        let picture = self.session.call("Page.captureScreenshot", options).await?;
        BASE64_STANDARD
            .decode(text(&picture["data"]))
            .map_err(|_| RenderFailure::broken("the screenshot is damaged"))
    }
}
