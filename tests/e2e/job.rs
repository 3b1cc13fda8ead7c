//! A job mirrors its input files, belongs to one run at a time, and touches no file that is not its own.

use crate::support::*;

#[test]
fn running_a_finished_job_again_sends_nothing_and_changes_nothing() {
    let server = patchy();
    let job = with_urls(["/a", "/missing"].map(|path| server.url(path)));
    job.forbear("run urls.txt").exits(1);
    let before = job.records();

    job.forbear("run urls.txt").exits(1);
    job.forbear("run").exits(1);

    assert_eq!(server.count(), 2);
    assert_eq!(job.records(), before);
}

#[test]
fn a_new_row_joins_the_job_in_its_place() {
    let server = Server::healthy();
    let job = with_urls([server.url("/old")]);
    job.forbear("run urls.txt").exits(0);

    job.write_lines("urls.txt", [server.url("/new"), server.url("/old")]);
    job.forbear("run urls.txt").exits(0);

    assert_eq!(server.paths(), ["/old", "/new"]);
    assert_has(&json!(job.records()), json!([accepted("page /new"), accepted("page /old")]));
}

#[test]
fn an_edited_rule_is_judged_against_the_stored_body() {
    let (server, job) = (Server::always(Reply::text("Price: 40")), sandbox());

    for (expect, state) in [("Prize", "content_invalid"), ("Price", "success"), ("Cost", "content_invalid")] {
        job.write_lines("items.jsonl", [json!({"url": server.url("/"), "expect": expect})]);
        assert_eq!(run_one(&job, "items.jsonl")["state"], state, "expecting {expect}");
    }

    assert_eq!(server.count(), 1);
}

#[test]
fn a_removed_row_leaves_the_verdict_and_finds_its_document_on_return() {
    let server = patchy();
    let urls = ["/a", "/b", "/missing"].map(|path| server.url(path));
    let job = with_urls(urls.clone());
    job.forbear("run urls.txt").exits(1);

    job.write_lines("urls.txt", &urls[..1]);
    job.forbear("run urls.txt").exits(0);
    assert_has(&job.record(), accepted("page /a"));
    assert_has(&job.status(), json!({"verdict": "complete", "counts": {"success": 1}}));

    job.write_lines("urls.txt", &urls[..2]);
    job.forbear("run urls.txt").exits(0);
    assert_has(&job.records()[1], accepted("page /b"));
    assert_eq!(server.count(), 3);
}

#[test]
fn a_different_file_joins_the_default_job_only_with_add() {
    let server = Server::healthy();
    let job = with_urls([server.url("/a")]);
    job.write_lines("other.txt", [server.url("/b")]);
    job.forbear("run urls.txt").exits(0);

    job.forbear("run other.txt").exits(2).says("--job").says("--add");
    assert_eq!(server.paths(), ["/a"]);

    job.forbear("run other.txt --add").exits(0);
    assert_has(&json!(job.records()), json!([accepted("page /a"), accepted("page /b")]));
}

#[test]
fn the_flag_names_the_job_before_the_variable_does() {
    let server = Server::healthy();
    let job = sandbox().env("FORBEAR_JOB", "variable.db");

    job.forbear(format!("run {}", server.url("/a"))).exits(0);
    job.forbear(format!("run {} --job flag.db", server.url("/b"))).exits(0);

    assert_all_have(&job.export("--job variable.db"), 1, accepted("page /a"));
    assert_all_have(&job.export("--job flag.db"), 1, accepted("page /b"));
    assert!(!job.path("forbear.db").exists());
}

#[test]
fn job_none_exports_and_keeps_nothing() {
    let (server, job) = (Server::healthy(), sandbox());

    let run = job.forbear(format!("run {} --job none -o -", server.url("/a"))).exits(0);

    assert_all_have(&run.json_lines(), 1, accepted("page /a"));
    assert_eq!(job.files(), [""; 0]);
}

#[test]
fn a_busy_job_refuses_a_second_run_and_still_answers_questions() {
    let server = Server::always(Reply::hang());
    let job = with_urls(server.urls(1));
    let first = job.start("run urls.txt");
    server.wait_for(1);

    for command in ["run urls.txt", "retry"] {
        job.forbear(command).exits(2).says_one_of(&["busy", "another", "in use"]);
    }

    assert_has(&job.status(), json!({"complete": false, "counts": {"pending": 1}}));
    assert_eq!(job.record()["state"], "pending");
    assert_eq!(server.count(), 1);
    first.stop(Signal::INT).exits(130);
}

#[track_caller]
fn assert_refused_untouched(job: &Sandbox, word: &str) {
    let before = job.read("forbear.db");
    for command in ["run urls.txt", "retry", "status", "export"] {
        job.forbear(command).exits(2).says(word);
        assert!(job.read("forbear.db") == before, "`{command}` changed the file");
    }
}

#[test]
fn a_job_from_a_newer_version_is_refused_untouched() {
    let server = Server::healthy();
    let job = with_urls(server.urls(2));
    job.forbear("run urls.txt --max-requests 1 --robots off").exits(75);

    job.sql("forbear.db", "PRAGMA user_version = 9999");

    assert_refused_untouched(&job, "newer");
    assert_eq!(server.count(), 1);
}

#[test]
fn a_foreign_file_is_refused_untouched() {
    let server = Server::healthy();
    let [database, text] = [(); 2].map(|()| with_urls(server.urls(1)));

    database.sql("forbear.db", "CREATE TABLE recipes (name TEXT); INSERT INTO recipes VALUES ('soup')");
    text.write("forbear.db", "Not a database at all.\n");

    assert_refused_untouched(&database, "forbear.db");
    assert_refused_untouched(&text, "forbear.db");
    assert_eq!(server.count(), 0);
}

#[test]
fn the_summary_of_a_resumed_job_counts_this_runs_requests() {
    let server = Server::healthy();
    let job = with_urls(server.urls(5));
    job.forbear("run urls.txt --max-requests 3 --robots off").exits(75);

    job.forbear("run").exits(0).says("5 requests").says("this run sent 2");
}
