//! A small shop on loopback, with a rate limit and a few faults.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub const PER_SECOND: usize = 30;
pub const CUT_SHORT: u32 = 7;
pub const LOST: u32 = 41;
pub const BEHIND_SIGN_IN: u32 = 58;
const FAILS_ONCE: u32 = 12;
const MOVED: u32 = 23;

pub struct Site {
    pub origin: String,
}

#[derive(Default)]
struct Shop {
    admitted: VecDeque<Instant>,
    seen: HashSet<u32>,
}

impl Site {
    /// Serves until the runtime ends.
    pub async fn start() -> io::Result<Site> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let origin = format!("http://{}", listener.local_addr()?);
        let shop = Arc::new(Mutex::new(Shop::default()));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, shop.clone()));
            }
        });
        Ok(Site { origin })
    }
}

async fn serve(mut stream: TcpStream, shop: Arc<Mutex<Shop>>) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(16 * 1024)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    let path = request.split(' ').nth(1).unwrap_or_default();
    let response = shop.lock().unwrap_or_else(PoisonError::into_inner).answer(path);
    stream.write_all(response.as_bytes()).await
}

impl Shop {
    fn answer(&mut self, path: &str) -> String {
        self.admitted.retain(|at| at.elapsed() < Duration::from_secs(1));
        if self.admitted.len() >= PER_SECOND {
            return response("429 Too Many Requests\r\nRetry-After: 1", "Slow down");
        }
        self.admitted.push_back(Instant::now());
        let product = path.rsplit('/').next().and_then(|number| number.parse().ok()).unwrap_or(LOST);
        let page = format!(
            "<title>Lamp {product}</title><h1>Lamp {product}</h1><p>Price: {} EUR</p>",
            20 + product % 50
        );
        let is_first_visit = self.seen.insert(product);
        match product {
            LOST => response("404 Not Found", "No such product"),
            BEHIND_SIGN_IN => response("200 OK", "<title>Sign in</title><p>Sign in to see this offer.</p>"),
            MOVED if path.starts_with("/p/") => {
                response(&format!("301 Moved Permanently\r\nLocation: /lamps/{MOVED}"), "")
            }
            FAILS_ONCE if is_first_visit => response("502 Bad Gateway", "The database is restarting"),
            CUT_SHORT if is_first_visit => response("200 OK", &page).replace("EUR</p>", ""),
            _ => response("200 OK", &page),
        }
    }
}

fn response(head: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {head}\r\nContent-Type: text/html\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    )
}
