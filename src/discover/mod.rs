//! Finds the items that a response leads to: a sitemap's entries, a page's links, an API's next page, the
//! children of its objects, and a search's results.

pub mod children;
pub mod increments;
pub mod paginate;
pub mod search;
pub mod survey;

use std::io;
use std::sync::Arc;

use forbear_content::{BodySource, Sitemap};
use forbear_core::Reason;
use url::Url;

use self::paginate::{ApiPage, Sequel};
use crate::fetch::inherit;
use crate::input;
use crate::model::redact::is_masked;
use crate::model::request::{FetchMode, RequestSpec, parse_url};
use crate::model::{Ancestry, Discoveries, Failed, FoundItem, NextPage, Provenance, ResponseHead, Role};
use crate::settings::{Pagination, Settings};

/// The protocol allows one index over the sitemaps, but real sites nest a few. This ends an endless nesting.
const MAX_SITEMAP_DEPTH: u32 = 5;

const UNFOLLOWED_WARNING: &str =
    "the response says that more pages follow; `forbear run --paginate` fetches them";

/// What was found in a body, or the reason and detail with which the body's item fails.
type Discovered<T> = Result<T, (Reason, String)>;

/// Searches one response for further items.
#[derive(Clone, Debug)]
pub struct Discoverer {
    pub settings: Arc<Settings>,
    pub request: RequestSpec,
    /// This and `link_header` are as the server sent them. The job's own copies may be masked.
    pub final_url: Url,
    pub link_header: Option<String>,
    /// That of the item whose response it is.
    pub ancestry: Ancestry,
}

impl Discoverer {
    /// Whether the body of such an item can lead to other items.
    pub fn must_read(&self, provenance: Provenance) -> bool {
        provenance.role == Role::Sitemap
            || self.request.search.is_some()
            || self.follows_links(provenance)
            || self.pagination(provenance, true).is_some()
            || self.list(provenance).is_some()
    }

    /// Whether a page that is found may be rendered, so that its routes are different pages.
    fn may_render(&self) -> bool {
        self.request.mode.map_or(self.settings.rendering_modes() > 0, |mode| mode != FetchMode::Fetch)
    }

    fn follows_links(&self, provenance: Provenance) -> bool {
        // A link that redirects off its site must not start a crawl of another.
        let has_left_site =
            provenance.role == Role::Link && self.final_url.origin() != self.request.url.origin();
        provenance.link_depth() < self.settings.follow() && !has_left_site
    }

    fn pagination(&self, provenance: Provenance, is_json: bool) -> Option<Pagination> {
        let configured = |by_default| {
            self.settings.pagination(&self.request.url, self.ancestry.lineage.as_ref(), by_default)
        };
        match provenance.role {
            Role::Input | Role::Increment => configured(self.ancestry.lineage.is_some()),
            // A child is all of a list, if it is one. A web page's link to the next is no part of it.
            Role::Child => configured(is_json),
            // A chain goes on even if a later page lies outside the `[[site]]` that began it.
            Role::Page => Some(configured(true).unwrap_or_default()),
            Role::Sitemap | Role::Listed | Role::Link | Role::Result => None,
        }
    }

