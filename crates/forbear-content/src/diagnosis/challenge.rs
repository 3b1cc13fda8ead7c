//! Recognises the markers that vendors put on a challenge page and nowhere else. The widgets and sensor
//! scripts that they add to ordinary pages are left out on purpose.

use crate::markup::Tag;

/// An element's `id`, and the vendor.
const IDS: &[(&str, &str)] = &[
    ("cf-challenge-running", "Cloudflare"),
    ("px-captcha", "HUMAN"),
    ("sec-if-cpt-container", "Akamai"),
    ("anubis_challenge", "Anubis"),
];

/// An element, part of the address that it loads or posts to, and the vendor.
const ADDRESSES: &[(&str, &str, &str)] = &[
    ("form", "__cf_chl_", "Cloudflare"),
    ("script", "/orchestrate/chl_page/", "Cloudflare"),
    ("script", ".captcha-delivery.com/", "DataDome"),
    ("iframe", ".captcha-delivery.com/", "DataDome"),
    ("iframe", "/_Incapsula_Resource?", "Imperva"),
    ("script", "/ddos-guard/js-challenge/", "DDoS-Guard"),
    ("form", "/errors/validateCaptcha", "Amazon"),
];

/// A variable that an inline script sets, and the vendor.
const VARIABLES: &[(&str, &str)] = &[
    ("window._cf_chl_opt", "Cloudflare"),
    ("window.gokuProps", "AWS WAF"),
    ("sucuri_cloudproxy_js", "Sucuri"),
];

pub(super) fn in_tag(tag: &Tag) -> Option<&'static str> {
    let id = tag.attribute("id");
    if let Some((_, vendor)) = IDS.iter().find(|(mark, _)| id == Some(mark.as_bytes())) {
        return Some(vendor);
    }
    let address = str::from_utf8(tag.attribute("src").or_else(|| tag.attribute("action"))?).ok()?;
    let found =
        ADDRESSES.iter().find(|(name, part, _)| tag.name == name.as_bytes() && address.contains(part));
    found.map(|&(.., vendor)| vendor)
}

pub(super) fn in_script(code: &str) -> Option<&'static str> {
    let is_set = |name: &str| code.split(name).skip(1).any(|rest| rest.trim_start().starts_with('='));
    VARIABLES.iter().find(|(name, _)| code.contains(name) && is_set(name)).map(|&(_, vendor)| vendor)
}
