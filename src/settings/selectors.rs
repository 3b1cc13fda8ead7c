//! Notices a change in the headers and query values that select what a server sends.
//!
//! The settings add these when a request is sent, so they are no part of the stored request. A job stores
//! a hash of each instead, and a document that was fetched with other values is out of date.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use forbear_common::digest;
use serde::{Deserialize, Serialize};
use url::Url;

use super::layer::NamedValues;
use super::pattern::Pattern;
use super::site::Site;
use super::variables::{Environment, Expanded, expand};
use super::{Additions, Layer, RepeatWrites, SavedSettings};
use crate::model::redact::SecretNames;
use crate::model::request::RequestSpec;

/// These describe the client and the transfer, so they select no content.
const NEUTRAL_HEADERS: &str = "accept-encoding cache-control connection content-type date dnt from \
    idempotency-key origin pragma referer traceparent tracestate user-agent x-correlation-id x-request-id";
/// A value from a variable is a credential if its own name or the variable's has one of these words.
const CREDENTIAL_WORDS: &str = "apikey appid auth bearer cookie credential credentials jwt key pass password pat \
    pin pwd secret session sid sig signature token";

/// The values of the flags, of each site in the file's order, and of the rest of the job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Selectors {
    flags: Hashes,
    sites: Vec<(Pattern, Hashes)>,
    others: Hashes,
}

/// By a header's name, or by `?` and a query parameter's. A credential or an unknown value has no hash.
type Hashes = BTreeMap<String, Option<i64>>;

impl Selectors {
    pub fn of(
        flags: &NamedValues,
        general: &Layer,
        names: &SecretNames,
        environment: Environment<'_>,
    ) -> Selectors {
        let hashed = |prefix: &str, values: &NamedValues| -> Hashes {
            let selecting = values.iter().filter_map(|(name, template)| {
                let is_header = prefix.is_empty();
                let key = if is_header { name.to_ascii_lowercase() } else { format!("{prefix}{name}") };
                let is_neutral =
                    template.as_deref() == Some("") || NEUTRAL_HEADERS.split(' ').any(|other| other == key);
                let value = template.as_ref().and_then(|template| expand(name, template, environment).ok());
                let hash = value
                    .filter(|value| !is_credential(name, value, names))
                    .map(|value| digest::key([value.text]));
                (!(is_header && is_neutral)).then_some((key, hash))
            });
            selecting.collect()
        };
        let sites = general.sites.iter().map(|site| {
            (
                site.pattern.clone(),
                hashed("", &site.headers).into_iter().chain(hashed("?", &site.query)).collect(),
            )
        });
        Selectors {
            flags: hashed("", flags),
            sites: sites.filter(|(_, hashes): &(_, Hashes)| !hashes.is_empty()).collect(),
            others: hashed("", &general.headers),
        }
    }

    /// For a job from before the hashes were stored. Its variables are taken to be unchanged.
    fn guessed(saved: &SavedSettings, environment: Environment<'_>) -> Selectors {
        // If a flag and the file both had a header, the job does not show which one was sent.
        let of_file = || saved.file.sites.iter().flat_map(|site| &site.headers).chain(&saved.file.headers);
        let in_both = saved
            .flags
            .headers
            .keys()
            .filter(|name| of_file().any(|(other, _)| other.eq_ignore_ascii_case(name)));
        let unknown = in_both.map(|name| (name.clone(), None)).collect();
        Selectors::of(&unknown, &saved.under(None), &saved.secret_names(), environment)
    }

    /// Makes the patterns ready for matching, and puts the sites in their order of precedence.
    fn expanded(mut self, environment: Environment<'_>) -> Selectors {
        self.sites.retain_mut(|(pattern, _)| pattern.expand(environment).is_ok());
        self.sites.reverse();
        self.sites.sort_by_key(|(pattern, _)| Reverse(pattern.narrowness()));
        self
    }

    fn at(&self, url: &Url) -> BTreeMap<&str, Option<i64>> {
        let sites = self.sites.iter().filter(|(pattern, _)| pattern.matches(url)).map(|(_, hashes)| hashes);
        let lowest_first = [&self.others].into_iter().chain(sites.rev()).chain([&self.flags]);
        lowest_first.flatten().map(|(name, hash)| (&**name, *hash)).collect()
    }
}

fn is_credential(name: &str, value: &Expanded, names: &SecretNames) -> bool {
    let sounds_secret = |name: &str| {
        let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
        words.any(|word| CREDENTIAL_WORDS.split(' ').any(|known| known.eq_ignore_ascii_case(word)))
    };
    let is_secret_variable = |(variable, _): &(String, String)| {
        names.contains(variable)
            || !SecretNames::is_cursor(name) && (sounds_secret(variable) || sounds_secret(name))
    };
    names.is_credential(name, &value.text) || value.variables.iter().any(is_secret_variable)
}

/// The selectors of the last run and of this one.
#[derive(Clone, Debug, PartialEq)]
pub struct SelectorChange {
    before: Selectors,
    after: Selectors,
    /// The sites that say whether their writes are safe to repeat, the narrowest first.
    idempotent: Vec<(Pattern, bool)>,
    /// Whether all other writes are.
    is_idempotent: bool,
}

impl SelectorChange {
    pub(super) fn since(
        earlier: &SavedSettings,
        now: &Selectors,
        [flags, general]: [&Layer; 2],
        sites: &[(Site, Additions)],
        environment: Environment<'_>,
    ) -> Option<SelectorChange> {
        let before = earlier.selectors.clone().unwrap_or_else(|| Selectors::guessed(earlier, environment));
        (before != *now).then(|| SelectorChange {
            before: before.expanded(environment),
            after: now.clone().expanded(environment),
            idempotent: sites
                .iter()
                .filter_map(|(site, _)| Some((&site.pattern, site.rule_for_writes()?)))
                .map(|(pattern, own)| {
                    (pattern.clone(), flags.repeat_writes.unwrap_or(own) == RepeatWrites::Always)
                })
                .collect(),
            is_idempotent: general.repeat_writes == Some(RepeatWrites::Always),
        })
    }

