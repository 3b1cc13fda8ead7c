//! The answer of `fetch`, `retry` and `status`: what a job has and lacks, within a size limit.

use std::time::{Duration, Instant};

use forbear_common::error::Result;
use forbear_core::{Outcome, Reason, State};
use schemars::JsonSchema;
use serde::Serialize;

use super::UNTRUSTED;
use super::calls::MAX_SOURCES;
use super::page::text_of;
use super::passage::{Passage, WIDEST_MARGIN};
use crate::model::schema::{ReasonName, StateName};
use crate::model::text::clip;
use crate::model::{ItemQuery, Position, StoredDocument, StoredItem, Timestamp};
use crate::output::JobView;
use crate::output::advice::meaning;
use crate::output::content::{ContentForm, LoadedDocument};
use crate::output::status::{JobStatus, Verdict};

/// The caller's deadline may have passed. After this long, sources get only their stored excerpts.
const TIME_FOR_PASSAGES: Duration = Duration::from_millis(500);
/// A larger body would take that time all by itself.
const LARGEST_SEARCHED: u64 = 4 << 20;
const MAX_PASSAGES: usize = 5;
const LONGEST_LINE: usize = 300;

#[derive(Serialize, JsonSchema)]
pub struct Report {
    job: String,
    verdict: Verdict,
    /// Do not state these.
    unsupported_claims: Vec<Unsupported>,
    /// How many more unsupported claims there are than fit.
    claims_left_out: usize,
    total_sources: u64,
    usable_sources: u64,
    /// The size limit of this answer.
    max_chars: usize,
    /// Set if not all sources fit: give it to `status` as `offset`.
    next_offset: Option<usize>,
    notice: &'static str,
    /// The missing ones first.
    sources: Vec<SourceReport>,
}

#[derive(Serialize, JsonSchema)]
struct Unsupported {
    name: String,
    /// The ids of its sources that have no usable document.
    missing: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct SourceReport {
    id: String,
    url: String,
    required: bool,
    /// Whether it has a whole document that holds its evidence.
    usable: bool,
    #[schemars(with = "StateName")]
    state: State,
    #[schemars(with = "Option<ReasonName>")]
    reason: Option<Reason>,
    /// Why it is missing, and what to do.
    next_action: Option<String>,
    /// A retry sends nothing before this time.
    not_before: Option<Timestamp>,
    untrusted: Said,
}

/// All in which a server had a say.
#[derive(Default, Serialize, JsonSchema)]
struct Said {
    detail: Option<String>,
    final_url: Option<String>,
    title: Option<String>,
    warning: Option<String>,
    passages: Vec<Passage>,
}

impl Report {
    pub async fn of(job: &str, view: &JobView<'_>, offset: usize, max_chars: usize) -> Result<Report> {
        let hurry_from = Instant::now() + TIME_FOR_PASSAGES;
        let status = JobStatus::of(view).await?;
        let all =
            ItemQuery::Page { after: Position::default(), states: Vec::new(), limit: MAX_SOURCES as u32 };
        let mut items = view.store.items(all).await?;
        items.sort_by_key(|item| usable(item, view).is_some());
        let mut sources = Vec::new();
        for item in items.iter().skip(offset) {
            sources.push(SourceReport::of(item, view, Instant::now() < hurry_from).await?);
        }
        let unsupported = status.claims.into_iter().filter(|claim| !claim.supported);
        let mut report = Report {
            job: job.to_owned(),
            verdict: status.verdict,
            unsupported_claims: unsupported
                .map(|claim| Unsupported { name: claim.name, missing: claim.missing })
                .collect(),
            claims_left_out: 0,
            total_sources: status.items,
            usable_sources: status.usable,
            max_chars,
            next_offset: None,
            notice: UNTRUSTED,
            sources,
        };
        report.fit(offset);
        Ok(report)
    }

