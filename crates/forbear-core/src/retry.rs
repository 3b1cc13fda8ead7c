//! Decides whether a failed item is tried again, and when.

use std::time::Duration;

use fastrand::Rng;

use crate::{Outcome, Reason, State, Time};

/// A job that the server has not finished is no failure, so an item asks this often for each of its attempts.
/// If the server says when to ask again, only the budget limits how often.
const POLLS_PER_ATTEMPT: u32 = 5;

/// The limits on one item's retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryPolicy {
    pub attempts: u32,
    /// The time that the item may take from its first request, waits included.
    pub budget: Duration,
    pub backoff: Duration,
    pub max_backoff: Duration,
    /// False for a write that could take effect twice.
    pub repeatable: bool,
    /// Whether the URL has failed in run after run, so that one more failure says nothing of its scope.
    pub is_suspect: bool,
    /// Set for robots.txt, because a response to it does not prove that the host serves pages.
    pub is_internal: bool,
}

/// What one item has used of its [`RetryPolicy`] in this run.
#[derive(Clone, Debug)]
pub(crate) struct RetryProgress {
    policy: RetryPolicy,
    pub attempts: u32,
    /// How often the server has said that the response is not ready, without saying when it will be.
    polls: u32,
    /// When the budget ends, once it has begun.
    pub expires: Option<Time>,
    pub last_failure: Option<Reason>,
    /// Whether any request may have reached a server.
    pub reached: bool,
}

/// A failure that another attempt might get past.
pub(crate) struct RetryableFailure {
    pub reason: Reason,
    /// Whether the server sent a whole response, so that the result of a write is known.
    pub answered: bool,
    /// The wait that the server stated.
    pub wait: Option<Duration>,
    /// If the whole scope is failing, when it can next be tried.
    pub scope_down_until: Option<Time>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum RetryDecision {
    RetryAt(Time),
    End(Outcome),
}

impl RetryProgress {
    pub fn new(policy: RetryPolicy) -> RetryProgress {
        RetryProgress { policy, attempts: 0, polls: 0, expires: None, last_failure: None, reached: false }
    }

    pub fn begin_attempt(&mut self, now: Time) {
        self.attempts += 1;
        self.expires.get_or_insert(now + self.policy.budget);
    }

    pub fn undo_attempt(&mut self) {
        self.attempts -= 1;
        self.expires.take_if(|_| self.attempts == 0);
    }

    pub fn is_internal(&self) -> bool {
        self.policy.is_internal
    }

    pub fn has_failed_before(&self) -> bool {
        self.last_failure.is_some() || self.policy.is_suspect
    }

    pub fn has_one_attempt_left(&self) -> bool {
        self.attempts + 1 == self.policy.attempts
    }

    pub fn is_repeatable(&self) -> bool {
        self.policy.repeatable
    }

    pub fn outlasts_budget(&self, time: Time) -> bool {
        self.expires.is_some_and(|expires| time >= expires)
    }

    pub fn out_of_budget(&self) -> Outcome {
        Outcome::new(State::BudgetExhausted, self.last_failure.unwrap_or(Reason::Timeout))
    }

    /// Returns `outcome`, or asks for review if `outcome` would let the next run repeat a write.
    pub fn ending(&self, outcome: Outcome) -> Outcome {
        if outcome.state.resumes() && self.is_unrepeatable_write() {
            Outcome::new(State::NeedsReview, Reason::WriteNotRepeated)
        } else {
            outcome
        }
    }

    fn is_unrepeatable_write(&self) -> bool {
        self.reached && !self.policy.repeatable
    }

