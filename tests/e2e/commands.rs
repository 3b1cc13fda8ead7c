//! What each command prints, and where.

use std::fs;

use crate::support::*;

/// A finished job with one success, one permanent failure and one exhausted item.
fn mixed_job() -> (Server, Sandbox) {
    let server = patchy();
    let job = with_rows(
        ["found", "missing", "broken"].map(|id| json!({"id": id, "url": server.url(&format!("/{id}"))})),
    );
    job.forbear(format!("run items.jsonl --attempts 2 {QUICK}")).exits(1);
    (server, job)
}

#[test]
fn run_sums_up_by_cause_on_standard_error_and_leaves_standard_output_empty() {
    let server = patchy();
    let job = with_urls(["/a", "/missing", "/broken"].map(|path| server.url(path)));

    let run = job.forbear("run urls.txt --attempts 1").exits(1);

    assert_eq!(run.text(), "");
    run.says_one_of(&["not_found", "not found"]).says_one_of(&["server_error", "server error"]);
}

#[test]
fn run_without_any_input_is_a_usage_error() {
    let job = with_urls([]);

    job.forbear("run").exits(2);
    job.forbear("run absent.txt").exits(2).says("absent.txt");
    job.forbear("run urls.txt").exits(2);
    sandbox().forbear("run -").exits(2);
}

#[test]
fn run_exports_when_it_ends_in_the_format_of_the_extension() {
    let server = Server::healthy();
    let job = with_urls(server.urls(2));

    let piped = job.forbear("run urls.txt --content raw -o -").exits(0);
    job.forbear("run --content raw -o out.jsonl").exits(0);
    job.forbear("retry --content raw -o out.json").exits(0);

    assert_eq!(piped.json_lines(), job.records());
    assert_eq!(job.read("out.jsonl"), piped.stdout);
    let wrapped: Value = serde_json::from_slice(&job.read("out.json")).unwrap();
    assert_eq!(wrapped["results"], json!(job.records()));
}

#[test]
fn get_prints_the_one_good_body_exactly_and_keeps_nothing() {
    let body = noise(1, 300_000);
    let whole = || Reply::binary(body.clone());
    let server = Server::script([whole().cut_after(200_000), Reply::throttle("0.3"), whole()]);
    let job = sandbox();

    let get = job.forbear(format!("get {} {QUICK}", server.url("/"))).exits(0);

    assert_eq!(sha256(get.stdout), sha256(body));
    assert!(gaps(&server)[1] >= millis(300), "waited {:?}", gaps(&server));
    assert_eq!(job.files(), [""; 0]);
}

#[test]
fn get_converts_only_when_asked() {
    let server = Server::always(Reply::html("<h1>Desk lamp</h1>"));
    let get = |flags| sandbox().forbear(format!("get {} {flags}", server.url("/"))).exits(0);

    assert_eq!(get("").text(), "<h1>Desk lamp</h1>");
    assert_eq!(get("--content markdown").text().trim(), "# Desk lamp");
}

#[test]
fn get_prints_no_body_that_it_did_not_accept() {
    let cases = [
        (Reply::status(404).body("text/plain", "Price unknown"), 1),
        (Reply::text("Please sign in"), 1),
        (Reply::throttle("3600"), 75),
    ];
    in_parallel(cases, |(reply, code)| {
        let server = Server::always(reply);

        let get = sandbox().forbear(format!("get {} --expect Price", server.url("/"))).exits(code);

        assert_eq!(get.text(), "");
        assert_ne!(get.stderr, "");
    });
}

#[test]
fn status_counts_states_and_requests_and_exits_zero_on_a_failed_job() {
    let (_server, job) = mixed_job();

    assert_has(
        &job.status(),
        json!({
            "verdict": "insufficient", "complete": false, "requests": 5, "throttled": 0, "claims": [],
            "counts": {"success": 1, "permanent": 1, "retry_exhausted": 1},
        }),
    );
    assert!(job.forbear("status").exits(0).text().to_lowercase().contains("insufficient"));
}

#[test]
fn explain_finds_an_item_by_id_or_url_and_names_the_next_action() {
    let (server, job) = mixed_job();

    let by_id = job.forbear("explain broken").exits(0);
    let by_url = job.forbear(format!("explain {}", server.url("/broken"))).exits(0);

    for told in [by_id.text(), by_url.text()] {
        assert!(told.matches("500").count() >= 2 && told.contains("forbear retry"), "{told}");
    }
    job.forbear("explain nobody").exits(2).says("nobody");
}

#[test]
fn export_selects_by_state() {
    let (_server, job) = mixed_job();

    assert_eq!(column(&job.export(""), "id"), ["found", "missing", "broken"]);
    assert_eq!(column(&job.export("--unresolved"), "id"), ["missing", "broken"]);
    assert_eq!(column(&job.export("--state permanent"), "id"), ["missing"]);
}

#[test]
fn export_as_json_wraps_the_records_in_the_verdict() {
    let (_server, job) = mixed_job();

    let printed = job.forbear("export --format json").exits(0);
    let written = job.forbear("export --format json -o out.json").exits(0);

    let expected =
        json!({"complete": false, "verdict": "insufficient", "claims": [], "results": job.export("")});
    assert_has(&printed.json(), expected);
    assert_eq!(job.read("out.json"), printed.stdout);
    assert_eq!(written.text(), "");
}

#[test]
fn asking_about_a_job_that_does_not_exist_creates_none() {
    let job = sandbox();

    for command in ["status", "export", "explain p12", "retry"] {
        job.forbear(command).exits(2).says("forbear.db");
    }

    assert_eq!(job.files(), [""; 0]);
}

#[test]
fn demo_reaches_a_verdict_and_touches_nothing_of_the_users() {
    let job = sandbox();

    job.forbear("demo").exits(0).says_one_of(&["complete", "partial", "insufficient"]);

    assert!(!job.path("forbear.db").exists());
    assert_eq!(fs::read_dir(job.home()).unwrap().count(), 0);
}
