//! The warnings and likely causes that come with a validation.

use forbear_content::{BodySource, Validation, ValidationFault};
use serde_json::json;

use crate::{HTML, expect, rejection, validate, validate_by};

const CHALLENGE: &str = "<title>Just a moment...</title><script>window._cf_chl_opt = {}</script>";

fn prose() -> String {
    "<p>The lamp stands on the desk and lights the room.".repeat(60)
}

#[track_caller]
fn warnings(validation: Validation) -> (String, bool) {
    match validation {
        Validation::Accepted { warnings, needs_javascript, .. } => (warnings.join("; "), needs_javascript),
        rejected => panic!("{rejected:?}"),
    }
}

#[test]
fn a_guess_explains_a_failure_and_otherwise_only_warns() {
    for (page, cause, javascript) in [
        (
            "<title>Shop</title><nav>Home</nav><div id=root> </div><script src=a></script>",
            "JavaScript shell",
            true,
        ),
        (
            "<noscript>Please enable JavaScript</noscript><p>Shop<script src=a></script>",
            "JavaScript shell",
            true,
        ),
        ("<p>Loading…<script src=a></script>", "JavaScript shell", true),
        ("<p>Redirecting…<script>location.replace('/new')</script>", "JavaScript shell", true),
        ("<p>Click if you aren’t redirected.<script>location = '/new'</script>", "JavaScript shell", true),
        ("<form>Name <input type=password></form><script src=a></script>", "login page", false),
        (&format!("<title>Sign in | Shop</title><input type=password>{}", prose()), "login page", false),
        ("<h1>Before you continue</h1><button>Agree</button>", "consent page", false),
        (&format!("<title>Shop</title><h1>404 - Page not found</h1>{}", prose()), "soft 404", false),
        ("<p>The page you asked for doesn’t exist.<script src=a></script>", "soft 404", false),
        ("<p>Please verify you are human<script src=a></script>", "bot challenge", false),
    ] {
        let (fault, detail, needs_javascript) = rejection(validate(HTML, page, &["Price"]));
        assert!(detail.contains("\"Price\" is not in") && detail.contains(cause), "{page}: {detail}");
        assert_eq!(
            (fault, needs_javascript),
            (ValidationFault::ExpectedContentMissing, javascript),
            "{page}"
        );

        let (warning, needs_javascript) = warnings(validate(HTML, page, &[]));
        assert!(warning.contains(cause) && needs_javascript == javascript, "{page}: {warning}");
        assert_eq!(warnings(validate(HTML, format!("{page}<p>Price"), &["Price"])), (String::new(), false));
    }
}

#[test]
fn a_marked_challenge_fails_unless_the_rules_are_met() {
    let padded = format!("<style>{}</style><div id=px-captcha></div>", "a{b:c}".repeat(10_000));
    for page in [CHALLENGE, &padded, "<script src='https://ct.captcha-delivery.com/c.js'></script>"] {
        for texts in [&[][..], &["Price"]] {
            let (fault, detail, needs_javascript) = rejection(validate(HTML, page, texts));
            assert_eq!((fault, needs_javascript), (ValidationFault::Challenge, false), "{detail}");
        }
    }
    assert_eq!(warnings(validate(HTML, CHALLENGE, &["moment"])).0, "");
    assert!(warnings(validate_by(HTML, CHALLENGE, json!({"reject": ["Sold out"]}))).0.contains("Cloudflare"));
}

#[test]
fn ordinary_pages_get_no_warning() {
    for page in [
        "<p>OK",
        "<p>Hello<script src=stats.js></script>",
        "<p>Write to us<div class=g-recaptcha></div><div class=cf-turnstile></div>",
        "<p>Hello<script src=/cdn-cgi/challenge-platform/scripts/jsd/main.js></script>",
        "<p>Look for <code>window._cf_chl_opt = {}</code> or <code>id=px-captcha</code>",
        "<div id=root><p>Drawn on the server</p></div><script src=a></script>",
        &format!("<title>How to fix 404 Not Found</title><input type=password>{}", prose()),
        &format!("{CHALLENGE}{}", prose()),
    ] {
        assert_eq!(warnings(validate(HTML, page, &[])), (String::new(), false), "{page}");
    }
}

#[test]
fn text_only_in_embedded_data_calls_for_javascript() {
    for data in
        [r#"<script type=application/ld+json>{"name": "Caf\u00e9 40"}</script>"#, "<div data-name='Café 40'>"]
    {
        for rules in [json!({"expect": ["Café 40"]}), json!({"expect_regex": [r"Café \d+"]})] {
            let (_, detail, needs_javascript) = rejection(validate_by(HTML, prose() + data, rules));
            assert!(needs_javascript && detail.contains("only in embedded data"), "{detail}");
        }
    }
    assert!(rejection(validate(HTML, "<p>Shop<script src=a></script>", &["Price"])).2);
    assert!(!rejection(validate(HTML, prose() + "<p class=Price><script src=a></script>", &["Price"])).2);
}

#[test]
fn a_near_match_is_quoted() {
    for (rule, near) in [
        ("unit price", "\"Unit Price\", which differs in case"),
        ("Price 40", "\"Price: 40\", which differs in punctuation or spacing"),
        ("Unit Pirce", "\"Unit Price\", which differs in spelling"),
        ("Delivry", "\"Delivery\", which differs in spelling"),
    ] {
        let (_, detail, _) = rejection(validate(HTML, "<p>Unit Price: 40. Delivery is free.", &[rule]));
        assert!(detail.ends_with(near), "{detail}");
    }
    assert!(!rejection(validate(HTML, prose(), &["Price"])).1.contains("near"));
}

#[test]
fn a_redirect_tells_where_it_led() {
    let page = prose();
    for (from, to, cause) in [
        ("shop.example/p/12", "www.shop.example/", Some("home page")),
        ("shop.example/p/12", "shop.example/en-gb/", Some("home page")),
        ("shop.example/p/12", "id.example/users/sign_in?next=12", Some("login page")),
        ("shop.example/p/12", "consent.shop.example/ask", Some("consent page")),
        ("shop.example/p/12", "shop.example/404.html", Some("soft 404")),
        ("shop.example/p/12", "shop.example/products/404", None),
        ("shop.example/", "shop.example/index.html", None),
        ("shop.example/login", "shop.example/login/", None),
        ("short.example/x1y", "shop.example/", None),
    ] {
        let source = BodySource {
            content_type: HTML,
            url: &format!("https://{to}"),
            requested_url: &format!("https://{from}"),
            len: page.len() as u64,
            open: &|| Box::new(page.as_bytes()),
        };
        let validate = |texts| forbear_content::validate(&source, &expect(texts)).unwrap();
        for said in [warnings(validate(&[])).0, rejection(validate(&["Price"])).1] {
            assert!(cause.map_or(!said.contains("redirected"), |cause| said.contains(cause)), "{to}: {said}");
        }
    }
}
