//! The validators and classifiers that a user of the library adds. [`Response`] and [`Class`] are public.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use forbear_core::Reason;

/// A response, as a validator or a classifier sees it. Credentials in its URL and headers are masked.
pub struct Response<'a> {
    pub(crate) url: &'a str,
    pub(crate) status: u16,
    pub(crate) headers: &'a BTreeMap<String, String>,
    pub(crate) body: &'a [u8],
}

impl Response<'_> {
    /// The URL that answered, which differs from the item's after a redirect.
    pub fn url(&self) -> &str {
        self.url
    }

    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// A header, by its name in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(&name.to_ascii_lowercase()).map(String::as_str)
    }

    /// The decompressed body: all of it for a validator, and up to its first 16 KiB for a classifier.
    pub fn body(&self) -> &[u8] {
        self.body
    }
}

impl fmt::Debug for Response<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("url", &self.url)
            .field("status", &self.status)
            .finish_non_exhaustive()
    }
}

/// How a [classifier](crate::Job::classifier) wants a response to be treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Class {
    /// Keep the body and validate it, even if it looks like an error. This has no effect unless the
    /// status is 2xx, since no other body is kept.
    Accept,
    /// Too many requests: slow the whole scope down, hold it for at least this long, and try again.
    Throttle(Option<Duration>),
    /// The failure is temporary: try again, as after a `server_error`.
    Transient,
    /// The same request would get the same answer: end the item as `permanent` (`not_retryable`).
    Permanent,
}

type ValidatorFn = dyn Fn(&Response<'_>) -> Result<(), String> + Send + Sync;
type ClassifierFn = dyn Fn(&Response<'_>) -> Option<Class> + Send + Sync;

/// The user's named validators and classifiers, each in the order in which they were added.
#[derive(Clone, Default)]
pub struct Hooks {
    pub validators: Vec<(String, Arc<ValidatorFn>)>,
    pub classifiers: Vec<Arc<ClassifierFn>>,
}

impl Hooks {
    pub fn has_validators(&self) -> bool {
        !self.validators.is_empty()
    }

    /// Fails with the first rejection. A validator that panics fails only this response.
    pub fn validate(&self, response: &Response<'_>) -> Result<(), (Reason, String)> {
        self.validators.iter().try_for_each(|(name, validate)| {
            match catch_unwind(AssertUnwindSafe(|| validate(response))) {
                Ok(result) => result.map_err(|detail| (Reason::RejectedContent, detail)),
                Err(_) => Err((Reason::InternalError, format!("the validator `{name}` panicked"))),
            }
        })
    }

    /// Gives the answer of the first classifier that has one.
    pub fn classify(&self, response: &Response<'_>) -> Option<Class> {
        let is_possible = |class: &Class| *class != Class::Accept || (200..300).contains(&response.status);
        self.classifiers.iter().find_map(|classify| classify(response).filter(is_possible))
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks").finish_non_exhaustive()
    }
}
