//! The result of `fetch`, `search`, `retry` and `status`: what a job has and lacks, within a size limit.

use std::time::{Duration, Instant};

use forbear_common::error::Result;
use forbear_core::{Outcome, Reason, State};
use schemars::JsonSchema;
use serde::Serialize;

use super::UNTRUSTED;
use super::calls::{MAX_NAME_CHARS, MAX_SOURCES};
use super::document::Document;
use super::passage::{MAX_MARGIN_BYTES, Passage};
use crate::model::claim::can_support;
use crate::model::schema::{ReasonName, StateName};
use crate::model::search::{ResultMeta, SEARCH_SCHEME, SearchStatus};
use crate::model::text::clip;
use crate::model::{ItemQuery, Position, StoredDocument, StoredItem, Timestamp};
use crate::output::JobView;
use crate::output::advice::meaning;
use crate::output::status::{JobStatus, JobVerdict};

/// The caller's deadline may have passed already. After this long, sources get only their stored excerpts.
const MAX_PASSAGE_TIME: Duration = Duration::from_secs(1);
/// Converting a larger body could use up all of that time.
const MAX_SEARCHED_BYTES: u64 = 4 << 20;
/// These two keep one source from filling the result.
const MAX_PASSAGES: usize = 5;
const MAX_FIELD_CHARS: usize = 300;
/// What is left of a URL when even a single source does not fit.
const MIN_URL_CHARS: usize = 40;
const SUBSTITUTE_ACTION: &str = "it looks like a login or error page, so it supports no claim; read its `warning`, and use another source";

#[derive(Serialize, JsonSchema)]
pub struct JobReport {
    job: String,
    verdict: JobVerdict,
    /// Do not state these claims.
    unsupported_claims: Vec<UnsupportedClaim>,
    /// How many further unsupported claims did not fit in this result.
    claims_left_out: usize,
    /// How each search has ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    searches: Vec<SearchReport>,
    total_sources: u64,
    usable_sources: u64,
    /// How many of the usable sources have a `warning`. Read it before you rely on one.
    warned_sources: u64,
    /// The size limit of this result.
    max_chars: usize,
    /// If not all sources fit, give this to `status` as `offset` to get the rest.
    next_offset: Option<usize>,
    notice: String,
    /// Missing sources come first.
    sources: Vec<SourceReport>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Unsupported")]
struct UnsupportedClaim {
    name: String,
    /// The ids of its sources that have no usable document, or only a login or error page.
    missing: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct SearchReport {
    #[serde(flatten)]
    status: SearchStatus,
    /// Why it has failed or is unfinished. The service may have chosen some of the words.
    detail: Option<String>,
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
    /// Why it is missing or supports no claim, and what to do.
    next_action: Option<String>,
    /// A retry sends nothing before this time.
    not_before: Option<Timestamp>,
    /// When its document arrived.
    fetched_at: Option<Timestamp>,
    /// For a search's result, its query and its place among the results.
    #[serde(skip_serializing_if = "Option::is_none")]
    query: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rank: Option<u32>,
    untrusted: UntrustedText,
}

/// The fields whose text a server may have chosen.
#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "Said")]
struct UntrustedText {
    detail: Option<String>,
    final_url: Option<String>,
    title: Option<String>,
    warning: Option<String>,
    /// What the search service says of it. That is no evidence.
    #[serde(skip_serializing_if = "Option::is_none")]
    snippet: Option<String>,
    passages: Vec<Passage>,
}

impl JobReport {
    pub async fn of(job: &str, view: &JobView<'_>, offset: usize, max_chars: usize) -> Result<JobReport> {
        let passages_until = Instant::now() + MAX_PASSAGE_TIME;
        let status = JobStatus::of(view).await?;
        let (searches, mut items): (Vec<_>, _) =
            all_items(view).await?.into_iter().partition(|item| item.is_listing);
        let usable_searches = searches.iter().filter(|item| usable(item, view).is_some());
        let warned_searches = usable_searches.clone().filter(|item| !item.findings.warnings.is_empty());
        // What was never needed must not crowd out what was found.
        items.sort_by_key(|item| {
            (item.outcome.reason == Some(Reason::EnoughSources), usable(item, view).is_some())
        });
        let with_detail = |status: SearchStatus| {
            let mut pages =
                searches.iter().filter(|item| item.url.strip_prefix(SEARCH_SCHEME) == Some(&status.query));
            let failed = pages.find(|item| item.outcome.state != State::Success);
            let detail = failed
                .map(|item| item.detail.as_deref().map_or_else(|| next_action(item.outcome), clip_field));
            SearchReport {
                status: SearchStatus { query: clip(&status.query, MAX_NAME_CHARS), ..status },
                detail,
            }
        };
        let mut sources = Vec::new();
        for item in items.iter().skip(offset) {
            sources.push(SourceReport::of(item, view, Instant::now() < passages_until).await?);
        }
        let usable_sources = status.usable.saturating_sub(usable_searches.count() as u64);
        // Such a page is a document that its rules accept, so the verdict does not tell of it.
        let notice = match items.iter().filter(|item| is_substitute(item, view)).count() {
            0 => UNTRUSTED.to_owned(),
            count => format!(
                "Login or error pages make up {count} of the {usable_sources} usable sources. \
                 They support no claim, whatever the verdict is. {UNTRUSTED}"
            ),
        };
        let unsupported = status.claims.into_iter().filter(|claim| !claim.supported);
        let mut report = JobReport {
            job: job.to_owned(),
            verdict: status.verdict,
            unsupported_claims: unsupported
                .map(|claim| UnsupportedClaim { name: claim.name, missing: claim.missing })
                .collect(),
            claims_left_out: 0,
            searches: status.searches.into_iter().map(with_detail).collect(),
            total_sources: status.items.saturating_sub(searches.len() as u64),
            usable_sources,
            warned_sources: status.warnings.items.saturating_sub(warned_searches.count() as u64),
            max_chars,
            next_offset: None,
            notice,
            sources,
        };
        report.fit(offset);
        Ok(report)
    }

