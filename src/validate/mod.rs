//! Applies each item's rules to a whole body, and finds the items that the body leads to.

mod api_error;
pub mod batch;
mod body;
mod sitemap;

use std::borrow::Cow;
use std::io::{self, Read};

use forbear_content::{BodySource, Evidence, Rules, Selection, Validation, ValidationFault};
use forbear_core::Reason;

use self::api_error::ApiError;
use self::body::BodyUnderTest;
pub use self::body::with_source;
use crate::discover::children::PageObjects;
use crate::discover::{Discoverer, search};
use crate::model::body::Chunks;
use crate::model::redact::Secrets;
use crate::model::search::SearchRequest;
use crate::model::text::clip;
use crate::model::{
    Failed, Findings, ItemResult, NextPage, ResponseHead, ResponseId, Role, SITEMAP_WARNING, WaitingItem,
};

/// The type of a page as a browser gives it back, whatever its `<meta>` still says.
pub const RENDERED: &str = "text/html; charset=utf-8";

/// Enough of a server's error to act on.
const MAX_ERROR_CHARS: usize = 400;

/// What an accepted body holds, or why it was rejected.
type Acceptance = Result<Findings, (Reason, String)>;

/// Validates one response for all the items that wait for it.
#[derive(Clone, Debug)]
pub struct Validator {
    /// The URL that was asked for, before any redirect.
    pub url: String,
    pub items: Vec<WaitingItem>,
    /// The rules that the settings add to each item's own.
    pub shared: Rules,
    pub selection: Selection,
    pub secrets: Secrets,
    pub discoverer: Discoverer,
}

impl Validator {
    /// The results, if nothing calls for reading the body.
    pub fn without_reading(&self, head: &ResponseHead, len: u64) -> Option<Vec<ItemResult>> {
        let mut rules = self.items.iter().map(|item| &item.rules).chain([&self.shared]);
        let must_read = self.discoverer.settings.hooks().has_validators()
            || self.is_batch()
            || !self.selection.is_empty()
            || sitemap::may_be_sitemap(head.content_type.as_deref())
            || self.is_api_reply(head)
            || self.items.iter().any(|item| self.discoverer_for(item).must_read(item.provenance))
            || rules.any(|rules| forbear_content::needs_validation(head.content_type.as_deref(), len, rules));
        (!must_read)
            .then(|| self.items.iter().map(|item| ItemResult::new(item, Ok(Findings::default()))).collect())
    }

