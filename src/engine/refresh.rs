//! Reads a page's `<meta http-equiv=refresh>` or `Refresh` header, and decides whether it is a redirect.
//! It also tells the user where a page leads that was not followed.

use forbear_content::Refresh;
use http::header::{CONTENT_TYPE, REFRESH};
use percent_encoding::{CONTROLS, percent_encode};
use url::Url;

use super::page::Page;
use super::step::Way;
use super::work::Work;
use crate::fetch::http::HttpResponse;
use crate::model::ItemResult;
use crate::model::request::{FetchMode, without_fragment};
use crate::model::text::clip;

/// Enough of a target to recognise it.
const MAX_SHOWN_CHARS: usize = 300;

const RELOAD_WARNING: &str = "the page reloads itself at once, so it may only stand in for the real one";

const ROUTE_WARNING: &str = "only a browser can show the route after the URL's #, so this is the page without \
    it, and rows that differ only there count as duplicates; run `forbear refresh --mode render`";

/// The refresh in a response, if that is a whole page for an item.
pub fn find(work: &Work, response: &HttpResponse) -> Option<Refresh> {
    let HttpResponse { headers, sample, body, .. } = response;
    if !matches!(body, Some(Ok(_))) || work.way != Way::Direct || work.is_internal() {
        return None;
    }
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let header = headers.get(REFRESH).map(|value| percent_encode(value.as_bytes(), CONTROLS).to_string());
    if header.is_none() && content_type.is_some_and(|label| label.contains("json")) {
        return None;
    }
    forbear_content::refresh(&sample.first, content_type, &work.chain.url, header.as_deref())
}

/// Where the work's last response redirects to, if it does so by a refresh.
pub fn redirect(work: &Work) -> Option<&Url> {
    let Refresh { delay, target } = work.refresh.as_ref()?;
    (*delay == 0 && *target != work.chain.url && matches!(target.scheme(), "http" | "https"))
        .then_some(target)
}

/// Adds to each result any refresh or route that leads on from the page and was not followed.
pub fn tell_unfollowed(work: &Work, page: &Page, results: &mut [ItemResult]) {
    // A browser may have followed the refresh.
    let refresh = work.refresh.as_ref().filter(|_| without_fragment(&page.url) == work.chain.url);
    let refresh = refresh.filter(|it| it.target != work.chain.url || page.head.mode == FetchMode::Fetch);
    let refresh = refresh.map(|Refresh { delay, target }| {
        if *target == work.chain.url {
            return RELOAD_WARNING.to_owned();
        }
        let target = clip(&work.secrets.mask_url(target), MAX_SHOWN_CHARS);
        format!("the page sends its reader to {target} after {delay} s, and forbear did not follow it")
    });
    let has_scripts = || work.gateway.as_ref().map_or(page.is_html(), |it| it.provider.has_separate_render());
    let lacks_route = work.chain.has_route() && page.head.mode == FetchMode::Fetch && has_scripts();
    for note in refresh.as_deref().into_iter().chain(lacks_route.then_some(ROUTE_WARNING)) {
        for item in &mut *results {
            match &mut item.result {
                Ok(findings) => findings.warnings.push(note.to_owned()),
                Err((_, detail)) => detail.extend(["; ", note]),
            }
        }
    }
}
