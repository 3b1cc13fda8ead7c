//! `forbear get`: fetches one URL in a temporary job, and prints its body.

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use forbear_common::error::{Context, Result, bail};
use forbear_content::{Conversion, LinkStyle};
use forbear_core::State;
use tracing::{info, warn};

use super::arguments::SettingsArgs;
use super::{Exit, session};
use crate::input::is_relative;
use crate::model::redact::mask_malformed;
use crate::model::request::parse_url;
use crate::model::units::Span;
use crate::model::{Position, SITEMAP_WARNING};
use crate::observe;
use crate::output::advice::Advice;
use crate::output::content::{ContentForm, ConvertedBody, LoadedDocument};
use crate::output::explain::Explanation;
use crate::output::file::OutputFile;
use crate::runner::{OpenJob, RunInputs, RunKind};
use crate::settings::RobotsPolicy;

/// The item's time budget, unless a setting gives one. It is short because a person is waiting.
const DEFAULT_BUDGET: Duration = Duration::from_secs(120);

#[derive(Debug, clap::Args)]
pub struct GetArgs {
    /// The URL to fetch
    #[arg(id = "URL")]
    url: String,
    /// The form in which to print the body
    #[arg(long, value_name = "FORM", default_value = "raw")]
    content: ContentForm,
    /// The file to write, in place of standard output. It is replaced only by a whole, accepted body
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub async fn execute(GetArgs { url, content, output, settings }: GetArgs) -> Result<Exit> {
    let out = OutputFile::open(&output)?;
    let mut given = settings.given()?;
    let base = given.flags.base_url.as_ref().or(given.file.as_ref().and_then(|file| file.base_url.as_ref()));
    if !(is_relative(&url) && base.is_some_and(|base| !base.is_empty())) {
        parse_url(&url, None).context(|| format!("{} is not a URL", mask_malformed(&url)))?;
    }
    given.fallback.budget = Some(Span(DEFAULT_BUDGET));
    given.flags.robots = Some(RobotsPolicy::Off);
    given.flags.follow = Some(0);
    given.flags.url = Some(String::new());
    given.file.iter_mut().flat_map(|file| &mut file.sites).for_each(|site| site.stand_alone());
    given.flags.paginate = Some(false);
    // Someone who names a field here wants its value, and not the body.
    let has_fields = !given.flags.field.is_empty();
    let job = OpenJob::temporary()?;
    let run = session::prepare(&job, RunKind::Fetch(RunInputs::from_rows(vec![url])), given).await?;
    let reader = run.reader();
    if let Some(signal) = session::run_quietly(run).await? {
        return Ok(signal);
    }
    let Some(item) = reader.items_after(Position::default(), 1).await?.pop() else {
        bail!("the deadline passed before the request could start");
    };
    // Someone who asks for one body wants the sitemap itself.
    for warning in item.findings.warnings.iter().filter(|warning| *warning != SITEMAP_WARNING) {
        warn!("{warning}");
    }
    let selection = &reader.view(Advice::NoJob).reading(&item).selection;
    match item.document {
        Some(document) => match item.findings.fields.filter(|_| has_fields) {
            Some(fields) => write_all(out, format!("{fields}\n").as_bytes()),
            None => {
                let conversion =
                    Conversion { selection, links: LinkStyle::Absolute, evidence: &item.findings.evidence };
                let loaded = LoadedDocument::of(document, content, &job.store).await?;
                let (converted, warnings) = loaded.convert_with(conversion)?;
                warnings
                    .iter()
                    .map(ToString::to_string)
                    .filter(|it| !item.findings.warnings.contains(it))
                    .for_each(|it| warn!("{it}"));
                write_body(&loaded, converted, out)
            }
        },
        None => {
            let bounds = observe::bounds(&job.store.observed().await?);
            info!(
                "{}",
                Explanation { item: &item, advice: &Advice::NoJob, bounds: &bounds }.to_string().trim_end()
            );
            Ok(if item.outcome.state == State::Deferred { Exit::Unfinished } else { Exit::Failed })
        }
    }
}

fn write_body(document: &LoadedDocument, converted: ConvertedBody, out: OutputFile) -> Result<Exit> {
    match converted {
        ConvertedBody::Omitted => Ok(Exit::Done),
        ConvertedBody::Raw => write_all(out, document.chunks.reader()),
        ConvertedBody::Text(text) | ConvertedBody::PdfText(text) => {
            write_all(out, format!("{}\n", text.trim_end_matches('\n')).as_bytes())
        }
        ConvertedBody::Json(json) => write_all(out, format!("{json}\n").as_bytes()),
        ConvertedBody::Binary(why) | ConvertedBody::Refused(why) => {
            info!("{}", document.missing_form_warning(&why));
            Ok(Exit::Failed)
        }
    }
}

fn write_all(mut out: OutputFile, mut content: impl Read) -> Result<Exit> {
    io::copy(&mut content, out.writer()).context(|| "cannot write the body")?;
    out.finish().map(|()| Exit::Done)
}
