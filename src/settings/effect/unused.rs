//! The settings that nothing in the job makes use of, each with advice.

use forbear_core::Pacing;
use url::Url;

use super::Usage;
use crate::model::request::FetchMode;
use crate::model::template::Template;
use crate::model::units::ShareSetting;
use crate::model::{Notice, Role};
use crate::settings::Settings;
use crate::settings::pattern::Pattern;
use crate::settings::variables::unexpanded_variable;

const RENDER: &str = "Add --mode render or --mode auto, or remove it.";

/// The notices whose conditions hold.
pub(super) fn those_that_hold<const N: usize>(checks: [(bool, &str, &str); N]) -> Vec<Notice> {
    checks.into_iter().filter(|(holds, ..)| *holds).map(|(_, text, next)| Notice::new(text, next)).collect()
}

fn is_given(texts: &[String]) -> bool {
    texts.iter().any(|text| !text.is_empty())
}

pub(super) fn is_part(share: Option<ShareSetting>) -> bool {
    share.and_then(ShareSetting::part).is_some()
}

impl Settings {
    /// The settings that are unused whatever the items are.
    pub(super) fn unused_by_any_item(&self) -> Vec<Notice> {
        let is_direct = self.gateways.is_empty();
        let has_fixed_share = self.sites.iter().any(|(site, _)| {
            is_part(site.share) && site.pacing(&self.flags, &self.general) == Some(Pacing::Fixed)
        });
        those_that_hold([
            (
                is_direct && is_given(self.general.via_url.as_slice()),
                "--via-url has no effect, because no request goes through a gateway.",
                "Name a gateway with --via, or drop the address with --via-url ''.",
            ),
            (
                self.given.get == Some(true) && !is_given(&self.general.data),
                "--get has no effect, because there is no data to put in the query.",
                "Add --data or --data-urlencode, or remove it.",
            ),
            (
                self.row_template.is_none()
                    && self.general.data.iter().any(|data| Template::parse(data).has_names()),
                "--data is sent as it is written, because placeholders are filled only with --url.",
                "To take values from each row, give the address as --url.",
            ),
            (
                is_direct && self.search.is_none() && self.max_credits().is_some(),
                "--max-credits has no effect, because no request goes through a gateway.",
                "Name a gateway with --via. To limit a run's requests, use --max-requests.",
            ),
            (
                self.search.is_none()
                    && (self.given.results.is_some() || is_given(self.given.search_url.as_slice())),
                "--results and --search-url have no effect, because no search service is named.",
                "Add --search QUERY and --search-via SERVICE, or remove them.",
            ),
            (
                has_fixed_share,
                "`share` in a [[site]] has no effect, because its pace is fixed, and so follows no declared or learned limit.",
                "Remove `share` and set a `rate`, or make the pace adaptive.",
            ),
            (
                self.general.data.iter().any(|data| unexpanded_variable(data).is_some()),
                "--data is sent as it is written, because variables are not expanded in a body.",
                "Let the shell expand the variable. Give a credential in a header or in a [[site]]'s `query`.",
            ),
        ])
    }
}

impl Usage {
    /// Seeing more items only ever takes a notice away, once one of them has a document.
    pub(super) fn unused(&self, is_finished: bool) -> Vec<Notice> {
        let mut notices = self.unmatched_tables(is_finished);
        notices.extend(self.unused_for_requests(is_finished));
        notices.extend(self.uncounted.iter().map(|unit| {
            Notice::new(
                format!("--max-cost has no effect in {unit}, because no request has a cost in that unit."),
                "Use tokens for prompts, points for GraphQL queries, or the unit of a [[quota]]'s rate. \
                 For a gateway's credits, use --max-credits.",
            )
        }));
        notices.extend(self.unused_for_discovery(is_finished));
        notices
    }

    fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    fn has_search(&self) -> bool {
        self.most_results.is_some()
    }

    fn paginates(&self) -> bool {
        let of_sites = || self.settings.sites.iter().any(|(site, _)| site.paginate.is_some());
        self.settings.general.paginate.unwrap_or_else(of_sites)
    }

    fn unmatched_tables(&self, is_finished: bool) -> Vec<Notice> {
        // A sitemap may list any URL, and a link may lead anywhere on its own host.
        let may_be_found = |pattern: &Pattern| {
            self.has(Role::Sitemap)
                || self.has_search()
                || self.has_list
                || self.settings.follow() > 0 && self.origins.iter().any(|origin| is_on(pattern, origin))
        };
        let unmatched = self.unmatched.iter().filter(|(table, patterns)| {
            (is_finished || !patterns.iter().any(may_be_found))
                && !self.settings.saved.matched_in_browser.contains(table)
        });
        let notices = unmatched.map(|(table, patterns)| {
            let text = if is_finished {
                format!("{table} had no effect, because it matches no URL of the job.")
            } else {
                format!("{table} matches no input, so it has no effect unless a redirect leads to it.")
            };
            let example = patterns.first().and_then(|pattern| self.nearest_origin(pattern));
            let example = example.map(|origin| format!(", such as those at {origin}")).unwrap_or_default();
            let next =
                format!("Compare the scheme, host, port and path in its `match` with the URLs{example}.");
            Notice::new(text, next)
        });
        notices.collect()
    }

    fn nearest_origin(&self, pattern: &Pattern) -> Option<&String> {
        let likeness = |origin: &str| strsim::sorensen_dice(origin, pattern.as_str());
        self.origins.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    }

