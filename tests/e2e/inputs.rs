//! Every input ends with one outcome, wherever it came from.

use crate::support::*;

#[test]
fn arguments_and_files_are_exported_in_input_order_not_order_of_arrival() {
    let server = Server::start(|request| {
        Reply::page(request).after(millis(if request.number == 2 { 500 } else { 0 }))
    });
    let urls = server.urls(5);
    let job = with_urls(urls[1..4].to_vec());

    job.forbear(format!("run {} urls.txt {}", urls[0], urls[4])).exits(0);

    let records = job.records();
    assert_eq!(column(&records, "url"), urls);
    assert_has(&records[2], accepted("page /3"));
    assert_has(&records[2]["source"], json!({"file": "urls.txt", "line": 2}));
}

#[test]
fn standard_input_is_fetched_while_it_is_still_being_read() {
    let (server, job) = (Server::healthy(), sandbox());
    let mut running = job.start("run -");

    running.feed(&server.url("/first"));
    server.wait_for(1);
    running.feed(&server.url("/second"));

    running.wait().exits(0);
    assert_has(&json!(job.records()), json!([accepted("page /first"), accepted("page /second")]));
}

#[test]
fn a_malformed_line_costs_only_itself() {
    let server = Server::healthy();
    let row = |path| json!({"url": server.url(path)}).to_string();
    let cases = [
        ("urls.txt", [server.url("/a"), "this is not a URL".into(), server.url("/b")]),
        ("urls.txt", [server.url("/a"), "mailto:nobody".into(), server.url("/b")]),
        ("items.jsonl", [row("/a"), r#"{"url": "#.into(), row("/b")]),
        ("items.jsonl", [row("/a"), r#"{"id": "no-url"}"#.into(), row("/b")]),
    ];
    in_parallel(cases, |(file, lines)| {
        let job = sandbox();
        job.write_lines(file, lines);

        job.forbear(format!("run {file}")).exits(1);

        let invalid = json!({
            "state": "permanent", "reason": "invalid_input", "source": {"file": file, "line": 2},
            "history": [],
        });
        assert_has(&json!(job.records()), json!([accepted("page /a"), invalid, accepted("page /b")]));
    });
}

#[test]
fn a_row_keeps_its_fields_and_all_others_come_back_under_meta() {
    let server = Server::healthy();
    let row = json!({
        "id": "p12", "url": server.url("/"), "required": false, "claims": ["pricing"], "expect": "page",
        "sku": 12, "tags": ["desk", "lamp"],
    });

    let record = fetch_row(row, "");

    assert_has(&record, json!({"id": "p12", "required": false, "claims": ["pricing"]}));
    assert_eq!(record["meta"], json!({"sku": 12, "tags": ["desk", "lamp"]}));
}

#[test]
fn identical_rows_are_one_item() {
    let server = Server::healthy();
    let job = with_urls(["/a", "/b", "/a"].map(|path| server.url(path)));

    job.forbear("run urls.txt").exits(0).says("duplicate");

    assert_eq!(column(&job.records(), "url"), [server.url("/a"), server.url("/b")]);
    assert_eq!(server.count(), 2);
}

#[test]
fn equivalent_reads_go_out_once_and_each_item_judges_the_answer() {
    let server = Server::always(Reply::text("Price: 40"));
    let job = with_rows([
        json!({"url": server.url("/lamp"), "expect": "Price"}),
        json!({"url": server.url("/lamp"), "expect": "In stock"}),
        json!({"url": server.url("/shop/../lamp#reviews")}),
    ]);

    job.forbear("run items.jsonl").exits(1);

    let records = job.records();
    assert_eq!(column(&records, "state"), ["success", "content_invalid", "success"]);
    assert_ne!(records[0]["id"], records[1]["id"]);
    assert_eq!(server.paths(), ["/lamp"]);
}

#[test]
fn reads_with_different_headers_are_not_shared() {
    let server = Server::start(|request| Reply::text(request.header("accept-language").unwrap().to_owned()));
    let row = |language| json!({"url": server.url("/"), "headers": {"Accept-Language": language}});
    let job = with_rows(["de", "fr"].map(row));

    job.forbear("run items.jsonl").exits(0);

    assert_has(&json!(job.records()), json!([accepted("de"), accepted("fr")]));
}

#[test]
fn a_derived_id_depends_on_neither_rules_nor_settings_nor_credentials() {
    let server = Server::healthy();
    let url = server.url("/a");
    let id = |row, flags| fetch_row(row, flags)["id"].as_str().unwrap().to_owned();

    let plain = id(json!({"url": url}), "");

    assert_eq!(id(json!({"url": url, "expect": "page"}), "--attempts 2"), plain);
    assert_eq!(id(json!({"url": url, "headers": {"Authorization": "Bearer t0ken"}}), ""), plain);
    assert_ne!(id(json!({"url": server.url("/b")}), ""), plain);
    assert_ne!(id(json!({"url": url, "method": "POST"}), ""), plain);
}

#[test]
fn a_run_whose_standard_input_was_cut_says_how_to_go_on() {
    let (server, job) = (Server::healthy(), sandbox());
    let mut running = job.start("run -");
    running.feed(&server.url("/first"));
    server.wait_for(1);

    running.stop(Signal::INT).exits(130).says("`forbear run -`");
}
