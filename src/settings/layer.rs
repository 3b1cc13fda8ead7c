//! The settings from one source: the flags, a file, or what a job saved of either.
//!
//! Each field is a flag and a key of `forbear.toml`. Its doc comment is the flag's help and the
//! schema's description. Jobs store this struct, so its keys cannot change.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::auth::AuthSetting;
use super::connection::Proxy;
use super::curl::withhold_password;
use super::discovery::RobotsPolicy;
use super::file::KeyLines;
use super::ledger::LedgerLocation;
use super::lists::one_or_many;
use super::pacing::PaceSetting;
use super::quota::Quota;
use super::site::Site;
use super::variables::has_reference;
use super::writes::RepeatWrites;
use crate::model::cost::CapSetting;
use crate::model::gateway::{Provider, Via};
use crate::model::redact::SecretNames;
use crate::model::request::FetchMode;
use crate::model::search::SearchVia;
use crate::model::template::Template;
use crate::model::units::{RateSetting, ShareSetting, Size, Span};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "cli", command(next_help_heading = "Settings"))]
pub struct Layer {
    /// Text that every page must contain, in the same case. Repeatable; '' drops what the job remembers
    #[cfg_attr(feature = "cli", arg(long, value_name = "TEXT", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many")]
    pub expect: Vec<String>,

    /// A regular expression that every page's text must match. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "REGEX", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many")]
    pub expect_regex: Vec<String>,

    /// A CSS selector that every page must match. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "SELECTOR", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many")]
    pub expect_css: Vec<String>,

    /// A JSONPath that must find a value other than null in every body. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "PATH", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many")]
    pub expect_json: Vec<String>,

    /// Text that no page may contain. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "TEXT", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many")]
    pub reject: Vec<String>,

    /// The fewest characters of text that a page may have
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub min_chars: Option<u64>,

    /// The SHA-256 that every body must have, in hexadecimal
    #[cfg_attr(feature = "cli", arg(long, value_name = "HASH"))]
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub expect_sha256: Vec<String>,

    /// A value to take from every body, as NAME=EXPR. EXPR is a JSONPath, css:SELECTOR, css:SELECTOR@attribute,
    /// jsonld:PATH or regex:PATTERN. NAME?= is optional, and NAME[]= takes all matches. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME=EXPR"))]
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub field: Vec<String>,

    /// Make text, Markdown and comparisons only from the elements that match this CSS selector. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "CSS", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub select: Vec<String>,

    /// Leave the elements that match this CSS selector out of them. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "CSS", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub drop: Vec<String>,

    /// Text that matches this regular expression is no change when a page is refreshed. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "REGEX", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,

    /// How many earlier versions of each document to keep for `forbear diff` [default: 2]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_versions: Option<u32>,

    /// Withhold a document as not usable if it was last checked longer ago than this; 0 removes the limit
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub max_stale: Option<Span>,

    /// The service that answers --search
    #[cfg_attr(feature = "cli", arg(long, value_name = "SERVICE"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search_via: Option<SearchVia>,

    /// That service's base address, or '' for its usual one
    #[cfg_attr(feature = "cli", arg(long, value_name = "URL"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search_url: Option<String>,

    /// How many results to take from each search, up to 100 [default: 10]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<NonZeroU32>,

    /// Count a query or a claim as supported once this many different sites are usable, and fetch no more for
    /// it; 0 turns this off
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_sources: Option<u32>,

    /// Follow links up to this many steps from each input, within its origin
    #[cfg_attr(feature = "cli", arg(long, value_name = "DEPTH"))]
    pub follow: Option<u32>,

    /// Keep only the links and sitemap entries that match this regular expression, or a wildcard such as
    /// *.html. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "PATTERN", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many")]
    pub include: Vec<String>,

    /// Skip the links and sitemap entries that match this pattern. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "PATTERN", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many")]
    pub exclude: Vec<String>,

