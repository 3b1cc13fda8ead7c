//! A real site behind a real limiter.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

const PYTHON_DOCS: &str = "/usr/share/doc/python3.11/html";

fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).expect("python3.11-doc is not installed: scripts/test installs it");
    entries
        .map(|entry| entry.unwrap().path())
        .flat_map(|path| if path.is_dir() { pages_under(&path) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|extension| extension == "html"))
        .collect()
}

fn python_docs() -> (Vec<PathBuf>, Nginx, Sandbox) {
    let pages = pages_under(Path::new(PYTHON_DOCS));
    assert!(pages.len() > 500, "found only {} pages", pages.len());
    let nginx = Nginx::serve(Path::new(PYTHON_DOCS), LimitReq { per_second: 50, burst: 10 });
    let job = with_urls(pages.iter().map(|page| nginx.url(&page.to_str().unwrap()[PYTHON_DOCS.len()..])));
    (pages, nginx, job)
}

#[test]
#[ignore = "needs nginx and python3.11-doc"]
fn a_limit_that_nginx_enforces_with_bare_503s_is_found() {
    let (pages, nginx, job) = python_docs();
    job.forbear("run urls.txt").exits(0);

    let log = nginx.access_log();
    let rejected = log.iter().filter(|access| access.status != 200).count();
    assert_eq!(log.len() - rejected, pages.len());
    assert!(rejected * 100 <= log.len() * 3, "{rejected} of {} rejected", log.len());
}

#[test]
#[ignore = "needs nginx and python3.11-doc"]
fn the_python_docs_arrive_whole_with_no_rejection_and_only_once() {
    let (pages, nginx, job) = python_docs();

    job.forbear("run urls.txt --rate 48/s").exits(0);

    let log = nginx.access_log();
    assert_eq!(log.iter().find(|access| access.status != 200), None);
    assert_eq!(log.len(), pages.len());

    let records = job.records();
    assert_eq!(records.len(), pages.len());
    for (page, record) in pages.iter().zip(&records) {
        let original = fs::read_to_string(page).unwrap();
        assert_has(record, accepted(&original));
        assert!(record["document"]["content"] == original, "{} differs", page.display());
    }

    job.forbear("run urls.txt --rate 48/s").exits(0);
    assert_eq!(nginx.access_log().len(), pages.len(), "the second run sent requests");
}

#[test]
#[ignore = "needs nginx, python3.11-doc and wget"]
fn following_links_finds_every_page_that_wget_does_and_each_once() {
    let serve = || Nginx::serve(Path::new(PYTHON_DOCS), LimitReq { per_second: 10_000, burst: 10_000 });
    let (ours, theirs, job) = (serve(), serve(), sandbox());
    let mut wget = std::process::Command::new("wget");
    wget.args(["-q", "-r", "-l", "inf", "--no-proxy", "-P"])
        .arg(job.path("wget"))
        .arg(theirs.url("/index.html"));
    wget.status().expect("wget is not installed: scripts/test installs it");
    job.forbear(format!("run {} --follow 20", ours.url("/index.html"))).exits(0);

    let paths: Vec<_> = ours.access_log().into_iter().map(|access| access.path).collect();
    let distinct: std::collections::HashSet<_> = paths.iter().collect();
    assert_eq!(distinct.len(), paths.len());
    let pages: Vec<_> =
        theirs.access_log().into_iter().filter(|access| access.path.ends_with(".html")).collect();
    assert!(pages.len() > 500);
    assert_eq!(pages.iter().find(|page| !distinct.contains(&page.path)), None);
}

/// An nginx with what `openssl req -x509` makes, and a job that has that certificate in `own.pem`.
fn self_signed(directives: &str) -> (Nginx, Sandbox) {
    let job = sandbox();
    let (certificate, key) = (job.path("own.pem"), job.path("own.key"));
    let mut openssl = std::process::Command::new("openssl");
    openssl
        .args("req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=127.0.0.1".split(' '));
    let made = openssl.arg("-out").arg(&certificate).arg("-keyout").arg(&key).output();
    assert!(made.expect("openssl is not installed: scripts/test installs it").status.success());
    (
        Nginx::serve_tls(&format!(
            "ssl_certificate {certificate:?}; ssl_certificate_key {key:?}; {directives}"
        )),
        job,
    )
}

#[test]
#[ignore = "needs nginx and openssl"]
fn writes_that_nginx_turns_away_with_goaway_each_arrive_once() {
    let (nginx, job) = self_signed("keepalive_requests 20;");
    let order = |n| json!({"url": nginx.url(&format!("/orders/{n}")), "method": "POST", "body": "one lamp"});
    job.write_lines("items.jsonl", (0..600).map(order));

    job.forbear("run items.jsonl --cacert own.pem --attempts 1").exits(0);

    wait_until("nginx has logged every write", || nginx.access_log().len() >= 600);
    let paths: Vec<_> = nginx.access_log().into_iter().map(|access| access.path).collect();
    assert_eq!((paths.len(), paths.iter().collect::<std::collections::HashSet<_>>().len()), (600, 600));
}

#[test]
#[ignore = "needs nginx and openssl"]
fn a_self_signed_certificate_is_trusted_only_when_it_is_named() {
    let (nginx, job) = self_signed("");
    let get = format!("get {}", nginx.url("/orders"));

    job.forbear(&get).exits(1).says("--cacert");
    let path = job.path("own.pem");
    job.env("SSL_CERT_FILE", path).forbear(&get).exits(0);
}
