//! Explains why a body may not be the page that was wanted: it may be a bot challenge, a login page, a soft
//! 404 or a JavaScript shell. Only a challenge with a vendor's marker is certain. The rest are guesses.

mod challenge;
mod embedded;
mod facts;
mod near_match;
mod quick_check;
mod redirect;
mod wording;

use std::io;

use self::facts::PageFacts;
use self::redirect::RedirectTarget;
use self::wording::NoticeKind;
use crate::media;
use crate::rules::Rules;
use crate::source::BodySource;

/// When no rule has failed, a larger body is assumed to be a real page and is not read.
const MAX_SUSPECT_BYTES: u64 = 1024 * 1024;

/// How much of a body is read to explain a failure.
const MAX_READ_BYTES: u64 = 4 * 1024 * 1024;

/// A page that is served in place of the real one has fewer visible characters than this.
const SHORT_PAGE_CHARS: usize = 1500;

/// A page with fewer visible characters is a single notice, so a phrase anywhere in it tells its purpose.
const NOTICE_CHARS: usize = 500;

#[derive(Default)]
pub(crate) struct Diagnosis {
    /// Sentences for the user, the likeliest cause first.
    pub(crate) causes: Vec<String>,
    pub(crate) is_challenge: bool,
    pub(crate) needs_javascript: bool,
}

/// Whether [`inspect`] would read the body.
pub(crate) fn should_inspect(content_type: Option<&str>, len: u64) -> bool {
    len <= MAX_SUSPECT_BYTES
        && match media::media_type(content_type).as_deref() {
            Some("text/html" | "application/xhtml+xml") => true,
            label => len > 0 && label.is_none_or(media::is_generic_type),
        }
}

/// Looks for warning signs in a body for which no rule gave evidence. Most pages are not even tokenized.
pub(crate) fn inspect(source: &BodySource<'_>) -> io::Result<Diagnosis> {
    if !should_inspect(source.content_type, source.len) {
        return Ok(Diagnosis::default());
    }
    if source.len == 0 {
        return Ok(Diagnosis { causes: vec!["the page is empty".to_owned()], ..Diagnosis::default() });
    }
    let destination = redirect::destination(source);
    if destination.is_none() && quick_check::is_ordinary(source)? {
        return Ok(Diagnosis::default());
    }
    Ok(Substitute::of(&PageFacts::of(source)?, destination).map(Substitute::diagnosis).unwrap_or_default())
}

/// A warning if the page is a login page, an error page or a challenge, whatever text it holds.
pub fn substitute_warning(source: &BodySource<'_>) -> io::Result<Option<String>> {
    use {RedirectTarget as To, Substitute::*};
    if source.len == 0 || !should_inspect(source.content_type, source.len) {
        return Ok(None);
    }
    let substitute = Substitute::of(&PageFacts::of(source)?, redirect::destination(source));
    let substitute =
        substitute.filter(|it| !matches!(it, Shell | Consent | Redirected(To::Home | To::Consent)));
    Ok(substitute.and_then(|it| it.diagnosis().causes.pop()))
}

/// Whether a warning says that something else was served in place of the page. Jobs store only the words.
pub fn warns_of_substitute(warning: &str) -> bool {
    // These must go on matching what an earlier release wrote.
    let starts = [
        "the page looks like",
        "the page is a bot challenge",
        "the page is empty",
        "the request was redirected to",
    ];
    starts.iter().any(|start| warning.starts_with(start))
}

/// Whether the body is a page that shows no text. Its title and its `<noscript>` do not count.
pub fn is_blank(source: &BodySource<'_>) -> io::Result<bool> {
    Ok(PageFacts::of(source)?.chars == 0)
}

