//! The words that tell a user what an outcome means, and what to do next.

use std::time::Duration;

use forbear_common::clock::system_time;
use forbear_core::schedule::Bound;
use forbear_core::{Outcome, Reason, State, Time};

use crate::model::{HistoryEntry, StoredItem, Timestamp};

/// A daily allowance renews sooner, so a longer wait may well be the server's mistake.
const MAX_PLAUSIBLE_WAIT: Duration = Duration::from_secs(25 * 3600);
/// The status with which Anthropic's API, and those that copy it, shed load.
const OVERLOADED: u16 = 529;

/// Writes advice in whole sentences. The commands in it depend on how the user names the job.
#[derive(Clone, Debug, Default)]
pub enum Advice {
    #[default]
    DefaultJob,
    /// Commands need `--job` with this argument.
    Job(String),
    /// There is no job to run a command on, as after `forbear get`.
    NoJob,
}

impl Advice {
    /// A command line on the same job, if there is one.
    pub fn command(&self, words: &str) -> Option<String> {
        match self {
            Advice::DefaultJob => Some(format!("`forbear {words}`")),
            Advice::Job(job) => Some(format!("`forbear {words} --job {job}`")),
            Advice::NoJob => None,
        }
    }

    /// The words "run `forbear …`", or "try again" if there is no job.
    fn run(&self, subcommand: &str, flags: &str) -> String {
        match self.command(format!("{subcommand} {flags}").trim_end()) {
            Some(command) => format!("run {command}"),
            None if flags.is_empty() => "try again".to_owned(),
            None => format!("try again with {flags}"),
        }
    }

    /// What to do about a document that is over `--max-stale`.
    pub fn refresh(&self) -> String {
        sentence(self.run("refresh", ""))
    }

    /// The same for the response to a write, which a refresh does not send again by default.
    pub fn refresh_write(&self) -> String {
        let refresh = self.run("refresh", "");
        format!("If the request is safe to repeat, set idempotent = true in its [[site]] and {refresh}.")
    }

    /// What to do about an input that was not read to its end.
    pub fn read_again(&self, is_standard_input: bool) -> String {
        match self.command(if is_standard_input { "run -" } else { "run" }) {
            Some(run) => {
                format!("Give {run} the whole input again. Rows that the job has keep their results.")
            }
            None => "Try again with the whole input.".to_owned(),
        }
    }

    /// What to do about an outcome. A success needs nothing. `bounds` are the limits that made the last run defer work.
    pub fn next_action(&self, outcome: Outcome, bounds: &[(Reason, Bound)]) -> Option<String> {
        let run = || self.run("run", "");
        Some(sentence(match (outcome.state, outcome.reason) {
            (State::Success, None) => return None,
            (State::Pending, None) => format!("if a run is under way, wait for it. Otherwise {}", run()),
            (_, None) => format!("{} to continue", run()),
            (_, Some(reason)) => self.action_for(reason, outcome, bounds),
        }))
    }

