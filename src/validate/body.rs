//! Lends a compressed body to the code that reads it: the content crate, the PDF reader and custom validators.

use std::cell::OnceCell;
use std::io::{self, Read};

use forbear_common::digest;
use forbear_content::{BodySource, Evidence, Rules, Validation, ValidationFault};
use forbear_core::Reason;
use forbear_core::signal::BODY_START_BYTES;

use crate::model::ResponseHead;
use crate::model::body::Chunks;
use crate::model::hooks::{Class, Hooks, Response};
use crate::pdf;

pub struct BodyUnderTest<'a> {
    pub head: &'a ResponseHead,
    len: u64,
    chunks: &'a Chunks,
    /// Reading a PDF starts a process, so its text is kept for the other items.
    pdf_text: OnceCell<Result<String, String>>,
}

impl<'a> BodyUnderTest<'a> {
    pub fn new(head: &'a ResponseHead, len: u64, chunks: &'a Chunks) -> BodyUnderTest<'a> {
        BodyUnderTest { head, len, chunks, pdf_text: OnceCell::new() }
    }

    pub fn with_source<T>(&self, read: impl FnOnce(&BodySource<'_>) -> T) -> T {
        with_source(self.head, self.len, self.chunks, read)
    }

    /// The same, with the URL that was asked for before any redirect.
    pub fn with_request<T>(&self, requested_url: &str, read: impl FnOnce(&BodySource<'_>) -> T) -> T {
        self.with_source(|source| {
            let open = || (source.open)() as Box<dyn Read>;
            let BodySource { content_type, url, len, .. } = *source;
            read(&BodySource { content_type, url, requested_url, len, open: &open })
        })
    }

    pub fn validate(&self, requested_url: &str, rules: &Rules) -> io::Result<Validation> {
        if rules.expect_sha256.is_empty() {
            return self.validate_content(requested_url, rules);
        }
        let actual = digest::hex(&self.chunks.sha256()?);
        if let Some(expected) = rules.expect_sha256.iter().find(|expected| **expected != actual) {
            let detail = format!("the body's SHA-256 is {actual}, and not {expected}");
            return Ok(Validation::Rejected {
                fault: ValidationFault::ExpectedContentMissing,
                detail,
                needs_javascript: false,
            });
        }
        let mut validation =
            self.validate_content(requested_url, &Rules { expect_sha256: Vec::new(), ..rules.clone() })?;
        if let Validation::Accepted { evidence, warnings, .. } = &mut validation {
            evidence.push(Evidence { rule: format!("expect_sha256: {actual}"), excerpt: actual });
            // These are the very bytes that were wanted, whatever they look like.
            warnings.clear();
        }
        Ok(validation)
    }

    /// Applies rules to the body, or to its text if it is a PDF.
    fn validate_content(&self, requested_url: &str, rules: &Rules) -> io::Result<Validation> {
        self.with_request(requested_url, |source| {
            if rules.is_empty() || !forbear_content::is_pdf(source)? {
                return forbear_content::validate(source, rules);
            }
            match self.pdf_text()? {
                Ok(text) => {
                    let open = || Box::new(text.as_bytes()) as Box<dyn Read>;
                    let (content_type, len) = (Some(forbear_content::MARKDOWN), text.len() as u64);
                    forbear_content::validate(
                        &BodySource { content_type, url: source.url, requested_url, len, open: &open },
                        rules,
                    )
                }
                Err(why) => Ok(Validation::Rejected {
                    fault: ValidationFault::ExpectedContentMissing,
                    detail: format!("no rule can be applied: {why}"),
                    needs_javascript: false,
                }),
            }
        })
    }

    /// Runs a library caller's validators.
    pub fn run_hooks(&self, hooks: &Hooks) -> io::Result<Result<(), (Reason, String)>> {
        if !hooks.has_validators() {
            return Ok(Ok(()));
        }
        let (ResponseHead { status, headers, .. }, mut body) = (self.head, Vec::new());
        self.chunks.reader().read_to_end(&mut body)?;
        Ok(hooks.validate(&Response { url: self.head.base(), status: *status, headers, body: &body }))
    }

    /// Whether a library caller's classifier wants the body kept, even if it looks like an error.
    pub fn is_accepted_by(&self, hooks: &Hooks) -> io::Result<bool> {
        let (ResponseHead { status, headers, .. }, mut body) = (self.head, Vec::new());
        self.chunks.reader().take(BODY_START_BYTES as u64).read_to_end(&mut body)?;
        let response = Response { url: self.head.base(), status: *status, headers, body: &body };
        Ok(hooks.classify(&response) == Some(Class::Accept))
    }

    fn pdf_text(&self) -> io::Result<&Result<String, String>> {
        match self.pdf_text.get() {
            Some(text) => Ok(text),
            None => pdf::text(self.chunks).map(|text| self.pdf_text.get_or_init(|| text)),
        }
    }
}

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
