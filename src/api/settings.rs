//! The settings that a job and a limiter both take, and the methods that set them.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use forbear_common::error::{Context, Fault, Result};

use crate::settings::{self, GivenSettings, Layer, PaceSetting};

/// What sets the pace of requests, beside your ceilings and the waits that servers state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pace {
    /// The limits that servers declare, or that their rejections show.
    #[default]
    Adaptive,
    /// Nothing else, and no limit is learned.
    Fixed,
}

/// Which failed writes are sent again. A write is any request but a GET, a HEAD or an OPTIONS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RepeatWrites {
    /// Only a write that has an `Idempotency-Key`, or that provably was not processed.
    Safe,
    /// Also a write that a server's limiter turned away.
    Throttled,
    /// Any write, as if it were a read.
    Always,
}

#[derive(Clone)]
pub enum GivenConfig {
    Text(String),
    File(PathBuf),
}

/// The values as the caller gave them, unchecked.
#[derive(Clone, Default)]
pub struct SettingValues {
    pub config: Option<GivenConfig>,
    /// The settings that need no parsing or checking.
    pub flags: Layer,
    pub rates: Vec<String>,
    pub max_costs: Vec<String>,
    pub concurrency: Option<u32>,
    pub share: Option<String>,
    pub pace: Option<Pace>,
    pub attempts: Option<u32>,
    pub repeat_writes: Option<RepeatWrites>,
    pub ledger: Option<OsString>,
}

impl SettingValues {
    pub fn parse(&self) -> Result<GivenSettings> {
        let settings = self.flags().and_then(|flags| {
            Ok(GivenSettings { flags, file: self.file().transpose()?, ..GivenSettings::default() })
        });
        settings.map_err(|error| error.about(Fault::Settings))
    }

    fn flags(&self) -> Result<Layer> {
        let positive = |name: &str, value: Option<u32>| {
            let checked = value.map(|value| NonZeroU32::new(value).ok_or("it must be above 0"));
            checked.transpose().context(|| format!("bad {name}"))
        };
        let ledger = self.ledger.clone().map(|ledger| ledger.into_string().map_err(|_| "it is not UTF-8"));
        let max_cost = self.max_costs.iter().map(|cap| cap.parse().context(|| "bad max_cost"));
        let flags = Layer {
            max_cost: max_cost.collect::<Result<_>>()?,
            rate: self.rates.iter().map(|rate| rate.parse().context(|| "bad rate")).collect::<Result<_>>()?,
            concurrency: positive("concurrency", self.concurrency)?,
            share: self.share.as_deref().map(str::parse).transpose().context(|| "bad share")?,
            pace: self.pace.map(|pace| match pace {
                Pace::Adaptive => PaceSetting::Adaptive,
                Pace::Fixed => PaceSetting::Fixed,
            }),
            attempts: positive("attempts", self.attempts)?,
            repeat_writes: self.repeat_writes.map(|rule| match rule {
                RepeatWrites::Safe => settings::RepeatWrites::Safe,
                RepeatWrites::Throttled => settings::RepeatWrites::Throttled,
                RepeatWrites::Always => settings::RepeatWrites::Always,
            }),
            ledger: ledger.transpose().context(|| "bad ledger")?,
            ..self.flags.clone()
        };
        flags.resolve_paths(Path::new("."))
    }

    fn file(&self) -> Option<Result<Layer>> {
        self.config.as_ref().map(|config| match config {
            GivenConfig::Text(text) => {
                Layer::parse(text.as_bytes(), "the configuration")?.resolve_paths(Path::new("."))
            }
            GivenConfig::File(path) => Layer::read(path),
        })
    }
}

/// Declares the setters of a builder that has its [`SettingValues`] in the given field.
macro_rules! shared_setters {
    ($builder:ident, $($field:ident).+) => {
        /// Sets any settings, sites and quotas, as the text of a `forbear.toml`. It replaces an earlier
        /// configuration, and `${NAME}` in it reads the environment.
        pub fn config(mut self, toml: impl Into<String>) -> $builder {
            self.$($field).+.config = Some($crate::api::settings::GivenConfig::Text(toml.into()));
            self
        }

        /// Like [`config`](Self::config), but from a file. It is read as each run starts, or as a limiter is
        /// built.
        pub fn config_file(mut self, path: impl Into<std::path::PathBuf>) -> $builder {
            self.$($field).+.config = Some($crate::api::settings::GivenConfig::File(path.into()));
            self
        }

        /// Adds a ceiling for each host, such as `60/min`. Without one, limits are learned.
        pub fn rate(mut self, rate: impl Into<String>) -> $builder {
            self.$($field).+.rates.push(rate.into());
            self
        }

        /// The most requests in flight for each host. The default is 8, or 64 for prompts.
        pub fn concurrency(mut self, most: u32) -> $builder {
            self.$($field).+.concurrency = Some(most);
            self
        }

        /// Uses at most this part of a declared or learned limit, such as `50%`, and leaves the rest to
        /// others.
        pub fn share(mut self, share: impl Into<String>) -> $builder {
            self.$($field).+.share = Some(share.into());
            self
        }

        /// Whether the pace follows the limits that are declared or learned. By default it does.
        pub fn pace(mut self, pace: $crate::api::Pace) -> $builder {
            self.$($field).+.pace = Some(pace);
            self
        }

        /// The most attempts for an item in one run, or for a limiter's request, the first included.
        /// The default is 4.
        pub fn attempts(mut self, most: u32) -> $builder {
            self.$($field).+.attempts = Some(most);
            self
        }

        /// Which failed writes are sent again. By default, only those that are
        /// [safe](crate::RepeatWrites::Safe).
        pub fn repeat_writes(mut self, rule: $crate::api::RepeatWrites) -> $builder {
            self.$($field).+.repeat_writes = Some(rule);
            self
        }

        /// Where limits are shared: the path of a file, a `postgres://` address, or `none`. It overrides
        /// `FORBEAR_LEDGER`. The default is the file that all of this user's forbear processes share.
        pub fn ledger(mut self, ledger: impl AsRef<std::ffi::OsStr>) -> $builder {
            self.$($field).+.ledger = Some(ledger.as_ref().to_owned());
            self
        }
    };
}
pub(super) use shared_setters;