    /// The first arm that matches wins, so an arm for a state covers all the reasons below it.
    fn action_for(&self, reason: Reason, outcome: Outcome, bounds: &[(Reason, Bound)]) -> String {
        use Reason::*;

        let run = self.run("run", "");
        let retry_exhausted = self.run("retry", "");
        let retry_with = |flags| self.run(&format!("retry --reason {reason}"), flags);
        let retry = retry_with("");
        let when = outcome.not_before.map_or("later".to_owned(), |time| format!("after {}", Timestamp(time)));
        let is_implausible = |time: Time| time.since(system_time()) > MAX_PLAUSIBLE_WAIT;
        match (outcome.state, reason) {
            (State::BudgetExhausted, _) => format!("{retry_exhausted} with a longer --budget"),

            (_, ServerWait) if outcome.not_before.is_some_and(is_implausible) => format!(
                "{run} {when}. If such a long wait is the server's mistake, \
                 lift it with `forbear limits --release SCOPE`"
            ),
            (_, ServerWait) => {
                let limits = raised_limits(reason, bounds, &[Bound::Deadline, Bound::Budget]);
                format!("{run} {when}. With {limits}, a run waits by itself")
            }
            (_, CircuitOpen) => format!(
                "check that the host is up and accepts your requests, then {run}. \
                 With {}, a run keeps trying for longer. \
                 If the host is up, these URLs are at fault, and a few more runs end them as retry_exhausted",
                raised_limits(reason, bounds, &[Bound::Patience, Bound::Attempts])
            ),
            (_, ScopeBlocked) => format!("add credit, fix the credential or get access, then {run}"),
            (_, RobotsUnavailable) => format!("check that the host is up and serves /robots.txt, then {run}"),
            (_, PageCap) => format!("{run} for another batch of pages, or raise --max-pages"),
            (_, EnoughSources) => format!("nothing, or {run} with a higher --min-sources"),
            (_, CreditCap) => format!("{run} with a new --max-credits, or without one"),
            (_, CostCap) => format!("{run} with a new --max-cost, or without one"),
            (_, RequestTooLarge) => {
                // A retry reads no edited row.
                let raised = self
                    .command("retry --reason request_too_large")
                    .map(|retry| format!(". If the limit has been raised, run {retry}"));
                format!(
                    "shorten the request or lower its max_tokens, then {run}{}",
                    raised.unwrap_or_default()
                )
            }
            (State::Deferred, _) => format!("{run} to continue"),

            (_, Throttled) => format!("{retry_exhausted} later, with a lower --rate or more --attempts"),
            (_, Timeout) => format!("{retry_exhausted}. If the page is slow, add a longer --timeout"),
            (_, Connection) => format!("check the host and the port, then {retry_exhausted}"),
            (_, NotReady) => format!("{retry_exhausted} later, or with more --attempts"),
            (State::RetryExhausted, _) => format!("{retry_exhausted} when the server has recovered"),

            (_, ExpectedContentMissing | RejectedContent | InvalidShape) => {
                self.after_failed_rule(reason, &retry)
            }
            (_, ApiError) => format!(
                "change the request as the error says, or {retry}. To keep such a body, add --expect error"
            ),
            (_, InvalidJson | InvalidEncoding | Truncated) => format!("{retry} once the server is fixed"),
            (_, TooLarge) => format!(
                "if the body is over --max-body, {}. Otherwise use a text rule",
                retry_with("--max-body SIZE")
            ),
            (_, InvalidInput) => format!("fix or remove the line, then {run}"),
            (_, NotFound) => format!("correct or remove the URL, then {run}"),
            (_, Dns) => format!("check the host name. If it is right, {retry}"),
            (_, Unauthorized) => format!(
                "put a valid credential in a [[site]] of forbear.toml or in the proxy's address, \
                 or set a valid key for the gateway. Then {retry}"
            ),
            (_, Forbidden) => format!("get permission, or a credential that has it. Then {retry}"),
            (_, AccessPolicy) => {
                "ask the site for access or use its API; forbear does not get around a refusal".into()
            }
            (_, RobotsDisallowed) => format!(
                "remove the URL. Or, if you have the site's permission, {}",
                retry_with("--robots off")
            ),
            (_, PrivateAddress) => "to fetch this private address, add its URL to the list".into(),
            (_, PaginationStalled) => {
                format!("check the site's `paginate` against the last page, then {}", self.run("refresh", ""))
            }
            (_, PaginationIncomplete) => {
                format!(
                    "put the `paginate` line in a [[site]] of forbear.toml that matches the URL, then {run}"
                )
            }
            (_, CreditExhausted) => format!("add credit or wait for it to renew, then {retry}"),
            (_, TooManyRedirects) => {
                format!("see in a browser where the URL leads. Once it is fixed, {retry}")
            }
            (_, Tls) => format!(
                "check the certificate, then {retry}. To trust a private authority, add --cacert FILE"
            ),
            (_, UnknownOutcome | WriteNotRepeated) => {
                format!("check on the server whether the write took effect. To send it again, {retry}")
            }
            (_, TargetError) => format!(
                "look at the status that the target site gave. To ask again, which may be billed, {retry}"
            ),
            (_, GatewayUnsupported) => format!(
                "change the row, or set via = \"direct\" in its [[site]] and give no --via flag. Then {retry}"
            ),
            (_, Unlisted) => {
                "nothing needs doing. It returns if a sitemap or a link leads to it again".into()
            }
            (_, InternalError) => format!("report this as a bug in forbear, then {retry}"),
            _ => format!("read the server's response and change the request, or {retry}"),
        }
    }

    fn after_failed_rule(&self, reason: Reason, retry: &str) -> String {
        let mut action = match self.command("check") {
            Some(check) => {
                format!("to change the rule, edit it and run {check}. To fetch the page again, {retry}")
            }
            None => "check the rule against the page, then try again".to_owned(),
        };
        if reason == Reason::ExpectedContentMissing {
            action += ". If the page needs JavaScript, add --mode auto";
        }
        action
    }
}

/// A sentence to follow the advice for writes that need review, with a space before it, or nothing.
pub fn repeat_hint<'a>(items: impl IntoIterator<Item = &'a StoredItem>) -> &'static str {
    let mut hint = "";
    for item in items {
        let last = item.history.last();
        let is_overload = |last: &HistoryEntry| last.http_status == Some(OVERLOADED);
        match (item.outcome.reason, last.and_then(|last| last.reason)) {
            (Some(Reason::WriteNotRepeated), Some(failure))
                if failure == Reason::Throttled || last.is_some_and(is_overload) =>
            {
                return " With --repeat-writes throttled, a run repeats a write that a limiter turns away.";
            }
            // With any other history, the write was edited after it was sent.
            (Some(Reason::WriteNotRepeated), Some(Reason::ServerError))
            | (Some(Reason::UnknownOutcome), _) => {
                hint = " If a write may safely take effect twice, add --repeat-writes always, and later failures are repeated unasked.";
            }
            _ => {}
        }
    }
    hint
}