/// The likely causes of a failed rule. `missing` holds the texts and regexes that were not seen.
pub(crate) fn explain(source: &BodySource<'_>, missing: &Rules) -> io::Result<Diagnosis> {
    let page = PageFacts::of(source)?;
    let substitute = Substitute::of(&page, redirect::destination(source));
    let mut diagnosis = substitute.map(Substitute::diagnosis).unwrap_or_default();
    if diagnosis.is_challenge {
        return Ok(diagnosis);
    }
    diagnosis.causes.extend(near_match::matches(&page.text, &missing.expect));

    // Rendering a challenge, a login page or an error page would not reveal the missing content.
    if page.is_html && matches!(substitute, None | Some(Substitute::Shell | Substitute::Consent)) {
        let embedded = embedded::matches(source, missing)?;
        let is_sparse = page.has_scripts && page.chars < SHORT_PAGE_CHARS;
        diagnosis.needs_javascript |= is_sparse || !embedded.is_empty();
        diagnosis.causes.extend(embedded);
        if is_sparse && diagnosis.causes.is_empty() {
            let cause = "the page has scripts and little text, so it may need JavaScript";
            diagnosis.causes.push(cause.to_owned());
        }
    }
    Ok(diagnosis)
}

/// What was served in place of the content.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Substitute {
    /// A challenge with the marker of the named vendor.
    MarkedChallenge(&'static str),
    Challenge,
    NotFound,
    Error,
    Login,
    Consent,
    Redirected(RedirectTarget),
    Shell,
}

impl Substitute {
    fn of(page: &PageFacts, destination: Option<RedirectTarget>) -> Option<Self> {
        let is_short = page.chars < SHORT_PAGE_CHARS;
        let message = if page.chars < NOTICE_CHARS { page.text.to_lowercase() } else { String::new() };
        let is_headed = |kind| page.headings.iter().any(|heading| wording::of_heading(heading) == Some(kind));
        let says = |kind| wording::mentions(&message, kind);
        let is_about = |kind| is_short && is_headed(kind) || says(kind);
        let awaits_scripts =
            page.chars == 0 || page.has_empty_mount && is_short || says(NoticeKind::JavaScript);
        let is_login_form = page.has_password && (page.chars < NOTICE_CHARS || is_headed(NoticeKind::Login));

        Some(match (page.challenge.filter(|_| is_short), destination) {
            (Some(vendor), _) => Self::MarkedChallenge(vendor),
            _ if is_about(NoticeKind::Challenge) => Self::Challenge,
            (_, Some(destination)) => Self::Redirected(destination),
            _ if is_headed(NoticeKind::NotFound) || says(NoticeKind::NotFound) => Self::NotFound,
            _ if is_about(NoticeKind::Error) => Self::Error,
            _ if is_about(NoticeKind::Login) || is_login_form => Self::Login,
            _ if page.has_scripts && awaits_scripts => Self::Shell,
            _ if is_about(NoticeKind::Consent) => Self::Consent,
            _ => return None,
        })
    }

    fn diagnosis(self) -> Diagnosis {
        let cause = match self {
            Self::MarkedChallenge(vendor) => &format!("the page is a bot challenge ({vendor})"),
            Self::Challenge => "the page looks like a bot challenge or a block",
            Self::NotFound => "the page looks like a soft 404: it says that nothing was found",
            Self::Error => "the page looks like an error page",
            Self::Login => "the page looks like a login page",
            Self::Consent => "the page looks like a consent page",
            Self::Redirected(RedirectTarget::Home) => "the request was redirected to the home page",
            Self::Redirected(RedirectTarget::Login) => "the request was redirected to a login page",
            Self::Redirected(RedirectTarget::Consent) => "the request was redirected to a consent page",
            Self::Redirected(RedirectTarget::NotFound) => {
                "the request was redirected to an error page (a soft 404)"
            }
            Self::Shell => "the page looks like a JavaScript shell, whose content appears only in a browser",
        };
        Diagnosis {
            causes: vec![cause.to_owned()],
            is_challenge: matches!(self, Self::MarkedChallenge(_)),
            needs_javascript: self == Self::Shell,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{RedirectTarget as To, Substitute::*, *};

    #[test]
    fn the_warning_of_each_substitute_is_known_by_its_words() {
        let redirected = [To::Home, To::Login, To::Consent, To::NotFound].map(Redirected);
        let served = [MarkedChallenge("a vendor"), Challenge, NotFound, Error, Login, Consent, Shell];
        for cause in served.into_iter().chain(redirected).flat_map(|it| it.diagnosis().causes) {
            assert!(warns_of_substitute(&cause), "{cause}");
        }
        assert!(!warns_of_substitute("the page reloads itself at once"));
    }
}
