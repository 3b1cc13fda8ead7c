//! A caller's own judgement of responses. [`Response`] and [`Class`] are public.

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
    /// The URL that answered, which after a redirect is not the item's.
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

/// What a [classifier](crate::Job::classifier) makes of a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Class {
    /// Keep the body and judge it, whatever it seems to complain of. Only a response with a 2xx status
    /// has its body kept, so of any other this says nothing.
    Accept,
    /// Too many requests: slow the whole scope down, hold it for at least this long, and try again.
    Throttle(Option<Duration>),
    /// A failure that may pass: try again, as after a `server_error`.
    Transient,
    /// The same request would get the same answer: end the item as `permanent` (`not_retryable`).
    Permanent,
}

type ValidatorFn = dyn Fn(&Response<'_>) -> Result<(), String> + Send + Sync;
type ClassifierFn = dyn Fn(&Response<'_>) -> Option<Class> + Send + Sync;

#[derive(Clone, Default)]
pub struct Hooks {
    pub validators: Vec<(String, Arc<ValidatorFn>)>,
    pub classifiers: Vec<Arc<ClassifierFn>>,
}

impl Hooks {
    pub fn validate(&self, response: &Response<'_>) -> Result<(), (Reason, String)> {
        self.validators.iter().try_for_each(|(name, validate)| {
            match catch_unwind(AssertUnwindSafe(|| validate(response))) {
                Ok(ruling) => ruling.map_err(|detail| (Reason::RejectedContent, detail)),
                Err(_) => Err((Reason::InternalError, format!("the validator `{name}` panicked"))),
            }
        })
    }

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
