//! Metrics for Prometheus: served at an address, kept in a file, or both.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use forbear_common::clock::system_time;
use forbear_common::error::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Reader;
use crate::cli::console::note;
use crate::output::metrics::Metrics;

const REWRITE: Duration = Duration::from_secs(15);
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SCRAPES: usize = 8;
const LONGEST_HEAD: u64 = 16 << 10;
const FIRST_LINE: &str = "# HELP forbear_";

/// `9464` and `:9464` are on loopback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(SocketAddr);

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Address, Self::Err> {
        let address = match text.trim_start_matches(':').parse() {
            Ok(port) => Some((Ipv4Addr::LOCALHOST, port).into()),
            Err(_) => text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next()),
        };
        address.map(Address).ok_or("it is neither a port nor HOST:PORT")
    }
}

pub struct Exporter {
    reader: Reader,
    file: Option<PathBuf>,
    tasks: JoinSet<()>,
}

impl Exporter {
    pub async fn start(address: Option<Address>, file: Option<PathBuf>, reader: Reader) -> Result<Exporter> {
        let mut tasks = JoinSet::new();
        if let Some(Address(address)) = address {
            let listener =
                TcpListener::bind(address).await.context(|| format!("cannot serve metrics at {address}"))?;
            note!("Metrics are at http://{}/metrics", listener.local_addr().unwrap_or(address));
            tasks.spawn(serve(listener, reader.clone()));
        }
        if let Some(path) = file.clone() {
            if holds_something_else(&path) {
                bail!(
                    "--metrics-file {} would overwrite something other than forbear's metrics",
                    path.display()
                );
            }
            write(&path, &reader).await?;
            let reader = reader.clone();
            tasks.spawn(async move {
                loop {
                    sleep(REWRITE).await;
                    // The last write tells, if the fault lasts.
                    let _ = write(&path, &reader).await;
                }
            });
        }
        Ok(Exporter { reader, file, tasks })
    }

    pub async fn finish(mut self) {
        self.tasks.shutdown().await;
        if let Some(path) = &self.file
            && let Err(error) = write(path, &self.reader).await
        {
            note!("warning: {error:#}");
        }
    }
}

async fn metrics(reader: &Reader) -> Result<String> {
    Ok(Metrics(&reader.status().await?, system_time()).to_string())
}

fn holds_something_else(path: &Path) -> bool {
    let Ok(found) = path.metadata() else { return false };
    let mut start = [0; FIRST_LINE.len()];
    let mut read = || io::Read::read_exact(&mut std::fs::File::open(path)?, &mut start);
    !found.is_file() || (found.len() > 0 && (read().is_err() || start != FIRST_LINE.as_bytes()))
}

/// A collector sees the old file or the new one, never a part.
async fn write(path: &Path, reader: &Reader) -> Result<()> {
    let text = metrics(reader).await?;
    let replace = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Unlike a temporary file, it must be readable by the collector's user.
        let mut draft = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        draft.write_all(text.as_bytes())?;
        draft.persist(path)?;
        io::Result::Ok(())
    };
    replace().context(|| format!("cannot write metrics to {}", path.display()))
}

async fn serve(listener: TcpListener, reader: Reader) {
    let mut scrapes = JoinSet::new();
    loop {
        if scrapes.len() >= MAX_SCRAPES {
            scrapes.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => drop(scrapes.spawn(timeout(SCRAPE_TIMEOUT, answer(stream, reader.clone())))),
            // Most likely no descriptor is free, and trying at once would spin.
            Err(_) => sleep(Duration::from_secs(1)).await,
        }
    }
}

async fn answer(mut stream: TcpStream, reader: Reader) -> io::Result<()> {
    let mut head = BufReader::new((&mut stream).take(LONGEST_HEAD)).lines();
    let request = head.next_line().await?.unwrap_or_default();
    while head.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    let (status, body) = match request.split([' ', '?']).collect::<Vec<_>>()[..] {
        ["GET", "/metrics" | "/", ..] => match metrics(&reader).await {
            Ok(text) => ("200 OK", text),
            Err(_) => ("503 Service Unavailable", "The job cannot be read.\n".to_owned()),
        },
        _ => ("404 Not Found", "Only GET /metrics is served.\n".to_owned()),
    };
    let head = "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nConnection: close";
    let response = format!("HTTP/1.1 {status}\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.write_all(response.as_bytes()).await
}
