//! Everything that the command prints: results on standard output, the log and the live view on standard
//! error.
//!
//! Log with the macros of `tracing`. A plain message is printed as it is, after `warning: ` or `error: ` at
//! those levels. A message with an `event` name gets no prefix, and the JSON format adds the keys of its
//! `fields`:
//!
//! ```text
//! info!(event = "hold", fields = %json!({"scope": scope}), "{scope} asks for a wait");
//! ```

use std::fmt::{Debug, Display};
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use forbear_common::clock::system_time;
use forbear_common::error::{Context, Result};
use serde_json::json;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

use crate::model::Timestamp;

#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct Logging {
    /// Print only warnings, errors, and the summary of a run that falls short or has warnings
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Also print a line for each request
    #[arg(short, long, global = true)]
    verbose: bool,
    /// The format of what is written to standard error
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    /// One JSON object on each line
    Json,
}

// These are statics because a process has only one standard error.
static IS_LIVE: OnceLock<bool> = OnceLock::new();
/// The lines of the live view, which stays below the log.
static LIVE_VIEW: Mutex<Vec<String>> = Mutex::new(Vec::new());

impl Logging {
    /// Starts printing log events. Only the first call in a process has an effect.
    pub fn install(self) {
        let can_redraw =
            io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        IS_LIVE.get_or_init(|| can_redraw && !self.quiet && self.log_format == LogFormat::Text);
        let subscriber = tracing_subscriber::registry().with(self.log_format).with(self.filter());
        let _ = tracing::subscriber::set_global_default(subscriber);
    }

    /// Enables only our own events. Those of dependencies could hold credentials.
    fn filter(self) -> Targets {
        let level = if self.quiet {
            LevelFilter::WARN
        } else if self.verbose {
            LevelFilter::DEBUG
        } else {
            LevelFilter::INFO
        };
        Targets::new().with_target(env!("CARGO_CRATE_NAME"), level)
    }
}

impl<S: Subscriber> Layer<S> for LogFormat {
    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        let mut line = LogLine { format: *self, ..LogLine::default() };
        event.record(&mut line);
        let text = line.render(*event.metadata().level()) + "\n";
        let view = live_view();
        write_over(view.len(), &text, &view);
    }
}

/// The parts of one log event.
#[derive(Default)]
struct LogLine {
    format: LogFormat,
    message: String,
    event: Option<String>,
    /// A JSON object, as text.
    fields: String,
}

impl Visit for LogLine {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        match field.name() {
            "message" => self.message = format!("{value:?}"),
            "event" => self.event = Some(format!("{value:?}")),
            "fields" if self.format == LogFormat::Json => self.fields = format!("{value:?}"),
            _ => {}
        }
    }
}

impl LogLine {
    fn render(self, level: tracing::Level) -> String {
        let (level, prefix) = match level {
            tracing::Level::ERROR => ("error", "error: "),
            tracing::Level::WARN => ("warning", "warning: "),
            tracing::Level::INFO => ("info", ""),
            _ => ("debug", ""),
        };
        let message = if self.event.is_some() { self.message } else { format!("{prefix}{}", self.message) };
        if self.format == LogFormat::Text {
            // A message may quote a server, whose control characters must not reach the terminal.
            return message.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
        }
        let event = self.event.as_deref().unwrap_or("message");
        let time = Timestamp(system_time());
        let mut line =
            json!({"time": time, "level": level, "event": event, "message": message.trim()}).to_string();
        // The two objects are joined as text, because parsing the fields could change a number's last digit.
        if let Some(fields) = self.fields.strip_prefix('{').filter(|fields| *fields != "}") {
            line.pop();
            line = line + "," + fields;
        }
        line
    }
}

/// Whether progress is redrawn in place.
pub fn is_live() -> bool {
    IS_LIVE.get() == Some(&true)
}

/// Replaces the live view. An empty list removes it.
pub fn draw(lines: Vec<String>) {
    let mut view = live_view();
    if *view != lines {
        write_over(view.len(), "", &lines);
        *view = lines;
    }
}

pub fn is_drawing() -> bool {
    !live_view().is_empty()
}

fn live_view() -> MutexGuard<'static, Vec<String>> {
    LIVE_VIEW.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Erases the old view, then writes `text` and the new view. It is one write, so that nothing flickers.
fn write_over(old_lines: usize, text: &str, view: &[String]) {
    let erase = if old_lines > 0 { format!("\r\x1b[{old_lines}A\x1b[J") } else { String::new() };
    // Wrapping is turned off for the view, or its lines could not be counted to erase them.
    let view = if view.is_empty() { String::new() } else { format!("\x1b[?7l{}\x1b[?7h\n", view.join("\n")) };
    // A closed standard error is no reason to stop a job.
    let _ = io::stderr().write_all([&erase, text, &view].concat().as_bytes());
}

pub fn print(text: impl Display) -> Result<()> {
    let mut out = io::stdout().lock();
    write!(out, "{text}").and_then(|()| out.flush()).context(|| "cannot write to standard output")
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn events_of_dependencies_are_disabled_at_every_level() {
        let filter = Logging { verbose: true, ..Logging::default() }.filter();
        assert!(filter.would_enable(module_path!(), &Level::DEBUG));
        assert!(!filter.would_enable("h2::codec", &Level::ERROR));
    }
}