    /// Items that share a request may have come from different lists.
    fn discoverer_for(&self, item: &WaitingItem) -> Cow<'_, Discoverer> {
        match item.provenance.role {
            Role::Page | Role::Child | Role::Increment => {
                Cow::Owned(Discoverer { ancestry: item.ancestry.clone(), ..self.discoverer.clone() })
            }
            _ => Cow::Borrowed(&self.discoverer),
        }
    }

    fn is_batch(&self) -> bool {
        self.discoverer.request.is_batch
    }

    /// Takes time in proportion to the body. `earlier` has the bodies of the items' earlier documents.
    pub fn validate(
        &self,
        head: &ResponseHead,
        len: u64,
        chunks: &Chunks,
        earlier: &[(ResponseId, Chunks)],
    ) -> io::Result<Vec<ItemResult>> {
        if let Some(search) = &self.discoverer.request.search {
            return Ok(self.items.iter().map(|item| self.read_search(item, search, head, chunks)).collect());
        }
        let relabelled = self.is_batch().then(|| batch::relabelled(head, chunks)).transpose()?;
        let fault = relabelled.as_ref().map_or(Ok(None), |head| batch::fault(head, len, chunks))?;
        let body = BodyUnderTest::new(relabelled.as_ref().unwrap_or(head), len, chunks);
        let validate = |item| {
            let mut result = self.validate_item(item, &body, earlier)?;
            match fault.clone() {
                Some((Reason::ApiError, _)) if result.result.as_ref().is_ok_and(asks_for_error) => {}
                Some((reason, detail)) => result.result = Err((reason, self.quote(&detail))),
                None => {}
            }
            Ok(result)
        };
        self.items.iter().map(validate).collect()
    }

    /// No rule applies to a search, because a snippet is no evidence.
    fn read_search(
        &self,
        item: &WaitingItem,
        request: &SearchRequest,
        head: &ResponseHead,
        chunks: &Chunks,
    ) -> ItemResult {
        let page = match serde_json::from_reader(io::BufReader::new(chunks.reader())) {
            Ok(page) => page,
            Err(error) => return ItemResult::new(item, Err((Reason::InvalidJson, error.to_string()))),
        };
        let mut discoveries = search::results(request, page, head, &self.discoverer.settings);
        let findings =
            Findings { warnings: Vec::from_iter(discoveries.warning.take()), ..Findings::default() };
        ItemResult { discoveries, ..ItemResult::new(item, Ok(findings)) }
    }

    fn validate_item(
        &self,
        item: &WaitingItem,
        body: &BodyUnderTest<'_>,
        earlier: &[(ResponseId, Chunks)],
    ) -> io::Result<ItemResult> {
        let (mut result, discoverer) = (self.apply_rules(item, body)?, self.discoverer_for(item));
        if item.provenance.role == Role::Input && body.with_source(sitemap::is_sitemap) {
            match &mut result.result {
                Ok(findings) => findings.warnings.push(SITEMAP_WARNING.to_owned()),
                Err((_, detail)) => *detail += &format!("; {SITEMAP_WARNING}"),
            }
        }
        let is_refusal = matches!(result.result, Err((Reason::AccessPolicy | Reason::ApiError, _)));
        if !is_refusal && discoverer.must_read(item.provenance) {
            let is_accepted = result.result.is_ok();
            match body
                .with_source(|source| discoverer.discover(source, item.provenance, body.head, is_accepted))?
            {
                Ok(discoveries) => result.discoveries = discoveries,
                Err((reason, why)) => result.result = Err((reason, self.secrets.mask(&why))),
            }
        }
        if let Ok(findings) = &mut result.result {
            match body.with_source(|source| discoverer.read_objects(source, item.provenance))? {
                Ok(PageObjects { children, highest, warnings }) => {
                    (result.discoveries.children, result.discoveries.keeps_children) =
                        (children, highest.is_some());
                    findings.highest = highest;
                    findings.warnings.extend(warnings);
                }
                Err((reason, why)) => result = ItemResult::new(item, Err((reason, self.secrets.mask(&why)))),
            }
        }
        if let NextPage::Missing(_, Failed { detail: Some(why), .. }) = &mut result.discoveries.next_page {
            *why = self.secrets.mask(why);
        }
        if let Ok(findings) = &mut result.result {
            let unfollowed =
                body.with_source(|source| discoverer.unfollowed(source, body.head, item.provenance))?;
            findings
                .warnings
                .extend(result.discoveries.warning.take().or(unfollowed).map(|why| self.secrets.mask(&why)));
        }
        // An item keeps its earlier document if the rules reject the new body and still accept that one.
        if result.result.is_err()
            && let Some(document) = &item.earlier
            && let Some((_, chunks)) = earlier.iter().find(|(id, _)| *id == document.id)
        {
            let body = BodyUnderTest::new(&document.head, document.bytes, chunks);
            result.earlier = self.apply_rules(item, &body)?.result.ok();
        }
        Ok(result)
    }

    fn apply_rules(&self, item: &WaitingItem, body: &BodyUnderTest<'_>) -> io::Result<ItemResult> {
        // Evidence is asked of the pages that a sitemap lists, and not of the sitemap.
        let is_sitemap = item.provenance.role == Role::Sitemap;
        let rules = if is_sitemap { Rules::default() } else { self.shared.and(&item.rules) };
        let validation = body.validate(&self.url, &rules)?;
        let (Validation::Accepted { needs_javascript, .. } | Validation::Rejected { needs_javascript, .. }) =
            validation;
        let mut acceptance = self.masked(validation);
        if let Some(error) = self.api_error(body)?
            && !body.is_accepted_by(self.discoverer.settings.hooks())?
        {
            acceptance = self.with_api_error(acceptance, error);
        }
        if acceptance.is_ok()
            && !is_sitemap
            && let Err((reason, detail)) = body.run_hooks(self.discoverer.settings.hooks())?
        {
            acceptance = Err((reason, self.secrets.mask(&detail)));
        }
        if let Some(findings) = acceptance.as_mut().ok().filter(|_| !is_sitemap) {
            // A login page may name what was expected, and must not support a claim for that.
            if !item.claims.is_empty() && !findings.evidence.is_empty() {
                findings.warnings.extend(body.with_request(&self.url, forbear_content::substitute_warning)?);
            }
            findings.warnings.extend(body.with_source(|source| self.selection.warnings(source))?);
        }
        Ok(ItemResult { needs_javascript, ..ItemResult::new(item, acceptance) })
    }

    fn is_api_reply(&self, head: &ResponseHead) -> bool {
        let label = forbear_content::media_type(head.content_type.as_deref());
        label.is_some_and(|label| label.ends_with("json")) || self.is_graphql()
    }

    fn is_graphql(&self) -> bool {
        api_error::is_graphql_request(&self.discoverer.request)
    }

    fn api_error(&self, body: &BodyUnderTest<'_>) -> io::Result<Option<ApiError>> {
        body.with_source(|source| {
            let mut bytes = Vec::new();
            if source.len > api_error::MAX_BYTES || !self.is_api_reply(body.head) {
                return Ok(None);
            }
            (source.open)().read_to_end(&mut bytes)?;
            Ok(api_error::find(&bytes, self.is_graphql()))
        })
    }

    fn quote(&self, words: &str) -> String {
        clip(&self.secrets.mask_message(words), MAX_ERROR_CHARS)
    }

    fn with_api_error(&self, acceptance: Acceptance, error: ApiError) -> Acceptance {
        let (said, has_failed) = match &error {
            ApiError::Failed(words) => (format!("the body reports an error: {}", self.quote(words)), true),
            ApiError::Partial(words) => {
                (format!("the body reports that it may be incomplete: {}", self.quote(words)), false)
            }
        };
        match acceptance {
            Ok(findings) if has_failed && !asks_for_error(&findings) => Err((Reason::ApiError, said)),
            Ok(mut findings) => {
                findings.warnings.push(said);
                Ok(findings)
            }
            Err((reason, detail)) => Err((reason, format!("{detail}; {said}"))),
        }
    }

    fn masked(&self, validation: Validation) -> Acceptance {
        let mask = |text: &String| self.secrets.mask(text);
        match validation {
            Validation::Accepted { evidence, fields, warnings, .. } => Ok(Findings {
                // Like the body that they come from, the values are kept as they arrived.
                fields,
                highest: None,
                evidence: evidence
                    .iter()
                    .map(|found| Evidence { rule: mask(&found.rule), excerpt: mask(&found.excerpt) })
                    .collect(),
                warnings: warnings.iter().map(mask).collect(),
            }),
            Validation::Rejected { fault, detail, .. } => Err((reason(fault), mask(&detail))),
        }
    }

    /// Whether a page in the browser already meets every item's rules.
    pub fn accepts(&self, html: &str) -> bool {
        let (url, open) = (&self.url, || Box::new(html.as_bytes()) as Box<dyn Read>);
        let source = BodySource {
            content_type: Some(RENDERED),
            url,
            requested_url: url,
            len: html.len() as u64,
            open: &open,
        };
        self.items.iter().all(|item| {
            let validation = forbear_content::validate(&source, &self.shared.and(&item.rules));
            matches!(validation, Ok(Validation::Accepted { .. }))
        })
    }
}

/// A rule that asks for the error is how a user says that such a body is wanted.
fn asks_for_error(findings: &Findings) -> bool {
    findings.evidence.iter().any(|found| found.rule.contains("error"))
}

fn reason(fault: ValidationFault) -> Reason {
    match fault {
        ValidationFault::ExpectedContentMissing => Reason::ExpectedContentMissing,
        ValidationFault::RejectedContent => Reason::RejectedContent,
        ValidationFault::InvalidJson => Reason::InvalidJson,
        ValidationFault::InvalidShape => Reason::InvalidShape,
        ValidationFault::Challenge => Reason::AccessPolicy,
        ValidationFault::TooLarge => Reason::TooLarge,
    }
}
