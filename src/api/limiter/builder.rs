//! The settings of a limiter.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use forbear_common::error::Fault;

use super::Limiter;
use crate::api::error::Error;
use crate::api::event::{Event, EventSink};
use crate::api::settings::{SettingValues, shared_setters};
use crate::settings::{SavedSettings, Settings};

/// The settings of a [`Limiter`]. They mean what they do for a [`Job`](crate::Job), and the methods override
/// the [configuration](Self::config).
///
/// A limiter sends nothing itself, so it uses only the settings about limits and retries. It adds no header,
/// sets no timeout, and does not read robots.txt.
#[derive(Clone)]
#[must_use]
pub struct LimiterBuilder {
    settings: SettingValues,
    max_wait: Option<Duration>,
    events: EventSink,
}

impl LimiterBuilder {
    pub(super) fn new() -> LimiterBuilder {
        LimiterBuilder { settings: SettingValues::default(), max_wait: None, events: EventSink::default() }
    }

    shared_setters!(LimiterBuilder, settings);

    /// The longest that a request waits for all of its attempts together. By default it waits for as long as
    /// a job's item would.
    pub fn max_wait(mut self, longest: Duration) -> LimiterBuilder {
        self.max_wait = Some(longest);
        self
    }

    /// Calls `watch` with each event, in place of any earlier callback. It must not block.
    ///
    /// A limiter's only events are [warnings](Event::Warning): that its ledger cannot be used, or that a quota's
    /// `used` finds no number in a response.
    pub fn on_event(mut self, watch: impl Fn(Event<'_>) + Send + Sync + 'static) -> LimiterBuilder {
        self.events = EventSink(Some(Arc::new(watch)));
        self
    }

    /// Checks the settings and starts the limiter's thread. The ledger is first used by the first request.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, or a thread cannot be started.
    pub fn build(self) -> Result<Limiter, Error> {
        let given = self.settings.parse().map_err(Error::wrap)?;
        let settings = Settings::resolve(given, SavedSettings::default(), &|name| std::env::var(name).ok())
            .map_err(|error| Error::wrap(error.about(Fault::Settings)))?;
        Limiter::start(settings, self.max_wait, self.events).map_err(Error::wrap)
    }
}

// A ledger's address or a configuration may hold credentials, so no field is shown.
impl fmt::Debug for LimiterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimiterBuilder").finish_non_exhaustive()
    }
}
