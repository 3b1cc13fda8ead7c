//! The rules that ask for an element.

use std::io;
use std::time::{Duration, Instant};

use dom_query::{Document, Matcher, NodeRef};

use super::{Fault, Findings};
use crate::dom::{self, Page};
use crate::fold::Folder;
use crate::media::Kind;
use crate::search::{MAX_SHOWN, shorten};
use crate::source::BodySource;
use crate::{pattern, visible};

/// A selector as plain as `h2 ~ p` is quadratic in a page's siblings, and the matcher counts no steps.
const MAX_MATCHING: Duration = Duration::from_secs(10);

pub(super) fn apply(
    source: &BodySource<'_>,
    selectors: &[String],
    findings: &mut Findings,
) -> io::Result<()> {
    if selectors.is_empty() {
        return Ok(());
    }
    let page = match source.decode()? {
        (Kind::Markup(syntax), text) => {
            dom::parse(text, syntax, source.len)?.map_err(|excess| (Fault::TooLarge, excess.to_string()))
        }
        _ => Err((Fault::ExpectedContentMissing, "the body is not HTML or XML".to_owned())),
    };
    for text in selectors {
        let unusable = |why: &str| format!("the selector `{text}` cannot be applied: {why}");
        match (pattern::selector(text), &page) {
            (Err(why), _) => findings.failed(Fault::ExpectedContentMissing, why),
            (_, Err((fault, why))) => findings.failed(*fault, unusable(why)),
            (Ok(matcher), Ok(Page { document, .. })) => match first_match(document, &matcher) {
                Ok(Some(element)) => findings.met("expect_css", text, excerpt(element)),
                Ok(None) => findings.failed(
                    Fault::ExpectedContentMissing,
                    format!("the selector `{text}` matches no element"),
                ),
                Err(why) => findings.failed(Fault::TooLarge, unusable(why)),
            },
        }
    }
    Ok(())
}

fn first_match<'a>(document: &'a Document, matcher: &Matcher) -> Result<Option<NodeRef<'a>>, &'static str> {
    let started = Instant::now();
    let mut caches = Default::default();
    for element in document.root().descendants_it().filter(NodeRef::is_element) {
        if matcher.match_element_with_caches(&element, &mut caches) {
            return Ok(Some(element));
        }
        if started.elapsed() > MAX_MATCHING {
            return Err("matching it against this page takes too long");
        }
    }
    Ok(None)
}

/// The start of an element's visible text, or its name if it has none.
fn excerpt(element: NodeRef<'_>) -> String {
    let is_unseen =
        |parent: NodeRef<'_>| parent.node_name().is_some_and(|name| visible::is_unseen(name.as_bytes()));
    let texts =
        element.descendants_it().filter(|node| node.is_text() && !node.parent().is_some_and(is_unseen));
    let (mut folder, mut shown) = (Folder::default(), String::new());
    for node in texts {
        folder.push(&node.text(), &mut shown);
        if shown.len() > MAX_SHOWN {
            break;
        }
    }
    folder.finish(&mut shown);
    if shown.is_empty() { format!("<{}>", element.node_name().unwrap_or_default()) } else { shorten(&shown) }
}
