//! When a scope's requests started and which of them were rejected, in a bounded size.
//!
//! Only some starts are kept as marks. Those between two marks are taken to be evenly spaced, which is
//! nearly exact while the pace is steady.

mod tally;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(super) use self::tally::{Included, SAME_INSTANT, Tally, seconds, time};
use crate::Time;

/// Rejections that are remembered one by one. Older ones remain only in the counts.
const MAX_REJECTIONS: usize = 24;
/// Marks that are kept beside the rejections and their neighbours.
const MAX_PLAIN_MARKS: usize = 24;
/// A start that even spacing places this close to its true time needs no mark.
const NEGLIGIBLE: Duration = Duration::from_millis(1);
/// A longer wait says no more about the limit than this one.
const LONGEST_WAIT: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct History(Vec<Mark>);

/// One start. The counts are of all starts up to this one, and include it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredMark", into = "StoredMark")]
pub(super) struct Mark {
    pub at: Time,
    pub starts: u64,
    pub rejected: u64,
    /// Starts that the server's limiter may or may not have counted.
    pub doubtful: u64,
    /// Set if this start was rejected. It is the stated wait, or zero.
    pub rejection: Option<Duration>,
    /// About how far even spacing misplaces the starts between the mark before and this one.
    pub blur: Duration,
}

impl Mark {
    pub fn accepted(&self) -> u64 {
        self.starts.saturating_sub(self.rejected).saturating_sub(self.doubtful)
    }
}

/// A ledger rewrites a scope's state in every round, so marks are stored without field names.
#[derive(Serialize, Deserialize)]
struct StoredMark(Time, u64, u64, u64, Option<u64>, u64);

impl From<StoredMark> for Mark {
    fn from(StoredMark(at, starts, rejected, doubtful, wait_ms, blur_ms): StoredMark) -> Mark {
        let (rejection, blur) = (wait_ms.map(Duration::from_millis), Duration::from_millis(blur_ms));
        Mark { at, starts, rejected, doubtful, rejection, blur }
    }
}

impl From<Mark> for StoredMark {
    fn from(Mark { at, starts, rejected, doubtful, rejection, blur }: Mark) -> StoredMark {
        StoredMark(at, starts, rejected, doubtful, rejection.map(millis), millis(blur))
    }
}

fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}

impl History {
    /// Whether the marks are in the order of their times and numbers. Those of a stored history may not be.
    pub fn is_sound(&self) -> bool {
        let follows = |a: &Mark, b: &Mark| a.at <= b.at && a.starts < b.starts;
        self.0.is_sorted_by(follows)
            && self.last().starts < u64::MAX / 2
            && self.0.iter().all(|mark| mark.rejection <= Some(LONGEST_WAIT))
    }

    pub fn marks(&self) -> &[Mark] {
        &self.0
    }

    pub fn last(&self) -> Mark {
        self.0.last().copied().unwrap_or_default()
    }

    /// How many starts came before the rejections that are remembered, if older ones have been forgotten.
    pub fn forgotten(&self) -> u64 {
        let forgotten = self.0.iter().take_while(|mark| mark.rejection.is_none()).last();
        forgotten.filter(|mark| mark.rejected > 0).map_or(0, |mark| mark.starts)
    }

    /// The marks as they would be if these starts had not been rejected by a limiter.
    pub fn without(&self, numbers: &[u64]) -> Vec<Mark> {
        let mut history = self.clone();
        history.retract(|mark| numbers.contains(&mark.starts));
        // A start that says nothing does not end a run of rejections.
        history.0.dedup_by(|mark, before| {
            before.rejection.is_some() && mark.rejection.is_none() && mark.accepted() == before.accepted()
        });
        history.0
    }

    /// Adds a start, which counts as accepted unless a later call says otherwise. Returns its number.
    pub fn start(&mut self, now: Time) -> u64 {
        let last = self.last();
        let starts = last.starts.saturating_add(1);
        self.0.push(Mark { at: now.max(last.at), starts, rejection: None, blur: Duration::ZERO, ..last });
        self.thin(now);
        starts
    }

