//! What a redirect says about the page that it led to.

use url::Url;

use crate::source::BodySource;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Destination {
    Home,
    Login,
    Consent,
    NotFound,
}

/// Where the request ended, if that is a kind of page that was not asked for.
pub(super) fn destination(source: &BodySource<'_>) -> Option<Destination> {
    if source.url == source.requested_url {
        return None;
    }
    let (asked, reached) = (Url::parse(source.requested_url).ok()?, Url::parse(source.url).ok()?);
    let destination = classify(&reached).filter(|&kind| classify(&asked) != Some(kind))?;
    // A short link may well lead to another site's home page, which is what was wanted.
    (destination != Destination::Home || site(&asked) == site(&reached)).then_some(destination)
}

fn site(url: &Url) -> Option<&str> {
    url.host_str().map(|host| host.trim_start_matches("www."))
}

fn classify(url: &Url) -> Option<Destination> {
    let path = url.path().to_ascii_lowercase();
    let names: Vec<_> =
        path.split('/').filter_map(|part| part.split('.').next()).filter(|name| !name.is_empty()).collect();
    let subdomain = url.domain().and_then(|domain| domain.split('.').next());
    let named = names.iter().copied().chain(subdomain).find_map(|name| match name {
        "login" | "log-in" | "logon" | "signin" | "sign-in" | "sign_in" | "sso" | "wp-login"
        | "authorize" => Some(Destination::Login),
        "consent" | "cookie-consent" | "cookiewall" => Some(Destination::Consent),
        _ => None,
    });
    named.or(match names[..] {
        // Deeper down, 404 is as likely to be an id.
        ["404"] | ["error" | "errors", "404"] | [.., "not-found" | "notfound" | "page-not-found"] => {
            Some(Destination::NotFound)
        }
        [] | ["index" | "home" | "default"] => Some(Destination::Home),
        [language] if is_language(language) => Some(Destination::Home),
        _ => None,
    })
}

/// `de` or `en-gb`.
fn is_language(name: &str) -> bool {
    name.len() <= 5
        && name.split(['-', '_']).all(|part| part.len() == 2 && part.bytes().all(|b| b.is_ascii_lowercase()))
}
