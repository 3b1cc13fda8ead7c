//! A whole body in, a verdict for each item out.

use std::cell::OnceCell;
use std::io::{self, Read};

use forbear_content::{BodySource, Evidence, Fault, Rules, Validation};
use forbear_core::Reason;

use crate::discover::Discoverer;
use crate::model::body::Chunks;
use crate::model::hooks::{Hooks, Response};
use crate::model::redact::Secrets;
use crate::model::{
    Discoveries, Findings, ItemResult, Provenance, ResponseHead, ResponseId, Role, WaitingItem,
};
use crate::pdf;

/// The type of a page as a browser gives it back, whatever its `<meta>` still says.
pub const RENDERED: &str = "text/html; charset=utf-8";

const QUICK_BYTES: u64 = 32 * 1024;

type Ruling = Result<Findings, (Reason, String)>;

/// The items that wait for one response.
#[derive(Clone, Debug)]
pub struct Validator {
    /// What was asked for, before any redirect.
    pub url: String,
    pub items: Vec<WaitingItem>,
    /// The rules that settings add to each item's own.
    pub shared: Rules,
    pub secrets: Secrets,
    pub scout: Discoverer,
}

/// A body that is before the jury.
struct Exhibit<'a> {
    head: &'a ResponseHead,
    len: u64,
    chunks: &'a Chunks,
    pdf_text: OnceCell<Result<String, String>>,
}

impl Validator {
    /// The verdicts, if nothing calls for reading the body.
    pub fn at_a_glance(&self, head: &ResponseHead, len: u64) -> Option<Vec<ItemResult>> {
        let mut rules = self.items.iter().map(|item| &item.rules).chain([&self.shared]);
        let must_read = !self.scout.settings.hooks().validators.is_empty()
            || self.items.iter().any(|item| self.scout.must_read(item.provenance))
            || rules.any(|rules| forbear_content::needs_validation(head.content_type.as_deref(), len, rules));
        (!must_read).then(|| self.items.iter().map(|item| verdict(item, Ok(Findings::default()))).collect())
    }

    /// Whether judging costs less than handing the body to another thread would.
    pub fn is_quick(&self, len: u64) -> bool {
        let is_plain = |item: &WaitingItem| item.rules.is_empty() && !self.scout.must_read(item.provenance);
        len <= QUICK_BYTES
            && self.shared.is_empty()
            && self.scout.settings.hooks().validators.is_empty()
            && matches!(&self.items[..], [item] if is_plain(item))
    }

    /// Takes time in proportion to the body, so it belongs off the I/O threads.
    ///
    /// `earlier` has the bodies of the items' earlier documents.
    pub fn deliberate(
        &self,
        head: &ResponseHead,
        len: u64,
        chunks: &Chunks,
        earlier: &[(ResponseId, Chunks)],
    ) -> io::Result<Vec<ItemResult>> {
        let exhibit = Exhibit { head, len, chunks, pdf_text: OnceCell::new() };
        let judge = |item: &WaitingItem| {
            // Evidence is asked of the pages that a sitemap lists, not of the sitemap.
            let rules = if item.provenance.role == Role::Sitemap {
                Rules::default()
            } else {
                self.shared.and(&item.rules)
            };
            let judgement = exhibit.judge(&self.url, &rules)?;
            let (Validation::Accepted { needs_javascript, .. }
            | Validation::Rejected { needs_javascript, .. }) = judgement;
            let (ruling, finds) =
                self.explore(&exhibit, item.provenance, self.ruling(&exhibit, item, judgement)?)?;
            let fallback = item.earlier.as_ref().filter(|_| ruling.is_err()).and_then(|document| {
                let (_, chunks) = earlier.iter().find(|(id, _)| *id == document.id)?;
                let exhibit =
                    Exhibit { head: &document.head, len: document.bytes, chunks, pdf_text: OnceCell::new() };
                Some(
                    exhibit
                        .judge(&self.url, &rules)
                        .and_then(|judgement| self.ruling(&exhibit, item, judgement)),
                )
            });
            Ok(ItemResult {
                earlier: fallback.transpose()?.and_then(Result::ok),
                discoveries: finds,
                needs_javascript,
                ..verdict(item, ruling)
            })
        };
        self.items.iter().map(judge).collect()
    }

    fn explore(
        &self,
        exhibit: &Exhibit<'_>,
        lead: Provenance,
        ruling: Ruling,
    ) -> io::Result<(Ruling, Discoveries)> {
        let is_refusal = matches!(ruling, Err((Reason::AccessPolicy, _)));
        if is_refusal || !self.scout.must_read(lead) {
            return Ok((ruling, Discoveries::default()));
        }
        let Exhibit { head, len, chunks, .. } = exhibit;
        let explored = with_source(head, *len, chunks, |source| {
            self.scout.discover(source, lead, head.is_public, ruling.is_ok())
        })?;
        Ok(match explored {
            Ok(finds) => (ruling, finds),
            Err((reason, why)) => (Err((reason, self.secrets.mask(&why))), Discoveries::default()),
        })
    }

