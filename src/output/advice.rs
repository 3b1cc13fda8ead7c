//! What an outcome means, and what to do about it.

use std::time::Duration;

use forbear_common::clock::system_time;
use forbear_core::{Outcome, Reason, State, Time};

use crate::model::Timestamp;

/// A daily allowance renews sooner, so a longer wait may well be the server's mistake.
const LONGEST_PLAUSIBLE_WAIT: Duration = Duration::from_secs(25 * 3600);

/// How the user gets back to the job.
#[derive(Clone, Debug, Default)]
pub enum Advice {
    #[default]
    DefaultJob,
    /// With the argument that names it.
    Job(String),
    /// Nothing was kept.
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

    fn again(&self, subcommand: &str, flags: &str) -> String {
        match self.command(format!("{subcommand} {flags}").trim_end()) {
            Some(command) => format!("run {command}"),
            None if flags.is_empty() => "try again".to_owned(),
            None => format!("try again with {flags}"),
        }
    }

    /// What to do about a document that is over `--max-stale`.
    pub fn refresh(&self) -> String {
        self.again("refresh", "")
    }

    /// What to do about an input that was not read to its end.
    pub fn read_again(&self, is_standard_input: bool) -> String {
        match self.command(if is_standard_input { "run -" } else { "run" }) {
            Some(run) => {
                format!("give {run} the whole input again; the rows that the job has keep what they got")
            }
            None => "try again with the whole input".to_owned(),
        }
    }

    pub fn next_action(&self, outcome: Outcome) -> Option<String> {
        let run = self.again("run", "");
        let Some(reason) = outcome.reason else {
            return match outcome.state {
                State::Success => None,
                State::Pending => Some(format!("wait if a run is under way; otherwise {run}")),
                _ => Some(format!("{run} to go on")),
            };
        };
        let retry_with = |flags| self.again(&format!("retry --reason {reason}"), flags);
        let retry = retry_with("");
        let when = outcome.not_before.map_or("later".to_owned(), |time| format!("after {}", Timestamp(time)));
        let is_far_off = |time: Time| time.since(system_time()) > LONGEST_PLAUSIBLE_WAIT;
        Some(match (outcome.state, reason) {
            (State::BudgetExhausted, _) => format!("{}, with a longer --budget", self.again("retry", "")),
            (_, Reason::ServerWait) if outcome.not_before.is_some_and(is_far_off) => {
                format!(
                    "{run} {when}; if so long a wait is the server's mistake, \
                     `forbear limits --release SCOPE` lifts it"
                )
            }
            (_, Reason::ServerWait) => format!("{run} {when}; a longer --budget sits through such waits"),
            (_, Reason::CircuitOpen) => {
                format!(
                    "check that the host is up and takes your requests, then {run}; \
                     a longer --patience outlasts more"
                )
            }
            (_, Reason::ScopeBlocked) => {
                format!("settle the credit, the credential or the access, then {run}")
            }
            (_, Reason::RobotsUnavailable) => {
                format!("check that the host is up and serves /robots.txt, then {run}")
            }
            (_, Reason::PageCap) => format!("{run} for as many more, or raise --max-pages"),
            (_, Reason::CreditCap) => format!("{run} with a new --max-credits, or with none"),
            (State::Deferred, _) => format!("{run} to go on"),
            (_, Reason::Throttled) => {
                format!("{} later, with a lower --rate or more --attempts", self.again("retry", ""))
            }
            (_, Reason::Timeout) => {
                format!("{}, with a longer --timeout if the page is slow", self.again("retry", ""))
            }
            (_, Reason::Connection) => {
                format!("check the host and the port, then {}", self.again("retry", ""))
            }
            (State::RetryExhausted, _) => {
                format!("{} when the server has recovered", self.again("retry", ""))
            }
            (_, Reason::ExpectedContentMissing | Reason::RejectedContent | Reason::InvalidShape)
                if matches!(self, Advice::NoJob) =>
            {
                "check the rule against the page, then try again".to_owned()
            }
            (_, Reason::ExpectedContentMissing | Reason::RejectedContent | Reason::InvalidShape) => {
                let check = self.again("check", "");
                let render = if reason == Reason::ExpectedContentMissing {
                    ", with --mode auto if it needs JavaScript"
                } else {
                    ""
                };
                format!("if the rule is wrong, mend it and {check}; if the page was, {retry}{render}")
            }
            (_, Reason::InvalidJson | Reason::InvalidEncoding) => {
                format!("{retry} once the server is mended")
            }
            (_, Reason::TooLarge) => format!(
                "if it is over --max-body, {}; otherwise use a text rule",
                retry_with("--max-body SIZE")
            ),
            (_, Reason::InvalidInput) => format!("mend or remove the line, then {run}"),
            (_, Reason::NotFound) => format!("correct or remove the URL, then {run}"),
            (_, Reason::Dns) => format!("check the host name; if it is right, {retry}"),
            (_, Reason::Unauthorized) => {
                format!(
                    "give a valid credential in a [[site]] of forbear.toml, or a valid key to a gateway, \
                     then {retry}"
                )
            }
            (_, Reason::Forbidden) => format!("get permission or a credential that has it, then {retry}"),
            (_, Reason::AccessPolicy) => {
                "ask the site for access or use its API; forbear does not get around a refusal".to_owned()
            }
            (_, Reason::RobotsDisallowed) => {
                format!("remove the URL, or with the site's permission {}", retry_with("--robots off"))
            }
            (_, Reason::PrivateAddress) => {
                "if that address is yours and you want it, give it as an input".to_owned()
            }
            (_, Reason::PaginationStalled) => {
                format!("check the site's `paginate` against the last page, then {}", self.refresh())
            }
            (_, Reason::CreditExhausted) => format!("add credit or wait for it to renew, then {retry}"),
            (_, Reason::TooManyRedirects) => {
                format!("open the URL in a browser to see where it leads; once mended, {retry}")
            }
            (_, Reason::Tls) => {
                format!("check the certificate (SSL_CERT_FILE names a private authority), then {retry}")
            }
            (_, Reason::UnknownOutcome | Reason::WriteNotRepeated) => {
                format!("check on the server whether the write took effect; to send it again, {retry}")
            }
            (_, Reason::TargetError) => {
                format!("see what the page's own status means; to ask again, which may be billed, {retry}")
            }
            (_, Reason::GatewayUnsupported) => {
                format!(
                    "change the row, or give its [[site]] via = \"direct\" (a --via flag beats that), \
                     then {retry}"
                )
            }
            (_, Reason::InternalError) => format!("report this as a bug in forbear, then {retry}"),
            _ => format!("read the server's answer and change the request, or {retry}"),
        })
    }
}