    /// The items that a body leads to.
    ///
    /// Links count even if the page was not accepted, since a page that lacks the evidence may be an
    /// index of pages that have it.
    pub fn discover(
        &self,
        source: &BodySource<'_>,
        provenance: Provenance,
        head: &ResponseHead,
        is_accepted: bool,
    ) -> io::Result<Discovered<Discoveries>> {
        let child = |role, depth| Provenance { role, depth, public_only: head.is_public, before: None };
        let mut found = Discoveries::default();
        if provenance.role == Role::Sitemap {
            let read = if self.may_render() {
                forbear_content::sitemap_with_routes
            } else {
                forbear_content::sitemap
            };
            let Sitemap { pages, sitemaps } = match read(source)? {
                Ok(sitemap) => sitemap,
                Err(why) => return Ok(invalid_shape(why)),
            };
            if !sitemaps.is_empty() && provenance.depth >= MAX_SITEMAP_DEPTH {
                return Ok(invalid_shape(format!(
                    "sitemap indexes are nested more than {MAX_SITEMAP_DEPTH} deep"
                )));
            }
            let nested = child(Role::Sitemap, provenance.depth + 1);
            found.items.extend(sitemaps.iter().filter_map(|url| self.item_at(url, nested)));
            let wanted = pages.iter().filter(|url| self.settings.wants(url));
            found.items.extend(wanted.filter_map(|url| self.item_at(url, child(Role::Listed, 0))));
            return Ok(Ok(found));
        }
        if self.follows_links(provenance) {
            let read =
                if self.may_render() { forbear_content::links_with_routes } else { forbear_content::links };
            let links = read(source)?;
            let origin = self.final_url.origin();
            let wanted = links.iter().filter(|url| url.origin() == origin && self.settings.wants(url));
            let link = child(Role::Link, provenance.link_depth() + 1);
            found.items.extend(wanted.filter_map(|url| self.item_at(url, link)));
        }
        let is_json = provenance.role == Role::Child && forbear_content::is_json(source)?;
        if is_accepted && let Some(pagination) = self.pagination(provenance, is_json) {
            let (sequel, shape) =
                match self.with_page(head, provenance, |page| page.next(source, &pagination))? {
                    Ok(turn) => turn,
                    Err(rejection) => return Ok(Err(rejection)),
                };
            let page =
                Provenance { before: Some(shape), ..child(Role::Page, provenance.depth.saturating_add(1)) };
            found.next_page = match sequel {
                Sequel::End { warning } => {
                    found.warning = warning;
                    NextPage::End
                }
                Sequel::Missing { reason, why, request } => {
                    NextPage::Missing(Box::new(self.item(request, page)), Failed::at_once(reason, why))
                }
                Sequel::Next(next) if is_masked(&next.url) && !is_masked(&self.request.url) => {
                    let why =
                        "the link to the next page was stored masked, so this page must be fetched again";
                    return Ok(invalid_shape(why));
                }
                Sequel::Next(next) => {
                    let item = self.item(next, page);
                    // The next page may be among the links as well.
                    found.items.retain(|link| link.row.identity != item.row.identity);
                    NextPage::Next(Box::new(item))
                }
            };
        }
        Ok(Ok(found))
    }

    /// A warning for an input that is not paginated, although its response says that more pages follow.
    pub fn unfollowed(
        &self,
        source: &BodySource<'_>,
        head: &ResponseHead,
        provenance: Provenance,
    ) -> io::Result<Option<String>> {
        let is_alone = matches!(provenance.role, Role::Input | Role::Child | Role::Increment)
            && self.pagination(provenance, true).is_none()
            && !self.request.is_batch;
        let says_more = is_alone && self.with_page(head, provenance, |page| page.says_more(source))?;
        Ok(says_more.then(|| UNFOLLOWED_WARNING.to_owned()))
    }

    fn with_page<T>(
        &self,
        head: &ResponseHead,
        provenance: Provenance,
        read: impl FnOnce(&ApiPage<'_>) -> T,
    ) -> T {
        read(&ApiPage {
            request: &self.request,
            final_url: &self.final_url,
            headers: &head.headers,
            link_header: self.link_header.as_deref(),
            pages_before: provenance.depth,
            before: provenance.before,
            inherit: &|next| inherit::credentials(next, &self.request, &self.settings),
        })
    }

    fn item_at(&self, url: &Url, provenance: Provenance) -> Option<FoundItem> {
        let mut request = self.request_for(parse_url(url.as_str(), None).ok()?);
        if self.settings.mode(&request) != FetchMode::Fetch {
            request.url.set_fragment(url.fragment());
        }
        Some(self.item(request, provenance))
    }

    /// A GET of `url`, with the mode of the request that led to it, and its headers if that was a read.
    fn request_for(&self, url: Url) -> RequestSpec {
        let headers = if self.request.is_write() { Default::default() } else { self.request.headers.clone() };
        RequestSpec { mode: self.request.mode, headers, ..RequestSpec::get(url) }
    }

    fn item(&self, mut request: RequestSpec, provenance: Provenance) -> FoundItem {
        inherit::credentials(&mut request, &self.request, &self.settings);
        FoundItem { row: input::of_request(request, &self.settings), provenance }
    }
}

fn invalid_shape<T>(why: impl Into<String>) -> Discovered<T> {
    Err((Reason::InvalidShape, why.into()))
}
