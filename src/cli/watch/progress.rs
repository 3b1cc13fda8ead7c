//! Progress on standard error: a live view on a terminal, and otherwise a log line now and then.

use std::time::Duration;

use forbear_common::clock::system_time;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::{Level, enabled, info};

use crate::cli::console;
use crate::output::progress::{ProgressView, Screen};
use crate::runner::JobReader;

/// The live view counts down in whole seconds.
const REDRAW_INTERVAL: Duration = Duration::from_secs(1);
/// Keeps progress lines from flooding a log.
const MIN_LINE_INTERVAL: Duration = Duration::from_secs(5);
/// The figures are read this often even if this run has not changed them. That shows that a waiting job is
/// alive, and picks up what other workers have done.
const IDLE_INTERVAL: Duration = Duration::from_secs(60);
/// Reading the figures of very many scopes is slow, so each read is followed by a pause this many times as
/// long.
const PAUSE_FACTOR: u32 = 50;
/// Bounds how stale that pause can make the live view.
const MAX_LIVE_PAUSE: Duration = Duration::from_secs(10);
/// The customary width, for a terminal that does not state its own.
const DEFAULT_COLUMNS: usize = 80;

/// Removes the live view, however the run ends.
struct LiveViewGuard;

impl Drop for LiveViewGuard {
    fn drop(&mut self) {
        console::draw(Vec::new());
    }
}

pub async fn show(reader: &JobReader, mut figures_updated: watch::Receiver<()>) {
    if !enabled!(Level::INFO) {
        return std::future::pending().await;
    }
    let _guard = LiveViewGuard;
    let is_live = console::is_live();
    let mut pause = if is_live { Duration::ZERO } else { MIN_LINE_INTERVAL };
    let mut shown = None;
    loop {
        let next_read = async {
            sleep(pause).await;
            let _ = timeout(IDLE_INTERVAL, figures_updated.changed()).await;
        };
        let countdown = async {
            while let Some((status, read_at)) = &shown {
                console::draw(ProgressView { status, read_at: *read_at, now: system_time() }.frame(screen()));
                sleep(REDRAW_INTERVAL).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = countdown => {}
            () = next_read => {}
        }
        let began = Instant::now();
        let Ok(status) = reader.status().await else { continue };
        let (now, took) = (system_time(), began.elapsed());
        if is_live {
            shown = Some((status, now));
            pause = (took * PAUSE_FACTOR).min(MAX_LIVE_PAUSE);
        } else {
            let line = ProgressView { status: &status, read_at: now, now }.line();
            let fields = json!({"items": status.items, "counts": status.counts, "figures": status.figures});
            info!(event = "progress", %fields, "{line}");
            pause = (took * PAUSE_FACTOR).clamp(MIN_LINE_INTERVAL, IDLE_INTERVAL);
        }
    }
}

fn screen() -> Screen {
    let size = terminal_size::terminal_size_of(std::io::stderr());
    let columns = size.map_or(DEFAULT_COLUMNS, |(width, _)| width.0.into());
    Screen { columns, has_colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) }
}
