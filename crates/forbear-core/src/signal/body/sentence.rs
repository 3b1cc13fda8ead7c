//! Reads waits that are stated only in a sentence, such as "try again in 3 seconds".

use std::time::Duration;

use crate::signal::duration::{self, StatedDuration};

/// A length of time is a wait only after one of these: "100 requests in 60 seconds" is not.
const CUES: &[&str] = &[
    "again in ",
    "again after ",
    "retry in ",
    "retry after ",
    "available in ",
    "reset in ",
    "resets in ",
    "come back in ",
    "wait ",
    "wait for ",
];

/// Words that may stand between a cue and the length.
const QUALIFIERS: &[&str] = &["about ", "around ", "approximately ", "at least ", "another "];

/// The longest wait that `message` asks for.
pub(super) fn wait(message: &str) -> Option<Duration> {
    let message = message.to_ascii_lowercase();
    CUES.iter().flat_map(|cue| message.split(cue).skip(1)).filter_map(leading_length).max()
}

fn leading_length(text: &str) -> Option<Duration> {
    let text = QUALIFIERS.iter().find_map(|qualifier| text.strip_prefix(qualifier)).unwrap_or(text);
    match ["a ", "an ", "one "].iter().find_map(|one| text.strip_prefix(one)) {
        Some(rest) => duration::unit(rest.split(|c: char| !c.is_alphabetic()).next()?),
        None => StatedDuration::leading(text).map(|(stated, _)| stated.length),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_is_a_wait_only_after_a_cue() {
        for (message, millis) in [
            ("Please try again in 7m12.5s. Need more?", Some(432_500)),
            ("Retry after 1 minute, 30 seconds", Some(90_000)),
            ("Please wait at least a minute.", Some(60_000)),
            ("Only 100 requests in 60 seconds", None),
            ("Try again in a few minutes", None),
        ] {
            assert_eq!(wait(message), millis.map(Duration::from_millis), "{message}");
        }
    }
}
