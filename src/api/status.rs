//! The status of a whole job: its verdict, its counts and its claims.

use std::fmt;

use forbear_core::State;
use serde::Serialize;

use crate::output::status;

/// The status of a job. It serializes as `forbear status --json` prints it.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Status(pub(super) status::JobStatus);

/// Whether a job has what it was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// Every item has a usable document.
    Complete,
    /// Only optional items are missing.
    Partial,
    /// A required item is missing, an input was not read to its end, a claim lacks its `min_sources`, or the job
    /// has no items. Do not base an answer on it.
    Insufficient,
}

/// A statement that depends on some items, its sources. See [`Item::claim`](crate::Item::claim).
#[derive(Clone, Copy, Debug)]
pub struct Claim<'a>(&'a status::ClaimStatus);

impl Status {
    /// Whether the job has what it was asked for.
    pub fn verdict(&self) -> Verdict {
        match self.0.verdict {
            status::JobVerdict::Complete => Verdict::Complete,
            status::JobVerdict::Partial => Verdict::Partial,
            status::JobVerdict::Insufficient => Verdict::Insufficient,
        }
    }

    /// How many items the job has.
    pub fn items(&self) -> u64 {
        self.0.items
    }

    /// How many of them have a usable document.
    pub fn usable(&self) -> u64 {
        self.0.usable
    }

    /// How many of them are in this state.
    pub fn count(&self, state: State) -> u64 {
        self.0.counts.get(&state).copied().unwrap_or(0)
    }

    /// How many requests all of the job's runs have sent.
    pub fn requests(&self) -> u64 {
        self.0.requests
    }

    /// How many of the usable items were accepted with a warning, which their records have.
    pub fn warned(&self) -> u64 {
        self.0.warnings.items
    }

    /// For each setting that had no effect, a few sentences that name it and say what to do.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.0.notices.iter().map(|notice| format!("{} {}", notice.text, notice.next_action))
    }

    /// Every claim that an item names.
    pub fn claims(&self) -> impl Iterator<Item = Claim<'_>> {
        self.0.claims.iter().map(Claim)
    }
}

impl<'a> Claim<'a> {
    /// The name that items gave it.
    pub fn name(self) -> &'a str {
        &self.0.name
    }

    /// Whether all of its required sources, and at least one source, are usable. Under `min_sources`, it is
    /// whether that many sites have a usable one. A login or error page supports no claim.
    pub fn supported(self) -> bool {
        self.0.supported
    }

    /// The ids of its first thousand sources that have no usable document, or only a login or error page.
    pub fn missing(self) -> impl Iterator<Item = &'a str> {
        self.0.missing.iter().map(String::as_str)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Verdict::Complete => "complete",
            Verdict::Partial => "partial",
            Verdict::Insufficient => "insufficient",
        })
    }
}
