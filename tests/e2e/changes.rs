//! What a refresh says has changed, and the versions that it keeps.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::support::*;

/// A site whose pages can be edited. Each HTML page has a new token in every response.
struct Site(Server, Arc<Mutex<HashMap<String, String>>>);

impl Site {
    fn with(pages: &[(&str, &str)]) -> Site {
        let shared = Arc::new(Mutex::new(HashMap::<String, String>::new()));
        let served = shared.clone();
        let server = Server::start(move |request| {
            match served.lock().unwrap().get(&request.path).filter(|it| !it.is_empty()) {
                None => Reply::status(404),
                Some(body) if body.starts_with('{') => Reply::json(body.clone()),
                Some(body) if body.starts_with("<?xml") => {
                    Reply::status(200).body("application/xml", body.clone())
                }
                Some(body) => Reply::html(format!(
                    "<script>token = {0}</script>{body}<footer>Visit {0}</footer>",
                    request.number
                )),
            }
        });
        let site = Site(server, shared);
        site.edit(pages);
        site
    }

    /// An empty body takes a page away.
    fn edit(&self, pages: &[(&str, &str)]) {
        self.1.lock().unwrap().extend(pages.iter().map(|(path, body)| (path.to_string(), body.to_string())));
    }
}

fn changes(job: &Sandbox, flags: &str) -> Vec<Value> {
    job.forbear(format!("diff --json {flags}")).exits(0).json()["changes"].as_array().unwrap().clone()
}

