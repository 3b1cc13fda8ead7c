//! The servers must misbehave exactly as asked, or the tests that rely on them prove nothing.

#![allow(clippy::unwrap_used)]

use std::io::{self, Read, Write};
use std::net::TcpStream;

use forbear_testkit::{Reply, Server, gzip_bomb, secs};

/// Asks for each path on one connection, and returns all that is sent until the server closes it.
fn wire(server: &Server, paths: &[&str]) -> String {
    let mut stream = TcpStream::connect(server.origin().strip_prefix("http://").unwrap()).unwrap();
    stream.set_read_timeout(Some(secs(30))).unwrap();
    let requests: String = paths.iter().map(|path| format!("GET {path} HTTP/1.1\r\n\r\n")).collect();
    stream.write_all(requests.as_bytes()).unwrap();
    io::read_to_string(stream).unwrap()
}

#[test]
fn a_cut_body_stops_short_of_its_promise() {
    let cut = |reply: Reply| wire(&Server::always(reply.cut_after(4)), &["/"]);

    assert!(cut(Reply::text("0123456789")).ends_with("content-length: 10\r\n\r\n0123"));
    assert!(cut(Reply::text("0123456789").chunked()).ends_with("chunked\r\n\r\n4\r\n0123\r\n"));
}

#[test]
fn a_script_plays_in_order_and_robots_txt_goes_unlogged() {
    let server = Server::script([Reply::status(503), Reply::text("ok").chunked(), Reply::hang_up()]);

    let wire = wire(&server, &["/robots.txt", "/a", "/a", "/a"]);

    let statuses: Vec<_> = wire.split("HTTP/1.1 ").skip(1).map(|response| &response[..3]).collect();
    assert_eq!(statuses, ["404", "503", "200"]);
    assert!(wire.ends_with("2\r\nok\r\n0\r\n\r\n"));
    assert_eq!(server.paths(), ["/a"; 3]);
    assert_eq!((server.connections(), server.peak_in_flight()), (1, 1));
}

#[test]
fn a_gzip_bomb_is_small_and_valid() {
    let bomb = gzip_bomb(3);

    let mut inflated = Vec::new();
    flate2::read::GzDecoder::new(&bomb[..]).read_to_end(&mut inflated).unwrap();

    assert!(bomb.len() < 4_000);
    assert!(inflated == vec![0; 3 << 20]);
}