    /// Narrows passages, and then leaves out what matters least, saying so.
    fn fit(&mut self, offset: usize) {
        // Claims get at most half, so that paging through the sources gets somewhere.
        let mut room = self.max_chars / 2;
        if size(&self.unsupported_claims) > room {
            // That a claim is unsupported matters more than the list of what it lacks.
            self.unsupported_claims.iter_mut().for_each(|claim| claim.missing.truncate(1));
        }
        let fitting = self.unsupported_claims.iter().map_while(|claim| {
            room = room.checked_sub(size(claim) + 1)?;
            Some(())
        });
        let fitting = fitting.count();
        self.claims_left_out = self.unsupported_claims.drain(fitting..).count();

        let mut margin = WIDEST_MARGIN;
        while size(self) > self.max_chars {
            if margin > 0 {
                margin /= 2;
                let passages = self.sources.iter_mut().flat_map(|source| &mut source.untrusted.passages);
                passages.for_each(|passage| passage.narrow(margin));
            } else if let [only] = &mut self.sources[..] {
                if only.untrusted.passages.pop().is_none() {
                    (only.untrusted, only.url) = (Said::default(), clip(&only.url, 40));
                    return;
                }
            } else {
                self.sources.pop();
                self.next_offset = Some(offset + self.sources.len());
            }
        }
    }
}

impl SourceReport {
    async fn of(item: &StoredItem, view: &JobView<'_>, has_time: bool) -> Result<SourceReport> {
        let (outcome, document) = (item.outcome, usable(item, view));
        // The engine's words are for a link to a private address.
        let detail = item.detail.as_ref().filter(|_| outcome.reason != Some(Reason::PrivateAddress));
        let said = match document {
            Some(document) => Said::in_document(item, document, view, has_time).await?,
            None => Said::default(),
        };
        Ok(SourceReport {
            id: item.id.clone(),
            url: line(&item.url),
            required: item.required,
            usable: document.is_some(),
            state: outcome.state,
            reason: outcome.reason,
            next_action: document.is_none().then(|| next_action(outcome)),
            not_before: outcome.not_before.map(Timestamp),
            untrusted: Said { detail: detail.map(|detail| line(detail)), ..said },
        })
    }
}

impl Said {
    async fn in_document(
        item: &StoredItem,
        document: &StoredDocument,
        view: &JobView<'_>,
        has_time: bool,
    ) -> Result<Said> {
        let (head, evidence) = (&document.head, &item.findings.evidence);
        let is_pdf = head.content_type.as_ref().is_some_and(|label| label.contains("pdf"));
        let (title, text) = if has_time && !is_pdf && document.bytes <= LARGEST_SEARCHED {
            let opened = LoadedDocument::of(document.clone(), ContentForm::Text, view.store).await?;
            let mask = |text: String| view.secrets.mask(&text);
            (opened.title()?.map(mask), text_of(opened.render()?).ok().map(mask))
        } else {
            (None, None)
        };
        let passages = match text.as_deref() {
            Some(text) if evidence.is_empty() => vec![Passage::opening(text)],
            text => evidence.iter().take(MAX_PASSAGES).map(|found| Passage::around(found, text)).collect(),
        };
        Ok(Said {
            detail: None,
            final_url: head.final_url.as_deref().map(line),
            title: head.title.clone().or(title).as_deref().map(line),
            warning: item.findings.warnings.first().map(|warning| line(warning)),
            passages,
        })
    }
}

fn usable<'a>(item: &'a StoredItem, view: &JobView<'_>) -> Option<&'a StoredDocument> {
    item.document.as_ref().filter(|_| !view.is_too_stale(item))
}

/// In terms of the tools, since a caller has no flags.
fn next_action(outcome: Outcome) -> String {
    let why = match (outcome.state, outcome.reason) {
        (State::Success, _) => "the document is too old",
        (_, Some(Reason::PrivateAddress)) => "this server does not fetch that private or local address",
        (_, Some(Reason::Deadline)) => "the deadline came first",
        _ => meaning(outcome),
    };
    let action = match outcome.state {
        State::Success => "`fetch` it again",
        State::Pending => "ask `status` again",
        _ if outcome.not_before.is_some() => "`retry` after `not_before`",
        State::Deferred | State::Cancelled | State::RetryExhausted | State::BudgetExhausted => {
            "`retry`, perhaps with a longer deadline"
        }
        State::ContentInvalid => "`fetch` it with other evidence or the mode `auto`, or use another source",
        _ => "use another source",
    };
    format!("{why}; {action}")
}

fn line(text: &str) -> String {
    clip(text, LONGEST_LINE)
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_string(value).map_or(0, |json| json.chars().count())
}