    /// Whether each item asks for something, so that a page that is loading can be waited for.
    pub fn awaits_evidence(&self) -> bool {
        self.rules().all(|rules| !Rules { reject: Vec::new(), ..rules }.is_empty())
    }

    pub fn is_satisfied_by(&self, html: &str) -> bool {
        let (url, open) = (&self.url, || Box::new(html.as_bytes()) as Box<dyn Read>);
        let source = BodySource {
            content_type: Some(RENDERED),
            url,
            requested_url: url,
            len: html.len() as u64,
            open: &open,
        };
        self.rules().all(|rules| {
            matches!(forbear_content::validate(&source, &rules), Ok(Validation::Accepted { .. }))
        })
    }

    fn rules(&self) -> impl Iterator<Item = Rules> {
        self.items.iter().map(|item| self.shared.and(&item.rules))
    }

    fn ruling(&self, exhibit: &Exhibit<'_>, item: &WaitingItem, judgement: Validation) -> io::Result<Ruling> {
        let mask = |text: &str| self.secrets.mask(text);
        if matches!(judgement, Validation::Accepted { .. })
            && item.provenance.role != Role::Sitemap
            && let Err((reason, detail)) = exhibit.validate(self.scout.settings.hooks())?
        {
            return Ok(Err((reason, mask(&detail))));
        }
        Ok(match judgement {
            Validation::Accepted { evidence, warnings, .. } => Ok(Findings {
                evidence: evidence
                    .iter()
                    .map(|found| Evidence { rule: mask(&found.rule), excerpt: mask(&found.excerpt) })
                    .collect(),
                warnings: warnings.iter().map(|warning| mask(warning)).collect(),
            }),
            Validation::Rejected { fault, detail, .. } => Err((reason(fault), mask(&detail))),
        })
    }
}

impl Exhibit<'_> {
    fn judge(&self, requested_url: &str, rules: &Rules) -> io::Result<Validation> {
        let (content_type, url) = (self.head.content_type.as_deref(), self.head.base());
        let open = || Box::new(self.chunks.reader()) as Box<dyn Read>;
        let source = BodySource { content_type, url, requested_url, len: self.len, open: &open };
        if rules.is_empty() || !forbear_content::is_pdf(&source)? {
            return forbear_content::validate(&source, rules);
        }
        match self.pdf_text()? {
            Ok(text) => {
                let open = || Box::new(text.as_bytes()) as Box<dyn Read>;
                let (content_type, len) = (Some(forbear_content::MARKDOWN), text.len() as u64);
                forbear_content::validate(
                    &BodySource { content_type, url, requested_url, len, open: &open },
                    rules,
                )
            }
            Err(why) => Ok(Validation::Rejected {
                fault: Fault::ExpectedContentMissing,
                detail: format!("no rule can be applied: {why}"),
                needs_javascript: false,
            }),
        }
    }

    fn validate(&self, hooks: &Hooks) -> io::Result<Result<(), (Reason, String)>> {
        if hooks.validators.is_empty() {
            return Ok(Ok(()));
        }
        let (ResponseHead { status, headers, .. }, mut body) = (self.head, Vec::new());
        self.chunks.reader().read_to_end(&mut body)?;
        Ok(hooks.validate(&Response { url: self.head.base(), status: *status, headers, body: &body }))
    }

    fn pdf_text(&self) -> io::Result<&Result<String, String>> {
        match self.pdf_text.get() {
            Some(text) => Ok(text),
            None => pdf::text(self.chunks).map(|text| self.pdf_text.get_or_init(|| text)),
        }
    }
}

/// Lends a stored body to the content crate.
pub fn with_source<T>(
    head: &ResponseHead,
    len: u64,
    chunks: &Chunks,
    read: impl FnOnce(&BodySource<'_>) -> T,
) -> T {
    let (open, url) = (|| Box::new(chunks.reader()) as Box<dyn Read>, head.base());
    read(&BodySource {
        content_type: head.content_type.as_deref(),
        url,
        requested_url: url,
        len,
        open: &open,
    })
}

fn verdict(item: &WaitingItem, result: Ruling) -> ItemResult {
    let (earlier, finds, needs_javascript) = Default::default();
    ItemResult {
        item: item.item,
        fingerprint: item.fingerprint,
        result,
        earlier,
        discoveries: finds,
        needs_javascript,
    }
}

fn reason(fault: Fault) -> Reason {
    match fault {
        Fault::ExpectedContentMissing => Reason::ExpectedContentMissing,
        Fault::RejectedContent => Reason::RejectedContent,
        Fault::InvalidJson => Reason::InvalidJson,
        Fault::InvalidShape => Reason::InvalidShape,
        Fault::Challenge => Reason::AccessPolicy,
        Fault::TooLarge => Reason::TooLarge,
    }
}