/// Names the limits that made a run defer work for `reason`, or the `likely` ones if those are not known.
fn raised_limits(reason: Reason, bounds: &[(Reason, Bound)], likely: &[Bound]) -> String {
    const RAISED: [(Bound, &str); 4] = [
        (Bound::Deadline, "a longer --deadline"),
        (Bound::Budget, "a longer --budget"),
        (Bound::Patience, "a longer --patience"),
        (Bound::Attempts, "more --attempts"),
    ];
    let is_known = bounds.iter().any(|(cause, _)| *cause == reason);
    let applies =
        |bound: &Bound| if is_known { bounds.contains(&(reason, *bound)) } else { likely.contains(bound) };
    let names: Vec<_> = RAISED.iter().filter(|(bound, _)| applies(bound)).map(|(_, words)| *words).collect();
    names.join(if is_known { " and " } else { " or " })
}

/// Gives a text its capital letter and its full stop.
fn sentence(mut text: String) -> String {
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text + "."
}

/// What an outcome means, as a clause that fits one item or many.
pub fn meaning(outcome: Outcome) -> &'static str {
    match (outcome.state, outcome.reason) {
        (_, Some(reason)) => reason_meaning(reason),
        (State::Success, None) => "the response was accepted",
        (State::Cancelled, None) => "the run was stopped before the item finished",
        (_, None) => "the item has not finished yet",
    }
}

pub fn reason_meaning(reason: Reason) -> &'static str {
    match reason {
        Reason::ExpectedContentMissing => "the page lacks what a rule expects",
        Reason::RejectedContent => "the page holds text that a rule rejects",
        Reason::InvalidShape => "the body is not the JSON, sitemap or page of results that was asked for",
        Reason::InvalidJson => "the body is labelled as JSON but is not valid JSON",
        Reason::ApiError => "the status is a success, but the body says that the request failed",
        Reason::NotReady => "the server is still preparing the response",
        Reason::TooLarge => "the body is over --max-body, or too large for a rule",
        Reason::InvalidEncoding => "the body cannot be decompressed",
        Reason::InvalidInput => "the input line cannot be used",
        Reason::NotFound => "the server has no such page",
        Reason::Unauthorized => "the server or a proxy wants a valid credential",
        Reason::Forbidden => "the server denies access",
        Reason::AccessPolicy => "the server refuses automated access",
        Reason::CreditExhausted => "a quota or the credit is spent, or a payment is needed",
        Reason::RobotsDisallowed => "robots.txt forbids the URL",
        Reason::RobotsUnavailable => "robots.txt cannot be read, so no URL is known to be allowed",
        Reason::PrivateAddress => "a public page led to a private address",
        Reason::PaginationStalled => "the pages have begun to repeat, so later pages may be missing",
        Reason::PaginationIncomplete => "the API has more objects than were fetched",
        Reason::EnoughSources => "its claims have as many sources as --min-sources asks for",
        Reason::PageCap => "the run reached --max-pages",
        Reason::TooManyRedirects => "the redirects do not end",
        Reason::Tls => "no trusted TLS connection could be made",
        Reason::Dns => "the host name does not resolve",
        Reason::UnknownOutcome => "a write was cut off, and may have taken effect",
        Reason::WriteNotRepeated => "a write failed or was edited, and repeating it may not be safe",
        Reason::InternalError => "forbear itself failed",
        Reason::Throttled => "the server asked for fewer requests",
        Reason::ServerError => "the server failed",
        Reason::Timeout => "the whole response did not arrive in time",
        Reason::Connection => "the connection failed",
        Reason::Truncated => "the body stopped before its end",
        Reason::ServerWait => "the server asked for a longer wait than the run allows",
        Reason::CircuitOpen => "the whole host kept failing or throttling",
        Reason::Deadline => "the run reached --deadline",
        Reason::RequestCap => "the run reached --max-requests",
        Reason::CreditCap => "one more request could exceed --max-credits",
        Reason::CostCap => "one more request could exceed --max-cost",
        Reason::RequestTooLarge => "the request costs more than its whole budget, so no wait would help",
        Reason::TargetError => "the gateway reports that the target site failed",
        Reason::GatewayUnsupported => "the request cannot go through its gateway",
        Reason::Unlisted => "the item has left the job, and does not count towards the verdict",
        Reason::ScopeBlocked => "the server has stopped serving this client",
        Reason::NotRetryable => "the server's answer is of no use, and would be the same again",
        _ => "the server refused the request",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_without_a_job_does_not_repeat_itself() {
        for &reason in Reason::ALL {
            let action = Advice::NoJob.next_action(Outcome::new(State::Permanent, reason), &[]).unwrap();
            assert!(action.to_lowercase().matches("try again").count() <= 1, "{action}");
        }
    }

    #[test]
    fn only_an_implausible_wait_points_to_release() {
        for (hours, points) in [(3, false), (24, false), (24 * 365, true)] {
            let until = system_time() + Duration::from_secs(hours * 3600);
            let action =
                Advice::DefaultJob.next_action(Outcome::deferred_until(Reason::ServerWait, until), &[]);
            assert_eq!(action.unwrap().contains("limits --release"), points, "{hours} h");
        }
    }
}