    pub fn reject(&mut self, number: u64, at: Time, wait: Duration) {
        let Some(position) = self.isolate(number, at) else { return };
        self.0[position].rejection = Some(Duration::from_millis(millis(wait.min(LONGEST_WAIT))));
        for mark in &mut self.0[position..] {
            mark.rejected = mark.rejected.saturating_add(1);
        }
        let rejections = self.0.iter_mut().rev().filter(|mark| mark.rejection.is_some());
        rejections.skip(MAX_REJECTIONS).for_each(|mark| mark.rejection = None);
    }

    /// Notes a start whose result says nothing about the limiter.
    pub fn doubt(&mut self, number: u64, at: Time) {
        let Some(position) = self.isolate(number, at) else { return };
        for mark in &mut self.0[position..] {
            mark.doubtful = mark.doubtful.saturating_add(1);
        }
    }

    /// Turns the selected rejections into starts that say nothing about the limiter.
    pub fn retract(&mut self, is_selected: impl Fn(&Mark) -> bool) {
        let mut retracted = 0;
        for mark in &mut self.0 {
            retracted += u64::from(is_selected(mark) && mark.rejection.take().is_some());
            mark.rejected = mark.rejected.saturating_sub(retracted);
            mark.doubtful = mark.doubtful.saturating_add(retracted);
        }
    }

    /// Gives a start and its two neighbours marks of their own, and returns the position of the start's.
    fn isolate(&mut self, number: u64, at: Time) -> Option<usize> {
        self.mark(number, Some(at))?;
        self.mark(number.saturating_sub(1), None);
        self.mark(number.saturating_add(1), None);
        self.mark(number, None)
    }

    fn mark(&mut self, number: u64, at: Option<Time>) -> Option<usize> {
        let position = match self.0.binary_search_by_key(&number, |mark| mark.starts) {
            Ok(position) => return Some(position),
            Err(position) => position,
        };
        let (before, after) = (*self.0.get(position.checked_sub(1)?)?, *self.0.get(position)?);
        let at = at.unwrap_or_else(|| evenly_spaced(&before, &after, number)).min(after.at).max(before.at);
        self.0.insert(position, Mark { at, starts: number, rejection: None, blur: after.blur, ..before });
        Some(position)
    }

    /// Drops the marks that even spacing misplaces least for their age.
    fn thin(&mut self, now: Time) {
        loop {
            let plain = self
                .0
                .windows(3)
                .zip(1..)
                .filter(|(marks, _)| marks.iter().all(|mark| mark.rejection.is_none()));
            let losses = plain.map(|(marks, position): (_, usize)| {
                let (before, mark, after) = (&marks[0], &marks[1], &marks[2]);
                let spaced = evenly_spaced(before, after, mark.starts);
                let error = spaced.since(mark.at).max(mark.at.since(spaced));
                let is_negligible = error < NEGLIGIBLE && before.doubtful == after.doubtful;
                let loss = (error + NEGLIGIBLE).as_secs_f64() / (1.0 + now.since(mark.at).as_secs_f64());
                (if is_negligible { 0.0 } else { loss }, position, error)
            });
            let mut count = 0;
            let least = losses.inspect(|_| count += 1).min_by(|a, b| a.0.total_cmp(&b.0));
            let Some((_, position, error)) =
                least.filter(|(loss, ..)| count > MAX_PLAIN_MARKS || *loss == 0.0)
            else {
                return;
            };
            let blur = self.0.remove(position).blur.max(Duration::from_millis(millis(error)));
            self.0[position].blur = self.0[position].blur.max(blur);
        }
    }
}

pub(super) fn runs_of_rejections(marks: &[Mark]) -> impl DoubleEndedIterator<Item = &[Mark]> {
    marks
        .chunk_by(|a, b| a.rejection.is_some() == b.rejection.is_some())
        .filter(|run| run[0].rejection.is_some())
}

/// The time of the start with this number, if those between two marks are evenly spaced.
fn evenly_spaced(before: &Mark, after: &Mark, number: u64) -> Time {
    let share = number.saturating_sub(before.starts) as f64
        / after.starts.saturating_sub(before.starts).max(1) as f64;
    let span = after.at.since(before.at).as_micros() as f64;
    Time::from_micros(before.at.micros() + (span * share.min(1.0)) as i64)
}
