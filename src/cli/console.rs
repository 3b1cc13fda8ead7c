//! Words for people and lines for log collectors, on streams that may have been closed.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use forbear_common::clock::system_time;
use forbear_common::error::{Context, Result};
use serde_json::{Value, json};

use crate::model::Timestamp;

#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct Logging {
    /// Print only warnings, errors, and the summary of a run that falls short
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Also print a line for each request
    #[arg(short, long, global = true)]
    verbose: bool,
    /// The form of standard error
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    /// One object a line
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

/// Standard error is the process's own, and so is how it is written.
static LOGGING: OnceLock<Logging> = OnceLock::new();
/// The live view, which stays below all that is written.
static FRAME: Mutex<Vec<String>> = Mutex::new(Vec::new());

impl Logging {
    pub fn install(self) {
        LOGGING.get_or_init(|| self);
    }
}

fn logging() -> Logging {
    LOGGING.get().copied().unwrap_or_default()
}

pub fn shows(level: Level) -> bool {
    match level {
        Level::Debug => logging().verbose,
        Level::Info => !logging().quiet,
        Level::Warning | Level::Error => true,
    }
}

/// Whether progress is redrawn in place.
pub fn is_live() -> bool {
    let can_redraw = io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    can_redraw && shows(Level::Info) && logging().log_format == LogFormat::Text
}

/// Writes a line to standard error. Its level is the word that it begins with, if any.
macro_rules! note {
    ($($message:tt)*) => {
        $crate::cli::console::message(&format!($($message)*))
    };
}
pub(super) use note;

pub fn message(text: &str) {
    let level = match text.split_once(": ") {
        Some(("warning", _)) => Level::Warning,
        Some(("error", _)) => Level::Error,
        _ => Level::Info,
    };
    log(level, "message", text, || Value::Null);
}

/// Writes `text`, and in JSON the keys of `fields` beside it. Losing it is no reason to stop a job.
pub fn log(level: Level, event: &str, text: &str, fields: impl FnOnce() -> Value) {
    if !shows(level) {
        return;
    }
    let line = match logging().log_format {
        LogFormat::Text => text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}"),
        LogFormat::Json => {
            let mut line = json!({"time": Timestamp(system_time()), "level": level, "event": event, "message": text.trim()});
            if let (Some(line), Value::Object(fields)) = (line.as_object_mut(), fields()) {
                line.extend(fields);
            }
            line.to_string()
        }
    };
    let frame = frame();
    write_over(frame.len(), &(line + "\n"), &frame);
}

/// Replaces the live view. No lines take it away.
pub fn draw(lines: Vec<String>) {
    let mut frame = frame();
    if *frame != lines {
        write_over(frame.len(), "", &lines);
        *frame = lines;
    }
}

pub fn is_drawing() -> bool {
    !frame().is_empty()
}

fn frame() -> MutexGuard<'static, Vec<String>> {
    FRAME.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One write, so that nothing flickers. A view's lines never wrap, or they could not be counted.
fn write_over(old_lines: usize, text: &str, view: &[String]) {
    let erase = if old_lines > 0 { format!("\r\x1b[{old_lines}A\x1b[J") } else { String::new() };
    let view = if view.is_empty() { String::new() } else { format!("\x1b[?7l{}\x1b[?7h\n", view.join("\n")) };
    let _ = io::stderr().write_all([&erase, text, &view].concat().as_bytes());
}

pub fn print(text: impl Display) -> Result<()> {
    let mut out = io::stdout().lock();
    write!(out, "{text}").and_then(|()| out.flush()).context(|| "cannot write to standard output")
}