    /// Decides what follows a failed attempt. `deadline` is the run's.
    pub fn after_failure(
        &mut self,
        now: Time,
        failure: &RetryableFailure,
        deadline: Time,
        rng: &mut Rng,
    ) -> RetryDecision {
        // A poll that the end of the budget cuts short does not show that the server is slow.
        if self.last_failure == Some(Reason::NotReady)
            && failure.reason == Reason::Timeout
            && self.outlasts_budget(now)
        {
            return RetryDecision::End(self.out_of_budget());
        }
        self.last_failure = Some(failure.reason);
        if self.is_unrepeatable_write() {
            let reason = if failure.answered { Reason::WriteNotRepeated } else { Reason::UnknownOutcome };
            return RetryDecision::End(Outcome::new(State::NeedsReview, reason));
        }
        let is_poll = failure.reason == Reason::NotReady;
        let is_timed_poll = is_poll && failure.wait.is_some();
        self.polls += u32::from(is_poll && !is_timed_poll);
        if is_timed_poll || is_poll && !self.polls.is_multiple_of(POLLS_PER_ATTEMPT) {
            self.policy.attempts = self.policy.attempts.saturating_add(1);
        }
        let earliest = now + failure.wait.unwrap_or_default();
        let latest = self.expires.unwrap_or(Time::NEVER).min(deadline);
        if failure.wait.is_some() && earliest >= latest {
            return RetryDecision::End(Outcome::deferred_until(Reason::ServerWait, earliest));
        }
        let give_up = |own: Outcome| match failure.scope_down_until {
            Some(until) => {
                RetryDecision::End(Outcome::deferred_until(Reason::CircuitOpen, until.max(earliest)))
            }
            None => RetryDecision::End(own),
        };
        if self.attempts >= self.policy.attempts {
            return give_up(Outcome::new(State::RetryExhausted, failure.reason));
        }
        if self.outlasts_budget(earliest) {
            return give_up(self.out_of_budget());
        }
        // Near the end the window narrows, so that jitter alone does not cost the attempt.
        let window = if is_timed_poll { self.policy.backoff } else { self.jitter_window() };
        let window = window.min(latest.since(earliest));
        RetryDecision::RetryAt(earliest + window.mul_f64(rng.f64()))
    }

    fn jitter_window(&self) -> Duration {
        let growth = 2u32.saturating_pow(self.attempts.saturating_sub(1));
        self.policy.backoff.saturating_mul(growth).min(self.policy.max_backoff)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const POLICY: RetryPolicy = RetryPolicy {
        attempts: 50,
        budget: Duration::from_secs(3600),
        backoff: SECOND,
        max_backoff: Duration::from_secs(4),
        repeatable: true,
        is_suspect: false,
        is_internal: false,
    };

    fn delays(attempt: u32, wait: Option<Duration>) -> Vec<Duration> {
        let mut rng = Rng::with_seed(7);
        let failure =
            RetryableFailure { reason: Reason::Throttled, answered: true, wait, scope_down_until: None };
        let mut progress = RetryProgress::new(POLICY);
        for _ in 0..attempt {
            progress.begin_attempt(Time::EPOCH);
        }
        let mut delays: Vec<_> = (0..500)
            .map(|_| match progress.after_failure(Time::EPOCH, &failure, Time::NEVER, &mut rng) {
                RetryDecision::RetryAt(at) => at.since(Time::EPOCH),
                RetryDecision::End(outcome) => panic!("ended as {outcome:?}"),
            })
            .collect();
        delays.sort();
        delays
    }

    #[test]
    fn jitter_fills_a_window_that_doubles_up_to_the_cap() {
        for (attempt, window) in [(1, SECOND), (2, 2 * SECOND), (3, 4 * SECOND), (40, 4 * SECOND)] {
            let delays = delays(attempt, None);
            assert!(delays[0] < window / 20, "attempt {attempt}");
            assert!((window * 19 / 20..=window).contains(&delays[499]), "attempt {attempt}");
        }
    }

    #[test]
    fn jitter_comes_on_top_of_a_wait_that_is_above_the_cap() {
        let delays = delays(1, Some(60 * SECOND));
        assert!(delays[0] >= 60 * SECOND);
        assert!(delays[499] > 60 * SECOND + SECOND / 2);
    }
}
