//! What the summary, the report and a dry run say about a whole job, apart from the outcomes of its items.

use std::fmt;

use serde::Serialize;

use super::advice::Advice;
use super::status::JobStatus;
use super::{Count, Printable};
use crate::model::Notice;
use crate::model::text::clip;

/// A file that several jobs share may have many sites that one of them does not use.
const MAX_NOTICES: usize = 10;
/// A warning may quote a server.
const MAX_WARNING_CHARS: usize = 300;

#[derive(Serialize)]
pub struct Caveat {
    text: String,
    next_action: Option<String>,
}

impl Caveat {
    pub fn changes(status: &JobStatus, advice: &Advice) -> Option<Caveat> {
        let text = format!("Since the refresh of {}: {}.", status.changes.since?, status.changes);
        let diff = advice.command("diff").filter(|_| !status.changes.is_empty());
        Some(Caveat { text, next_action: diff.map(|diff| format!("To see the changes, run {diff}.")) })
    }

    pub fn stale(status: &JobStatus) -> Option<Caveat> {
        let text = format!("Documents that were not refreshed, and are kept as stale: {}.", status.stale);
        (status.stale > 0).then_some(Caveat { text, next_action: None })
    }

    pub fn too_stale(status: &JobStatus, advice: &Advice) -> Option<Caveat> {
        let documents = Count(status.too_stale, "document");
        let verb = if status.too_stale == 1 { "is" } else { "are" };
        let text = format!("{documents} {verb} older than --max-stale allows, and {verb} withheld.");
        (status.too_stale > 0).then(|| Caveat { text, next_action: Some(advice.refresh()) })
    }

    pub fn warned(status: &JobStatus, advice: &Advice) -> Option<Caveat> {
        let items = status.warnings.items;
        let mut text = format!(
            "{} {} accepted with a warning:",
            Count(items, "item"),
            if items == 1 { "was" } else { "were" }
        );
        for example in &status.warnings.examples {
            let warning = clip(&example.warning, MAX_WARNING_CHARS);
            text += &format!("\n    {}\n      {}", Printable(&example.url), Printable(&warning));
        }
        let next_action = advice.command("export --content none").map(|export| {
            format!("Check that such a document is what you want. For each item's warnings, run {export}.")
        });
        (items > 0).then_some(Caveat { text, next_action })
    }

    pub fn of_notices(notices: &[Notice]) -> Vec<Caveat> {
        let shown = notices.iter().take(MAX_NOTICES).map(|Notice { text, next_action }| Caveat {
            text: format!("Warning: {}", Printable(text)),
            next_action: Some(Printable(next_action).to_string()),
        });
        let left_out = notices.len().saturating_sub(MAX_NOTICES) as u64;
        let text = format!("This leaves out {} of the same kind.", Count(left_out, "warning"));
        shown.chain((left_out > 0).then_some(Caveat { text, next_action: None })).collect()
    }

    pub fn unread(input: &str, advice: &Advice, may_be_running: bool) -> Caveat {
        let name = if input == "-" { "Standard input" } else { input };
        let wait = if may_be_running { " If a run is still under way, wait for it instead." } else { "" };
        Caveat {
            text: format!("{name} has not been read to its end, so more items may be missing."),
            next_action: Some(advice.read_again(input == "-") + wait),
        }
    }
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.text)?;
        self.next_action.as_ref().map_or(Ok(()), |action| writeln!(f, "  Next: {action}"))
    }
}
