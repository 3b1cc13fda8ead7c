//! The options that a browser's "Copy as cURL" gives.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;

use crate::support::*;

fn sent(job: &Sandbox, flags: &str) -> Request {
    let server = Server::healthy();
    job.forbear(format!("get {} -L -s --compressed {flags}", server.url("/a?z=1"))).exits(0);
    server.requests().remove(0)
}

#[test]
fn data_is_sent_as_curl_sends_it() {
    let job = sandbox();
    job.write("two lines", "a b\nc");
    for (flags, method, path, body) in [
        ("--data-raw ''", "POST", "/a?z=1", ""),
        ("--data-raw @x", "POST", "/a?z=1", "@x"),
        ("--data-binary '@two lines'", "POST", "/a?z=1", "a b\nc"),
        (
            "-d n=1 --data-urlencode 'q=a&b c' --data-urlencode 'f@two lines'",
            "POST",
            "/a?z=1",
            "n=1&q=a%26b%20c&f=a%20b%0Ac",
        ),
        ("-G -d n=1 --data-urlencode q=é", "GET", "/a?z=1&n=1&q=%C3%A9", ""),
        ("--json '[1,' --json '2]'", "POST", "/a?z=1", "[1,2]"),
    ] {
        let request = sent(&job, flags);
        assert_eq!(
            (&*request.method, &*request.path, &*String::from_utf8_lossy(&request.body)),
            (method, path, body)
        );
    }
}

#[test]
fn headers_are_sent_as_curl_sends_them() {
    let job = sandbox().env("PASSWORD", "pass:word");
    let lines = [
        "# Netscape HTTP Cookie File",
        "#HttpOnly_127.0.0.1\tFALSE\t/\tFALSE\t0\tsession\tabc",
        "127.0.0.1\tFALSE\t/\tFALSE\t1\told\t1",
        "127.0.0.1\tFALSE\t/b\tFALSE\t0\tpath\t1",
        ".example.com\tTRUE\t/\tFALSE\t0\tother\t1",
    ];
    job.write("cookies.txt", lines.join("\r\n"));
    for (flags, name, value) in [
        ("-b 'a=1; b=2'", "cookie", "a=1; b=2"),
        ("-b cookies.txt", "cookie", "session=abc"),
        ("-u 'me:${PASSWORD}'", "authorization", "Basic bWU6cGFzczp3b3Jk"),
        ("-e https://a.example/", "referer", "https://a.example/"),
        ("--json 1", "accept", "application/json"),
        ("--json 1 -H 'Content-Type: text/json'", "content-type", "text/json"),
    ] {
        assert_eq!(sent(&job, flags).header(name), Some(value));
    }
    job.forbear("get http://127.0.0.1:9/ -b missing.txt").exits(2).says("missing.txt");
}

#[test]
fn a_password_is_not_stored_and_get_writes_only_an_accepted_body() {
    let (server, job) = (Server::always(Reply::text("Price")), sandbox());
    job.forbear(format!("run --url {} -u me:hunter2-hunter2", server.url("/"))).exits(0);
    job.forbear("refresh").exits(2).says("does not keep the password");

    job.forbear(format!("get {} -o page.txt", server.url("/"))).exits(0);
    job.forbear(format!("get {} -o page.txt --expect Other", server.url("/"))).exits(1);
    assert_eq!(job.read("page.txt"), b"Price");
}

/// Serves one SOCKS5 connection (RFC 1928 and 1929) to `target`, and returns the user, the password and the host.
fn socks(listener: TcpListener, target: &str) -> [String; 3] {
    let mut client = listener.accept().unwrap().0;
    let mut exchange = |reply: &[u8], skipped: usize| {
        client.write_all(reply).unwrap();
        let mut head = vec![0; skipped + 1];
        client.read_exact(&mut head).unwrap();
        let mut text = vec![0; head[skipped].into()];
        client.read_exact(&mut text).unwrap();
        String::from_utf8(text).unwrap()
    };
    exchange(&[], 1);
    let found = [exchange(&[5, 2], 1), exchange(&[], 0), exchange(&[1, 0], 4)];
    client.read_exact(&mut [0; 2]).unwrap();
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
    let server = TcpStream::connect(target).unwrap();
    for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
        thread::spawn(move || std::io::copy(&mut from, &mut to));
    }
    found
}

#[test]
#[ignore = "needs Python"]
fn another_programs_requests_go_through_a_socks_proxy_too() {
    let (server, listener) = (Server::healthy(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, target) = (listener.local_addr().unwrap(), server.origin().replace("http://", ""));
    let proxy = thread::spawn(move || socks(listener, &target));

    let flags = format!("--env API=http://shop.invalid --proxy socks5h://me:secret@{address}");
    let user = sandbox();
    user.write("get.py", "import os, urllib.request\nurllib.request.urlopen(os.environ['API'] + '/a')");
    user.forbear(format!("exec {flags} -- {PYTHON} get.py")).exits(0);

    assert_eq!(proxy.join().unwrap(), ["me", "secret", "shop.invalid"]);
    assert_eq!(server.paths(), ["/a"]);
}

#[test]
fn a_password_that_a_socks_proxy_refuses_is_not_tried_again() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        for reply in [[5, 2], [1, 1]] {
            assert!(client.read(&mut [0; 64]).unwrap() > 0);
            client.write_all(&reply).unwrap();
        }
    });

    sandbox()
        .forbear(format!("get http://shop.invalid/ -x socks5h://me:bad@{address}"))
        .exits(1)
        .says("refused the password");
}

#[test]
fn a_socks_proxy_gets_the_password_and_the_name() {
    let (server, listener) = (Server::healthy(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, target) = (listener.local_addr().unwrap(), server.origin().replace("http://", ""));
    let proxy = thread::spawn(move || socks(listener, &target));

    sandbox().forbear(format!("get http://shop.invalid/a -x socks5h://me:p%40ss@{address}")).exits(0);

    assert_eq!(
        (proxy.join().unwrap(), server.count()),
        (["me", "p@ss", "shop.invalid"].map(String::from), 1)
    );
}

#[test]
#[ignore = "needs nginx and openssl"]
fn nginx_accepts_the_client_certificate() {
    let job = sandbox();
    for name in ["server", "client"] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
        );
        assert!(
            Command::new("openssl")
                .args(arguments.split(' '))
                .current_dir(job.path(""))
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    let [certificate, key, client] =
        ["server.pem", "server.key", "client.pem"].map(|name| job.path(name).display().to_string());
    let nginx = Nginx::serve_tls(&format!(
        "ssl_certificate {certificate}; ssl_certificate_key {key}; ssl_client_certificate {client}; ssl_verify_client on;"
    ));
    let get = |flags: &str| job.forbear(format!("get {} --cacert server.pem {flags}", nginx.url("/orders")));

    assert_eq!(get("--cert client.pem --cert-key client.key").exits(0).text(), "ordered");
    get("").exits(1);
    get("--cert client.pem").exits(2).says("--cert-key");
    get("--cert client.pem --cert-key server.key").exits(2).says("does not fit");
}
