//! What a site's robots.txt asks of one crawler: RFC 9309, and `Crawl-delay`.

mod pattern;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::time::Duration;

use self::pattern::Pattern;

/// How much of a file is read. A caller that stops early passes on at least this much, so that the
/// line which it cut is known to be incomplete.
pub const MAX_BYTES: usize = 512 * 1024;

/// A longer delay counts as this one, which keeps sums of times in range.
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

/// The rules for one crawler. The default allows everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Robots {
    /// In order of precedence, once parsed.
    rules: Vec<Rule>,
    crawl_delay: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Rule {
    pattern: Pattern,
    allows: bool,
}

/// Whom a group addresses, of those that matter.
#[derive(Clone, Copy, Default)]
struct Audience {
    us: bool,
    anyone: bool,
}

impl Robots {
    /// `user_agent` is the whole header. Lines that cannot be understood are passed over.
    pub fn parse(bytes: &[u8], user_agent: &str) -> Robots {
        let token = product_token(user_agent.trim().as_bytes());
        let (mut ours, mut anyones) = (None, Robots::default());
        // Only a rule ends the list of names that opens a group; other records do not (section 2.2.4).
        let (mut group, mut has_rules) = (Audience::default(), false);
        for (key, value) in records(bytes) {
            match &key.to_ascii_lowercase()[..] {
                b"user-agent" => {
                    if has_rules {
                        group = Audience::default();
                    }
                    let named = Audience {
                        us: !token.is_empty() && product_token(value).eq_ignore_ascii_case(token),
                        anyone: value.split(u8::is_ascii_whitespace).next() == Some(b"*"),
                    };
                    group = Audience { us: group.us || named.us, anyone: group.anyone || named.anyone };
                    has_rules = false;
                    if group.us {
                        ours.get_or_insert_default();
                    }
                }
                key @ (b"allow" | b"disallow") => {
                    has_rules = true;
                    let Some(pattern) = Pattern::parse(value) else { continue };
                    if let Some(robots) = group.choose(&mut ours, &mut anyones) {
                        robots.rules.push(Rule { pattern, allows: key == b"allow" });
                    }
                }
                b"crawl-delay" => {
                    if let Some(robots) = group.choose(&mut ours, &mut anyones) {
                        robots.crawl_delay = robots.crawl_delay.max(delay(value));
                    }
                }
                _ => {}
            }
        }
        let mut robots = ours.unwrap_or(anyones);
        robots.rules.sort_by_key(|rule| Reverse((rule.pattern.len(), rule.allows)));
        robots
    }

    pub fn allows(&self, path_and_query: &str) -> bool {
        let path = pattern::normalise(path_and_query.as_bytes());
        let path = if path.starts_with('/') { path } else { format!("/{path}") };
        path == "/robots.txt"
            || self.rules.iter().find(|rule| rule.pattern.matches(&path)).is_none_or(|rule| rule.allows)
    }

    /// The least time between requests; the longest, if several are stated. Never zero.
    pub fn crawl_delay(&self) -> Option<Duration> {
        self.crawl_delay
    }
}

impl Audience {
    /// Where this group's lines belong. Once a group names us, those for anyone no longer count.
    fn choose<'a>(self, ours: &'a mut Option<Robots>, anyones: &'a mut Robots) -> Option<&'a mut Robots> {
        if self.us { ours.as_mut() } else { self.anyone.then_some(anyones) }
    }
}

/// Each line's key and value, without comments.
fn records(bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let ends_line = |byte: &u8| matches!(byte, b'\r' | b'\n');
    // Half of an `Allow` would allow more than the whole.
    let bytes =
        bytes.get(..MAX_BYTES).map_or(bytes, |cut| &cut[..cut.iter().rposition(ends_line).unwrap_or(0)]);
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).split(ends_line).filter_map(|line| {
        let line = line.split(|byte| *byte == b'#').next()?;
        let colon = line.iter().position(|byte| *byte == b':')?;
        Some((line[..colon].trim_ascii(), line[colon + 1..].trim_ascii()))
    })
}

/// The name before any version or comment. The RFC has no digits in it, but real crawlers do.
fn product_token(agent: &[u8]) -> &[u8] {
    agent.split(|byte| !byte.is_ascii_alphanumeric() && !b"-_".contains(byte)).next().unwrap_or_default()
}

fn delay(value: &[u8]) -> Option<Duration> {
    let seconds = str::from_utf8(value).ok()?.parse().ok().filter(|seconds: &f64| seconds.is_finite())?;
    let delay = Duration::try_from_secs_f64(seconds.min(LONGEST_DELAY.as_secs_f64())).ok()?;
    (!delay.is_zero()).then_some(delay)
}
