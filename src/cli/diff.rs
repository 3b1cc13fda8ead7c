//! `forbear diff`: prints what is new, changed and gone.

use std::collections::HashSet;

use forbear_common::error::{Context, Result, bail};
use forbear_core::Time;
use serde_json::json;
use tracing::{info, warn};

use super::Exit;
use super::arguments::{JobArgs, SelectionArgs, ViewArgs};
use super::console::print;
use super::explain::find_items;
use crate::model::units::Span;
use crate::model::{Position, Timestamp};
use crate::output::Printable;
use crate::output::changes::listing::{ItemChange, ItemChanges};
use crate::settings::Layer;
use crate::store::JobAccess;

const PAGE_ITEMS: u32 = 256;

#[derive(Debug, clap::Args)]
pub struct DiffArgs {
    /// Show only this item, with every change that the job has kept of it
    #[arg(value_name = "ID|URL")]
    item: Option<String>,
    /// Show the changes of this last span of time [default: since the last refresh began]
    #[arg(long, value_name = "D")]
    since: Option<Span>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Leave out the text that matches this regular expression (repeatable) [default: as the job's settings say]
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    ignore: Vec<String>,
    #[command(flatten)]
    view: ViewArgs,
}

pub async fn execute(args: DiffArgs, job_args: &JobArgs) -> Result<Exit> {
    let job = job_args.open(JobAccess::Read)?;
    let reader = args.view.reader_with(&job, Layer { ignore: args.ignore, ..args.selection.flags() }).await?;
    let (view, age) = (reader.view(job_args.advice()), args.since.map(|span| span.0));
    let since = view.changes_from(age).await?;
    let from = since.unwrap_or(Time::NEVER);
    let mut out = Printer { is_json: args.json, since, printed: 0, told: HashSet::new() };
    if let Some(name) = &args.item {
        for item in find_items(&job, name).await? {
            if item.document.is_none() {
                bail!("{} has no document to compare: its state is {}", item.url, item.outcome.state);
            }
            // Without --since, every version is shown, but the first is news only if the last refresh brought it.
            let changed_from = if age.is_some() { from } else { Time::EPOCH };
            out.print_item(&item.url, view.changes_of(&item, from, changed_from).await?)?;
            for gone in view.store.gone(changed_from).await?.iter().filter(|gone| gone.id == item.id) {
                out.print(&ItemChange::gone(gone))?;
            }
        }
        return out.finish();
    }
    let mut after = Position::default();
    while let items = reader.items_after(after, PAGE_ITEMS).await?
        && let Some(last) = items.last()
    {
        after = last.position;
        for item in &items {
            out.print_item(&item.url, view.changes_of(item, from, from).await?)?;
        }
    }
    view.store.gone(from).await?.iter().try_for_each(|gone| out.print(&ItemChange::gone(gone)))?;
    out.finish()
}

/// Prints each change as it is found.
struct Printer {
    is_json: bool,
    since: Option<Time>,
    printed: u64,
    /// The warnings that have been given. One is likely to hold for many pages, so each is given once.
    told: HashSet<String>,
}

impl Printer {
    fn opening(&self) -> String {
        format!("{{\"since\":{},\"changes\":[", json!(self.since.map(Timestamp)))
    }

    fn print_item(&mut self, url: &str, ItemChanges { changes, warnings }: ItemChanges) -> Result<()> {
        for warning in warnings.iter().filter(|warning| self.told.insert(warning.to_string())) {
            warn!("{}: {}", Printable(url), Printable(warning));
        }
        changes.iter().try_for_each(|change| self.print(change))
    }

    fn print(&mut self, change: &ItemChange) -> Result<()> {
        self.printed += 1;
        if !self.is_json {
            return print(change);
        }
        let before = if self.printed == 1 { self.opening() } else { ",".to_owned() };
        print(before + &serde_json::to_string(change).context(|| "cannot write a change")?)
    }

    fn finish(self) -> Result<Exit> {
        match (self.is_json, self.printed, self.since) {
            (true, 0, _) => print(self.opening() + "]}\n")?,
            (true, ..) => print("]}\n")?,
            (false, 0, Some(since)) => info!("Nothing is new, changed or gone since {}.", Timestamp(since)),
            (false, 0, None) => {
                info!("The job has had no refresh. To look for changes, run `forbear refresh`.")
            }
            (false, ..) => {}
        }
        Ok(Exit::Done)
    }
}
