//! Progress on standard error: redrawn on a terminal, and else a line now and then.

use std::time::Duration;

use forbear_common::clock::system_time;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::Reader;
use crate::cli::console::{self, Level};
use crate::output::progress::{Progress, Screen};

const REDRAW: Duration = Duration::from_secs(1);
const LINE_EVERY: Duration = Duration::from_secs(5);
/// A job that only waits says so this often, and a view catches up with other workers.
const IDLE: Duration = Duration::from_secs(60);
/// Reading the figures of very many scopes takes a while. It gets this share of the time.
const REST: u32 = 50;

/// Takes the live view away, however the run ends.
struct Drawn;

impl Drop for Drawn {
    fn drop(&mut self) {
        console::draw(Vec::new());
    }
}

pub async fn show(reader: &Reader, mut recorded: watch::Receiver<()>) {
    let (_drawn, is_live) = (Drawn, console::is_live());
    if !console::shows(Level::Info) {
        return std::future::pending().await;
    }
    let mut rest = if is_live { Duration::ZERO } else { LINE_EVERY };
    let mut shown = None;
    loop {
        let news = async {
            sleep(rest).await;
            let _ = timeout(IDLE, recorded.changed()).await;
        };
        let countdown = async {
            while let Some((status, read_at)) = &shown {
                console::draw(Progress { status, read_at: *read_at, now: system_time() }.frame(screen()));
                sleep(REDRAW).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = countdown => {}
            () = news => {}
        }
        let began = Instant::now();
        let Ok(status) = reader.status().await else { continue };
        let (now, took) = (system_time(), began.elapsed());
        if is_live {
            (shown, rest) = (Some((status, now)), (took * REST).min(LINE_EVERY * 2));
        } else {
            let line = Progress { status: &status, read_at: now, now }.line();
            let fields =
                || json!({"items": status.items, "counts": status.counts, "figures": status.figures});
            console::log(Level::Info, "progress", &line, fields);
            rest = (took * REST).clamp(LINE_EVERY, IDLE);
        }
    }
}

fn screen() -> Screen {
    let columns = terminal_size::terminal_size_of(std::io::stderr()).map_or(80, |(width, _)| width.0.into());
    Screen { columns, has_colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) }
}
