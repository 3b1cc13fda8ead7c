//! What a caller has set on a job, unchecked until a run starts.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use forbear_common::db::postgres::Address;
use forbear_common::error::{Context, Result};

use crate::runner::JobLocation;
use crate::settings::{GivenSettings, Layer};

pub enum GivenLocation {
    Local(JobLocation),
    Postgres { address: String, name: String },
}

impl GivenLocation {
    pub fn parse(&self) -> Result<JobLocation> {
        match self {
            GivenLocation::Local(location) => Ok(location.clone()),
            GivenLocation::Postgres { address, name } => {
                JobLocation::postgres(Address::parse(address, &|name| std::env::var(name).ok())?, Some(name))
            }
        }
    }
}

pub enum GivenConfig {
    Text(String),
    File(PathBuf),
}

#[derive(Default)]
pub struct JobOptions {
    pub config: Option<GivenConfig>,
    /// The settings that need no parsing or checking.
    pub flags: Layer,
    pub rates: Vec<String>,
    pub concurrency: Option<u32>,
    pub attempts: Option<u32>,
}

impl JobOptions {
    pub fn parse(&self) -> Result<GivenSettings> {
        let positive = |name: &str, value: Option<u32>| {
            let checked = value.map(|value| NonZeroU32::new(value).ok_or("it must be above 0"));
            checked.transpose().context(|| format!("bad {name}"))
        };
        let flags = Layer {
            rate: self.rates.iter().map(|rate| rate.parse().context(|| "bad rate")).collect::<Result<_>>()?,
            concurrency: positive("concurrency", self.concurrency)?,
            attempts: positive("attempts", self.attempts)?,
            ..self.flags.clone()
        };
        let file = self.config.as_ref().map(|config| match config {
            GivenConfig::Text(text) => {
                Layer::parse(text.as_bytes(), "the configuration")?.loaded(Path::new("."))
            }
            GivenConfig::File(path) => Layer::read(path),
        });
        Ok(GivenSettings { flags, file: file.transpose()?, ..GivenSettings::default() })
    }
}
