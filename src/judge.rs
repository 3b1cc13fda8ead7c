//! A whole body in, a verdict for each item out.

use std::io::{self, Read};

use forbear_content::{Evidence, Fault, Judgement, Rules, Source};
use forbear_core::Reason;

use crate::body::Chunks;
use crate::policy::redact::Secrets;
use crate::store::{Head, Verdict, Wanted};

/// The items that wait for one response.
#[derive(Debug)]
pub struct Jury {
    pub items: Vec<Wanted>,
    /// The rules that settings add to each item's own.
    pub shared: Rules,
    pub secrets: Secrets,
}

impl Jury {
    /// The verdicts, if no rule calls for reading the body.
    pub fn at_a_glance(&self, head: &Head) -> Option<Vec<Verdict>> {
        let mut rules = self.items.iter().map(|item| &item.rules).chain([&self.shared]);
        let must_read =
            rules.any(|rules| forbear_content::needs_judging(head.content_type.as_deref(), u64::MAX, rules));
        (!must_read).then(|| self.items.iter().map(|item| verdict(item, Ok(Vec::new()))).collect())
    }

    /// Takes time in proportion to the body, so it belongs off the I/O threads.
    pub fn deliberate(&self, head: &Head, len: u64, chunks: &Chunks) -> io::Result<Vec<Verdict>> {
        let judge = |item: &Wanted| {
            let rules = self.shared.and(&item.rules);
            let result = match with_source(head, len, chunks, |source| {
                forbear_content::judge(source, &rules)
            })? {
                Judgement::Accepted { evidence, .. } => {
                    Ok(evidence.into_iter().map(|found| self.masked(found)).collect())
                }
                Judgement::Rejected { fault, detail, .. } => Err((reason(fault), self.secrets.mask(&detail))),
            };
            Ok(verdict(item, result))
        };
        self.items.iter().map(judge).collect()
    }

    fn masked(&self, Evidence { rule, excerpt }: Evidence) -> Evidence {
        Evidence { rule: self.secrets.mask(&rule), excerpt: self.secrets.mask(&excerpt) }
    }
}

/// Lends a stored body to the content crate.
pub fn with_source<T>(head: &Head, len: u64, chunks: &Chunks, read: impl FnOnce(&Source<'_>) -> T) -> T {
    let open = || Box::new(chunks.reader()) as Box<dyn Read>;
    read(&Source {
        content_type: head.content_type.as_deref(),
        url: &head.final_url,
        requested_url: &head.final_url,
        len,
        open: &open,
    })
}

fn verdict(item: &Wanted, result: Result<Vec<Evidence>, (Reason, String)>) -> Verdict {
    Verdict { item: item.item, fingerprint: item.fingerprint, result }
}

fn reason(fault: Fault) -> Reason {
    match fault {
        Fault::ExpectedContentMissing | Fault::RejectedContent | Fault::InvalidShape => {
            Reason::ExpectedContentMissing
        }
        Fault::InvalidJson => Reason::InvalidJson,
        Fault::Challenge => Reason::AccessPolicy,
        Fault::TooLarge => Reason::TooLarge,
    }
}