in_both_databases!(only_what_a_reader_sees_is_a_change);
fn only_what_a_reader_sees_is_a_change(job: Sandbox) {
    let site = Site::with(&[
        ("/", "<a href=/a>A</a> <a href=/b>B</a> <a href=/c>C</a> <a href=/j>J</a><nav></nav>"),
        ("/a", "<p>Lamp<p>Price: 40"),
        ("/b", "<p>Chair"),
        ("/c", "<p>Desk"),
        ("/j", r#"{"n": 1.0, "name": "x"}"#),
    ]);
    let (hook, url) = (Server::healthy(), |path| site.0.url(path));
    job.forbear(format!(r"run {} --follow 1 --ignore 'Visit \d+' --ignore ' ?New'", url("/"))).exits(0);
    let refresh = || job.forbear(format!("refresh --alert-url {}", hook.url("/"))).exits(0);
    assert_eq!(changes(&job, ""), [json!(null); 0]);

    site.edit(&[("/j", r#"{"name":"x","n":1}"#)]);
    refresh().says("0 changed");
    assert_has(
        &job.status(),
        json!({"refreshed": {"changed": 5}, "changes": {"changed": 0, "new": 0, "gone": 0}}),
    );
    assert_eq!((changes(&job, "").len(), job.export("--changed").len(), hook.count()), (0, 0, 0));

    site.edit(&[
        ("/", "<a href=/a>A</a> <a href=/b>B</a> <a href=/c>C</a> <a href=/j>J</a> <a href=/d>New</a>"),
        ("/a", "<p>Lamp<p>Price: 45"),
        ("/b", ""),
        ("/d", "<p>Shelf"),
        ("/j", r#"{"n": 2, "name": "x"}"#),
    ]);
    refresh().says("2 changed, 1 new, 1 gone");

    let listed = changes(&job, "");
    assert_has(
        &json!(listed),
        json!([
            {"url": url("/a"), "change": "changed"},
            {"url": url("/j"), "change": "changed", "values": [{"path": "$.n", "old": 1, "new": 2}]},
            {"url": url("/d"), "change": "new"},
            {"url": url("/b"), "change": "gone"},
        ]),
    );
    assert!(listed[0]["diff"].as_str().unwrap().ends_with(" Lamp\n-Price: 40\n+Price: 45\n"));
    let changed = job.export("--changed");
    assert_eq!(column(&changed, "url"), [url("/a"), url("/j"), url("/d")]);
    assert_eq!(changed[0]["document"]["changed_at"], changed[0]["document"]["fetched_at"]);
    let alert: Value = serde_json::from_slice(&hook.requests()[0].body).unwrap();
    assert_has(&alert, json!({"alert": "documents_changed", "changes": {"changed": 2, "new": 1, "gone": 1}}));
    assert!(job.forbear("report -o -").text().contains("2 changed"));

    refresh();
    assert_eq!((changes(&job, "").len(), changes(&job, &url("/a")).len(), hook.count()), (0, 1, 1));
    assert_eq!(job.export("")[1]["document"]["changed_at"], changed[0]["document"]["changed_at"]);
    site.edit(&[("/b", "<p>Chair")]);
    refresh().says("0 changed, 1 new, 0 gone");
}

#[test]
fn fields_are_compared_in_place_of_the_text_and_only_so_many_versions_are_kept() {
    let (site, job) = (Site::with(&[("/a", "<b>1</b>")]), sandbox());
    let url = site.0.url("/a");
    job.forbear(format!("run {url} --field price=css:b")).exits(0);

    for body in ["<b>2</b>", "<b>3</b>", "<b>4</b>", "<b>4</b> Sale", "<b>4</b>"] {
        site.edit(&[("/a", body)]);
        let streamed = job.forbear("refresh --stream --changed").exits(0).json_lines();
        assert_eq!(streamed.len(), usize::from(site.0.count() <= 4), "{body}");
    }

    let step = |old, new| json!({"values": [{"path": "price", "old": old, "new": new}]});
    assert_has(&json!(changes(&job, &url)), json!([step("2", "3"), step("3", "4")]));
    assert_has(
        &json!(changes(&job, "--since 1h")),
        json!([{"change": "new"}, step("2", "3"), step("3", "4")]),
    );
    site.edit(&[("/a", "<b>5</b>")]);
    job.forbear("refresh --keep-versions 0").exits(0);
    assert_has(&json!(changes(&job, &url)), json!([{"change": "changed", "values": null, "diff": null}]));
}

in_both_databases!(the_pages_of_a_chain_are_compared_with_their_own_earlier_versions);
fn the_pages_of_a_chain_are_compared_with_their_own_earlier_versions(job: Sandbox) {
    let page = |n: u32, next: &str| format!(r#"{{"items": [{{"id": {n}}}], "next": {next}}}"#);
    let site = Site::with(&[
        ("/l", &page(1, r#""/l?p=2""#)),
        ("/l?p=2", &page(2, r#""/l?p=3""#)),
        ("/l?p=3", &page(3, "null")),
    ]);
    job.forbear(format!("run {} --paginate", site.0.url("/l"))).exits(0);
    job.forbear("refresh").exits(0).says("0 changed, 0 new, 0 gone");

    site.edit(&[("/l?p=2", &page(7, "null"))]);
    job.forbear("refresh").exits(0).says("1 changed, 0 new, 1 gone");

    let changed = json!({"url": site.0.url("/l?p=2"), "values": [{"path": "$.items[0].id", "new": 7}, {"path": "$.next"}]});
    assert_has(&json!(changes(&job, "")), json!([changed, {"url": site.0.url("/l?p=3"), "change": "gone"}]));
}

#[test]
fn a_sites_selectors_shape_the_text_and_the_comparison_and_warn_if_they_match_nothing() {
    let site = Site::with(&[("/a", "<main>Lamp <i>ad 1</i></main>"), ("/b", "<p>Chair")]);
    let job = with_urls([site.0.url("/a"), site.0.url("/b")]);
    job.write(
        "forbear.toml",
        format!("drop = 'footer'\n[[site]]\nmatch = '{}'\nselect = 'main'\ndrop = 'i'", site.0.origin()),
    );
    job.forbear("run urls.txt --select '>>'").exits(2).says(">>");
    job.forbear("run urls.txt").exits(0).says("`main` matches nothing");

    site.edit(&[("/a", "<main>Lamp <i>ad 2</i></main> Menu")]);
    job.forbear("refresh").exits(0).says("0 changed");

    assert_has(
        &json!(job.export("--content text")),
        json!([{"document": {"content": "Lamp"}, "warnings": []}, {"document": {"content": "Chair"}}]),
    );
    assert_eq!(job.export("--select body")[0]["document"]["content"], "Lamp\n\nMenu");
}

#[test]
fn diff_warns_once_of_a_selector_that_matches_nothing() {
    let site = Site::with(&[("/a", "<main>Lamp</main>"), ("/b", "<main>Chair</main>")]);
    let job = with_urls([site.0.url("/a"), site.0.url("/b")]);
    job.forbear("run urls.txt").exits(0);
    site.edit(&[("/a", "<main>Lamps</main>"), ("/b", "<main>Chairs</main>")]);
    job.forbear("refresh").exits(0);

    let warnings = |selector: &str| {
        job.forbear(format!("diff --select {selector}")).exits(0).stderr.matches("matches nothing").count()
    };

    assert_eq!((warnings("article"), warnings("main")), (1, 0));
}

#[test]
fn a_box_a_column_an_indent_and_an_attribute_of_xml_are_changes() {
    let pages = [
        (
            "/task",
            "<li><input type=checkbox disabled> Ship",
            "<li><input type=checkbox disabled checked> Ship",
        ),
        ("/cell", "<table><tr><td>A<td>yes<td></table>", "<table><tr><td>A<td><td>yes</table>"),
        ("/code", "<pre>if a:\n  b\n  c</pre>", "<pre>if a:\n  b\nc</pre>"),
        ("/data", "<?xml version='1.0'?><rate v='1'/>", "<?xml version='1.0'?><rate v='2'/>"),
    ];
    let (site, job) = (Site::with(&pages.map(|(path, old, _)| (path, old))), sandbox());
    job.forbear(format!("run {} --drop footer", pages.map(|page| site.0.url(page.0)).join(" "))).exits(0);

    site.edit(&pages.map(|(path, _, new)| (path, new)));

    job.forbear("refresh").exits(0).says("4 changed");
}

in_both_databases!(a_refresh_that_is_cut_off_loses_no_change);
fn a_refresh_that_is_cut_off_loses_no_change(job: Sandbox) {
    let site = Site::with(&[("/a", "Old")]);
    let slow = Server::start(|request| if request.number == 1 { Reply::html("Same") } else { Reply::hang() });
    job.forbear(format!("run {} {} --drop footer --robots off", site.0.url("/a"), slow.url("/"))).exits(0);
    site.edit(&[("/a", "New")]);

    job.forbear("refresh --deadline 4s").says("1 changed");

    job.forbear("export -o all/").exits(0);
    job.forbear("export --changed -o all/").exits(2).says("holds an export");
}

#[test]
fn a_retry_counts_a_changed_document_in_a_job_that_has_had_no_refresh() {
    let site = Site::with(&[("/", "<p>Back soon")]);
    let job = with_urls([site.0.url("/")]);
    job.forbear("run urls.txt").exits(0);
    job.forbear("check --expect Price").exits(1);

    site.edit(&[("/", "<p>Price: 8")]);

    job.forbear("retry --reason expected_content_missing").exits(0).says("1 changed, 0 unchanged");
}
