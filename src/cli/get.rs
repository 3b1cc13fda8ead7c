//! `forbear get`

use std::io::{self, Write};
use std::time::Duration;

use forbear_common::error::{Context, Result, bail};
use forbear_core::State;

use super::arguments::SettingsArguments;
use super::console::{note, print};
use super::{Exit, session};
use crate::engine::RunTask;
use crate::input::{ImportPlan, InputSource};
use crate::model::redact::mask_malformed;
use crate::model::request::parse_url;
use crate::model::units::Span;
use crate::model::{ItemQuery, Position};
use crate::output::advice::Advice;
use crate::output::content::{ContentForm, ConvertedBody, LoadedDocument};
use crate::output::explain::Explanation;
use crate::runner::{JobLocation, OpenJob};
use crate::settings::RobotsPolicy;
use crate::store::Access;

/// Someone is waiting for the answer.
const BUDGET: Duration = Duration::from_secs(120);

#[derive(Debug, clap::Args)]
pub struct Arguments {
    url: String,
    /// The form of the body
    #[arg(long, value_name = "FORM", default_value = "raw")]
    content: ContentForm,
    #[command(flatten)]
    settings: SettingsArguments,
}

pub async fn execute(Arguments { url, content, settings }: Arguments) -> Result<Exit> {
    parse_url(&url, None).context(|| format!("{} is not a URL", mask_malformed(&url)))?;
    let mut given = settings.given()?;
    given.fallback.budget = Some(Span(BUDGET));
    (given.flags.robots, given.flags.follow, given.flags.paginate) =
        (Some(RobotsPolicy::Off), Some(0), Some(false));
    let job = OpenJob::open(&JobLocation::Nowhere, Access::CreateAndWork)?;
    let plan = ImportPlan { readings: vec![InputSource::urls(vec![url])], ..ImportPlan::default() };
    if let Some(exit) = session::work_unwatched(&job, RunTask::Run(plan), job.settings(given).await?).await? {
        return Ok(exit);
    }
    let first = ItemQuery::Page { after: Position::default(), states: Vec::new(), limit: 1 };
    let Some(item) = job.store.items(first).await?.pop() else { bail!("the deadline left no time to begin") };
    match item.document {
        Some(document) => write(&LoadedDocument::of(document, content, &*job.store).await?),
        None => {
            note!("{}", Explanation { item: &item, advice: &Advice::NoJob }.to_string().trim_end());
            Ok(if item.outcome.state == State::Deferred { Exit::Unfinished } else { Exit::Failed })
        }
    }
}

fn write(opened: &LoadedDocument) -> Result<Exit> {
    match opened.render()? {
        ConvertedBody::Omitted => {}
        ConvertedBody::Raw => {
            let mut out = io::stdout().lock();
            io::copy(&mut opened.chunks.reader(), &mut out)
                .and_then(|_| out.flush())
                .context(|| "cannot write the body")?;
        }
        ConvertedBody::Text(text) | ConvertedBody::PdfText(text) => {
            print(format_args!("{}\n", text.trim_end_matches('\n')))?
        }
        ConvertedBody::Json(json) => print(format_args!("{json}\n"))?,
        ConvertedBody::Binary(why) | ConvertedBody::Refused(why) => {
            note!("{}", opened.lack(&why));
            return Ok(Exit::Failed);
        }
    }
    Ok(Exit::Done)
}
