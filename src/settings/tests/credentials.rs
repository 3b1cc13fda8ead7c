//! Where credentials are sent, and that a job does not store them.

use super::*;
use crate::model::request::RequestSpec;

#[test]
fn secrets_are_remembered_by_name_only() {
    let site =
        |value: &str| format!("[[site]]\nmatch = 'example.com'\nheaders = {{ Authorization = '{value}' }}");
    for (value, resumes) in [("Bearer ${TOKEN}", true), ("Bearer hunter2-secret", false)] {
        let first = of_file(&site(value)).unwrap();
        assert!(!serde_json::to_string(&first.to_saved()).unwrap().contains("hunter2"));
        assert_eq!(resumed(&first).is_ok(), resumes);
    }
    let error = of_file(&site("${UNSET}")).unwrap_err();
    assert!(format!("{error:#}").contains("UNSET"));
}

#[test]
fn a_credential_follows_a_redirect_only_within_its_origin() {
    let file = "[[site]]\nmatch = 'https://example.com/api/'\nheaders = { X-Api-Key = '${TOKEN}' }";
    let settings = of_file(file).unwrap();
    let sent = |to: &str| settings.additions(&url(to), &url("https://example.com/api/1")).headers.len();
    assert_eq!(sent("https://example.com/files/1"), 1);
    assert_eq!(sent("http://example.com/api/1"), 0);
    assert_eq!(sent("https://cdn.example.com/api/1"), 0);
}

#[test]
fn the_secrets_of_one_job_do_not_reach_another() {
    let spec = RequestSpec::get(url("https://example.com/?shop_pin=4711"));
    let seen_by = |settings: &Settings| {
        let names = settings.secret_names();
        (names.url_without_secrets(&spec.url).contains("4711"), spec.identity_under(names))
    };
    let plain = seen_by(&of_file("").unwrap());

    let secretive = of_file("secrets = 'Shop-Pin'").unwrap();

    assert!(plain.0 && !seen_by(&secretive).0 && !seen_by(&resumed(&secretive).unwrap()).0);
    assert_eq!(seen_by(&of_file("").unwrap()), plain);
}

#[test]
fn a_loose_credential_goes_only_to_the_inputs_origin() {
    let flags = "header = ['X-Api-Key: k', 'X-Trace: t', 'Accept: a']\nuser_agent = 'ours/1'";
    let settings = resolve(flags, None, &SavedSettings::default()).unwrap();
    let (home, other) = (url("https://a.test/"), url("https://b.test/"));
    let sent = |to, first| settings.additions(to, first).headers.len();
    assert_eq!(sent(&home, &home), 3, "no input yet");

    settings.admit(&home).unwrap();

    assert_eq!([sent(&home, &home), sent(&other, &other), sent(&other, &home)], [4, 3, 2]);
    assert_eq!(settings.user_agent(&other), "ours/1");
    assert!(settings.admit(&other).is_err() && settings.check_admissions().is_err());
}

#[test]
fn a_variable_in_a_pattern_stays_out_of_saved_settings_and_of_scope_names() {
    let file = "[[site]]\nmatch = 'https://a.test/bot${TOKEN}/'\nrate = '1/s'";
    let settings = of_file(file).unwrap();

    let route = settings.route(&url("https://a.test/bothunter2-secret/send"), None);

    assert_eq!(&*route.name, "https://a.test https://a.test/bot${TOKEN}/");
    assert!(!serde_json::to_string(&settings.to_saved()).unwrap().contains("hunter2"));
}
