//! What the job as a whole amounts to: the verdict, the claims and the exit code.

use crate::support::*;

#[test]
fn the_verdict_and_the_exit_code_follow_the_required_items() {
    let cases = [
        ("/b", true, "complete", 0),
        ("/missing", false, "partial", 0),
        ("/missing", true, "insufficient", 1),
    ];
    in_parallel(cases, |(path, required, verdict, code)| {
        let server = patchy();
        let job = with_rows([
            json!({"url": server.url("/a")}),
            json!({"url": server.url(path), "required": required}),
        ]);

        job.forbear("run items.jsonl").exits(code);

        assert_has(&job.status(), json!({"verdict": verdict, "complete": verdict == "complete"}));
    });
}

#[test]
fn a_deferred_item_decides_the_exit_code_before_a_failed_one() {
    let server = patchy();
    let job = with_urls(["/missing", "/a"].map(|path| server.url(path)));

    job.forbear("run urls.txt --max-requests 1 --robots off").exits(75);
    job.forbear("run").exits(1);
}

#[test]
fn an_optional_item_that_is_deferred_does_not_ask_for_another_run() {
    let server = Server::healthy();
    let job =
        with_rows([json!({"url": server.url("/a")}), json!({"url": server.url("/b"), "required": false})]);

    job.forbear("run items.jsonl --max-requests 1 --robots off").exits(0);

    assert_has(&job.status(), json!({"verdict": "partial", "counts": {"success": 1, "deferred": 1}}));
}

#[test]
fn a_claim_needs_all_its_required_sources_and_at_least_one() {
    let server = patchy();
    let source = |id, required, claims: &[&str]| {
        let url = server.url(&format!("/{id}"));
        json!({"id": id, "url": url, "required": required, "claims": claims})
    };
    let job = with_rows([
        source("found", true, &["price", "stock"]),
        source("missing-required", true, &["stock"]),
        source("missing-optional", false, &["price", "reviews"]),
    ]);

    job.forbear("run items.jsonl").exits(1);

    let mut claims = job.status()["claims"].as_array().unwrap().clone();
    claims.sort_by_key(|claim| claim["name"].to_string());
    assert_has(
        &json!(claims),
        json!([
            {"name": "price", "supported": true},
            {"name": "reviews", "supported": false},
            {"name": "stock", "supported": false, "missing": ["missing-required"]},
        ]),
    );
}

#[test]
fn a_job_whose_input_was_not_read_to_its_end_is_never_complete() {
    let (server, job) = (Server::healthy(), sandbox());
    let mut running = job.start("run -");
    running.feed(&server.url("/a"));
    server.wait_for(1);
    wait_until("the one item succeeded", || job.status()["counts"]["success"] == 1);

    running.stop(Signal::INT).exits(130);

    assert_eq!(job.status()["complete"], false);
}
