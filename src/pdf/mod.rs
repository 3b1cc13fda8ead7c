//! Extracts the text of a PDF.
//!
//! The parser runs in a child process, the reader. A PDF that crashes it, hangs it or exhausts its memory
//! then affects no other item. This file is the parent's side, and `reader.rs` is the child's.

mod reader;

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

pub use self::reader::serve_if_asked;
use crate::model::body::Chunks;

/// The hidden subcommand that makes the binary a reader. It takes the length of the PDF.
const SUBCOMMAND: &str = "__pdf-text";
/// This is twice the processor time that the reader allows itself, to leave room on a busy machine.
const MAX_READ_TIME: Duration = Duration::from_secs(60);
/// Bounds the memory that a reader's output takes in this process.
const MAX_OUTPUT_BYTES: u64 = 64 << 20;

/// Whether `main` has called [`serve_if_asked`]. Any other program would redo its own work as a reader.
static CAN_SERVE: AtomicBool = AtomicBool::new(false);

/// The text, or why there is none. It passes between the processes as JSON.
pub type PdfText = Result<String, String>;

/// Blocks until the reader has finished. An I/O error means that the stored body could not be read.
pub fn text(chunks: &Chunks) -> io::Result<PdfText> {
    if !CAN_SERVE.load(Ordering::Relaxed) {
        let why =
            "this program cannot read PDFs, since its `main` does not call `forbear::serve_pdf_if_asked`";
        return Ok(Err(why.to_owned()));
    }
    // Measuring the body also finds any damage in the store, which must not be blamed on the PDF.
    let len = io::copy(&mut chunks.reader(), &mut io::sink())?;
    let result = this_program().and_then(|program| {
        let mut reader = Command::new(program);
        reader.args([SUBCOMMAND, &len.to_string()]);
        run_reader(reader, |input| io::copy(&mut chunks.reader(), input).map(drop), MAX_READ_TIME)
    });
    Ok(result.unwrap_or_else(|error| Err(format!("the PDF reader could not be run: {error}"))))
}

fn this_program() -> io::Result<PathBuf> {
    // This path still works after an upgrade has replaced the binary.
    let running = PathBuf::from("/proc/self/exe");
    if running.exists() { Ok(running) } else { std::env::current_exe() }
}

fn run_reader(
    mut reader: Command,
    feed: impl FnOnce(&mut ChildStdin) -> io::Result<()> + Send,
    time_limit: Duration,
) -> io::Result<PdfText> {
    // Ctrl-C goes to a whole process group. In ours, it would make a good PDF seem to crash the reader.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut reader, 0);
    reader.env_clear();
    let mut child = reader.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    // The input must stay open to the end, since the reader exits when it closes.
    let (mut input, output) =
        child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::NotConnected)?;
    let (sender, receiver) = mpsc::channel();
    let received = thread::scope(|scope| {
        // A reader that dies early breaks this pipe. That error is ignored, since its output shows it too.
        scope.spawn(|| feed(&mut input).and_then(|()| input.flush()));
        scope.spawn(move || {
            let mut json = Vec::new();
            let _ = sender.send(output.take(MAX_OUTPUT_BYTES).read_to_end(&mut json).map(|_| json));
        });
        let received = receiver.recv_timeout(time_limit);
        let _ = child.kill();
        received
    });
    child.wait()?;
    let Ok(json) = received else { return Ok(Err("the PDF takes too long to read".to_owned())) };
    let json = json?;
    Ok(match serde_json::from_slice(&json) {
        Ok(result) => result,
        Err(_) if json.len() as u64 == MAX_OUTPUT_BYTES => {
            Err(format!("the PDF holds more than {} MiB of text", MAX_OUTPUT_BYTES >> 20))
        }
        Err(_) => Err("the PDF crashed its reader, or took more memory or time than it is allowed".into()),
    })
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    /// The result of a reader that runs `script`, and never looks at its large input.
    fn result_of(script: &str, time_limit: Duration) -> PdfText {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script]);
        run_reader(shell, |input| input.write_all(&vec![0; 1 << 20]), time_limit).unwrap()
    }

    #[test]
    fn a_reader_that_hangs_is_ended() {
        let why = result_of("while :; do :; done", Duration::from_millis(100)).unwrap_err();
        assert!(why.contains("too long"), "{why}");
    }

    #[test]
    fn partial_output_counts_as_a_crash() {
        let why = result_of(r#"printf '{"Ok":"The first pa'; exit 1"#, MAX_READ_TIME).unwrap_err();
        assert!(why.contains("crashed"), "{why}");
    }

    #[test]
    fn a_reader_inherits_no_environment() {
        assert!(std::env::var_os("CARGO_PKG_NAME").is_some());
        assert_eq!(result_of(r#"printf '{"Ok":"%s"}' "$CARGO_PKG_NAME""#, MAX_READ_TIME), Ok(String::new()));
    }
}
