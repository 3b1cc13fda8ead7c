//! Rendering in real Chromium. A table in memory stands in for the network.

use std::net::{TcpListener, UdpSocket};
use std::sync::Mutex;

use tokio::time::{Instant, sleep};

use super::*;

const SITE: &str = "http://site.test/";
const SPIN: &str = "<p>Busy</p><script>for (;;);</script>";

type ResourceTable = &'static [(&'static str, &'static str)];
/// A line for each subrequest: method, URL and body.
type SubrequestLog = Arc<Mutex<Vec<String>>>;

fn browser() -> Browser {
    Browser::new(find(None).expect("chromium"))
}

fn resource(path: &str, body: &str) -> Resource {
    let kind = match path.rsplit_once('.') {
        Some((_, "js")) => "text/javascript",
        Some((_, "svg")) => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    let headers = [(http::header::CONTENT_TYPE, http::HeaderValue::from_static(kind))];
    let status = if path == "/missing" { 404 } else { 200 };
    Resource { status, headers: headers.into_iter().collect(), body: body.into() }
}

/// A request for `/held` is never answered, one for `/missing` gets a 404, and one that the table lacks fails.
fn page(html: &str, table: ResourceTable) -> (RenderRequest, SubrequestLog) {
    let (network, mut requests) = mpsc::unbounded_channel::<Subrequest>();
    let log = SubrequestLog::default();
    let lines = log.clone();
    tokio::spawn(async move {
        let mut held = Vec::new();
        while let Some(Subrequest { method, url, body, reply, .. }) = requests.recv().await {
            let line = format!("{method} {url} {}", String::from_utf8_lossy(&body.unwrap_or_default()));
            lines.lock().expect("log").push(line.trim().to_owned());
            let row = table.iter().find(|(path, _)| *path == url.path());
            match url.path() {
                "/held" => held.push(reply),
                _ => drop(reply.send(row.map(|(path, body)| resource(path, body)))),
            }
        }
    });
    let page = RenderRequest {
        url: SITE.parse().expect("url"),
        document: resource("/", html),
        user_agent: "forbear/test".to_owned(),
        budget: Duration::from_secs(60),
        max_body: 1 << 20,
        screenshot: false,
        wait_for: WaitFor::Quiet,
        scrolls: 0,
        troubles: Arc::default(),
        is_ready: None,
        network,
    };
    (page, log)
}

fn awaiting(text: &'static str, page: RenderRequest) -> RenderRequest {
    RenderRequest { is_ready: Some(Arc::new(move |html| html.contains(text))), ..page }
}

async fn rendered(browser: &Browser, page: RenderRequest) -> Rendered {
    browser.render(page).await.expect("a browser").expect("a document")
}

async fn failure(browser: &Browser, page: RenderRequest) -> Reason {
    browser.render(page).await.expect("a browser").err().expect("a failure").reason
}

async fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(30), "never happened: {what}");
        sleep(Duration::from_millis(50)).await;
    }
}

async fn group_and_profile(browser: &Browser) -> (u32, PathBuf) {
    browser.instance.lock().await.as_ref().expect("started").process.group_and_profile()
}

/// Whether a process of the group is in one of these states, as `ps` names them.
fn any_in_state(group: u32, states: &[char]) -> bool {
    let ps = std::process::Command::new("ps").args(["-A", "-o", "pgid=,stat="]).output().expect("ps");
    (String::from_utf8_lossy(&ps.stdout).lines())
        .filter_map(|line| line.trim().split_once(' '))
        .any(|(id, state)| id.parse() == Ok(group) && state.trim().starts_with(states))
}