/// What an outcome means, for one item or many.
pub fn meaning(outcome: Outcome) -> &'static str {
    let Some(reason) = outcome.reason else {
        return match outcome.state {
            State::Success => "accepted",
            State::Cancelled => "the run was stopped first",
            _ => "not finished yet",
        };
    };
    match reason {
        Reason::ExpectedContentMissing => "the page arrived without its evidence",
        Reason::RejectedContent => "the page holds text that a rule rejects",
        Reason::InvalidShape => {
            "the body is not the JSON, the sitemap or the page of results that was asked for"
        }
        Reason::InvalidJson => "the body is not the JSON that it claims to be",
        Reason::TooLarge => "the body is over --max-body, or too large for a rule",
        Reason::InvalidEncoding => "the body does not decompress",
        Reason::InvalidInput => "the line cannot be used",
        Reason::NotFound => "the server has no such page",
        Reason::Unauthorized => "the server wants a valid credential",
        Reason::Forbidden => "the server denies access",
        Reason::AccessPolicy => "the server refuses automated access",
        Reason::CreditExhausted => "the account's credit is spent",
        Reason::RobotsDisallowed => "robots.txt forbids it",
        Reason::RobotsUnavailable => "robots.txt cannot be read, so nothing is known to be allowed",
        Reason::PrivateAddress => "a public page led to a private address",
        Reason::PaginationStalled => "the pages have begun to repeat, so the chain may be incomplete",
        Reason::PageCap => "--max-pages was reached",
        Reason::TooManyRedirects => "the redirects do not end",
        Reason::Tls => "there is no trusted TLS connection",
        Reason::Dns => "the host name does not resolve",
        Reason::UnknownOutcome => "a write was cut off, and may have happened",
        Reason::WriteNotRepeated => "a write failed or was edited, and repeating it may not be safe",
        Reason::InternalError => "forbear itself failed",
        Reason::Throttled => "the server asked for fewer requests",
        Reason::ServerError => "the server failed",
        Reason::Timeout => "no whole answer came in time",
        Reason::Connection => "the connection failed",
        Reason::Truncated => "the body stopped before its end",
        Reason::ServerWait => "the server asked for a longer wait than the run has",
        Reason::CircuitOpen => "the whole host kept failing or throttling",
        Reason::Deadline => "--deadline came first",
        Reason::RequestCap => "--max-requests was reached",
        Reason::CreditCap => "one more request could pass --max-credits",
        Reason::TargetError => "the gateway reports that the page's own server failed",
        Reason::GatewayUnsupported => "the request cannot go through its gateway",
        Reason::ScopeBlocked => "the server has stopped serving this client",
        _ => "the server refused the request",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_without_a_job_does_not_repeat_itself() {
        for &reason in Reason::ALL {
            let action = Advice::NoJob.next_action(Outcome::new(State::Permanent, reason)).unwrap();
            assert!(action.matches("try again").count() <= 1, "{action}");
        }
    }

    #[test]
    fn only_an_implausible_wait_points_to_release() {
        for (hours, points) in [(3, false), (24, false), (24 * 365, true)] {
            let until = system_time() + Duration::from_secs(hours * 3600);
            let action = Advice::DefaultJob.next_action(Outcome::deferred_until(Reason::ServerWait, until));
            assert_eq!(action.unwrap().contains("limits --release"), points, "{hours} h");
        }
    }
}
