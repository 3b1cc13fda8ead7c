//! Parses what a site's robots.txt asks of one crawler: the rules of RFC 9309, and `Crawl-delay`.

mod name;
mod pattern;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::time::Duration;

use self::name::product_token;
use self::pattern::PathPattern;

/// How much of a file is read. RFC 9309 asks for at least 500 KiB. A caller that reads only part of a file
/// must pass at least this much, so that the parser knows that the last line may be incomplete.
pub const MAX_BYTES: usize = 512 * 1024;

/// A longer delay counts as this one, which keeps sums of times in range.
const MAX_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

/// The rules for one crawler. The default allows everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Robots {
    /// In order of precedence, once parsed.
    rules: Vec<RobotsRule>,
    crawl_delay: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct RobotsRule {
    pattern: PathPattern,
    allows: bool,
}

/// The group of lines that is being read.
#[derive(Default)]
struct RobotsGroup {
    names_us: bool,
    names_everyone: bool,
    has_rules: bool,
}

impl Robots {
    /// `user_agent` is the whole header. Lines that cannot be understood are skipped.
    pub fn parse(bytes: &[u8], user_agent: &str) -> Robots {
        let token = name::of_header(user_agent);
        // The groups for `*` apply only if no group names us.
        let mut for_us: Option<Robots> = None;
        let mut for_everyone = Robots::default();
        let mut group = RobotsGroup::default();
        for (key, value) in records(bytes) {
            let key = key.to_ascii_lowercase();
            if key == b"user-agent" {
                // Only a rule ends the list of names that opens a group (section 2.2.4).
                if group.has_rules {
                    group = RobotsGroup::default();
                }
                group.names_us |= !token.is_empty() && product_token(value).eq_ignore_ascii_case(token);
                group.names_everyone |= value.split(u8::is_ascii_whitespace).next() == Some(b"*");
            }
            let is_rule = key == b"allow" || key == b"disallow";
            group.has_rules |= is_rule;
            let robots = if group.names_us {
                for_us.get_or_insert_default()
            } else if group.names_everyone {
                &mut for_everyone
            } else {
                continue;
            };
            if is_rule && let Some(pattern) = PathPattern::parse(value) {
                robots.rules.push(RobotsRule { pattern, allows: key == b"allow" });
            } else if key == b"crawl-delay" {
                robots.crawl_delay = robots.crawl_delay.max(delay(value));
            }
        }
        // The most specific rule wins, and `Allow` wins a tie.
        let mut robots = for_us.unwrap_or(for_everyone);
        robots.rules.sort_by_key(|rule| Reverse((rule.pattern.specificity(), rule.allows)));
        robots
    }

    pub fn allows(&self, path_and_query: &str) -> bool {
        let path = pattern::normalise(path_and_query.as_bytes());
        let path = if path.starts_with('/') { path } else { format!("/{path}") };
        path == "/robots.txt"
            || self.rules.iter().find(|rule| rule.pattern.matches(&path)).is_none_or(|rule| rule.allows)
    }

    /// The least time between requests, which is never zero. Of several delays, the longest counts.
    pub fn crawl_delay(&self) -> Option<Duration> {
        self.crawl_delay
    }
}

/// Each line's key and value, without comments.
fn records(bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let ends_line = |byte: &u8| matches!(byte, b'\r' | b'\n');
    // A line that the limit cut short is dropped, because half of an `Allow` path would allow too much.
    let bytes =
        bytes.get(..MAX_BYTES).map_or(bytes, |cut| &cut[..cut.iter().rposition(ends_line).unwrap_or(0)]);
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).split(ends_line).filter_map(|line| {
        let line = line.split(|byte| *byte == b'#').next()?;
        let colon = line.iter().position(|byte| *byte == b':')?;
        Some((line[..colon].trim_ascii(), line[colon + 1..].trim_ascii()))
    })
}

fn delay(value: &[u8]) -> Option<Duration> {
    let seconds = str::from_utf8(value).ok()?.parse().ok().filter(|seconds: &f64| seconds.is_finite())?;
    let delay = Duration::try_from_secs_f64(seconds.min(MAX_DELAY.as_secs_f64())).ok()?;
    (!delay.is_zero()).then_some(delay)
}