#[tokio::test]
async fn a_browser_that_is_missing_or_exits_is_an_error() {
    let missing = find(Some("no/such/browser".as_ref())).expect_err("missing");
    assert_eq!(missing.to_string(), "--browser no/such/browser: there is no such program");

    let browser = Browser::new(find(Some("false".as_ref())).expect("false"));
    let error = browser.render(page("", &[]).0).await.err().expect("an error");
    assert!(error.to_string().starts_with("cannot start the browser"), "{error}");
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_delayed_fetch_is_caught_with_or_without_evidence() {
    let html = "<img src=/a.svg><script>alert('hi'); setTimeout(async () => document.body.append(
        await (await fetch('/api', { method: 'POST', body: navigator.userAgent })).text()), 2000)</script>";
    let browser = browser();
    let table = &[("/api", "Arrivé")];
    let (plain, log) = page(html, table);
    for page in [plain, awaiting("Arrivé", page(html, table).0)] {
        let done = rendered(&browser, page).await;
        assert!(done.is_settled && done.html.contains("Arrivé"), "{}", done.html);
    }
    assert_eq!(*log.lock().expect("log"), ["POST http://site.test/api forbear/test"]);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_page_settles_unless_a_request_is_pending_or_it_outgrows_the_limit() {
    let browser = browser();
    let html = "<!doctype html><html lang=en><p></p><script>history.pushState(0, '', '/next');
        document.querySelector('p').attachShadow({ mode: 'open' }).append('In' + 'side')</script>";
    let done = rendered(&browser, awaiting("Absent", page(html, &[]).0)).await;
    assert!(done.is_settled && done.html.contains("<p>Inside</p>"), "{}", done.html);
    assert!(done.html.starts_with(r#"<!DOCTYPE html><html lang="en"><head>"#), "{}", done.html);
    assert_eq!(done.final_url.path(), "/next");

    let (held, _) = page("<p>So far</p><script>fetch('/held')</script>", &[]);
    let done = rendered(&browser, RenderRequest { budget: Duration::from_secs(5), ..held }).await;
    assert!(!done.is_settled && done.html.contains("So far"));

    let (large, _) = page("<body><script>document.body.append('x'.repeat(2 << 20))</script>", &[]);
    assert_eq!(failure(&browser, large).await, Reason::TooLarge);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn navigations_frames_and_workers_use_our_network() {
    let table = &[
        (
            "/home",
            "<body><script>onmessage = (first) => new Worker('/worker.js').onmessage =
                (second) => document.body.append(first.data + second.data)</script>
            <iframe src=http://other.test/frame></iframe>",
        ),
        (
            "/frame",
            "<script>fetch('/one').then(r => r.text()).then(t => parent.postMessage(t, '*'))</script>",
        ),
        ("/worker.js", "fetch('/two').then(r => r.text()).then(postMessage)"),
        ("/one", "Frame"),
        ("/two", "AndWorker"),
    ];
    let (page, _) = page("<script>location = '/home'</script>", table);
    let done = rendered(&browser(), awaiting("FrameAndWorker", page)).await;
    assert!(done.html.contains("FrameAndWorker"), "{}", done.html);
    assert_eq!(done.final_url.path(), "/home");
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn an_endless_script_fails_alone_and_is_ended() {
    let browser = browser();
    let endless = RenderRequest { budget: Duration::from_secs(3), ..page(SPIN, &[]).0 };
    let (reason, other) = tokio::join!(failure(&browser, endless), rendered(&browser, page("Fine", &[]).0));
    assert_eq!(reason, Reason::Timeout);
    assert!(other.html.contains("Fine"));
    let (group, _) = group_and_profile(&browser).await;
    eventually("the script ends", || !any_in_state(group, &['R'])).await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_killed_browser_costs_one_render_and_a_closed_one_leaves_nothing() {
    let browser = browser();
    let (held, log) = page("<script>fetch('/held')</script>", &[]);
    let (reason, ()) = tokio::join!(failure(&browser, held), async {
        eventually("the page runs", || !log.lock().expect("log").is_empty()).await;
        browser.instance.lock().await.as_ref().expect("started").process.kill();
    });
    assert_eq!(reason, Reason::Connection);
    assert!(rendered(&browser, page("Again", &[]).0).await.html.contains("Again"));

    let (group, profile) = group_and_profile(&browser).await;
    browser.close().await;
    assert!(!profile.exists());
    eventually("the browser ends", || !any_in_state(group, &['R', 'S'])).await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn the_browser_ends_and_tidies_up_when_its_pipe_closes() {
    let browser = browser();
    let connection = browser.connect().await.expect("a browser");
    let (group, profile) = group_and_profile(&browser).await;
    connection.close();
    eventually("the browser ends", || !any_in_state(group, &['R', 'S', 'D'])).await;
    assert!(!profile.exists());
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn what_escapes_interception_reaches_nothing() {
    let tcp = TcpListener::bind("127.0.0.1:0").expect("listener");
    let udp = UdpSocket::bind("127.0.0.1:0").expect("socket");
    let (stream, datagrams) = (tcp.local_addr().expect("address"), udp.local_addr().expect("address"));
    let html = format!(
        "<link rel=preconnect href=http://{stream}><body><script>
        new WebSocket('ws://{stream}').onclose = () => document.body.append('Ref' + 'used');
        navigator.serviceWorker.register('/worker.js');
        open('http://{stream}/popup');
        const peer = new RTCPeerConnection({{ iceServers: [{{ urls: 'stun:{datagrams}' }}] }});
        peer.createDataChannel('data');
        peer.setLocalDescription();
        </script>"
    );
    // On loopback itself, the page meets none of Chromium's own rules against local addresses.
    let page = RenderRequest { url: format!("http://{stream}/").parse().expect("url"), ..page(&html, &[]).0 };
    let done = rendered(&browser(), awaiting("Absent", page)).await;
    assert!(done.html.contains("Refused"), "{}", done.html);
    tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).expect("nonblocking");
    assert!(tcp.accept().is_err(), "a connection got through");
    assert!(udp.recv(&mut [0; 64]).is_err(), "a datagram got through");
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_screenshot_has_the_images_and_the_whole_height() {
    let table = &[(
        "/a.svg",
        "<svg xmlns='http://www.w3.org/2000/svg'><circle cx='70' cy='70' r='60' fill='teal'/></svg>",
    )];
    let html = "<!doctype html><body style='margin: 0'><div style='height: 1500px'>Top<img src=/a.svg></div>
        <div style='height: 100px; background: gold'>Bottom</div>";
    let (page, log) = page(html, table);
    let png = rendered(&browser(), RenderRequest { screenshot: true, ..page })
        .await
        .screenshot
        .expect("a screenshot");
    assert!(png.starts_with(b"\x89PNG"));
    assert_eq!(png[16..24], [1280u32.to_be_bytes(), 1600u32.to_be_bytes()].concat());
    assert!(log.lock().expect("log").contains(&format!("GET {SITE}a.svg")));
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn dropping_a_render_closes_its_tab() {
    let browser = browser();
    let (spinning, log) = page("<script>fetch('/held'); setTimeout(() => { for (;;); }, 50)</script>", &[]);
    tokio::select! {
        _ = browser.render(spinning) => panic!("the script ended"),
        () = eventually("the page runs", || !log.lock().expect("log").is_empty()) => {}
    }
    let session = browser.connect().await.expect("a browser").browser();
    let contexts = session.call("Target.getBrowserContexts", serde_json::json!({})).await.expect("an answer");
    assert_eq!(contexts["browserContextIds"], serde_json::json!([]));
    let (group, _) = group_and_profile(&browser).await;
    eventually("the script ends", || !any_in_state(group, &['R'])).await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn redirects_are_followed_with_the_cookies_of_this_page_alone() {
    let browser = browser();
    let html = "<body><script>fetch('/old').then(r => r.text()).then(t => document.body.append(t))</script>";
    for cookie in ["first=1", "second=2"] {
        let (network, mut requests) = mpsc::unbounded_channel::<Subrequest>();
        let mut page = RenderRequest { network, ..page(html, &[]).0 };
        page.document.headers.insert("set-cookie", cookie.parse().expect("cookie"));
        tokio::spawn(async move {
            while let Some(request) = requests.recv().await {
                let mut answer =
                    resource("/", &format!("{} {:?}", request.url.path(), request.headers["cookie"]));
                if request.url.path() == "/old" {
                    answer.status = 302;
                    answer.headers.insert("location", "/new".parse().expect("location"));
                }
                let _ = request.reply.send(Some(answer));
            }
        });
        let html = rendered(&browser, page).await.html;
        assert!(html.contains(&format!("/new {cookie:?}")), "{html}");
    }
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_page_has_a_bounded_number_of_requests() {
    let (page, log) = page("<script>for (let n = 0; n < 600; n++) fetch('/' + n)</script>", &[]);
    assert!(rendered(&browser(), page).await.is_settled);
    assert_eq!(log.lock().expect("log").len(), requests::MAX_SUBREQUESTS);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_page_cannot_read_a_file() {
    let folder = tempfile::tempdir().expect("folder");
    let file = folder.path().join("private.js");
    std::fs::write(&file, "document.write('Private')").expect("file");
    let file = Url::from_file_path(file).expect("url");
    let html = format!("<script src={file}></script><p>Public</p><script>location = '{file}'</script>");
    let (page, log) = page(&html, &[]);
    let done = rendered(&browser(), page).await;
    assert!(done.html.contains("Public") && !done.html.contains("Private"), "{}", done.html);
    assert!(log.lock().expect("log").is_empty());
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn visible_frames_of_any_site_are_in_their_places_with_their_own_links() {
    let table = &[
        ("/near", "<p>Near<iframe srcdoc='<p>Inmost'></iframe>"),
        ("/far/page", "<p>Far <a href=next>on</a><script>1</script>"),
        ("/hidden", "<p>Hidden"),
        ("/set", "<frameset cols='*,*'><frame src=/near><frame src=http://other.test/far/page></frameset>"),
    ];
    let html = "<p>First</p><iframe src=/near></iframe><p>Between</p><iframe src=http://other.test/far/page></iframe>
        <iframe hidden src=/hidden></iframe><p>Last";
    let browser = browser();

    let html = rendered(&browser, page(html, table).0).await.html;
    let frameset = rendered(&browser, page(table[3].1, table).0).await.html;

    let places =
        ["First", "<p>Near", "<p>Inmost</p>", "Between", "Far", "http://other.test/far/next", "Last"]
            .map(|text| html.find(text));
    assert!(places[0].is_some() && places.is_sorted() && !html.contains("Hidden"), "{html}");
    assert!(
        frameset.contains("Near") && frameset.contains("Far") && !frameset.contains("<frameset"),
        "{frameset}"
    );
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_frame_that_fails_gives_no_content_and_ends_no_wait() {
    let table = &[
        ("/missing", "<p class=price>Not found<iframe src=/within></iframe>"),
        ("/within", "<p class=price>Within"),
        ("/fine", "<p>Fine"),
    ];
    let html = "<iframe src=/missing></iframe><iframe src=http://other.test/missing></iframe>
        <iframe src=/unanswered></iframe><iframe src=/fine></iframe>";
    let browser = browser();

    let kept = rendered(&browser, awaiting("Fine", page(html, table).0)).await.html;
    let waiting = RenderRequest {
        wait_for: WaitFor::Element(".price".to_owned()),
        budget: Duration::from_secs(5),
        ..page(html, table).0
    };

    assert!(kept.contains("<div data-frame><p>Fine</p></div>"), "{kept}");
    assert_eq!(kept.matches("data-frame").count(), 1, "{kept}");
    assert_eq!(failure(&browser, waiting).await, Reason::ExpectedContentMissing);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn lazy_frames_far_below_the_screen_are_loaded() {
    let table = &[("/near", "<p>Near"), ("/far", "<p>Far"), ("/shadowed", "<p>Shadowed")];
    let html = "<div style='height: 30000px'></div>
        <iframe loading=lazy src=/near></iframe><iframe loading=lazy src=http://other.test/far></iframe>
        <div id=host></div><script>
        host.attachShadow({ mode: 'open' }).innerHTML = '<iframe loading=lazy src=/shadowed></iframe>'</script>";

    let html = rendered(&browser(), awaiting("Shadowed", page(html, table).0)).await.html;

    assert!(["Near", "Far", "Shadowed"].iter().all(|text| html.contains(text)), "{html}");
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn each_scroll_loads_more_and_a_page_that_stops_growing_ends_them() {
    let html = "<!doctype html><div id=list></div><div id=end>.</div><script>let n = 0;
        const more = () => n < 5 && list.insertAdjacentHTML('beforeend', `<p style='height: 2000px'>Batch ${++n}`);
        more(); new IntersectionObserver(([it]) => it.isIntersecting && more()).observe(end)</script>";
    let browser = browser();
    for (scrolls, batches) in [(0, 1), (2, 3), (1000, 5)] {
        let done = rendered(&browser, RenderRequest { scrolls, ..page(html, &[]).0 }).await;
        assert_eq!((done.is_settled, done.html.matches("2000px\">Batch").count()), (true, batches));
    }
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn early_evidence_ends_no_wait_and_an_element_ends_that_of_a_page_that_never_rests() {
    let late = "<p>Price<script>setTimeout(() => document.body.append('La' + 'te'), 1500)</script>";
    let ticking = "<p id=clock><script>let n = 0;
        setInterval(() => { clock.textContent = ++n; if (n == 30) clock.className = 'done' }, 50)</script>";
    let browser = browser();
    let waiting = |selector: &str| RenderRequest {
        wait_for: WaitFor::Element(selector.to_owned()),
        ..page(ticking, &[]).0
    };

    assert!(rendered(&browser, awaiting("Price", page(late, &[]).0)).await.html.contains("Late"));
    let done = rendered(&browser, waiting(".done")).await;
    assert!(done.is_settled && done.html.contains("class=\"done\""));
    let never = RenderRequest { budget: Duration::from_secs(3), ..waiting(".never") };
    assert_eq!(failure(&browser, never).await, Reason::ExpectedContentMissing);
}
