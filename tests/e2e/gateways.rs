//! Gateways, against stand-ins on loopback that speak their published wire formats.

use crate::support::*;

const KEY: &str = "key-7d1e4b90c2a35f68";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\npixels";

/// A gateway, a site that it must be the only way to, and a user who has the keys.
struct Scene {
    gateway: Server,
    site: Server,
    job: Sandbox,
}

impl Scene {
    fn new(gateway: Server) -> Scene {
        let job = sandbox().env("ANYCRAWLER_API_KEY", KEY).env("FIRECRAWL_API_KEY", KEY);
        Scene { gateway, site: Server::start_with_robots(Reply::page), job }
    }

    fn pages(self, count: usize) -> Scene {
        self.job.write_lines("items.jsonl", self.site.urls(count).iter().map(|url| json!({"url": url})));
        self
    }

    fn line(&self, flags: &str) -> String {
        format!("run items.jsonl {QUICK} --via-url {} {flags}", self.gateway.origin())
    }

    fn run(&self, flags: &str) -> Finished {
        let run = self.job.forbear(self.line(flags));
        assert_eq!(self.site.count(), 0, "the target was contacted");
        run
    }

    fn orders(&self) -> Vec<Value> {
        self.gateway.requests().iter().map(order).collect()
    }
}

fn order(request: &Request) -> Value {
    serde_json::from_slice(&request.body).unwrap_or_default()
}

fn reply(status: u16, body: Value) -> Reply {
    Reply::status(status).body("application/json", body.to_string())
}

fn page(markdown: &str, credits: u32) -> Reply {
    let results = json!({"title": "Lamp", "markdown": markdown});
    reply(200, json!({"ok": true, "status_code": 200, "credits_used": credits, "results": results}))
}

fn fault(status: u16, code: &str) -> Reply {
    reply(status, json!({"ok": false, "error_code": code, "error_message": format!("no, {KEY}")}))
}

fn scraped(status: u16) -> Reply {
    let metadata = json!({"statusCode": status, "sourceURL": "https://a.test/", "url": "https://a.test/end"});
    reply(
        200,
        json!({"success": true, "data": {"markdown": "# Lamp", "warning": "cut", "metadata": metadata}}),
    )
}

/// Gives `first` and then `good`. With no `ending`, the second attempt must succeed.
fn assert_row(via: &str, first: Reply, good: Reply, ending: Option<(&str, &str)>) -> Value {
    let scene = Scene::new(Server::script([first, good])).pages(1);
    let run = scene.run(&format!("--via {via}"));
    let record = scene.job.record();
    assert_has(&record, ending.map_or(json!({"state": "success"}), |(state, why)| unresolved(state, why)));
    assert_eq!(scene.gateway.count(), if ending.is_some() { 1 } else { 2 });
    assert!(!format!("{record}{}", run.stderr).contains(KEY));
    record["history"][0].clone()
}

#[test]
fn two_items_judge_one_free_answer_each_by_its_own_rule() {
    let results = json!({"title": "Example Domain", "markdown": "# Example Domain\n\nFor examples."});
    let answer =
        json!({"ok": true, "status_code": 200, "timestamp": "2026-01-01T00:00:00Z", "results": results});
    let scene = Scene::new(Server::always(reply(200, answer)));
    let url = scene.site.url("/a?b=c");
    let rows = ["Example Domain", "Pricing"].map(|text| json!({"url": url, "expect": text}));
    scene.job.write_lines("items.jsonl", rows);

    scene.run("--via anycrawler-free").exits(1);

    let all = scene.job.forbear("export --format json").exits(0).json();
    let (found, absent) = (&all["results"][0], &all["results"][1]);
    assert_eq!(all["complete"], false);
    assert_has(
        found,
        json!({"state": "success", "document": {"title": "Example Domain", "final_url": null}}),
    );
    assert_has(absent, unresolved("content_invalid", "expected_content_missing"));
    for record in [found, absent] {
        let attempt =
            json!({"kind": "gateway", "http_status": 200, "target_status": 200, "credits_used": null});
        assert_all_have(record["history"].as_array().unwrap(), 1, attempt);
    }
    let [request] = &scene.gateway.requests()[..] else { panic!("not one request") };
    let query: String = url::form_urlencoded::byte_serialize(url.as_bytes()).collect();
    assert_eq!((&*request.method, &request.path), ("GET", &format!("/free/v1/crawl?url={query}")));
    assert_eq!(request.header("authorization"), None);
}

