//! Settings as one source gives them: flags, a file, or a job's memory of either.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::connection::Proxy;
use super::discovery::RobotsPolicy;
use super::file::Places;
use super::lists::one_or_many;
use super::quota::Quota;
use super::site::Site;
use super::variables::has_reference;
use crate::model::gateway::Via;
use crate::model::redact::is_credential;
use crate::model::request::FetchMode;
use crate::model::units::{RateSetting, Size, Span};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "cli", command(next_help_heading = "Settings"))]
pub struct Layer {
    /// Text that every page must hold, case-sensitive. Repeatable; '' drops what the job remembers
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

    /// Text that no page may hold. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "TEXT", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many")]
    pub reject: Vec<String>,

    /// The fewest characters of text that a page may have
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub min_chars: Option<u64>,

    /// A document last checked longer ago than this is not usable, and is withheld; 0 lifts the limit
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub max_stale: Option<Span>,

    /// Follow links this far from each input, within its origin
    #[cfg_attr(feature = "cli", arg(long, value_name = "DEPTH"))]
    pub follow: Option<u32>,

    /// Of links and sitemap entries, only URLs that match: a regular expression, or such as *.html. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "PATTERN", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many")]
    pub include: Vec<String>,

    /// Of links and sitemap entries, no URL that matches. Repeatable
    #[cfg_attr(feature = "cli", arg(long, value_name = "PATTERN", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many")]
    pub exclude: Vec<String>,

    /// Follow each response's next page, as a Link header or a field names it
    #[cfg_attr(feature = "cli", arg(long, num_args = 0..=1, require_equals = true))]
    #[cfg_attr(feature = "cli", arg(default_missing_value = "true", value_name = "BOOL"))]
    pub paginate: Option<bool>,

    /// Once a run has taken up this many pages, defer those that links, sitemaps and pagination find
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub max_pages: Option<u64>,

    /// Whether to consult robots.txt; `get` and requests with your credentials never do [default: obey]
    #[cfg_attr(feature = "cli", arg(long))]
    pub robots: Option<RobotsPolicy>,

    /// How pages are obtained [default: fetch]
    #[cfg_attr(feature = "cli", arg(long))]
    pub mode: Option<FetchMode>,

    /// Time for rendering one page [default: 60s]
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub render_budget: Option<Span>,

    /// The Chromium or Chrome to render with [default: the one on the PATH]
    #[cfg_attr(feature = "cli", arg(long, value_name = "PATH"))]
    pub browser: Option<PathBuf>,

    /// The gateway that fetches pages for you [default: direct]
    #[cfg_attr(feature = "cli", arg(long, value_name = "GATEWAY"))]
    pub via: Option<Via>,

    /// Another base address for the gateway, or '' for its own
    #[cfg_attr(feature = "cli", arg(long, value_name = "URL"))]
    pub via_url: Option<String>,

    /// The method of rows that name none [default: GET, or POST with a body]
    #[cfg_attr(feature = "cli", arg(short = 'X', long, value_name = "METHOD"))]
    pub request: Option<String>,

    /// A header to send, as 'Name: value'; 'Name:' drops what the job remembers. Repeatable
    #[cfg_attr(feature = "cli", arg(short = 'H', long, value_name = "HEADER"))]
    #[serde(deserialize_with = "one_or_many", skip_serializing)]
    pub header: Vec<String>,

    #[cfg_attr(feature = "cli", arg(skip))]
    pub headers: Values,

    /// The body of rows that have none, or @FILE. Repeatable, and joined with &
    #[cfg_attr(feature = "cli", arg(short, long, value_name = "DATA", allow_hyphen_values = true))]
    #[serde(deserialize_with = "one_or_many")]
    pub data: Vec<String>,

    /// What to call ourselves, to servers and in robots.txt [default: forbear/VERSION]
    #[cfg_attr(feature = "cli", arg(short = 'A', long, value_name = "NAME"))]
    pub user_agent: Option<String>,

    /// The proxy, as [http://][USER:PASSWORD@]HOST:PORT, or '' for none [default: as HTTPS_PROXY and the like say]
    #[cfg_attr(feature = "cli", arg(short = 'x', long, value_name = "URL"))]
    pub proxy: Option<String>,

    /// Trust the certificates in this PEM file in place of the system's
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE"))]
    pub cacert: Option<String>,

    /// More names of headers and query values that hold credentials.
    #[cfg_attr(feature = "cli", arg(skip))]
    #[serde(deserialize_with = "one_or_many")]
    pub secrets: Vec<String>,

    /// Most starts in any such window for each host, such as 60/min. Repeatable [default: learned]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N/UNIT"))]
    #[serde(deserialize_with = "one_or_many")]
    pub rate: Vec<RateSetting>,

    /// Most requests in flight for each host [default: 8]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub concurrency: Option<NonZeroU32>,

