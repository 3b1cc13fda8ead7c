//! Why a body may not be the page that was wanted. Only a marked challenge is sure; the rest are guesses.

mod challenge;
mod embedded;
mod near;
mod redirect;
mod sift;
mod survey;
mod wording;

use std::io;

use self::redirect::Destination;
use self::survey::Survey;
use self::wording::Topic;
use crate::media;
use crate::rules::Rules;
use crate::source::BodySource;

/// With no rule to explain, a larger body is taken for a real page, unread.
const MAX_SUSPECT: u64 = 1024 * 1024;

/// How much of a body is read to explain a failure.
const MAX_READ: u64 = 4 * 1024 * 1024;

/// Characters of visible text. A page that stands in for another says less than this.
const LITTLE_TEXT: usize = 1500;

/// A page that says less than this has one thing to say, so a phrase in it tells what that is.
const ONE_MESSAGE: usize = 500;

#[derive(Default)]
pub(crate) struct Diagnosis {
    /// In plain words, the likeliest first.
    pub(crate) causes: Vec<String>,
    pub(crate) is_challenge: bool,
    pub(crate) needs_javascript: bool,
}

/// Whether [`suspect`] would read the body.
pub(crate) fn is_worth_a_look(content_type: Option<&str>, len: u64) -> bool {
    len <= MAX_SUSPECT
        && match media::media_type(content_type).as_deref() {
            Some("text/html" | "application/xhtml+xml") => true,
            label => len > 0 && label.is_none_or(media::says_nothing),
        }
}

/// Doubts about a body that no rule vouches for. An ordinary page is cleared without being tokenized.
pub(crate) fn suspect(source: &BodySource<'_>) -> io::Result<Diagnosis> {
    if !is_worth_a_look(source.content_type, source.len) {
        return Ok(Diagnosis::default());
    }
    if source.len == 0 {
        return Ok(Diagnosis { causes: vec!["the page is empty".to_owned()], ..Diagnosis::default() });
    }
    let destination = redirect::destination(source);
    if destination.is_none() && sift::is_ordinary(source)? {
        return Ok(Diagnosis::default());
    }
    Ok(Nature::of(&Survey::of(source)?, destination).map(Nature::diagnosis).unwrap_or_default())
}

/// The likely causes of a failed rule. `missing` holds the texts and regexes that were not seen.
pub(crate) fn explain(source: &BodySource<'_>, missing: &Rules) -> io::Result<Diagnosis> {
    let page = Survey::of(source)?;
    let nature = Nature::of(&page, redirect::destination(source));
    let mut diagnosis = nature.map(Nature::diagnosis).unwrap_or_default();
    if diagnosis.is_challenge {
        return Ok(diagnosis);
    }
    diagnosis.causes.extend(near::matches(&page.text, &missing.expect));

    // Rendering a page that stands in for another only renders the stand-in.
    if page.is_html && matches!(nature, None | Some(Nature::Shell | Nature::Consent)) {
        let embedded = embedded::matches(source, missing)?;
        let is_sparse = page.has_scripts && page.chars < LITTLE_TEXT;
        diagnosis.needs_javascript |= is_sparse || !embedded.is_empty();
        diagnosis.causes.extend(embedded);
        if is_sparse && diagnosis.causes.is_empty() {
            diagnosis
                .causes
                .push("the page has scripts and little text, so it may need JavaScript".to_owned());
        }
    }
    Ok(diagnosis)
}

/// What a page is, if it is not content.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Nature {
    /// By its vendor's name.
    MarkedChallenge(&'static str),
    Challenge,
    NotFound,
    Login,
    Consent,
    Redirected(Destination),
    Shell,
}

impl Nature {
    fn of(page: &Survey, destination: Option<Destination>) -> Option<Self> {
        let is_short = page.chars < LITTLE_TEXT;
        let message = if page.chars < ONE_MESSAGE { page.text.to_lowercase() } else { String::new() };
        let is_headed = |topic| page.headings.iter().any(|heading| wording::topic(heading) == Some(topic));
        let says = |topic| wording::mentions(&message, topic);
        let is_about = |topic| is_short && is_headed(topic) || says(topic);
        let awaits_scripts = page.chars == 0 || page.has_empty_mount && is_short || says(Topic::JavaScript);

        Some(match (page.challenge.filter(|_| is_short), destination) {
            (Some(vendor), _) => Self::MarkedChallenge(vendor),
            _ if is_about(Topic::Challenge) => Self::Challenge,
            (_, Some(destination)) => Self::Redirected(destination),
            _ if is_headed(Topic::NotFound) || says(Topic::NotFound) => Self::NotFound,
            _ if is_about(Topic::Login) => Self::Login,
            _ if page.has_password && (page.chars < ONE_MESSAGE || is_headed(Topic::Login)) => Self::Login,
            _ if page.has_scripts && awaits_scripts => Self::Shell,
            _ if is_about(Topic::Consent) => Self::Consent,
            _ => return None,
        })
    }

    fn diagnosis(self) -> Diagnosis {
        let cause = match self {
            Self::MarkedChallenge(vendor) => &format!("the page is a bot challenge ({vendor})"),
            Self::Challenge => "the page looks like a bot challenge or a block",
            Self::NotFound => "the page looks like a soft 404: it says that nothing was found",
            Self::Login => "the page looks like a login page",
            Self::Consent => "the page looks like a consent page",
            Self::Redirected(Destination::Home) => "the request was redirected to the home page",
            Self::Redirected(Destination::Login) => "the request was redirected to a login page",
            Self::Redirected(Destination::Consent) => "the request was redirected to a consent page",
            Self::Redirected(Destination::NotFound) => {
                "the request was redirected to an error page, a soft 404"
            }
            Self::Shell => "the page looks like a JavaScript shell, which only a browser would fill",
        };
        Diagnosis {
            causes: vec![cause.to_owned()],
            is_challenge: matches!(self, Self::MarkedChallenge(_)),
            needs_javascript: self == Self::Shell,
        }
    }
}
