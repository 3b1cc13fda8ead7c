//! A credential from a flag or the environment goes to its own origin, and is kept nowhere.

use std::fs;
use std::path::Path;

use crate::support::*;

const TOKEN: &str = "tok-93c1d7e05ab2f648";
const FLAG: &str = "-H 'Authorization: Bearer tok-93c1d7e05ab2f648'";

/// Echoes all that it is sent in an error, after a redirect within its origin or out of it.
fn careless(elsewhere: &Server) -> Server {
    let away = elsewhere.url("/landing");
    Server::start(move |request| match request.path.split('?').next().unwrap() {
        "/away" => Reply::redirect(&away),
        "/within" => Reply::redirect("/refused"),
        _ => Reply::status(401)
            .header("x-request-id", &format!("r-{TOKEN}"))
            .body("text/plain", format!("{TOKEN} has expired: {} {:?}", request.path, request.headers)),
    })
}

fn has_token(request: &Request) -> bool {
    format!("{} {:?}", request.path, request.headers).contains(TOKEN)
}

fn assert_nowhere_in(folder: &Path) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        match path.is_dir() {
            true => assert_nowhere_in(&path),
            false => assert!(!String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(TOKEN), "{path:?}"),
        }
    }
}

#[test]
fn a_planted_token_reaches_its_host_and_nothing_else() {
    let site = "[[site]]\nmatch = '${BASE}/'\nheaders = { X-Pin = '${T}' }\nquery = { pin = '${T}' }";
    let cases = [(FLAG, ""), ("-H 'X-Pin: ${T}'", ""), ("", "headers = { X-Pin = '${T}' }"), ("", site)];
    in_parallel(cases, |(flags, configuration)| {
        let elsewhere = Server::healthy();
        let server = careless(&elsewhere);
        let job = with_urls(["/away", "/within"].map(|path| server.url(path)));
        let job = job.env("T", TOKEN).env("BASE", server.origin());
        job.write("forbear.toml", configuration);

        let run = job.forbear(format!("run urls.txt {flags}")).exits(1);

        let exports = ["a.jsonl", "a.json", "a.csv", "a.warc", "a/"].map(|name| format!("export -o {name}"));
        let others =
            ["status --json".into(), "limits --json".into(), format!("explain {}", server.url("/within"))];
        let outputs: Vec<_> = exports.iter().chain(&others).map(|line| job.forbear(line).exits(0)).collect();
        for output in outputs.iter().chain([&run]) {
            assert!(![output.text(), &output.stderr].concat().contains(TOKEN));
        }
        assert_nowhere_in(&job.path("."));
        assert_nowhere_in(job.home());
        assert_eq!(server.requests().iter().filter(|request| has_token(request)).count(), 3);
        assert_eq!(elsewhere.requests().iter().map(has_token).collect::<Vec<_>>(), [false]);
    });
}

#[test]
fn resuming_needs_the_credential_again() {
    let server = Server::healthy();
    let job = with_urls(server.urls(2));
    job.forbear(format!("run urls.txt {FLAG} --max-requests 1")).exits(75);

    job.forbear("run").exits(2).says("authorization");
    assert_eq!(server.count(), 1);
    job.forbear(format!("run {FLAG}")).exits(0);
    job.forbear(format!("refresh {FLAG}")).exits(0);

    assert_eq!(server.requests().iter().map(has_token).collect::<Vec<_>>(), [true; 4]);
}

#[test]
fn a_credential_with_inputs_on_two_hosts_is_refused_before_anything_is_sent() {
    let [first, second] = [(); 2].map(|()| Server::healthy());
    let job = with_urls([first.url("/"), second.url("/")]);

    job.forbear(format!("run urls.txt {FLAG}")).exits(2).says("[[site]]");
    job.forbear(format!("run urls.txt {FLAG} --dry-run")).exits(2).says("[[site]]");
    assert_eq!(first.count() + second.count(), 0);

    job.forbear("run urls.txt -H 'Accept: text/html'").exits(0);
    job.forbear(format!("refresh {FLAG}")).exits(2).says("[[site]]");
    assert_eq!(first.count() + second.count(), 2);
}

#[test]
fn a_stream_cannot_take_a_credential_to_a_second_host() {
    let ([first, second], job) = ([(); 2].map(|()| Server::healthy()), sandbox());
    let mut run = job.start(format!("run - {FLAG}"));

    run.feed(&first.url("/"));
    first.wait_for(1);
    run.feed(&second.url("/"));

    run.wait().exits(2).says("[[site]]");
    assert_eq!((has_token(&first.requests()[0]), second.count()), (true, 0));
    assert_eq!(column(&job.records(), "state"), ["success", "permanent"]);
}

#[test]
fn secrets_extends_the_names_that_are_masked() {
    let server = Server::start(|request| Reply::status(404).body("text/plain", request.path.clone()));
    let url = server.url(&format!("/?shop_pin={TOKEN}&cursor=c7"));
    let job = with_urls([url.clone()]);
    job.write("forbear.toml", "secrets = ['Shop-Pin']");

    let record = run_one(&job, "urls.txt");

    assert_eq!(record["url"], server.url("/?shop_pin=REDACTED&cursor=c7"));
    assert!(!record.to_string().contains(TOKEN), "{record:#}");
    job.forbear(format!("explain {url}")).exits(0);
}

#[test]
fn a_malformed_header_is_not_quoted() {
    for header in [format!("Authorization Bearer {TOKEN}"), format!("Bearer {TOKEN}: x")] {
        let run = sandbox().forbear(format!("run - -H '{header}'")).exits(2);
        assert!(!run.stderr.contains(TOKEN), "{}", run.stderr);
    }
}
