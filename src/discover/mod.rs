//! The items that a response leads to: a sitemap's entries, a page's links, an API's next page.

pub mod paginate;

use std::io;
use std::sync::Arc;

use forbear_content::{BodySource, Sitemap};
use forbear_core::Reason;
use url::Url;

use self::paginate::{Page, Pagination};
use crate::input;
use crate::model::redact::is_masked;
use crate::model::request::{RequestSpec, parse_url};
use crate::model::{Discoveries, FoundItem, NextPage, PageShape, Provenance, Role};
use crate::settings::Settings;

/// The protocol allows one index over the sitemaps, and real sites nest a few.
const DEEPEST_SITEMAP: u32 = 5;

/// Looks through one response.
#[derive(Clone, Debug)]
pub struct Discoverer {
    pub settings: Arc<Settings>,
    pub request: RequestSpec,
    /// These two as they came. What the job stores of them may be masked.
    pub final_url: Url,
    pub link_header: Option<String>,
}

impl Discoverer {
    pub fn must_read(&self, lead: Provenance) -> bool {
        lead.role == Role::Sitemap || self.follows_links(lead) || self.pagination(lead).is_some()
    }

    fn follows_links(&self, lead: Provenance) -> bool {
        // A link that redirects off its site must not start a crawl of another.
        let has_strayed = lead.role == Role::Link && self.final_url.origin() != self.request.url.origin();
        lead.links_away() < self.settings.follow() && !has_strayed
    }

    fn pagination(&self, lead: Provenance) -> Option<Pagination> {
        let described = || self.settings.pagination(&self.request.url);
        match lead.role {
            Role::Input => described(),
            // A chain that leaves its site's paths has not thereby ended.
            Role::Page => Some(described().unwrap_or_default()),
            Role::Sitemap | Role::Listed | Role::Link => None,
        }
    }

    /// What a body leads to, or why it is not what its role needs it to be.
    ///
    /// A page that lacks its evidence may well be an index of those that have it, so its links count.
    pub fn discover(
        &self,
        source: &BodySource<'_>,
        lead: Provenance,
        is_public: bool,
        is_accepted: bool,
    ) -> io::Result<Result<Discoveries, (Reason, String)>> {
        let next = |role, depth| Provenance { role, depth, public_only: is_public, before: None };
        let mut finds = Discoveries::default();
        if lead.role == Role::Sitemap {
            let Sitemap { pages, sitemaps } = match forbear_content::sitemap(source)? {
                Ok(sitemap) if sitemap.sitemaps.is_empty() || lead.depth < DEEPEST_SITEMAP => sitemap,
                Ok(_) => {
                    return Ok(Err((
                        Reason::InvalidShape,
                        format!("sitemap indexes are nested more than {DEEPEST_SITEMAP} deep"),
                    )));
                }
                Err(why) => return Ok(Err((Reason::InvalidShape, why))),
            };
            finds
                .items
                .extend(sitemaps.iter().filter_map(|url| self.get(url, next(Role::Sitemap, lead.depth + 1))));
            let wanted = pages.iter().filter(|url| self.settings.wants(url));
            finds.items.extend(wanted.filter_map(|url| self.get(url, next(Role::Listed, 0))));
            return Ok(Ok(finds));
        }
        if self.follows_links(lead) {
            let (links, origin) = (forbear_content::links(source)?, self.final_url.origin());
            let wanted = links.iter().filter(|url| url.origin() == origin && self.settings.wants(url));
            finds
                .items
                .extend(wanted.filter_map(|url| self.get(url, next(Role::Link, lead.links_away() + 1))));
        }
        if let Some(pagination) = self.pagination(lead).filter(|_| is_accepted) {
            finds.next_page = match self.sequel(
                source,
                &pagination,
                lead.before,
                next(Role::Page, lead.depth.saturating_add(1)),
            )? {
                Ok(sequel) => sequel,
                Err(fault) => return Ok(Err(fault)),
            };
        }
        if let NextPage::Next(page) = &finds.next_page {
            finds.items.retain(|link| link.row.identity != page.row.identity);
        }
        Ok(Ok(finds))
    }

    fn sequel(
        &self,
        source: &BodySource<'_>,
        pagination: &Pagination,
        before: Option<PageShape>,
        lead: Provenance,
    ) -> io::Result<Result<NextPage, (Reason, String)>> {
        let Discoverer { request, final_url, link_header, .. } = self;
        let (next, shape) =
            pagination.next(&Page { request, final_url, link_header: link_header.as_deref(), source })?;
        let unusable = |why: &str| Err((Reason::InvalidShape, why.to_owned()));
        Ok(match next {
            Err(why) => unusable(&why),
            Ok(None) if before.is_some_and(|before| shape.breaks_with(before)) => unusable(
                "the page is nothing like the one before it, so it is no sign that the chain has ended",
            ),
            Ok(None) => Ok(NextPage::End),
            Ok(Some(_)) if before.is_some_and(|before| shape.repeats(before)) => Err((
                Reason::PaginationStalled,
                "the page has the same objects as the one before it".to_owned(),
            )),
            Ok(Some(next)) if is_masked(&next.url) && !is_masked(&request.url) => {
                unusable("the link to the next page was stored masked, so this page must be fetched again")
            }
            Ok(Some(next)) => {
                Ok(NextPage::Next(Box::new(self.found(next, Provenance { before: Some(shape), ..lead }))))
            }
        })
    }

    fn get(&self, url: &Url, lead: Provenance) -> Option<FoundItem> {
        let mut request = RequestSpec::get(parse_url(url.as_str(), None).ok()?);
        request.mode = self.request.mode;
        if !self.request.is_write() {
            request.headers = self.request.headers.clone();
        }
        Some(self.found(request, lead))
    }

    fn found(&self, mut request: RequestSpec, lead: Provenance) -> FoundItem {
        crate::fetch::inherit::credentials(&mut request, &self.request, &self.settings);
        FoundItem { row: input::of_request(request, &self.settings), provenance: lead }
    }
}
