//! Requests as curl spells them: `-X`, `-H`, `--data`, `--user-agent`, `--proxy` and `--cacert`.

use crate::support::*;

/// The method, content type and body of each request.
fn seen(server: &Server) -> Vec<String> {
    let describe = |request: &Request| {
        let (kind, body) =
            (request.header("content-type").unwrap_or("-"), String::from_utf8_lossy(&request.body));
        format!("{} {kind} {body}", request.method)
    };
    server.requests().iter().map(describe).collect()
}

#[test]
fn data_makes_a_post_and_a_file_gives_it_without_line_breaks() {
    let (server, job) = (Server::healthy(), sandbox());
    job.write("query.json", "{\"q\":\r\n1}\n");

    for flags in ["-d a=1 --data b=2", "-d @query.json -X put", "-d x -H 'Content-Type: text/x'", "-X DELETE"]
    {
        job.forbear(format!("get {} {flags}", server.url("/"))).exits(0);
    }

    let form = "POST application/x-www-form-urlencoded a=1&b=2";
    assert_eq!(seen(&server), [form, "PUT application/json {\"q\":1}", "POST text/x x", "DELETE - "]);
}

#[test]
fn a_rows_own_method_and_body_stand() {
    let server = Server::healthy();
    let url = server.url("/");
    let job = with_rows([json!({"url": url, "method": "GET"}), json!({"url": url, "body": "own"})]);

    job.forbear("run items.jsonl -X PATCH -d given --concurrency 1").exits(0);

    let mut seen = seen(&server);
    seen.sort();
    assert_eq!(seen, ["GET - ", "PATCH - own"]);
}

#[test]
fn a_job_remembers_its_data_and_other_data_makes_other_items() {
    let server = Server::healthy();
    let job = with_urls(server.urls(1));
    job.forbear("run urls.txt -d a=1").exits(0);

    job.write_lines("urls.txt", server.urls(2));
    job.forbear("run").exits(0);
    let first = job.records()[0]["id"].clone();
    job.forbear("retry -d a=2").exits(2).says("forbear run");
    job.forbear("run -d a=2").exits(0);

    let bodies: Vec<_> = server.requests().into_iter().map(|request| request.body).collect();
    assert_eq!(bodies, [b"a=1", b"a=1", b"a=2", b"a=2"]);
    assert_eq!(job.records().len(), 2);
    assert_ne!(job.records()[0]["id"], first);
}

#[test]
fn a_flags_header_beats_a_sites_which_beats_the_files() {
    let (server, job) = (Server::healthy(), sandbox());
    let site = format!("match = '{}'\nheaders = {{ b = 'site', c = 'site' }}", server.origin());
    job.write(
        "forbear.toml",
        format!(
            "user_agent = 'all/1'\nheader = ['A: file', 'B: file']\n[[site]]\nuser_agent = 'site/1'\n{site}"
        ),
    );

    job.forbear(format!("get {} -H 'C: flag'", server.url("/"))).exits(0);
    job.forbear(format!("get {} -A flag/1 -H 'A:'", server.url("/"))).exits(0);

    let requests = server.requests();
    let headers =
        |n: usize| ["a", "b", "c", "user-agent"].map(|name| requests[n].header(name).unwrap_or("-"));
    assert_eq!(headers(0), ["file", "site", "flag", "site/1"]);
    assert_eq!(headers(1), ["-", "site", "site", "flag/1"]);
}

#[test]
fn the_proxy_flag_beats_the_variables_and_its_password_is_not_kept() {
    let (server, ambient) = (Server::healthy(), Server::always(Reply::text("ambient")));
    let proxy = Server::always(Reply::text("by proxy"));
    let job = with_urls(server.urls(1)).env("http_proxy", ambient.origin());

    let flags = format!("urls.txt -x {}", proxy.origin().replace("http://", "ann:hunter2@"));
    assert_has(&run_one(&job, &flags), accepted("by proxy"));

    assert_eq!(proxy.requests()[0].header("proxy-authorization"), Some("Basic YW5uOmh1bnRlcjI="));
    assert!(!String::from_utf8_lossy(&job.read("forbear.db")).contains("hunter2"));
    job.forbear("refresh").exits(2).says("--proxy");
    job.forbear("refresh -x ''").exits(0);
    assert_eq!((server.count(), ambient.count()), (1, 0));
}

#[test]
fn cacert_names_whom_to_trust_for_all_or_for_a_site() {
    let [first, second] = [(); 2].map(|()| Server::start_tls(Protocol::Http2, Reply::page));
    let job = with_urls([first.url("/"), second.url("/")]);
    job.write("first.pem", first.authority());
    job.write("second.pem", second.authority());

    job.forbear("run urls.txt --cacert urls.txt").exits(2).says("PEM");
    job.forbear("run urls.txt --cacert first.pem").exits(1);
    assert_eq!(column(&job.records(), "state"), ["success", "permanent"]);
    job.write("forbear.toml", format!("[[site]]\nmatch = '{}'\ncacert = 'second.pem'", second.origin()));
    job.forbear("retry --reason tls").exits(0);
}
