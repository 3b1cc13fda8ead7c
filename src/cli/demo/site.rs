//! A small shop on loopback, with a rate limit and a few faults.

use std::collections::{HashSet, VecDeque};
use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures_util::stream;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::StreamBody;
use hyper::body::{Body, Bytes, Frame};
use tokio::net::TcpListener;

use crate::cli::server::serve;

/// The rate limit that the demo's run has to find.
pub const MAX_PER_SECOND: usize = 30;
/// Far more than a run with default settings opens, so that only the rate limit slows it.
const MAX_CONNECTIONS: usize = 256;

// The product that has each fault.
pub const CUT_SHORT: u32 = 7;
pub const LOST: u32 = 41;
pub const BEHIND_SIGN_IN: u32 = 58;
const FAILS_ONCE: u32 = 12;
const MOVED: u32 = 23;
const MOVED_TO: HeaderValue = HeaderValue::from_static("/lamps/23");

/// Serves the shop until the runtime ends, and returns its origin.
pub async fn start() -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let origin = format!("http://{}", listener.local_addr()?);
    let shop = Arc::new(Mutex::new(Shop::default()));
    tokio::spawn(serve(listener, MAX_CONNECTIONS, move |request| {
        let response = shop.lock().unwrap_or_else(PoisonError::into_inner).respond(request.uri().path());
        std::future::ready(response.map(streamed))
    }));
    Ok(origin)
}

/// Lets a body be shorter than its Content-Length. hyper drops the connection when such a body ends, so the
/// stream yields before its end, and hyper then sends what it has.
fn streamed(body: String) -> impl Body<Data = Bytes, Error = Infallible> {
    StreamBody::new(stream::unfold(Some(body), |body| async {
        tokio::task::yield_now().await;
        Some((Ok(Frame::data(body?.into())), None))
    }))
}

#[derive(Default)]
struct Shop {
    /// When each request of the last second was admitted.
    admitted: VecDeque<Instant>,
    seen: HashSet<u32>,
}

impl Shop {
    fn respond(&mut self, path: &str) -> Response<String> {
        self.admitted.retain(|at| at.elapsed() < Duration::from_secs(1));
        if self.admitted.len() >= MAX_PER_SECOND {
            let mut response = html(StatusCode::TOO_MANY_REQUESTS, "Slow down");
            response.headers_mut().insert(RETRY_AFTER, 1.into());
            return response;
        }
        self.admitted.push_back(Instant::now());
        let product = path.rsplit('/').next().and_then(|number| number.parse().ok()).unwrap_or(LOST);
        let price = 20 + product % 50;
        let page = format!("<title>Lamp {product}</title><h1>Lamp {product}</h1><p>Price: {price} EUR</p>");
        let is_first_visit = self.seen.insert(product);
        match product {
            LOST => html(StatusCode::NOT_FOUND, "No such product"),
            BEHIND_SIGN_IN => html(StatusCode::OK, "<title>Sign in</title><p>Sign in to see this offer.</p>"),
            MOVED if path.starts_with("/p/") => {
                let mut response = html(StatusCode::MOVED_PERMANENTLY, "");
                response.headers_mut().insert(LOCATION, MOVED_TO);
                response
            }
            FAILS_ONCE if is_first_visit => html(StatusCode::BAD_GATEWAY, "The database is restarting"),
            CUT_SHORT if is_first_visit => {
                html(StatusCode::OK, &page).map(|body| body.replace("EUR</p>", ""))
            }
            _ => html(StatusCode::OK, &page),
        }
    }
}

fn html(status: StatusCode, body: &str) -> Response<String> {
    let mut response = Response::new(body.to_owned());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/html"));
    response.headers_mut().insert(CONTENT_LENGTH, body.len().into());
    response
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    async fn the_first_response_for_one_product_stops_inside_its_body() {
        let address = start().await.unwrap().replace("http://", "");
        for end in ["Price: 27 ", "Price: 27 EUR</p>"] {
            let mut stream = TcpStream::connect(&address).await.unwrap();
            stream.write_all(format!("GET /p/{CUT_SHORT} HTTP/1.1\r\n\r\n").as_bytes()).await.unwrap();
            let mut response = String::new();
            stream.read_to_string(&mut response).await.unwrap();
            assert!(response.contains("content-length: 56\r\n") && response.ends_with(end), "{response}");
        }
    }
}
