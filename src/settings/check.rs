//! Finds settings that are well formed and still of no use, and names their line if they have one.

use std::collections::HashSet;

use forbear_common::error::{Context, Error, Result, bail};
use forbear_content::Rules;

use super::additions::Additions;
use super::connection::{Proxy, authorities};
use super::discovery::Sieve;
use super::headers::split;
use super::layer::Layer;
use super::requests::parse_method;
use super::site::Site;
use super::{Environment, LedgerLocation, ThrottleRule, rules_of, tidied};
use crate::model::redact::mask_by_name;
use crate::model::units::Span;

/// The result of checking each key, by its path within its table.
type Findings = Vec<(String, Result<()>)>;

/// Checks the keys that a [`Layer`] and a [`Site`] both have.
macro_rules! common_findings {
    ($keys:expr, $environment:expr) => {{
        let Rules { expect_regex, expect_css, expect_json, .. } = rules_of!($keys);
        let rule = |rules: Rules| rules.check().map_err(Error::new);
        let mut findings = named([
            ("timeout", leaves_time("timeout", $keys.timeout)),
            ("budget", leaves_time("budget", $keys.budget)),
            ("expect_regex", rule(Rules { expect_regex, ..Rules::default() })),
            ("expect_css", rule(Rules { expect_css, ..Rules::default() })),
            ("expect_json", rule(Rules { expect_json, ..Rules::default() })),
            ("user_agent", each(&$keys.user_agent, |agent| Additions::user_agent(agent, $environment))),
            ("proxy", each(&$keys.proxy, |proxy| Proxy::parse(proxy, $environment))),
            ("cacert", each(&$keys.cacert, authorities)),
        ]);
        findings.extend($keys.headers.iter().map(|(name, value)| {
            (format!("headers.{name}"), Additions::header(name, value.as_deref(), $environment).map(drop))
        }));
        findings
    }};
}

impl Layer {
    pub(super) fn check(&self, environment: Environment<'_>) -> Result<()> {
        for (key, finding) in self.findings(environment) {
            self.places.blame(&key, finding)?;
        }
        for (n, site) in self.sites.iter().enumerate() {
            for (key, finding) in site.findings(environment) {
                let finding = finding.context(|| format!("[[site]] {}", mask_by_name(site.pattern.as_str())));
                self.places.blame(&format!("site.{n}.{key}"), finding)?;
            }
        }
        let mut names = HashSet::new();
        for (n, quota) in self.quotas.iter().enumerate() {
            for (key, finding) in quota.findings(&mut names, environment) {
                let finding = finding.context(|| format!("[[quota]] {:?}", quota.name()));
                self.places.blame(&format!("quota.{n}.{key}"), finding)?;
            }
        }
        Ok(())
    }

    fn findings(&self, environment: Environment<'_>) -> Findings {
        let sieve = |layer: Layer| Sieve::of(&layer).map(drop);
        let mut findings = common_findings!(self, environment);
        findings.extend(self.header.iter().enumerate().map(|(n, line)| {
            let header =
                split(line).and_then(|(name, value)| Additions::header(&name, Some(value), environment));
            (format!("header.{n}"), header.map(drop))
        }));
        findings.extend(named([
            ("include", sieve(Layer { include: self.include.clone(), ..Layer::default() })),
            ("exclude", sieve(Layer { exclude: self.exclude.clone(), ..Layer::default() })),
            ("ledger", LedgerLocation::choose(self, self, &|_| None).map(drop)),
            ("via_url", each(&self.via_url, super::gateways::base)),
            ("request", each(&self.request, parse_method)),
        ]));
        findings
    }
}

impl Site {
    fn findings(&self, environment: Environment<'_>) -> Findings {
        let mut findings = named([
            ("match", self.pattern.clone().expand(environment)),
            ("throttle_status", ThrottleRule::check_statuses(&self.throttle_status)),
            ("throttle_text", ThrottleRule::check_texts(&self.throttle_text)),
        ]);
        findings.extend(common_findings!(self, environment));
        findings.extend(self.query.iter().map(|(name, value)| {
            (format!("query.{name}"), Additions::query(name, value.as_deref(), environment).map(drop))
        }));
        findings
    }
}

fn named<const N: usize>(findings: [(&str, Result<()>); N]) -> Findings {
    findings.into_iter().map(|(key, finding)| (key.to_owned(), finding)).collect()
}

fn each<T>(value: &Option<String>, check: impl Fn(&str) -> Result<T>) -> Result<()> {
    value.as_deref().map(check).transpose().map(drop)
}

fn leaves_time(name: &str, span: Option<Span>) -> Result<()> {
    if span.is_some_and(|span| span.0.is_zero()) {
        bail!("a {name} of zero leaves no time for any request");
    }
    Ok(())
}