    /// Shrinks the report to `max_chars`. It narrows passages first, then leaves out the last sources, and then
    /// the searches' details.
    fn fit(&mut self, offset: usize) {
        // Claims get at most half of the room that the searches leave, so that every page has room for a source.
        let room = (self.max_chars - json_chars(&self.searches).min(self.max_chars / 2)) / 2;
        if json_chars(&self.unsupported_claims) > room {
            // The names of the claims matter more than the lists of their missing sources.
            for claim in &mut self.unsupported_claims {
                claim.missing.truncate(1);
            }
        }
        let total_claims = self.unsupported_claims.len();
        let mut used = 0;
        self.unsupported_claims.retain(|claim| {
            used += json_chars(claim) + ",".len();
            used <= room
        });
        self.claims_left_out = total_claims - self.unsupported_claims.len();

        let mut margin = MAX_MARGIN_BYTES;
        while json_chars(self) > self.max_chars {
            if margin > 0 {
                margin /= 2;
                for passage in self.sources.iter_mut().flat_map(|source| &mut source.untrusted.passages) {
                    passage.narrow(margin);
                }
            } else if self.sources.len() > 1 {
                self.sources.pop();
                self.next_offset = Some(offset + self.sources.len());
            } else if self.searches.iter_mut().rev().find_map(|search| search.detail.take()).is_none() {
                // One source always stays, or paging would make no progress.
                let Some(only) = self.sources.first_mut() else { return };
                if only.untrusted.passages.pop().is_none() {
                    only.untrusted = UntrustedText::default();
                    only.url = clip(&only.url, MIN_URL_CHARS);
                    return;
                }
            }
        }
    }
}

impl SourceReport {
    async fn of(item: &StoredItem, view: &JobView<'_>, has_time: bool) -> Result<SourceReport> {
        let outcome = item.outcome;
        let document = usable(item, view);
        // This detail speaks of a discovered link, which would mislead. `next_action` explains it instead.
        let detail = item.detail.as_ref().filter(|_| outcome.reason != Some(Reason::PrivateAddress));
        let untrusted = match document {
            Some(document) => UntrustedText::in_document(item, document, view, has_time).await?,
            None => UntrustedText::default(),
        };
        let result = item.meta.as_ref().and_then(|meta| serde_json::from_str::<ResultMeta>(meta.get()).ok());
        let snippet = result.as_ref().and_then(|result| result.snippet.as_deref()).map(clip_field);
        Ok(SourceReport {
            fetched_at: document.map(|document| Timestamp(document.head.fetched_at)),
            query: result.as_ref().map(|result| clip(&result.query, MAX_NAME_CHARS)),
            rank: result.map(|result| result.rank),
            id: item.id.clone(),
            url: clip_field(&item.url),
            required: item.required,
            usable: document.is_some(),
            state: outcome.state,
            reason: outcome.reason,
            next_action: match document {
                Some(_) => is_substitute(item, view).then(|| SUBSTITUTE_ACTION.to_owned()),
                None => Some(next_action(outcome)),
            },
            not_before: outcome.not_before.map(Timestamp),
            untrusted: UntrustedText {
                detail: detail.map(|detail| clip_field(detail)),
                snippet,
                ..untrusted
            },
        })
    }
}

impl UntrustedText {
    async fn in_document(
        item: &StoredItem,
        document: &StoredDocument,
        view: &JobView<'_>,
        has_time: bool,
    ) -> Result<UntrustedText> {
        let head = &document.head;
        let evidence = &item.findings.evidence;
        let is_read = has_time && document.bytes <= MAX_SEARCHED_BYTES;
        let read = if is_read { Document::of(item, document, view).await?.ok() } else { None };
        let passages = match read.as_ref() {
            Some(read) if evidence.is_empty() => vec![Passage::opening(read)],
            read => evidence.iter().take(MAX_PASSAGES).map(|found| Passage::around(found, read)).collect(),
        };
        let title = read.and_then(|read| read.title);
        Ok(UntrustedText {
            detail: None,
            snippet: None,
            final_url: head.final_url.as_deref().map(clip_field),
            title: head.title.clone().or(title).as_deref().map(clip_field),
            warning: (!item.findings.warnings.is_empty())
                .then(|| clip_field(&item.findings.warnings.join("; "))),
            passages,
        })
    }
}

/// A call has at most ten queries, each with at most ten pages.
async fn all_items(view: &JobView<'_>) -> Result<Vec<StoredItem>> {
    let all =
        ItemQuery::Page { after: Position::default(), states: Vec::new(), limit: 2 * MAX_SOURCES as u32 };
    Ok(view.store.items(all).await?.into_iter().filter(|item| !item.is_unlisted()).collect())
}

pub async fn sources_of(view: &JobView<'_>) -> Result<Vec<StoredItem>> {
    Ok(all_items(view).await?.into_iter().filter(|item| !item.is_listing).collect())
}

pub fn usable<'a>(item: &'a StoredItem, view: &JobView<'_>) -> Option<&'a StoredDocument> {
    item.document.as_ref().filter(|_| !view.is_too_stale(item))
}

/// Whether its document is usable, but is a login page, an error page or the like.
fn is_substitute(item: &StoredItem, view: &JobView<'_>) -> bool {
    usable(item, view).is_some() && !can_support(&item.findings.warnings)
}

/// Advice in terms of the tools, because a caller cannot use flags or commands.
fn next_action(outcome: Outcome) -> String {
    let why = match (outcome.state, outcome.reason) {
        (State::Success, _) => "the document is too old",
        (_, Some(Reason::PrivateAddress)) => "this server does not fetch that private or local address",
        (_, Some(Reason::EnoughSources)) => "its claims have enough sources",
        (_, Some(Reason::Deadline)) => "the deadline came first",
        _ => meaning(outcome),
    };
    let action = match outcome.state {
        State::Success => "`fetch` it again",
        _ if outcome.reason == Some(Reason::EnoughSources) => "nothing is needed",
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

pub fn clip_field(text: &str) -> String {
    clip(text, MAX_FIELD_CHARS)
}

pub fn json_chars(value: &impl Serialize) -> usize {
    serde_json::to_string(value).map_or(0, |json| json.chars().count())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::search::SearchOutcome;

    #[test]
    fn the_smallest_report_has_room_for_ten_failed_searches_and_a_source() {
        let query = "q".repeat(MAX_NAME_CHARS);
        let search = |_| SearchReport {
            status: SearchStatus { query: query.clone(), outcome: SearchOutcome::Failed, results: 0 },
            detail: Some("d".repeat(MAX_FIELD_CHARS)),
        };
        let claim = |_| UnsupportedClaim { name: query.repeat(2), missing: Vec::new() };
        let source = SourceReport {
            id: "lamp".to_owned(),
            url: "https://a.test/".to_owned(),
            required: false,
            usable: true,
            state: State::Success,
            reason: None,
            next_action: None,
            not_before: None,
            fetched_at: None,
            query: Some(query.clone()),
            rank: Some(1),
            untrusted: UntrustedText { title: Some("Lamp".to_owned()), ..UntrustedText::default() },
        };
        let mut report = JobReport {
            job: "job-1".to_owned(),
            verdict: JobVerdict::Insufficient,
            unsupported_claims: (0..10).map(claim).collect(),
            claims_left_out: 0,
            searches: (0..10).map(search).collect(),
            total_sources: 1,
            usable_sources: 1,
            warned_sources: 0,
            max_chars: 4000,
            next_offset: None,
            notice: UNTRUSTED.to_owned(),
            sources: vec![source],
        };

        report.fit(0);

        assert!(json_chars(&report) <= 4000, "{}", json_chars(&report));
        assert_eq!((report.searches.len(), report.sources[0].untrusted.title.as_deref()), (10, Some("Lamp")));
    }
}
