//! `forbear get`

use std::io::{self, Write};
use std::time::Duration;

use forbear_core::State;

use super::arguments::SettingsArguments;
use super::console::{note, print};
use super::{Exit, session};
use crate::engine::Task;
use crate::error::{Context, Result, bail};
use crate::input::{Plan, Reading};
use crate::job::{Job, Location};
use crate::output::advice::Advice;
use crate::output::explain::Explanation;
use crate::output::record::{self, Form, Rendered};
use crate::policy::redact::mask_malformed;
use crate::policy::request::parse_url;
use crate::settings::units::Span;
use crate::store::{Access, Document, Position, Query};

/// Someone is waiting for the answer.
const BUDGET: Duration = Duration::from_secs(120);

#[derive(Debug, clap::Args)]
pub struct Arguments {
    url: String,
    /// The form of the body
    #[arg(long, value_name = "FORM", default_value = "raw")]
    content: Form,
    #[command(flatten)]
    settings: SettingsArguments,
}

pub async fn execute(Arguments { url, content, settings }: Arguments) -> Result<Exit> {
    parse_url(&url, None).context(|| format!("{} is not a URL", mask_malformed(&url)))?;
    let mut given = settings.given()?;
    given.fallback.budget = Some(Span(BUDGET));
    let job = Job::open(&Location::Nowhere, Access::CreateAndWork)?;
    let plan = Plan { readings: vec![Reading::urls(vec![url])], ..Plan::default() };
    if let Some(exit) = session::work(&job, Task::Run(plan), job.settings(given).await?, false).await? {
        return Ok(exit);
    }
    let first = Query::Page { after: Position::default(), states: Vec::new(), limit: 1 };
    let Some(item) = job.store.items(first).await?.pop() else { bail!("the deadline left no time to begin") };
    match &item.document {
        Some(document) => write(&job, document, content).await,
        None => {
            note!("{}", Explanation { item: &item, advice: &Advice::NoJob }.to_string().trim_end());
            Ok(if item.outcome.state == State::Deferred { Exit::Unfinished } else { Exit::Failed })
        }
    }
}

async fn write(job: &Job, document: &Document, form: Form) -> Result<Exit> {
    let chunks = job.store.body(document.id, u64::MAX).await?;
    if form == Form::Raw {
        let mut out = io::stdout().lock();
        io::copy(&mut chunks.reader(), &mut out)
            .and_then(|_| out.flush())
            .context(|| "cannot write the body")?;
        return Ok(Exit::Done);
    }
    match record::render(document, &chunks, form)? {
        Ok(Rendered { content: Some(text), .. }) => print(format_args!("{}\n", text.trim_end_matches('\n')))?,
        Ok(Rendered { json: Some(json), .. }) => print(format_args!("{json}\n"))?,
        Ok(_) => {}
        Err(why) => {
            note!("{why}");
            return Ok(Exit::Failed);
        }
    }
    Ok(Exit::Done)
}
