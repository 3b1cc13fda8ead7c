//! Certificates as `openssl req -x509 -days 30 -subj /CN=db.test` makes them.

use std::time::Duration;

use rustls::pki_types::UnixTime;

use super::*;

/// When the certificates were made, in seconds since 1970.
const MADE: u64 = 1_798_519_000;
const WITH_COMMON_NAME: &str = "-----BEGIN CERTIFICATE-----
MIIBeDCCAR+gAwIBAgIUeKwcsg8SiYXEFxD8zSEaSN8grhAwCgYIKoZIzj0EAwIw
EjEQMA4GA1UEAwwHZGIudGVzdDAeFw0yNjEyMjkwNDM2MzZaFw0yNzAxMjgwNDM2
MzZaMBIxEDAOBgNVBAMMB2RiLnRlc3QwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNC
AARD6JgCRdLcdx/RheO8xKg1oHGFths66chzK/zbgkBq6a4QsRg3kwNNLE8Kgxpg
f2Hz4lN44L4nbc3+qNGK7mfdo1MwUTAdBgNVHQ4EFgQUdNa5hRkP8CKwK9rknoRF
BAhDa0EwHwYDVR0jBBgwFoAUdNa5hRkP8CKwK9rknoRFBAhDa0EwDwYDVR0TAQH/
BAUwAwEB/zAKBggqhkjOPQQDAgNHADBEAiAMDZsK1V0lLcEGOFea2lPff8PdVLae
uPQKnb5wNKgU5QIgGXImpR/80NXXnB9fa6ePxdVb+sfdqv9h5Ql5jqFTH3w=
-----END CERTIFICATE-----";
/// This one also has `-addext subjectAltName=DNS:shop.test,IP:127.0.0.1`.
const WITH_NAMES: &str = "-----BEGIN CERTIFICATE-----
MIIBljCCATugAwIBAgIUPQ91+WuE0T2JZOBb6VF5oPuLn2MwCgYIKoZIzj0EAwIw
EjEQMA4GA1UEAwwHZGIudGVzdDAeFw0yNjEyMjkwNDM2MzZaFw0yNzAxMjgwNDM2
MzZaMBIxEDAOBgNVBAMMB2RiLnRlc3QwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNC
AARQaEp2qM5vrk4ExKCGhx+PRKVQjnoNPxFwMJOgeOvTqlk3xE9IaFzDYOWSpZL3
j9FoerjDFphJ7TVVZ42gwx2jo28wbTAdBgNVHQ4EFgQUXV2KJTLzxCcxjTVl/7M4
Wfxnu3UwHwYDVR0jBBgwFoAUXV2KJTLzxCcxjTVl/7M4Wfxnu3UwDwYDVR0TAQH/
BAUwAwEB/zAaBgNVHREEEzARgglzaG9wLnRlc3SHBH8AAAEwCgYIKoZIzj0EAwID
SQAwRgIhAJWh4chWIaMi7uU9ZGX7U+i1A33uzJFjEEyl5VVDY4RIAiEA7c255vPk
0OQsiDgToA5NdwuewXgbPPZi6Jpka9C+I+4=
-----END CERTIFICATE-----";

fn check(named: &str, presented: &str, host: &str, days_later: i64) -> Result<(), String> {
    let [named, presented] =
        [named, presented].map(|pem| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap());
    let mut roots = RootCertStore::empty();
    roots.add(named.clone()).unwrap();
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build().unwrap();
    let now =
        UnixTime::since_unix_epoch(Duration::from_secs(MADE.saturating_add_signed(days_later * 86_400)));
    let verifier = Verifier { named: vec![named], chains };
    let result = verifier.verify_server_cert(&presented, &[], &host.try_into().unwrap(), &[], now);
    result.map(drop).map_err(|error| explain(&error, "--cacert", "http://"))
}

#[test]
fn a_named_certificate_is_trusted_for_its_names() {
    for (pem, host) in [(WITH_COMMON_NAME, "DB.test"), (WITH_NAMES, "shop.test"), (WITH_NAMES, "127.0.0.1")] {
        assert_eq!(check(pem, pem, host, 1), Ok(()), "{host}");
    }
}

#[test]
fn its_names_and_dates_are_checked_and_no_other_passes_for_it() {
    for (named, presented, host, days_later, words) in [
        (WITH_NAMES, WITH_NAMES, "db.test", 1, "is for shop.test, 127.0.0.1, and not for db.test"),
        (WITH_COMMON_NAME, WITH_COMMON_NAME, "shop.test", 1, "does not name shop.test"),
        (WITH_NAMES, WITH_NAMES, "shop.test", 33, "expired 3 days ago"),
        (WITH_COMMON_NAME, WITH_COMMON_NAME, "db.test", -1, "check this machine's clock"),
        (WITH_COMMON_NAME, WITH_NAMES, "shop.test", 1, "self-signed and unknown; name it with --cacert"),
    ] {
        let message = check(named, presented, host, days_later).unwrap_err();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_server_that_wants_a_client_certificate_is_met_with_the_flag_for_one() {
    let error = rustls::Error::AlertReceived(rustls::AlertDescription::CertificateRequired);
    assert!(explain(&error, "--cacert", "http://").contains("name one with --cert,"));
}