    /// Fetch the next page that each response names in a Link header or in its body
    #[cfg_attr(feature = "cli", arg(long, num_args = 0..=1, require_equals = true))]
    #[cfg_attr(feature = "cli", arg(default_missing_value = "true", value_name = "BOOL"))]
    pub paginate: Option<bool>,

    /// After a run has started this many pages, defer those found by links, sitemaps and pagination
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub max_pages: Option<u64>,

    /// Whether to obey robots.txt; `get` and requests with your credentials never read it
    /// [default: obey; off for batch rows]
    #[cfg_attr(feature = "cli", arg(long))]
    pub robots: Option<RobotsPolicy>,

    /// How pages are obtained [default: fetch]
    #[cfg_attr(feature = "cli", arg(long))]
    pub mode: Option<FetchMode>,

    /// The time allowed for rendering one page [default: 60s]
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub render_budget: Option<Span>,

    /// Render until an element matches this CSS selector, or with `idle` until requests stop; '' for neither
    #[cfg_attr(feature = "cli", arg(long, value_name = "CSS|idle", allow_hyphen_values = true))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_for: Option<String>,

    /// Scroll a rendered page to its end up to this many times, so that it loads more
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scroll: Option<u32>,

    /// The Chromium or Chrome to render with [default: the one on the PATH]
    #[cfg_attr(feature = "cli", arg(long, value_name = "PATH"))]
    pub browser: Option<PathBuf>,

    /// The gateway that fetches pages for you [default: direct]
    #[cfg_attr(feature = "cli", arg(long, value_name = "GATEWAY"))]
    pub via: Option<Via>,

    /// The gateway's base address, or '' for its usual one
    #[cfg_attr(feature = "cli", arg(long, value_name = "URL"))]
    pub via_url: Option<String>,

    /// The address that relative URLs in the inputs are appended to, or '' for none
    #[cfg_attr(feature = "cli", arg(long, value_name = "URL"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,

    /// Each row's URL, in which {{name}} stands for a column or key. With it, {{name}} also works in --data and
    /// in headers
    #[cfg_attr(feature = "cli", arg(long, value_name = "TEMPLATE"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,

    /// The HTTP method for rows that have none [default: GET, or POST with a body]
    #[cfg_attr(feature = "cli", arg(short = 'X', long, value_name = "METHOD"))]
    pub request: Option<String>,

    /// A header to send, as 'Name: value'; 'Name:' drops what the job remembers. Repeatable
    #[cfg_attr(feature = "cli", arg(short = 'H', long, value_name = "HEADER"))]
    #[serde(deserialize_with = "one_or_many", skip_serializing)]
    pub header: Vec<String>,

    #[cfg_attr(feature = "cli", arg(skip))]
    pub headers: NamedValues,

    /// The body for rows that have none, or @FILE to read it. Repeatable; the parts are joined with &
    #[cfg_attr(feature = "cli", arg(short, long, value_name = "DATA", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many")]
    pub data: Vec<String>,

    /// As --data, but an @ is text
    #[cfg_attr(feature = "cli", arg(long, value_name = "DATA", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub data_raw: Vec<String>,

    /// As --data, but a file keeps its line breaks
    #[cfg_attr(feature = "cli", arg(long, value_name = "DATA", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub data_binary: Vec<String>,

    /// As --data, but percent-encoded: TEXT, NAME=TEXT, @FILE or NAME@FILE
    #[cfg_attr(feature = "cli", arg(long, value_name = "DATA", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub data_urlencode: Vec<String>,

    /// As --data-binary, and sets Content-Type and Accept to JSON
    #[cfg_attr(feature = "cli", arg(long, value_name = "DATA", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub json: Vec<String>,

    /// Send the data in the query of a GET
    #[cfg_attr(feature = "cli", arg(short = 'G', long, num_args = 0..=1, require_equals = true))]
    #[cfg_attr(feature = "cli", arg(default_missing_value = "true", value_name = "BOOL"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub get: Option<bool>,