    fn unused_for_requests(&self, is_finished: bool) -> Vec<Notice> {
        let Settings { general, given, .. } = &*self.settings;
        // No flag drops a remembered `render_budget` or `browser`, so only those given for this run count.
        let has_render_budget =
            given.render_budget.is_some() || given.sites.iter().any(|site| site.render_budget.is_some());
        let steers = |wait_for: &Option<String>, scroll: Option<u32>| {
            is_given(wait_for.as_slice()) || scroll > Some(0)
        };
        let steers_browser = steers(&given.wait_for, given.scroll)
            || given.sites.iter().any(|site| steers(&site.wait_for, site.scroll));
        let renders_all = matches!(general.mode, Some(FetchMode::Render | FetchMode::Screenshot));
        // An item that a sitemap has yet to list may be one that a site renders.
        let may_render = !is_finished && self.settings.needs_browser();
        those_that_hold([
            (
                has_render_budget && !self.asks_rendering && !may_render,
                "--render-budget has no effect, because no page is rendered.",
                RENDER,
            ),
            (
                steers_browser
                    && (!self.asks_browser && !may_render
                        || is_finished && self.has_document && !self.has_rendered),
                "--wait-for and --scroll have no effect, because no page is rendered on this machine.",
                RENDER,
            ),
            (
                given.browser.is_some() && !self.asks_browser && !may_render,
                "--browser has no effect, because no page is rendered on this machine.",
                RENDER,
            ),
            (
                is_finished && renders_all && self.asks_browser && self.has_document && !self.has_rendered,
                "--mode had no effect, because no document is an HTML page.",
                "Use --mode fetch, which needs no browser.",
            ),
            (
                is_given(general.request.as_slice()) && !self.has_given_method,
                "--request has no effect, because it applies only to input rows that have no method.",
                "Remove `method` from the rows, or drop the flag with --request ''.",
            ),
            (
                is_given(&general.data) && !self.has_given_body,
                "--data has no effect, because it applies only to input rows that can take a body and have none.",
                "Remove `body` from the rows, or drop the flag with --data ''.",
            ),
            (
                self.settings.base_url().is_some() && !self.has_base,
                "--base-url has no effect, because no input has a relative URL.",
                "Begin the URLs with their path, as in /v1/models, or drop the flag with --base-url ''.",
            ),
            (
                given.repeat_writes.is_some() && !self.has_write,
                "--repeat-writes has no effect, because no request is a write.",
                "Remove it. A read that fails is repeated anyway.",
            ),
            (
                is_part(general.share) && !self.roles.is_empty() && !self.has_adaptive_pace,
                "--share has no effect, because a fixed pace follows no declared or learned limit.",
                "Give --pace adaptive, or set a --rate and drop the share with --share 100%.",
            ),
        ])
    }

    fn unused_for_discovery(&self, is_finished: bool) -> Vec<Notice> {
        let (settings, general) = (&self.settings, &self.settings.general);
        let discovers = settings.follow() > 0 || self.has(Role::Sitemap) || self.has_search();
        let has_searched = is_finished && self.has_document;
        let has_found = self.has(Role::Link) || self.has(Role::Listed);
        let mut notices = Vec::new();
        for (flag, patterns) in [("--include", &general.include), ("--exclude", &general.exclude)] {
            if is_given(patterns) && !discovers {
                notices.push(Notice::new(
                    format!("{flag} has no effect, because it filters only links and sitemap entries, and not inputs."),
                    format!("Add --follow DEPTH or --sitemap URL, or drop the pattern with {flag} ''."),
                ));
            }
        }
        for (pattern, _) in self.unfound.iter().filter(|_| discovers && has_searched) {
            notices.push(Notice::new(
                format!("--include '{pattern}' found nothing: no link or sitemap entry that it matches has joined the job."),
                "Check it, and any --exclude, against the whole URLs. It is a regular expression, unless it begins with *.",
            ));
        }
        let has_filter = is_given(&general.include);
        notices.extend(those_that_hold([
            (
                general.results.zip(self.most_results).is_some_and(|(wanted, most)| wanted.get() > most),
                "--results has no effect, because each search keeps the lower number that it was added with.",
                "To get more results for a query, give it again with --search or --search-file.",
            ),
            (
                has_searched && settings.follow() > 0 && !has_found && !has_filter,
                "--follow added no item, because no page has a further link to its own host.",
                "Check any --exclude. If scripts make the links, add --mode render. To drop it, give --follow 0.",
            ),
            (
                has_searched && self.paginates() && !self.has(Role::Page) && !self.has_json,
                "--paginate had no effect: no response is JSON, and none names a next page.",
                "To follow the links of pages, use --follow with --include. To drop it, give --paginate=false.",
            ),
            (
                settings.collections.has_children() && !self.has_list && !self.roles.is_empty(),
                "`each` has no effect, because no input matches its [[site]]. It does not apply to links or sitemap entries.",
                "Give the list's own URL as an input.",
            ),
            (
                settings.max_pages().is_some() && !discovers && !self.paginates() && !self.has_list,
                "--max-pages has no effect, because it never defers an input, and no further items are sought.",
                "To limit a run, use --max-requests. To drop it, give --max-pages 0.",
            ),
        ]));
        notices
    }
}

/// Whether a pattern matches anything at an origin.
pub(super) fn is_on(pattern: &Pattern, origin: &str) -> bool {
    let path = pattern.parsed().and_then(|parsed| parsed.endpoint()).unwrap_or("/");
    Url::parse(&format!("{origin}{path}")).is_ok_and(|url| pattern.matches(&url))
}