    pub fn may_send_again(&self, spec: &RequestSpec) -> bool {
        let site = self.idempotent.iter().find(|(pattern, _)| pattern.matches(&spec.url));
        // A batch row's answer has been paid for.
        !spec.is_write()
            || !spec.is_batch && site.map_or(self.is_idempotent, |(_, is_idempotent)| *is_idempotent)
    }

    /// Whether a request that ended at `last_url` would now ask for something else.
    pub fn outdates(&self, spec: &RequestSpec, last_url: Option<&Url>) -> bool {
        let differs_at = |url: &Url| {
            let (before, after) = (self.before.at(url), self.after.at(url));
            // A row's own value overrides the settings.
            let is_own = |name: &str| match name.strip_prefix('?') {
                Some(name) => spec.url.query_pairs().any(|(own, _)| own == name),
                None => spec.headers.contains_key(name),
            };
            before.keys().chain(after.keys()).any(|name| {
                let values = [before.get(name), after.get(name)];
                values[0] != values[1] && !values.contains(&Some(&None)) && !is_own(name)
            })
        };
        differs_at(&spec.url) || last_url.is_some_and(differs_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{GivenSettings, Settings};

    /// Every variable has the value `variable`. The result has been through the job's JSON.
    fn run(keys: &str, variable: &str, earlier: SavedSettings) -> (SavedSettings, Option<SelectorChange>) {
        let file = toml::from_str(&keys.replace("SITE", "[[site]]\nmatch = 'a.test/api/'\n")).unwrap();
        let given = GivenSettings { file: Some(file), ..GivenSettings::default() };
        let saved =
            Settings::resolve(given, earlier.clone(), &|_| Some(variable.to_owned())).unwrap().to_saved();
        let stored = serde_json::to_string(&saved).unwrap();
        assert!(!stored.contains(variable));
        (serde_json::from_str(&stored).unwrap(), saved.change_since(&earlier).cloned())
    }

    fn get(url: &str) -> RequestSpec {
        RequestSpec::get(url.parse().unwrap())
    }

    #[test]
    fn a_value_that_selects_content_outdates_a_read_and_a_credential_does_not() {
        for (before, after, outdates) in [
            ("SITE query.since = '1'", "SITE query.since = '2'", true),
            ("SITE query.since = '${SINCE}'", "", true),
            ("SITE query.page_token = '${PAGE_TOKEN}'", "", true),
            ("SITE headers.Accept-Language = '${LANGUAGE}'", "", true),
            ("SITE", "SITE query.since = '2'", true),
            ("SITE query.since = '1'", "SITE", true),
            ("SITE headers.Stripe-Version = '1'", "SITE headers.Stripe-Version = '2'", true),
            ("header = 'Accept: text/csv'", "header = 'Accept: text/xml'", true),
            ("header = 'Accept: text/csv'", "SITE headers.accept = 'text/csv'", false),
            ("SITE query.since = '1'", "", false),
            ("SITE query.own = '1'", "SITE query.own = '2'", false),
            ("SITE query.api_key = '${A}'", "", false),
            ("SITE query.k = '${MAPS_KEY}'", "", false),
            ("SITE headers.X-Shop-Key = '${A}'", "", false),
            ("SITE headers.X-Who = 'Bearer ${A}'", "", false),
            ("SITE headers.Authorization = 'one'", "SITE headers.Authorization = 'two'", false),
            ("SITE", "SITE headers.Cookie = 'a=b'", false),
            ("SITE query.code = '${A}'", "secrets = 'code'\nSITE query.code = '${A}'", false),
            ("user_agent = 'one'", "user_agent = 'two'", false),
        ] {
            let (saved, _) = run(before, "first-value", SavedSettings::default());
            let (_, change) = run(if after.is_empty() { before } else { after }, "second-value", saved);
            let found =
                change.is_some_and(|change| change.outdates(&get("https://a.test/api/x?own=0"), None));
            assert_eq!(found, outdates, "{before} and then {after}");
        }
    }

    #[test]
    fn only_the_site_s_own_requests_are_outdated_and_a_write_is_sent_again_only_if_idempotent() {
        let (saved, _) = run("SITE query.since = '1'", "unused", SavedSettings::default());
        let change =
            |more: &str| run(&format!("SITE query.since = '2'\n{more}"), "unused", saved.clone()).1.unwrap();
        let (inside, outside) = (get("https://a.test/api/x"), get("https://a.test/x"));
        let write = RequestSpec { method: Some("POST".to_owned()), ..inside.clone() };

        assert!(!change("").outdates(&outside, None) && change("").outdates(&outside, Some(&inside.url)));
        assert!(change("").outdates(&write, None) && change("").may_send_again(&inside));
        assert!(!change("").may_send_again(&write) && change("idempotent = true").may_send_again(&write));
    }

    #[test]
    fn a_job_without_hashes_is_outdated_only_by_a_change_in_the_text() {
        let keys = |since: &str| {
            format!("header = 'Accept: a/b'\nSITE query = {{ to = '${{TO}}', since = '{since}' }}")
        };
        let old =
            SavedSettings { selectors: None, ..run(&keys("1"), "first-value", SavedSettings::default()).0 };

        assert_eq!(run(&keys("1"), "second-value", old.clone()).1, None);
        assert!(run(&keys("2"), "first-value", old).1.unwrap().outdates(&get("https://a.test/api/x"), None));
    }
}