    /// Most requests in flight in all [default: 256]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub max_in_flight: Option<NonZeroU32>,

    /// Attempts for an item in one run, the first and throttled ones included [default: 4]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub attempts: Option<NonZeroU32>,

    /// Time for one request, body included [default: 30s, longer while a body arrives steadily]
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub timeout: Option<Span>,

    /// Time for one item from its first request, and the longest wait sat through [default: 2h; get: 2m]
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub budget: Option<Span>,

    /// How long a host may fail, with no success, before its work is deferred [default: 10m]
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub patience: Option<Span>,

    /// An item's first jitter window [default: 500ms]
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub backoff: Option<Span>,

    /// An item's widest jitter window. It never shortens a server's wait [default: 30s]
    #[cfg_attr(feature = "cli", arg(long, value_name = "D"))]
    pub max_backoff: Option<Span>,

    /// Largest body, on the wire and decompressed [default: 100MB]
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

    /// Send a gateway nothing that could take this run's credits past this, and defer the rest
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    #[serde(skip_serializing)]
    pub max_credits: Option<u64>,

    #[cfg_attr(feature = "cli", arg(skip))]
    #[serde(rename = "site")]
    pub sites: Vec<Site>,

    #[cfg_attr(feature = "cli", arg(skip))]
    #[serde(rename = "quota")]
    pub quotas: Vec<Quota>,

    #[cfg_attr(feature = "cli", arg(skip))]
    #[serde(skip)]
    pub places: Places,
}

/// Names and values, before `${VARIABLE}` is expanded. A job remembers a written-out secret as `None`.
pub type Values = BTreeMap<String, Option<String>>;

impl Layer {
    /// These settings, with `lower`'s where these have none.
    pub fn over(self, lower: Layer) -> Layer {
        fn list<T>(upper: Vec<T>, lower: Vec<T>) -> Vec<T> {
            if upper.is_empty() { lower } else { upper }
        }
        Layer {
            expect: list(self.expect, lower.expect),
            expect_regex: list(self.expect_regex, lower.expect_regex),
            expect_css: list(self.expect_css, lower.expect_css),
            expect_json: list(self.expect_json, lower.expect_json),
            reject: list(self.reject, lower.reject),
            min_chars: self.min_chars.or(lower.min_chars),
            max_stale: self.max_stale.or(lower.max_stale),
            follow: self.follow.or(lower.follow),
            include: list(self.include, lower.include),
            exclude: list(self.exclude, lower.exclude),
            paginate: self.paginate.or(lower.paginate),
            max_pages: self.max_pages.or(lower.max_pages),
            robots: self.robots.or(lower.robots),
            mode: self.mode.or(lower.mode),
            render_budget: self.render_budget.or(lower.render_budget),
            browser: self.browser.or(lower.browser),
            via: self.via.or(lower.via),
            via_url: self.via_url.or(lower.via_url),
            request: self.request.or(lower.request),
            header: list(self.header, lower.header),
            headers: lower.headers.into_iter().chain(self.headers).collect(),
            data: list(self.data, lower.data),
            user_agent: self.user_agent.or(lower.user_agent),
            proxy: self.proxy.or(lower.proxy),
            cacert: self.cacert.or(lower.cacert),
            secrets: list(self.secrets, lower.secrets),
            rate: list(self.rate, lower.rate),
            concurrency: self.concurrency.or(lower.concurrency),
            max_in_flight: self.max_in_flight.or(lower.max_in_flight),
            attempts: self.attempts.or(lower.attempts),
            timeout: self.timeout.or(lower.timeout),
            budget: self.budget.or(lower.budget),
            patience: self.patience.or(lower.patience),
            backoff: self.backoff.or(lower.backoff),
            max_backoff: self.max_backoff.or(lower.max_backoff),
            max_body: self.max_body.or(lower.max_body),
            ledger: self.ledger.or(lower.ledger),
            deadline: self.deadline.or(lower.deadline),
            max_requests: self.max_requests.or(lower.max_requests),
            max_credits: self.max_credits.or(lower.max_credits),
            sites: list(self.sites, lower.sites),
            quotas: list(self.quotas, lower.quotas),
            places: Places::default(),
        }
    }

    pub fn without_secrets(mut self) -> Layer {
        let values = self.sites.iter_mut().flat_map(|site| site.headers.iter_mut().chain(&mut site.query));
        for (name, value) in values.chain(&mut self.headers) {
            value.take_if(|value| is_credential(name, value) && !has_reference(value));
        }
        let proxies = self.sites.iter_mut().map(|site| &mut site.proxy).chain([&mut self.proxy]);
        proxies.flatten().for_each(Proxy::withhold);
        super::LedgerLocation::withhold(&mut self.ledger);
        self.places = Places::default();
        self
    }
}