#[test]
fn anycrawler_failures_end_or_repeat_as_published_also_inside_a_200() {
    let rows = [
        (400, "INVALID_REQUEST", Some("not_retryable")),
        (413, "PAYLOAD_TOO_LARGE", Some("not_retryable")),
        (401, "INVALID_API_KEY", Some("unauthorized")),
        (402, "INSUFFICIENT_CREDITS", Some("credit_exhausted")),
        (403, "ACCOUNT_NOT_ACTIVE", Some("forbidden")),
        (403, "PAID_PLAN_REQUIRED", Some("forbidden")),
        (403, "ROBOTS_DISALLOWED", Some("robots_disallowed")),
        (409, "RESERVATION_CONFLICT", None),
        (429, "RATE_LIMIT_REACHED", None),
        (429, "BROWSER_CONCURRENCY_LIMIT_REACHED", None),
        (502, "UPSTREAM_CONNECTION_FAILED", None),
        (504, "UPSTREAM_TIMEOUT", None),
        (503, "DATABASE_NOT_CONFIGURED", Some("not_retryable")),
        (503, "WORKER_NOT_CONFIGURED", Some("not_retryable")),
    ];
    in_parallel(rows, |(status, code, reason)| {
        for status in [status, 200] {
            let ending = reason.map(|reason| ("permanent", reason));
            let attempt = assert_row("anycrawler", fault(status, code), page("Lamp", 2), ending);
            assert_has(&attempt, json!({"http_status": status, "error_code": code, "credits_used": null}));
        }
    });
}

#[test]
fn what_a_gateway_says_outranks_its_status() {
    let review = Some(("needs_review", "target_error"));
    let vetoed = json!({"ok": false, "error_code": "RATE_LIMIT_REACHED", "retryable": false});
    let rows = [
        (429, vetoed, Some(("permanent", "not_retryable"))),
        (200, json!({"ok": true, "status_code": 503, "results": {"markdown": "Down"}}), review),
        (200, json!({"ok": false, "status_code": 503, "retryable": true}), None),
        (200, json!({"ok": false, "status_code": 404, "error": {"code": "GONE", "message": "x"}}), review),
        (200, json!({"ok": true, "results": 7}), Some(("content_invalid", "invalid_shape"))),
        (200, json!("text"), Some(("content_invalid", "invalid_json"))),
    ];
    in_parallel(rows, |(status, body, ending)| {
        for via in ["anycrawler", "anycrawler-free"] {
            let attempt = assert_row(via, reply(status, body.clone()), page("Lamp", 2), ending);
            assert_has(
                &attempt,
                json!({"target_status": body["status_code"], "retryable": body["retryable"]}),
            );
        }
    });
}

#[test]
fn firecrawl_failures_end_or_repeat_as_published() {
    let ends = [(401, "unauthorized"), (402, "credit_exhausted"), (403, "forbidden")]
        .into_iter()
        .chain([400, 404, 409, 413].map(|status| (status, "not_retryable")))
        .map(|(status, reason)| (status, "No", Some(("permanent", reason))));
    let repeats = [408, 500, 502, 503, 504].map(|status| (status, "No", None));
    let limits = ["Rate limit exceeded", "Concurrency limit reached"].map(|words| (429, words, None));
    in_parallel(ends.chain(repeats).chain(limits), |(status, words, ending)| {
        let first = reply(status, json!({"success": false, "error": words, "code": "C"}));
        let attempt = assert_row("firecrawl", first, scraped(200), ending);
        assert_has(&attempt, json!({"http_status": status, "error_code": "C"}));
    });
    let attempt = assert_row("firecrawl", scraped(404), scraped(200), Some(("needs_review", "target_error")));
    assert_has(&attempt, json!({"http_status": 200, "target_status": 404}));
}

#[test]
fn firecrawl_is_asked_for_a_fresh_copy_only_by_a_refresh() {
    let scene = Scene::new(Server::always(scraped(200))).pages(1);
    scene.run("--via firecrawl --mode render --browser /no/such/browser").exits(0);
    scene.job.forbear("refresh").exits(0);

    let (orders, record) = (scene.orders(), scene.job.record());
    assert_eq!(scene.gateway.paths(), ["/v2/scrape"; 2]);
    assert_has(&orders[0], json!({"url": scene.site.url("/1"), "formats": ["markdown"]}));
    assert_eq!((orders[0].get("maxAge"), &orders[1]["maxAge"]), (None, &json!(0)));
    assert_has(&record["document"], json!({"final_url": "https://a.test/end", "content": "# Lamp"}));
    assert!(record["warnings"][0].as_str().unwrap().contains("cut"));
}

