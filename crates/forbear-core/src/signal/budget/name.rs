//! The grammar of rate-limit header names.
//!
//! A name is a bag of words in any order: a mark such as `ratelimit`, the figure that it carries,
//! perhaps a window and a unit. The words left over tell one family of headers from another.

use std::time::Duration;

use crate::signal::span::{self, MILLISECOND, SECOND};

/// The figure that a header or a parameter carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Limit,
    Remaining,
    Used,
    Reset,
    Window,
    /// Limits with their windows.
    Policy,
    /// The server's own name for the family's budget.
    Resource,
}

impl Field {
    pub(super) fn named(word: &str) -> Option<Field> {
        Some(match word {
            "limit" | "max" | "total" | "capacity" => Field::Limit,
            "remaining" | "remain" | "left" | "available" => Field::Remaining,
            "used" | "usage" | "observed" | "count" | "consumed" | "current" => Field::Used,
            "reset" | "resets" | "resettime" | "expires" => Field::Reset,
            "window" | "interval" | "period" | "duration" => Field::Window,
            "policy" => Field::Policy,
            "resource" | "bucket" | "name" => Field::Resource,
            _ => return None,
        })
    }
}

/// A rate-limit header's name, taken apart.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Name {
    /// Shared by the headers that describe the same budgets.
    pub(super) family: String,
    pub(super) field: Field,
    pub(super) window: Option<Duration>,
    /// What a bare number counts, if the value is a time.
    pub(super) unit: Duration,
}

impl Name {
    pub(super) fn parse(name: &str) -> Option<Name> {
        if !is_declaration(name) {
            return None;
        }
        let (mut family, mut field, mut window, mut unit) = (Vec::new(), None, None, SECOND);
        for word in name.split(['-', '_']).map(|word| word.trim_end_matches("ratelimit")) {
            match word {
                // `limit` is half of the mark in `rate-limit-remaining`, and the default besides.
                "" | "x" | "rate" | "limit" | "api" | "per" | "after" | "in" | "at" | "time" | "seconds" => {}
                // Before the figure, `ms` is Microsoft.
                "ms" | "millis" | "milliseconds" if field.is_some() => unit = MILLISECOND,
                _ => match (Field::named(word), span::period(word)) {
                    (Some(named), _) if field.is_none() => field = Some(named),
                    (_, Some(period)) => window = Some(period),
                    _ => family.push(word),
                },
            }
        }
        Some(Name { family: family.join("-"), field: field.unwrap_or(Field::Limit), window, unit })
    }
}

/// Whether a lower-case header name declares a budget. Asked of every header, so it allocates nothing.
pub(in crate::signal) fn is_declaration(name: &str) -> bool {
    let (mut subject, mut figure) = (false, false);
    for word in name.split(['-', '_']) {
        match word {
            "quota" | "throttle" | "throttling" | "concurrency" => return true,
            "rate" | "api" | "call" | "calls" | "request" | "requests" | "concurrent" | "flight"
            | "inflight" => subject = true,
            "limit" | "max" | "remaining" | "reset" => figure = true,
            _ if word.ends_with("ratelimit") => return true,
            _ => {}
        }
    }
    subject && figure
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::signal::span::DAY;

    #[test]
    fn names_come_apart_in_any_order() {
        for (text, family, field, window, unit) in [
            ("x-rate-limit", "", Field::Limit, None, SECOND),
            ("x-rate-limit-remaining", "", Field::Remaining, None, SECOND),
            ("x-ratelimit-reset-tokens-day", "tokens", Field::Reset, Some(DAY), SECOND),
            ("x-acme-ratelimit-daily-remaining", "acme", Field::Remaining, Some(DAY), SECOND),
            ("x-readratelimit-usage", "read", Field::Used, None, SECOND),
            ("x-ratelimit-reset-after-ms", "", Field::Reset, None, MILLISECOND),
            ("x-ms-user-quota-resets-after", "ms-user-quota", Field::Reset, None, SECOND),
        ] {
            assert_eq!(
                Name::parse(text),
                Some(Name { family: family.into(), field, window, unit }),
                "{text}"
            );
        }
    }

    #[test]
    fn other_headers_declare_nothing() {
        for name in ["x-request-id", "access-control-max-age", "x-pagination-limit", "x-total-count"] {
            assert_eq!(Name::parse(name), None, "{name}");
        }
    }
}
