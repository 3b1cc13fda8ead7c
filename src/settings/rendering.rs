//! Which pages go through a browser, and which browser.

use std::path::Path;
use std::time::Duration;

use url::Url;

use super::{Settings, pick, span_or};
use crate::model::gateway::Via;
use crate::model::request::{FetchMode, RequestSpec};

const RENDER_BUDGET: Duration = Duration::from_secs(60);

impl Settings {
    pub fn mode(&self, request: &RequestSpec) -> FetchMode {
        request.mode.or(pick!(self, &request.url, mode)).unwrap_or_default()
    }

    pub fn render_budget(&self, url: &Url) -> Duration {
        span_or(pick!(self, url, render_budget), RENDER_BUDGET)
    }

    pub fn browser(&self) -> Option<&Path> {
        self.general.browser.as_deref()
    }

    /// Whether the settings ask for a browser. A row may, even if they do not.
    pub fn needs_browser(&self) -> bool {
        let (flags, general) = (&self.flags, &self.general);
        let sites = self.sites.iter().map(|(site, _)| (flags.mode.or(site.mode), flags.via.or(site.via)));
        sites.chain([(None, None)]).any(|(mode, via)| {
            let is_direct = via.or(general.via).and_then(Via::provider).is_none();
            is_direct && mode.or(general.mode).unwrap_or_default() != FetchMode::Fetch
        })
    }
}
