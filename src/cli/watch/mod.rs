//! Those who watch a run: a person, Prometheus and a webhook.

mod exporter;
mod notices;
mod progress;
mod webhook;

use std::path::PathBuf;
use std::sync::Arc;

use forbear_common::error::Result;
use tokio::sync::watch;

use self::exporter::{Address, Exporter};
use self::notices::Narrator;
use self::webhook::Webhook;
use crate::engine::RunEvent;
use crate::model::units::Span;
use crate::output::JobView;
use crate::output::advice::Advice;
use crate::output::status::JobStatus;
use crate::settings::Settings;
use crate::store::Store;

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Watching")]
pub struct WatchArguments {
    /// Serve Prometheus metrics during the run: a port on loopback, or HOST:PORT
    #[arg(long, value_name = "ADDR")]
    metrics: Option<Address>,
    /// Keep Prometheus metrics in this file, for node_exporter's textfile collector
    #[arg(long, value_name = "PATH")]
    metrics_file: Option<PathBuf>,
    /// Post JSON here when trouble is sustained or matters, and when it is over
    #[arg(long, env = "FORBEAR_ALERT_URL", hide_env_values = true, value_name = "URL")]
    alert_url: Option<String>,
}

/// Reads the figures as `status` does, so that every view shows the same.
#[derive(Clone)]
struct Reader {
    store: Arc<dyn Store>,
    max_stale: Option<Span>,
}

impl Reader {
    async fn status(&self) -> Result<JobStatus> {
        JobStatus::of(&JobView::new(&*self.store, Advice::NoJob, self.max_stale)).await
    }
}

pub struct Watchers {
    reader: Reader,
    /// Changes whenever the job has new figures.
    recorded: watch::Sender<()>,
    exporter: Exporter,
    webhook: Option<Webhook>,
}

impl Watchers {
    /// Fails before anything is sent, if an address or a path will not do.
    pub async fn start(
        arguments: WatchArguments,
        store: Arc<dyn Store>,
        settings: &Settings,
    ) -> Result<Watchers> {
        let reader = Reader { store, max_stale: settings.max_stale() };
        let webhook =
            arguments.alert_url.as_deref().filter(|url| !url.is_empty()).map(Webhook::start).transpose()?;
        let exporter = Exporter::start(arguments.metrics, arguments.metrics_file, reader.clone()).await?;
        Ok(Watchers { reader, recorded: watch::Sender::new(()), exporter, webhook })
    }

    pub fn notifier(&self, settings: &Settings) -> impl Fn(RunEvent<'_>) + Send + Sync + use<> {
        let (narrator, recorded) = (Narrator::new(settings), self.recorded.clone());
        let post = self.webhook.as_ref().map(Webhook::poster);
        move |notice| {
            match (notice, &post) {
                (RunEvent::FiguresUpdated, _) => recorded.send_replace(()),
                (RunEvent::Alert(alert), Some(post)) => post(alert),
                _ => {}
            }
            narrator.tell(notice);
        }
    }

    /// Shows progress until it is dropped.
    pub async fn show_progress(&self) {
        progress::show(&self.reader, self.recorded.subscribe()).await
    }

    /// Leaves the last figures in the metrics file, and gives the last alerts a moment to go out.
    pub async fn finish(self, is_hurried: bool) {
        self.exporter.finish().await;
        if let Some(webhook) = self.webhook {
            webhook.finish(is_hurried).await;
        }
    }
}
