//! Changes on their way to the store: many to a transaction, and never too many waiting.

use std::time::Duration;

use forbear_core::Time;

use crate::model::{Change, NextPage};

/// Each commit rewrites a page of every index, so results gather this long first. It is also most
/// of what a crash can lose.
const LINGER: Duration = Duration::from_millis(50);
/// Past any of these, counting bodies that are being judged or written, no request starts.
const MAX_BYTES: u64 = 32 << 20;
const MAX_CHANGES: usize = 8192;
/// A longer line for the judges would not make them faster, and a crash would lose it all.
const MAX_JUDGING: usize = 256;

#[derive(Debug, Default)]
pub struct Outbox {
    changes: Vec<Change>,
    due: Option<Time>,
    bytes: u64,
    /// The size of the commit that is under way, if one is.
    committing: Option<(u64, usize)>,
    judging: (u64, usize),
}

impl Outbox {
    pub fn push(&mut self, now: Time, mut change: Change) {
        let linger = match &change {
            Change::Sending(_) | Change::Billing(..) | Change::Held(_) | Change::Moved(..) => Duration::ZERO,
            // The next page cannot be asked for until it is in the queue.
            Change::Fetched(_, _, verdicts)
                if verdicts
                    .iter()
                    .any(|verdict| matches!(verdict.discoveries.next_page, NextPage::Next(_))) =>
            {
                Duration::ZERO
            }
            _ if self.bytes > MAX_BYTES / 4 || self.changes.len() > MAX_CHANGES / 4 => Duration::ZERO,
            _ => LINGER,
        };
        if let Change::Fetched(_, fetched, _) = &mut change {
            fetched.1.chunks.shrink();
            self.bytes += fetched.1.chunks.compressed_len();
        }
        self.due = Some(self.due.unwrap_or(Time::NEVER).min(now + linger));
        self.changes.push(change);
    }

    /// When there will be a batch to take, if only time is needed for that.
    pub fn due(&self) -> Option<Time> {
        self.due.filter(|_| self.committing.is_none())
    }

    /// The next batch, if it is due or nothing more is coming.
    pub fn take(&mut self, now: Time, hurry: bool) -> Option<Vec<Change>> {
        self.due().filter(|due| hurry || *due <= now)?;
        self.due = None;
        self.committing = Some((std::mem::take(&mut self.bytes), self.changes.len()));
        Some(std::mem::take(&mut self.changes))
    }

    pub fn committed(&mut self) {
        self.committing = None;
    }

    pub fn judging_began(&mut self, weight: u64) {
        self.judging = (self.judging.0 + weight, self.judging.1 + 1);
    }

    pub fn judging_ended(&mut self, weight: u64) {
        self.judging = (self.judging.0 - weight, self.judging.1 - 1);
    }

    pub fn is_full(&self) -> bool {
        let (bytes, changes) = self.committing.unwrap_or_default();
        self.bytes + bytes + self.judging.0 > MAX_BYTES
            || self.changes.len() + changes + self.judging.1 > MAX_CHANGES
            || self.judging.1 > MAX_JUDGING
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.committing.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_small_bodies_for_the_judges_stays_short() {
        let mut outbox = Outbox::default();
        (0..=MAX_JUDGING).for_each(|_| outbox.judging_began(1));
        assert!(outbox.is_full());
        outbox.judging_ended(1);
        assert!(!outbox.is_full());
    }
}
