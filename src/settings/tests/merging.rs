//! How flags, the file, sites and what the job remembers are merged.

use super::*;
use crate::model::request::RequestSpec;

fn attempts(settings: &Settings) -> u32 {
    settings.profile(&url("https://example.com/a")).policy.attempts
}

#[test]
fn flags_beat_the_file_which_beats_saved_settings_which_beats_the_defaults() {
    let fresh = SavedSettings::default();
    assert_eq!(attempts(&resolve("", None, &fresh).unwrap()), 4);
    let first = resolve("attempts = 7", Some("attempts = 2"), &fresh).unwrap();
    assert_eq!(attempts(&first), 7);
    assert_eq!(attempts(&resumed(&first).unwrap()), 7);
    assert_eq!(attempts(&resolve("", Some("attempts = 2"), &first.to_saved()).unwrap()), 2);
}

#[test]
fn a_key_deleted_from_the_file_is_forgotten() {
    let first = of_file("attempts = 2").unwrap();
    assert_eq!(attempts(&resumed(&first).unwrap()), 2);
    assert_eq!(attempts(&resolve("", Some(""), &first.to_saved()).unwrap()), 4);
}

#[test]
fn limits_of_one_run_are_not_remembered() {
    let first = resolve("deadline = '4s'\nmax_requests = 3", None, &SavedSettings::default()).unwrap();
    assert_eq!(first.profile(&url("https://example.com/")).timeout, Duration::from_secs(2));
    let second = resumed(&first).unwrap();
    assert_eq!((second.deadline(), second.max_requests()), (None, None));
}

#[test]
fn the_narrowest_site_wins_and_rules_add_up() {
    let file = "expect = 'a'
        [[site]]\nmatch = 'https://example.com/a'\nattempts = 9\nexpect = 'b'
        [[site]]\nmatch = 'example.com'\nattempts = 1";
    let settings = of_file(file).unwrap();
    assert_eq!(attempts(&settings), 9);
    assert_eq!(settings.profile(&url("https://example.com/a")).rules.expect, ["a", "b"]);
    assert_eq!(settings.profile(&url("https://example.com/b")).policy.attempts, 1);
}

#[test]
fn a_batch_row_has_its_own_defaults_under_the_user_s_settings() {
    let plain = RequestSpec::get(url("https://a.test/v1/chat"));
    let batch = RequestSpec { is_batch: true, ..plain.clone() };
    let limits = |file: &str, spec| {
        let settings = of_file(file).unwrap();
        let concurrency = settings.first_route(spec, None).scopes[0].ceilings.concurrency.unwrap();
        let profile = settings.profile_of(spec);
        (profile.timeout.as_secs(), profile.policy.budget.as_secs() / 3600, concurrency.get())
    };
    let own = "timeout = '9s'\nbudget = '1h'\nconcurrency = 3";

    assert_eq!([limits("", &plain), limits("deadline = '1m'", &batch)], [(30, 2, 8), (1800, 6, 64)]);
    assert_eq!(limits(own, &batch), (9, 1, 3));
    assert_eq!(limits(&format!("[[site]]\nmatch = 'a.test'\n{own}"), &batch), (9, 1, 3));
}

#[test]
fn an_address_is_forgotten_when_another_service_is_named() {
    let saved = layer(
        "search_via = 'searxng'\nsearch_url = 'https://a.test'\nvia = 'firecrawl'\nvia_url = 'https://b.test'",
    );

    let other = layer("search_via = 'brave'\nvia = 'anycrawler'").over(saved.clone());

    assert_eq!((other.search_url, other.via_url), (None, None));
    assert_eq!(layer("search_via = 'searxng'\nvia = 'firecrawl'").over(saved.clone()), saved);
}

#[test]
fn the_ledger_is_the_flags_or_the_variables_or_the_files() {
    let choose = |flags, variable: &str, file| {
        LedgerLocation::choose(&layer(flags), &layer(file), &|_| Some(variable.to_owned())).ok()
    };
    assert_eq!(choose("ledger = 'none'", "b", "ledger = 'c'"), Some(LedgerLocation::Nowhere));
    assert_eq!(choose("", "b", "ledger = 'c'"), Some(LedgerLocation::File("b".into())));
    assert_eq!(choose("", "", "ledger = 'c'"), Some(LedgerLocation::File("c".into())));
    assert_eq!(choose("ledger = ''", "", "ledger = 'c'"), Some(LedgerLocation::PerUser));
    assert_eq!(choose("", "redis://cache", ""), None);
}

#[test]
fn a_throttle_rule_needs_all_that_it_names() {
    let site = |rule: &str| of_file(&format!("[[site]]\nmatch = 'example.com'\n{rule}"));
    for (rule, expected) in [
        ("", [false, false, false]),
        ("throttle_status = 403", [true, true, false]),
        ("throttle_text = ['Calm', 'Slow down']", [true, false, true]),
        ("throttle_status = [403, 420]\nthrottle_text = 'Slow down'", [true, false, false]),
    ] {
        let throttle = resumed(&site(rule).unwrap()).unwrap().profile(&url("https://example.com/")).throttle;
        let responses = [(403, "<p>Slow down"), (403, "No"), (200, "Slow down!")];
        assert_eq!(
            responses.map(|(status, body)| throttle.matches(status, body.as_bytes())),
            expected,
            "{rule}"
        );
    }
    assert!(site("throttle_text = ''").is_err() && site("throttle_status = 42").is_err());
}
