//! How a configuration file is read, and what its errors say.

use super::*;

#[test]
fn relative_paths_become_absolute_and_names_are_left_alone() {
    let folder = std::env::temp_dir();
    let paths =
        layer("browser = 'bin/chrome'\ncacert = 'ca.pem'\nledger = 'a.db'").resolve_paths(&folder).unwrap();
    assert_eq!(
        [paths.browser, paths.cacert.map(Into::into), paths.ledger.map(Into::into)],
        ["bin/chrome", "ca.pem", "a.db"].map(|path| Some(folder.join(path)))
    );
    let names = layer("browser = 'chrome'\ncacert = ''\nledger = 'none'");
    assert_eq!(names.clone().resolve_paths(&folder).unwrap(), names);
}

fn error_of(file: impl AsRef<[u8]>) -> Option<String> {
    let resolved = Layer::parse(file.as_ref(), "f.toml").and_then(|file| {
        let given = GivenSettings { file: Some(file), ..GivenSettings::default() };
        Settings::resolve(given, SavedSettings::default(), &|_| None)
    });
    resolved.err().map(|error| format!("{error:#}"))
}

#[test]
fn every_error_in_a_file_names_its_line_and_its_cause() {
    let (site, quota) = ("[[site]]\nmatch = 'a.test'", "[[quota]]\nname = 'q'\nmatch = 'a.test'");
    for (before, line, cause) in [
        ("", "atempts = 2", "did you mean `attempts`?"),
        ("", "User-Agent = 'a'", "did you mean `user_agent`?"),
        ("", "[[sites]]", "did you mean `site`?"),
        ("", "[site]", "[[site]], in double brackets"),
        ("", "[quota]", "[[quota]], in double brackets"),
        ("", "site = ['a.test']", "[[site]], in double brackets"),
        (site, "[[site.headers]]", "[site.headers] with single brackets"),
        ("", "expect = “Price”", "curly quotes"),
        ("", "concurrency = '2'", "a whole number above 0"),
        ("", "timeout = '0s'", "zero"),
        ("", "share = 0.5", "percent sign"),
        (site, "share = '150%'", "to 100%"),
        ("", "pace = 'slow'", "`adaptive` or `fixed`"),
        ("", "expect_css = 'a['", "a["),
        ("", "exclude = '('", "pattern"),
        ("", "ledger = 'redis://x'", "ledger"),
        ("", "request = 'a b'", "method"),
        ("", "proxy = 'ftp://a.test'", "socks5h"),
        ("", "cacert = 'absent.pem'", "absent.pem"),
        ("header = [\n'A: b',", "'B: ${UNSET}']", "UNSET"),
        ("[[site]]", "match = 'https://${UNSET}/'", "UNSET"),
        (site, "header = {}", "did you mean `headers`?"),
        (site, "deadline = '1s'", "above the first"),
        (site, "throttle_status = 42", "42"),
        (site, "query = { key = '${UNSET}' }", "UNSET"),
        (&format!("{site}\n{site}\n[site.headers]\nA = 'b'"), "B = '${UNSET}'", "UNSET"),
        (quota, "burst = 5", "needs a rate"),
        (&format!("{quota}\n[[quota]]\nmatch = 'b.test'"), "name = 'q'", "two quotas"),
    ] {
        let file = format!("attempts = 2\n{before}\n{line}");
        let error = error_of(&file).unwrap_or_default();
        let place = format!("f.toml, line {}: ", file.lines().count());
        assert!(error.starts_with(&place) && error.contains(cause), "{line}: {error}");
    }
}

#[test]
fn no_error_for_a_wrong_type_names_a_type_of_rust() {
    let jargon =
        regex::Regex::new(r"struct|enum|sequence|variant|\bmap\b|\b[uif](\d\d|size)\b|wanted").unwrap();
    let top =
        "expect min_chars follow paginate robots mode via browser headers rate concurrency timeout max_body";
    let site = "headers query idempotent paginate throttle_status mode paginate.cursor paginate.items";
    let mut faults = Vec::new();
    for (table, keys) in [("", top), ("[[site]]\nmatch = 'a.test'", site), ("[[quota]]", "name match burst")]
    {
        for (key, value) in keys.split(' ').flat_map(|key| {
            ["'x'", "-1", "1.5", "true", "[1]", "{ a = 1 }", "2026-01-01"].map(|value| (key, value))
        }) {
            let error = error_of(format!("{table}\n{key} = {value}")).filter(|error| jargon.is_match(error));
            faults.extend(error.map(|error| format!("{key} = {value}: {error}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_file_may_be_utf_16() {
    let bytes: Vec<_> = "\u{feff}expect = 'é'\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Layer::parse(&bytes, "f.toml").unwrap().expect, ["é"]);
}

#[test]
fn no_file_makes_the_reader_panic() {
    let sample =
        "header = 'A: ${B}'\nproxy = 'a:b@c'\n[[site]]\nmatch = 'a.test/${C}'\nquery = { k = 'é' }\n";
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..2000 {
        let mut bytes = sample.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let (to, from) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
            bytes[to] = if random.bool() { bytes[from] } else { random.u8(..) };
        }
        assert!(
            error_of(&bytes).is_none_or(|error| error.starts_with("f.toml, line ")),
            "{:?}",
            error_of(&bytes)
        );
    }
}
