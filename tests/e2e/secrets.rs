//! Credentials appear in nothing that forbear prints, even when a server hands them back.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const TOKEN: &str = "tok-4f9a1c77e2d05b36";
const SESSION: &str = "ses-b81d22c09a7e4f53";

/// A finished job whose one request was refused by a server that is careless with secrets.
fn refused_job() -> (Sandbox, Finished) {
    let server = Server::start(|request| {
        let authorization = request.header("authorization").unwrap();
        let token = authorization.strip_prefix("Bearer ").unwrap();
        Reply::status(401)
            .header("set-cookie", &format!("session={SESSION}"))
            .header("authorization", authorization)
            .header("x-request-id", &format!("r-{token}"))
            .header("x-ratelimit-remaining", "41")
            .body("application/json", json!({"message": format!("{token} has expired")}).to_string())
    });
    let headers = json!({"Authorization": format!("Bearer {TOKEN}")});
    let job = with_rows([json!({"id": "p12", "url": server.url("/"), "headers": headers})]);
    let run = job.forbear("run items.jsonl").exits(1);
    (job, run)
}

#[test]
fn no_command_prints_a_secret() {
    let (job, run) = refused_job();
    let commands = ["status", "status --json", "explain p12", "export", "export --format json --content raw"];

    for output in commands.map(|command| job.forbear(command).exits(0)).iter().chain([&run]) {
        let printed = [output.text(), &output.stderr].concat();
        assert!(!printed.contains(TOKEN) && !printed.contains(SESSION), "{printed}");
    }
}

#[test]
fn redaction_spares_what_explains_the_failure() {
    let (job, _) = refused_job();

    let request = &job.record()["history"][0];

    assert_eq!(request["headers"]["x-ratelimit-remaining"], "41");
    assert!(request["excerpt"].as_str().unwrap().contains("has expired"), "{request:#}");
}

#[test]
fn a_response_is_redacted_before_it_is_stored() {
    let server = Server::always(Reply::text("ok").header("set-cookie", &format!("session={SESSION}")));
    let accepted_job = with_urls(server.urls(1));
    accepted_job.forbear("run urls.txt").exits(0);

    for job in [accepted_job, refused_job().0] {
        for file in job.files() {
            assert!(!String::from_utf8_lossy(&job.read(&file)).contains(SESSION), "{file} holds the cookie");
        }
    }
}

#[test]
fn the_job_file_is_private_because_rows_may_hold_credentials() {
    let (job, _) = refused_job();

    let mode = job.path("forbear.db").metadata().unwrap().permissions().mode();

    assert_eq!(mode & 0o077, 0, "the mode is {mode:o}");
}
