//! Applies the `expect_css` rules.

use std::io;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use dom_query::NodeRef;

use super::RuleResults;
use crate::detail::Detail;
use crate::dom::{self, ParsedPage};
use crate::markup::Syntax;
use crate::media::BodyKind;
use crate::normalize::Normalizer;
use crate::reading::Reading;
use crate::rules::{RuleFailure, ValidationFault};
use crate::search::{MAX_SHOWN_BYTES, shorten};
use crate::source::BodySource;
use crate::{pattern, visible};

/// Bounds one selector's matching. Even `h2 ~ p` is quadratic in the number of siblings, and the matcher does
/// not count its steps, so the bound is a time.
const MAX_MATCHING_TIME: Duration = Duration::from_secs(10);

pub(super) fn apply(
    source: &BodySource<'_>,
    selectors: &[String],
    results: &mut RuleResults,
) -> io::Result<()> {
    if selectors.is_empty() {
        return Ok(());
    }
    let page = parse(source)?;
    for text in selectors {
        let mut first = None;
        let searched = each_match(&page, text, |element| {
            first = Some(excerpt(element));
            ControlFlow::Break(())
        });
        let missing =
            || (ValidationFault::ExpectedContentMissing, format!("the selector `{text}` matches no element"));
        results.record("expect_css", text, searched.and_then(|()| first.ok_or_else(missing)));
    }
    Ok(())
}

pub(crate) fn parse(source: &BodySource<'_>) -> io::Result<Result<ParsedPage, RuleFailure>> {
    Ok(match source.decode()? {
        (BodyKind::Markup(syntax), text) => dom::parse(text, syntax, source.len, None, Detail::Whole)?
            .map_err(|exceeded| (ValidationFault::TooLarge, exceeded.to_string())),
        _ => Err((ValidationFault::ExpectedContentMissing, "the body is not HTML or XML".to_owned())),
    })
}

/// Gives `visit` each element that the selector `text` matches, until it breaks.
pub(crate) fn each_match(
    page: &Result<ParsedPage, RuleFailure>,
    text: &str,
    mut visit: impl FnMut(NodeRef<'_>) -> ControlFlow<()>,
) -> Result<(), RuleFailure> {
    let unusable = |fault, why: &str| (fault, format!("the selector `{text}` cannot be applied: {why}"));
    let matcher = pattern::selector(text).map_err(|why| (ValidationFault::ExpectedContentMissing, why))?;
    let ParsedPage { document, .. } = page.as_ref().map_err(|(fault, why)| unusable(*fault, why))?;
    let started = Instant::now();
    let mut caches = Default::default();
    for element in document.root().descendants_it().filter(NodeRef::is_element) {
        if matcher.match_element_with_caches(&element, &mut caches) && visit(element).is_break() {
            break;
        }
        if started.elapsed() > MAX_MATCHING_TIME {
            return Err(unusable(ValidationFault::TooLarge, "matching it against this page takes too long"));
        }
    }
    Ok(())
}

/// The start of an element's visible text, or its name if it has none.
fn excerpt(element: NodeRef<'_>) -> String {
    let (mut normalizer, mut shown) = (Normalizer::default(), String::new());
    // A slice cannot fail to be read.
    let _ = visible::text(str::as_bytes(&element.html()), Syntax::Html, Reading::Typed, |text| {
        normalizer.push(text, &mut shown);
        if shown.len() > MAX_SHOWN_BYTES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    normalizer.finish(&mut shown);
    if shown.is_empty() { format!("<{}>", element.node_name().unwrap_or_default()) } else { shorten(&shown) }
}