    /// Cookies to send, as 'name=value; other=value', or a cookies.txt file. Repeatable
    #[cfg_attr(feature = "cli", arg(short = 'b', long, value_name = "COOKIES|FILE"))]
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub cookie: Vec<String>,

    /// The user and password for Basic authentication, or '' for none
    #[cfg_attr(feature = "cli", arg(short = 'u', long, value_name = "USER:PASSWORD"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,

    /// The Referer header to send
    #[cfg_attr(feature = "cli", arg(short = 'e', long, value_name = "URL"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub referer: Option<String>,

    /// The User-Agent to send, which is also the name looked for in robots.txt [default: forbear/VERSION]
    #[cfg_attr(feature = "cli", arg(short = 'A', long, value_name = "NAME"))]
    pub user_agent: Option<String>,

    /// The proxy, as [http://|socks5h://][USER:PASSWORD@]HOST:PORT, or '' for none [default: from HTTPS_PROXY and the like]
    #[cfg_attr(feature = "cli", arg(short = 'x', long, value_name = "URL"))]
    pub proxy: Option<String>,

    /// Trust the certificates in this PEM file in place of the system's
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE"))]
    pub cacert: Option<String>,

    /// The client certificate to present, as a PEM file that may also hold its key
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cert: Option<String>,

    /// The client certificate's key, as a PEM file
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cert_key: Option<String>,

    /// Further names of headers and query parameters whose values are credentials.
    #[cfg_attr(feature = "cli", arg(skip))]
    #[serde(deserialize_with = "one_or_many")]
    pub secrets: Vec<String>,

    /// The most requests to start for each host in any such window, as in 60/min. Repeatable [default: learned]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N/UNIT"))]
    #[serde(deserialize_with = "one_or_many")]
    pub rate: Vec<RateSetting>,

    /// The most requests in flight for each host [default: 8; 64 for batch rows]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub concurrency: Option<NonZeroU32>,

    /// Use at most this part of a declared or learned limit, as in 50%, and leave the rest to others [default: 100%]
    #[cfg_attr(feature = "cli", arg(long, value_name = "PERCENT"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<ShareSetting>,

    /// `fixed` keeps only to --rate, --concurrency and stated waits, and learns nothing [default: adaptive]
    #[cfg_attr(feature = "cli", arg(long))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pace: Option<PaceSetting>,

    /// The most requests in flight for all hosts together [default: 256]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub max_in_flight: Option<NonZeroU32>,

    /// The most attempts for an item in one run, counting the first and throttled ones [default: 4]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub attempts: Option<NonZeroU32>,

    /// Which failed writes, such as POSTs, are sent again [default: safe; throttled for batch rows]
    #[cfg_attr(feature = "cli", arg(long, value_name = "WHICH"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat_writes: Option<RepeatWrites>,

    /// The time allowed for one request, including its body [default: 30s, longer while a body arrives steadily;
    /// 30m for batch rows]
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub timeout: Option<Span>,

    /// The time allowed for one item from its first request, and the longest hold that a run waits for
    /// [default: 2h; get: 2m; a batch row's own time: 6h]
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub budget: Option<Span>,

    /// How long a host may fail without a success before its items are deferred [default: 10m]
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub patience: Option<Span>,

    /// The longest random backoff before an item's first retry [default: 500ms]
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub backoff: Option<Span>,

    /// The longest random backoff before any retry. It never shortens a wait that a server asks for [default: 30s]
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub max_backoff: Option<Span>,

    /// The largest body, both as transferred and after decompression [default: 100MB]
    #[cfg_attr(feature = "cli", arg(long, value_name = "SIZE"))]
    pub max_body: Option<Size>,

    /// The file or postgres:// address through which processes share limits, or `none`
    /// [default: in the user's state folder] [env: FORBEAR_LEDGER]
    #[cfg_attr(feature = "cli", arg(long, value_name = "PATH"))]
    pub ledger: Option<String>,