#[test]
fn a_cached_answer_says_so_and_its_retry_asks_for_a_fresh_one() {
    let cached =
        json!({"ok": true, "cache_timestamp": "2026-01-02T03:04:05Z", "results": {"markdown": "Old"}});
    let cached = reply(200, cached).header("x-credits-used", "1").header("x-request-id", "r-1");
    let scene = Scene::new(Server::script([cached, page("New", 2)])).pages(1);
    scene.run("--via anycrawler").exits(0);
    let record = scene.job.record();
    assert_eq!(record["document"]["cached_at"], "2026-01-02T03:04:05.000Z");
    assert_has(&record["history"][0], json!({"request_id": "r-1", "credits_used": 1.0}));

    scene.job.forbear("check --expect New").exits(1);
    scene.job.forbear("retry --state content_invalid").exits(0);

    assert_has(&scene.orders()[0], json!({"method": "fetch", "accept_cache": true}));
    assert_has(&scene.orders()[1], json!({"method": "fetch", "accept_cache": false}));
    assert_eq!(scene.gateway.requests()[0].header("authorization"), Some(&*format!("Bearer {KEY}")));
    assert_eq!(scene.job.status()["credits"]["known"], 3.0);
}

#[test]
fn auto_asks_for_one_render_where_the_fetch_falls_short() {
    for (fetched, flags, exit, methods) in [
        ("Price", "--expect Price", 0, &["fetch"][..]),
        ("Loading", "--expect Price", 0, &["fetch", "render"]),
        ("Loading", "--expect Absent", 1, &["fetch", "render"]),
        ("Please enable JavaScript", "", 0, &["fetch", "render"]),
    ] {
        let scene = Scene::new(Server::script([page(fetched, 2), page("Price", 9)])).pages(1);
        scene.run(&format!("--via anycrawler --mode auto {flags}")).exits(exit);
        assert_eq!(column(&scene.orders(), "method"), methods);
        assert_eq!(scene.job.record()["history"].as_array().unwrap().len(), methods.len());
    }
}

