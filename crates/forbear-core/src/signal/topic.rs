//! What an error code or a message is about.
//!
//! Naming a limit is not enough: a sentence must also say that it was passed. So "see our rate
//! limits" and "upgrade for more credits" are about nothing.

use super::CountedBy;
use super::text::Words;

/// The subject of a failure. Where a response has several, the last here is the most specific.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    /// A quota over an unstated period.
    Quota,
    /// Too many requests in a short span.
    Rate,
    /// Too many requests at once.
    Concurrency,
    /// A lock on one object, which no change of pace would help.
    Contention,
    /// A quota for a day or longer.
    LongQuota,
    /// Money, which no wait brings back.
    Credit,
    /// Automated access is not wanted.
    Refusal,
}

type Phrases = &'static [&'static str];

const PASSED: Phrases = &[
    "exceed",
    "reached",
    "exhausted",
    "hit ",
    "over ",
    "too many",
    "too high",
    "used up",
    "violat",
    "spent",
];
const LACKING: Phrases = &[
    "insufficient",
    "not enough",
    "out of",
    "no credit",
    "exhausted",
    "depleted",
    "too low",
    "used up",
    "spent",
];
const FORBIDDEN: Phrases =
    &["disallow", "not allowed", "not permitted", "prohibit", "forbid", "denied", "blocked", "detected"];
const LIMIT: Phrases = &["limit", "quota", "cap ", "allowance"];
const LONG_PERIOD: Phrases = &["daily", "weekly", "monthly", "per day", "per week", "per month"];
const SHORT_PERIOD: Phrases =
    &["per sec", "per min", "per hour", "hourly", "current minute", "this minute", "burst"];
const AT_ONCE: Phrases = &["concurren", "simultaneous", "parallel", "in flight", "inflight"];
const RATE: Phrases = &[
    "rate limit",
    "ratelimit",
    "request rate",
    "request limit",
    "query limit",
    "call limit",
    "throughput",
    "throttl",
];
/// Words that show a code to be about a setting or an edit, whatever limit it names.
const MISUSE: Phrases =
    &["invalid", "missing", "unknown", "not ", "conflict", "optimistic", "modif", "update"];

/// Phrases that need no context.
const PLAIN: &[(Topic, Phrases)] = &[
    (
        Topic::Refusal,
        &[
            "undeclared automated",
            "security rejection",
            "captcha required",
            "complete the captcha",
            "solve the captcha",
            "you are human",
            "you are a human",
            "not a robot",
            "checking your browser",
            "enable java script and cookies",
        ],
    ),
    (Topic::Credit, &["insufficient quota", "payment required"]),
    (Topic::LongQuota, &["usage capped", "usage cap exceeded"]),
    (Topic::Contention, &["lock timeout"]),
    (Topic::Concurrency, &["too many connections"]),
    (
        Topic::Rate,
        &[
            "too many requests",
            "too many calls",
            "rate limited",
            "ratelimited",
            "rate exceeded",
            "throttled",
            "slow down",
            "enhance your calm",
            "maxlag",
        ],
    ),
];

impl Topic {
    /// A code is the failure's name, so `rate_limit` alone means that the limit was passed.
    pub(super) fn of_code(code: &str) -> Option<Topic> {
        let words = Words::of(code);
        let named = !words.mention(MISUSE);
        let crowded = named && words.mention(&["concurrency"]);
        Topic::of(&words, named).max(crowded.then_some(Topic::Concurrency))
    }

    pub(super) fn of_prose(prose: &str) -> Option<Topic> {
        let sentences = prose.split(['\n', '!', '?']).flat_map(|line| line.split(". "));
        sentences.filter_map(|sentence| Topic::of(&Words::of(sentence), false)).max()
    }

    fn of(words: &Words, implied: bool) -> Option<Topic> {
        let has = |phrases| words.mention(phrases);
        let passed = implied || has(PASSED);
        // Some providers call the units of a rate limit credits.
        let credit = match (has(SHORT_PERIOD), has(LONG_PERIOD)) {
            (true, _) => Topic::Rate,
            (_, true) => Topic::LongQuota,
            _ => Topic::Credit,
        };
        let overspent = has(&["spend", "billing", "credit ", "credits"]) && has(&["limit"]) && has(PASSED);
        let composed = [
            (Topic::Refusal, has(&["robots", "bot ", "bots ", "automated", "scraping"]) && has(FORBIDDEN)),
            (credit, has(&["credit ", "credits", "balance "]) && has(LACKING)),
            (credit, overspent),
            (Topic::LongQuota, has(LONG_PERIOD) && !has(SHORT_PERIOD) && has(LIMIT) && passed),
            (Topic::Concurrency, has(AT_ONCE) && has(&["limit", "max", "too many", "exceed"]) && passed),
            (Topic::Rate, (has(RATE) || has(LIMIT) && has(SHORT_PERIOD)) && passed),
            (Topic::Quota, has(&["quota", "resource exhausted"]) && has(PASSED)),
        ];
        let plain = PLAIN.iter().map(|&(topic, phrases)| (topic, has(phrases)));
        plain.chain(composed).filter_map(|(topic, found)| found.then_some(topic)).max()
    }
}

/// What a scope's name says is counted.
pub(super) fn counted(scope: &str) -> Option<CountedBy> {
    const SCOPES: &[(CountedBy, Phrases)] = &[
        (CountedBy::Endpoint, &["endpoint", "route", "resource", "method", "path", "shared"]),
        (
            CountedBy::Credential,
            &[
                "token",
                "key",
                "apikey",
                "credential",
                "user",
                "account",
                "team",
                "project",
                "org",
                "app ",
                "application",
                "tenant",
                "workspace",
            ],
        ),
        (CountedBy::Host, &["ip ", "address", "host", "global", "site", "server", "service"]),
    ];
    let words = Words::of(scope);
    SCOPES.iter().find_map(|&(counted, phrases)| words.mention(phrases).then_some(counted))
}

/// What a `global` flag says is counted.
pub(super) fn breadth(global: bool) -> CountedBy {
    if global { CountedBy::Host } else { CountedBy::Endpoint }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_names_its_topic() {
        for (code, topic) in [
            ("rate_limit", Some(Topic::Rate)),
            ("ProvisionedThroughputExceededException", Some(Topic::Rate)),
            ("OVER_QUERY_LIMIT", Some(Topic::Rate)),
            ("global-concurrency", Some(Topic::Concurrency)),
            ("dailyLimitExceeded", Some(Topic::LongQuota)),
            ("billing_hard_limit_reached", Some(Topic::Credit)),
            ("invalid_rate_limit", None),
            ("ConcurrentModificationException", None),
            ("insufficient_scope", None),
        ] {
            assert_eq!(Topic::of_code(code), topic, "{code}");
        }
    }

    #[test]
    fn prose_must_say_that_a_limit_was_passed() {
        for (prose, topic) in [
            ("See our rate limits and daily quota", None),
            (
                "Rate limit exceeded. Upgrade for more credits and a higher concurrency limit.",
                Some(Topic::Rate),
            ),
            ("Limit exceeded: 10 per second, 1000 per day", Some(Topic::Rate)),
            (
                "You exceeded your current quota, please check your plan and billing details.",
                Some(Topic::Quota),
            ),
            ("You have run out of API credits for the current minute", Some(Topic::Rate)),
            ("Your credit balance is too low", Some(Topic::Credit)),
            ("Automated access is not permitted", Some(Topic::Refusal)),
        ] {
            assert_eq!(Topic::of_prose(prose), topic, "{prose}");
        }
    }
}
