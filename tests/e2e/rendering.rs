//! Pages that need JavaScript, in a real browser.

use crate::support::*;

const SHELL: &str = "<title>Shop</title><div id=root></div><img src=/photo.png><script src=/app.js></script>";
const SCRIPT: &str = "setTimeout(async () => root.textContent = await (await fetch('/data')).text(), 700)";

fn app(data: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Server {
    Server::start(move |request| match &*request.path {
        "/app.js" => Reply::status(200).body("text/javascript", SCRIPT),
        "/data" => data(request),
        "/static" => Reply::html("<p>Price: 40</p>"),
        "/missing" => Reply::status(404),
        "/leaving" => Reply::html("<script>location.replace('/missing')</script>"),
        "/tracked" => Reply::html("<p>Price: 40</p><script>fetch('/data')</script>"),
        "/endless" => Reply::html("<script>for (;;) {}</script>"),
        _ => Reply::html(SHELL),
    })
}

fn shop() -> Server {
    app(|_| Reply::text("Price: 40"))
}

fn kinds(record: &Value) -> Vec<&str> {
    column(record["history"].as_array().unwrap(), "kind")
}

#[test]
fn a_missing_browser_is_an_error_before_the_run() {
    let server = shop();
    let run = format!("run {} --mode auto --browser /no/such/chromium", server.url("/page"));
    sandbox().forbear(run).exits(2).says("/no/such/chromium");
    assert_eq!(server.count(), 0);
}

#[test]
fn auto_starts_no_browser_for_a_static_page_or_a_missing_one() {
    let server = shop();
    let job = with_urls([server.url("/static"), server.url("/missing")]);
    job.forbear("run urls.txt --mode auto --browser /bin/false --expect Price").exits(1);
    assert_eq!(column(&job.records(), "state"), ["success", "permanent"]);
}

#[test]
#[ignore = "needs chromium"]
fn text_that_a_script_fetches_late_is_missing_under_fetch_and_found_under_render_and_auto() {
    let record = fetch(&shop(), "--expect Price");
    assert_has(&record, unresolved("content_invalid", "expected_content_missing"));
    assert!(record["detail"].as_str().unwrap().contains("JavaScript"));
    for mode in ["render", "auto"] {
        let server = shop();
        let record = fetch(&server, &format!("--expect 'Price: 40' --mode {mode}"));
        assert_has(&record, json!({"state": "success", "document": {"mode": "render", "title": "Shop"}}));
        assert_eq!(kinds(&record), ["fetch", "render"]);
        assert_eq!(server.paths(), ["/page", "/app.js", "/data"]);
    }
}

#[test]
#[ignore = "needs chromium"]
fn a_429_on_a_pages_own_request_holds_the_host_and_the_tab_holds_no_slot() {
    let server =
        app(|request| if request.visit == 1 { Reply::throttle("2") } else { Reply::text("Price: 40") });
    assert_eq!(fetch(&server, "--expect Price --mode render --concurrency 1")["state"], "success");
    assert!(*gaps(&server).last().unwrap() >= secs(2));

    let server = app(|_| Reply::throttle("99999"));
    assert_has(&fetch(&server, "--expect Price --mode render"), unresolved("deferred", "server_wait"));
}

#[test]
#[ignore = "needs chromium"]
fn an_endless_script_costs_its_attempts_and_no_other_page() {
    let server = shop();
    let job = with_urls([server.url("/endless"), server.url("/page")]);
    job.write(
        "forbear.toml",
        format!("[[site]]\nmatch = '{}'\nrender_budget = '2s'", server.url("/endless")),
    );
    job.forbear("run urls.txt --mode render --attempts 2 --expect Price").exits(1);
    let records = job.records();
    assert_has(&records[0], unresolved("retry_exhausted", "timeout"));
    assert_eq!(
        (kinds(&records[0]), &records[1]["state"]),
        (vec!["fetch", "render", "render"], &json!("success"))
    );
}

#[test]
#[ignore = "needs chromium"]
fn a_browser_that_is_killed_costs_one_attempt() {
    let server = app(|request| if request.visit == 1 { Reply::hang() } else { Reply::text("Price: 40") });
    let job = with_urls([server.url("/page")]);
    job.write("browser", format!("#!/bin/sh\necho $$ > {}\nexec chromium \"$@\"", job.path("pid").display()));
    std::process::Command::new("chmod").arg("+x").arg(job.path("browser")).status().unwrap();
    let run = job.start("run urls.txt --mode render --expect Price --browser ./browser --timeout 3s");
    server.wait_for(3);
    let pid = String::from_utf8(job.read("pid")).unwrap();
    assert!(std::process::Command::new("kill").args(["-9", pid.trim()]).status().unwrap().success());
    run.wait().exits(0);
    assert_eq!(kinds(&job.record()), ["fetch", "render", "render"]);
}

#[test]
#[ignore = "needs chromium"]
fn a_screenshot_is_written_beside_its_document() {
    let server = shop();
    let job = with_rows([json!({"url": server.url("/page"), "mode": "screenshot", "expect": "Price"})]);
    job.forbear("run items.jsonl -o out/").exits(0);
    job.forbear("export -o out/").exits(0);
    let index: Value = serde_json::from_slice(&job.read("out/index.jsonl")).unwrap();
    assert!(job.read(&format!("out/{}", index["screenshot"].as_str().unwrap())).starts_with(b"\x89PNG"));
    assert_eq!(index["document"]["mode"], "screenshot");
}

#[test]
#[ignore = "needs chromium"]
fn an_error_page_that_a_script_leads_to_is_no_document() {
    let server = shop();
    let record = run_one(&sandbox(), &format!("{} --mode render", server.url("/leaving")));
    assert_has(&record, unresolved("permanent", "not_found"));
}

#[test]
#[ignore = "needs chromium"]
fn a_request_that_is_held_past_its_tab_defers_a_page_that_needs_it_and_delays_no_run() {
    for (path, state) in [("/page", "deferred"), ("/tracked", "success")] {
        let server = app(|_| Reply::throttle("3600"));
        let flags = "--mode render --expect Price --render-budget 8s";
        assert_eq!(run_one(&sandbox(), &format!("{} {flags}", server.url(path)))["state"], state);
    }
}

#[test]
#[ignore = "needs chromium"]
fn a_public_pages_scripts_cannot_reach_a_private_address() {
    let private = Server::healthy();
    let page = format!(
        "<script src={}></script><script src=/moved></script><script src=/app.js></script>",
        private.url("/direct")
    );
    let moved = Reply::redirect(&private.url("/redirected"));
    // Behind a proxy the URL says what is public, and every request that leaves is seen.
    let proxy = Server::start(move |request| match &*request.path {
        "/moved" => moved.clone(),
        "/app.js" => Reply::status(200).body("text/javascript", "document.write('Price')"),
        _ => Reply::html(page.clone()),
    });

    let flags = format!("--mode render --expect Price --proxy {}", proxy.origin());
    assert_eq!(run_one(&sandbox(), &format!("http://shop.test/page {flags}"))["state"], "success");

    let mut paths = proxy.paths();
    paths.sort();
    assert_eq!(paths, ["/app.js", "/moved", "/page"]);
    assert_eq!(private.count(), 0);
}

#[test]
fn pages_are_not_fetched_far_ahead_of_a_browser_that_is_behind_and_other_items_go_on() {
    let (sites, plain): (Vec<_>, _) = ((0..10).map(|_| shop()).collect(), Server::healthy());
    let rows = |server: &Server, mode| -> Vec<_> {
        (0..30).map(|page| json!({"url": server.url(&format!("/{page}")), "mode": mode})).collect()
    };
    let job = with_rows(sites.iter().flat_map(|site| rows(site, "render")).chain(rows(&plain, "fetch")));
    job.write("browser", "#!/bin/sh\nexec sleep 60");
    std::process::Command::new("chmod").arg("+x").arg(job.path("browser")).status().unwrap();

    let run = job.start("run items.jsonl --browser ./browser --max-in-flight 8");
    plain.wait_for(30);
    run.signal(Signal::INT);
    run.wait().exits(130);

    // Eight pages fill the renderer. Others were in flight by then, or arrived in the same turn.
    let fetched: usize = sites.iter().map(Server::count).sum();
    assert!((8..=24).contains(&fetched), "{fetched} pages were fetched");
}

#[test]
#[ignore = "needs chromium"]
fn requests_that_a_closed_tab_leaves_in_the_queue_do_not_cancel_its_page() {
    let page = "<p>Price</p><script>for (let n = 0; n < 400; n++) fetch('/data/' + n)</script>";
    let server = Server::start(move |request| match request.path.starts_with("/data") {
        true => Reply::text("ok"),
        false => Reply::html(page),
    });
    let job = with_urls(server.urls(4));
    job.forbear("run urls.txt --mode render --rate 40/s --render-budget 3s").exits(0);
    assert_eq!(column(&job.records(), "state"), ["success"; 4]);
}
