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

#[test]
fn a_password_in_what_is_not_a_url_is_not_shown() {
    for text in ["ann:hunter2@host/x", "http://ann:x/hunter2@host"] {
        let job = with_urls([text.into(), json!({"url": text}).to_string(), format!(r#"{{"url": "{text}"#)]);
        let commands = ["run urls.txt".into(), "export".into()];
        let with_text =
            ["get", "explain", "run --job none", "limits --release"].map(|words| format!("{words} {text}"));

        for command in commands.into_iter().chain(with_text) {
            let output = job.forbear(&command);
            let printed = [output.text(), &output.stderr].concat();
            assert!(!printed.contains("hunter2"), "{command}: {printed}");
        }
    }
}

#[test]
fn a_bad_configuration_does_not_quote_its_values() {
    let job = sandbox();
    for setting in [
        "headers = 'Bearer 4815162342'",
        "headers = 'a\", expected 4815162342'",
        "query = { pin = 4815162342 }",
        "timeout = 'x4815162342'",
        "attempts = 4815162342",
    ] {
        job.write("forbear.toml", format!("[[site]]\nmatch = 'example.com'\n{setting}"));

        let run = job.forbear("run -").exits(2).says("line 3");

        assert!(!run.stderr.contains("4815162342"), "{}", run.stderr);
    }
}

#[test]
fn a_search_word_under_a_secrets_name_is_left_in_links() {
    let server = Server::always(Reply::html("<a href='next'>More</a>"));
    let job = with_urls([server.url("/shoes/?key=shoes"), server.url("/html/?key=html")]);

    job.forbear("run urls.txt").exits(0);

    for (record, word) in job.export("").iter().zip(["shoes", "html"]) {
        let final_url = server.url(&format!("/{word}/?key=REDACTED"));
        assert_has(&record["document"], json!({"final_url": final_url, "content_type": "text/html"}));
        assert!(
            record["document"]["content"].as_str().unwrap().contains(&server.url(&format!("/{word}/next")))
        );
    }
}

#[test]
fn a_remembered_credential_does_not_move_to_the_host_of_a_new_list() {
    let (first, second) = (Server::healthy(), Server::healthy());
    let job = with_urls([first.url("/")]).env("TOKEN", "hunter2hunter2");
    job.forbear("run urls.txt -H 'Authorization: Bearer ${TOKEN}'").exits(0);
    job.write_lines("urls.txt", [second.url("/other")]);
    job.forbear("run").exits(2).says("[[site]]");
    assert_eq!(second.count(), 0);
}