    /// End this run after this long, and defer the rest
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    #[serde(skip_serializing)]
    pub deadline: Option<Span>,

    /// End this run after this many requests, and defer the rest
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    #[serde(skip_serializing)]
    pub max_requests: Option<u64>,

    /// The most credits that this run may spend on gateways and searches. Requests that could exceed it are deferred
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    #[serde(skip_serializing)]
    pub max_credits: Option<u64>,

    /// The most that this run may spend, as in '2000000 tokens'. The unit is tokens, points or a quota's.
    /// Requests that could exceed it are deferred. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "'N UNIT'"))]
    #[serde(deserialize_with = "one_or_many", skip_serializing)]
    pub max_cost: Vec<CapSetting>,

    #[cfg_attr(feature = "cli", arg(skip))]
    #[serde(rename = "site")]
    pub sites: Vec<Site>,

    #[cfg_attr(feature = "cli", arg(skip))]
    #[serde(rename = "quota")]
    pub quotas: Vec<Quota>,

    #[cfg_attr(feature = "cli", arg(skip))]
    #[serde(skip)]
    pub key_lines: KeyLines,
}

/// Names and values, before `${VARIABLE}` is expanded. A job stores a secret that was written out as `None`.
pub type NamedValues = BTreeMap<String, Option<String>>;

impl Layer {
    /// Merges two layers. Where both have a value, this one wins. Only `headers` merge by name.
    pub fn over(self, mut lower: Layer) -> Layer {
        // An address belongs to the service that it was given for. Another's key must not be sent there.
        if self.search_via.zip(lower.search_via).is_some_and(|(own, other)| own != other) {
            lower.search_url = None;
        }
        let is_firecrawl = |via: Option<Via>| Some(via?.provider()? == Provider::Firecrawl);
        if is_firecrawl(self.via).zip(is_firecrawl(lower.via)).is_some_and(|(own, other)| own != other) {
            lower.via_url = None;
        }
        macro_rules! merged {
            (lists: $($list:ident)*; options: $($option:ident)*;) => {
                Layer {
                    $($list: if self.$list.is_empty() { lower.$list } else { self.$list },)*
                    $($option: self.$option.or(lower.$option),)*
                    headers: lower.headers.into_iter().chain(self.headers).collect(),
                    key_lines: KeyLines::default(),
                }
            };
        }
        merged! {
            lists: expect expect_regex expect_css expect_json reject include exclude header data secrets rate
                max_cost sites quotas expect_sha256 field data_raw data_binary data_urlencode json cookie
                select drop ignore;
            options: min_chars max_stale follow paginate max_pages robots mode render_budget browser via
                via_url base_url repeat_writes request user_agent proxy cacert concurrency share pace max_in_flight
                attempts timeout budget patience backoff max_backoff max_body ledger deadline max_requests max_credits
                url get user referer cert cert_key keep_versions search_via search_url results min_sources wait_for scroll;
        }
    }

    /// The layer as a job may store it: references to variables stay, and written-out secrets go.
    pub(super) fn without_secrets(mut self, names: &SecretNames) -> Layer {
        let values = self.sites.iter_mut().flat_map(|site| site.headers.iter_mut().chain(&mut site.query));
        for (name, value) in values.chain(&mut self.headers) {
            value.take_if(|value| {
                names.is_credential(name, value)
                    && !has_reference(value)
                    && !Template::parse(value).has_names()
            });
        }
        self.user.iter_mut().for_each(withhold_password);
        self.sites.iter_mut().filter_map(|site| site.auth.as_mut()).for_each(AuthSetting::withhold_secrets);
        let proxies = self.sites.iter_mut().map(|site| &mut site.proxy).chain([&mut self.proxy]);
        for proxy in proxies.flatten() {
            Proxy::withhold(proxy);
        }
        LedgerLocation::remove_password(&mut self.ledger);
        self.key_lines = KeyLines::default();
        self
    }
}