#[test]
fn a_screenshot_keeps_the_page_and_downloads_the_picture_without_the_key() {
    let pictures = Server::script([Reply::status(502), Reply::binary(PNG)]);
    let shot = json!({"ok": true, "credits_used": 30, "results": {"snapshot_url": pictures.url("/p.png")}});
    let scene = Scene::new(Server::start(move |request| match &*request.path {
        "/v1/crawl/screenshot" => reply(200, shot.clone()),
        _ => page("Price", 9),
    }))
    .pages(1);

    scene.run("--via anycrawler --mode screenshot --expect Price -o out/").exits(0);

    let entry: Value = serde_json::from_slice(&scene.job.read("out/index.jsonl")).unwrap();
    assert_eq!(scene.job.read(&format!("out/{}", entry["screenshot"].as_str().unwrap())), PNG);
    assert_eq!(
        column(entry["history"].as_array().unwrap(), "kind"),
        ["gateway", "gateway", "fetch", "fetch"]
    );
    assert!(pictures.requests().iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn a_public_gateways_picture_cannot_be_at_a_private_address() {
    let private = Server::always(Reply::binary(PNG));
    for picture in [private.url("/p.png"), "http://pictures.test/moved".to_owned()] {
        let shot = json!({"ok": true, "results": {"snapshot_url": picture}});
        let moved = Reply::redirect(&private.url("/p.png"));
        // Behind a proxy the URL says what is public, and every request that leaves is seen.
        let proxy = Server::start(move |request| match &*request.path {
            "/v1/crawl/screenshot" => reply(200, shot.clone()),
            "/moved" => moved.clone(),
            _ => page("Price", 9),
        });
        let job = sandbox().env("ANYCRAWLER_API_KEY", KEY);
        let via = format!("--via anycrawler --via-url http://gateway.test --proxy {}", proxy.origin());

        let record = run_one(&job, &format!("http://shop.test/ --mode screenshot {via}"));

        assert_has(&record, unresolved("permanent", "private_address"));
        assert_eq!((proxy.visits("/p.png"), private.count()), (0, 0));
    }
}

#[test]
fn a_bad_key_or_spent_credit_stops_the_accounts_other_work() {
    for (status, code) in [(401, "INVALID_API_KEY"), (402, "INSUFFICIENT_CREDITS")] {
        let scene = Scene::new(Server::always(fault(status, code))).pages(5);
        scene.run("--via anycrawler --concurrency 1").exits(75);
        assert_eq!(scene.gateway.count(), 1);
        assert_all_have(&scene.job.records()[1..], 4, unresolved("deferred", "scope_blocked"));
    }
}

#[test]
fn the_summary_names_a_blocked_gateway_once() {
    let scene = Scene::new(Server::always(fault(401, "INVALID_API_KEY"))).pages(5);
    let run = scene.run("--via anycrawler --concurrency 1 --quiet").exits(75);
    assert_eq!(run.stderr.matches("is blocked (no access or no credit).").count(), 1, "{}", run.stderr);
}

#[test]
fn a_gateways_wait_holds_its_account_and_not_the_target() {
    let scene =
        Scene::new(Server::always(fault(429, "RATE_LIMIT_REACHED").header("retry-after", "86400"))).pages(2);
    scene.run("--via anycrawler --concurrency 1").exits(75);
    assert_eq!(scene.gateway.count(), 1);
    assert!(scene.job.status()["holds"][0]["scope"].as_str().unwrap().starts_with("credential:"));

    scene.job.forbear("run --via direct").exits(0);
}

#[test]
fn the_targets_rate_and_the_gateways_own_both_bind() {
    for is_gateways in [false, true] {
        let scene = Scene::new(Server::always(page("Lamp", 2))).pages(4);
        let origin = if is_gateways { &scene.gateway } else { &scene.site }.origin();
        scene
            .job
            .write("forbear.toml", format!("via = 'anycrawler'\n[[site]]\nmatch = '{origin}'\nrate = '5/s'"));
        assert_paced(&scene.gateway, &scene.run("").exits(0), secs(1) / 5);
    }
}

#[test]
fn what_a_gateway_cannot_be_given_is_refused_and_a_site_can_go_direct() {
    let (scene, own) = (Scene::new(Server::always(page("Lamp", 2))), Server::healthy());
    let url = scene.site.url("/");
    let rows = [
        json!({"url": url, "headers": {"Authorization": "Bearer tok-123456789"}}),
        json!({"url": url.replace("//", "//ann@")}),
        json!({"url": format!("{url}?api_key=123456789")}),
        json!({"url": url, "method": "POST", "body": "a"}),
        json!({"url": url, "mode": "screenshot"}),
        json!({"url": own.url("/")}),
    ];
    scene.job.write_lines("items.jsonl", rows);
    let file = format!("via = 'firecrawl'\n[[site]]\nmatch = '{}'\nvia = 'direct'", own.origin());
    scene.job.write("forbear.toml", file);

    assert!(scene.run("--dry-run").exits(0).text().contains("(5 invalid)"));
    scene.run("").exits(1);
    scene.run("--via anycrawler-free --mode render").exits(2).says("anycrawler-free");
    let keyless = with_rows([json!({"url": url})]).env("FIRECRAWL_API_KEY", "");
    keyless.forbear(scene.line("--via firecrawl")).exits(2).says("FIRECRAWL_API_KEY");

    assert_all_have(&scene.job.records()[..5], 5, unresolved("permanent", "gateway_unsupported"));
    assert_eq!((scene.gateway.count(), own.count()), (0, 1));
}

#[test]
fn the_cap_counts_what_is_in_flight_and_is_not_remembered() {
    // A fetch reserves 2, so the cheaper answers make room for more.
    for (cost, sent) in [(2, 3), (1, 6)] {
        let scene = Scene::new(Server::always(page("Lamp", cost).after(secs(1) / 20))).pages(10);
        scene.run("--via anycrawler --max-credits 7").exits(75).says("credit_cap");
        assert_eq!(scene.gateway.count(), sent);
        assert_all_have(&scene.job.records()[sent..], 10 - sent, unresolved("deferred", "credit_cap"));

        scene.job.forbear("run").exits(0);
        assert_eq!(scene.job.status()["credits"]["known"], f64::from(10 * cost));
    }
}

#[test]
fn an_unknown_cost_keeps_its_reservation_and_is_counted_apart() {
    let scene =
        Scene::new(Server::always(fault(504, "UPSTREAM_TIMEOUT").header("x-request-id", "r-9"))).pages(1);
    scene.run("--via anycrawler --max-credits 5").exits(75).says("r-9");
    let credits = json!({"known": null, "unknown_attempts": 2, "unknown_request_ids": ["r-9", "r-9"]});
    assert_eq!((scene.gateway.count(), &scene.job.status()["credits"]), (2, &credits));
}

#[test]
fn a_kill_leaves_an_attempt_of_unknown_cost() {
    let scene = Scene::new(Server::script([Reply::hang(), page("Lamp", 2)])).pages(1);
    let running = scene.job.start(scene.line("--via anycrawler"));
    scene.gateway.wait_for(1);
    running.stop(Signal::KILL);

    scene.job.forbear("run").exits(0);

    assert_has(&scene.job.status()["credits"], json!({"known": 2.0, "unknown_attempts": 1}));
}

#[test]
fn firecrawl_is_told_to_respect_refusals_and_certificates_and_its_price_is_no_scope() {
    let scene = Scene::new(Server::always(scraped(200))).pages(9);
    let run = scene.run("--via firecrawl --max-credits 10 --metrics-file m.prom").exits(75);
    assert_has(&scene.orders()[0], json!({"proxy": "basic", "skipTlsVerification": false}));

    // The first release stored the price among the scopes.
    scene.job.sql(
        "forbear.db",
        "INSERT INTO scopes SELECT 'credits:5', 1, 0, 0, 0, 0, 0, 0, 0, NULL, 0;
         INSERT INTO readings SELECT 'credits:5', run, taken, reading FROM readings LIMIT 1",
    );
    scene.job.forbear("report -o r.html").exits(0);
    let files = ["m.prom", "r.html"].map(|name| String::from_utf8(scene.job.read(name)).unwrap());
    let limits = scene.job.forbear("limits").text().to_owned();
    for text in files.into_iter().chain([run.stderr, scene.job.status().to_string(), limits]) {
        assert!(text.contains(scene.gateway.origin()) && !text.contains("credits:5"), "{text}");
    }
}

#[test]
fn firecrawls_failures_at_a_target_cost_nothing_and_stop_no_other_work() {
    let failures = [
        (403, "UNSUPPORTED_SITE", "gateway_unsupported"),
        (500, "SCRAPE_SSL_ERROR", "tls"),
        (200, "SCRAPE_DNS_RESOLUTION_ERROR", "dns"),
        (403, "SCRAPE_MEDIA_ACCESS_DENIED", "forbidden"),
    ];
    in_parallel(failures, |(status, code, reason)| {
        let scene = Scene::new(Server::start(move |request| match order(request)["url"].as_str().unwrap() {
            url if url.ends_with("/15") => scraped(200),
            _ => reply(status, json!({"success": false, "code": code, "error": "No"})),
        }))
        .pages(15);
        scene.run("--via firecrawl --max-credits 5").exits(1);
        let records = scene.job.records();
        assert_all_have(&records[..14], 14, unresolved("permanent", reason));
        assert_eq!(records[14]["state"], "success");
    });
}

#[test]
fn a_pdf_is_whole_if_the_cap_covers_it_and_is_said_to_be_cut_if_not() {
    let cases = [
        ("", 300, true, vec![300], None),
        ("--max-credits 50", 5, true, vec![5], None),
        ("--max-credits 50", 40, true, vec![5, 40], None),
        ("--max-credits 50", 300, true, vec![5], Some("5 of its 300 pages")),
        ("--max-credits 50", 40, false, vec![5, 40], None),
        ("--max-credits 50", 300, false, vec![5, 45], Some("after 45 pages")),
    ];
    in_parallel(
        cases,
        |(flags, total, states_total, costs, warning): (_, u64, bool, Vec<u32>, Option<&str>)| {
            let scene = Scene::new(Server::start(move |request| {
            let pages = order(request)["parsers"][0]["maxPages"].as_u64().unwrap_or(total).min(total);
            let stated = states_total.then_some(total);
            let metadata = json!({"numPages": pages, "totalPages": stated, "creditsUsed": pages});
            reply(200, json!({"success": true, "data": {"markdown": format!("To {pages}"), "metadata": metadata}}))
        }))
        .pages(1);
            scene.run(&format!("--via firecrawl {flags}")).exits(0);

            let record = scene.job.record();
            let history: Vec<_> =
                costs.iter().map(|cost| json!({"credits_used": f64::from(*cost)})).collect();
            let document = json!({"content": format!("To {}", costs.last().unwrap())});
            assert_has(&record, json!({"history": history, "document": document}));
            // Validating the stored page again must not lose the warning.
            scene.job.forbear("check").exits(0);
            assert_eq!(scene.job.record()["warnings"], record["warnings"]);
            let warnings = record["warnings"].to_string();
            assert!(warning.map_or(warnings == "[]", |words| warnings.contains(words)), "{warnings}");
        },
    );
}
