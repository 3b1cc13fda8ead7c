//! The text of a PDF. The parser runs in a process of its own, so that a file that crashes it, hangs it
//! or exhausts its memory costs only that file.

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
/// The reader limits its own processor time. This leaves it room on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// The longest answer that is taken from a reader, in bytes.
const ANSWER_LIMIT: u64 = 64 << 20;

/// Whether this program has offered to be a reader. No other may be started again as one.
static CAN_SERVE: AtomicBool = AtomicBool::new(false);

/// The text, or why there is none. It passes between the processes as JSON.
type Answer = Result<String, String>;

/// The text of a PDF, or why it has none. Blocks. An error means that the body itself could not be read.
pub fn text(chunks: &Chunks) -> io::Result<Result<String, String>> {
    if !CAN_SERVE.load(Ordering::Relaxed) {
        return Ok(Err(
            "this program reads no PDF text, since its `main` does not call `forbear::serve_pdf_if_asked`"
                .to_owned(),
        ));
    }
    // A first pass also finds damage to the stored body, which is not the file's fault.
    let len = io::copy(&mut chunks.reader(), &mut io::sink())?;
    let answer = this_program().and_then(|program| {
        let mut reader = Command::new(program);
        reader.args([SUBCOMMAND, &len.to_string()]);
        ask(reader, |input| io::copy(&mut chunks.reader(), input).map(drop), TIME_LIMIT)
    });
    Ok(answer.unwrap_or_else(|error| Err(format!("the PDF reader could not be run: {error}"))))
}

fn this_program() -> io::Result<PathBuf> {
    // This name still holds after an upgrade has replaced the file.
    let running = PathBuf::from("/proc/self/exe");
    if running.exists() { Ok(running) } else { std::env::current_exe() }
}

fn ask(
    mut reader: Command,
    feed: impl FnOnce(&mut ChildStdin) -> io::Result<()> + Send,
    time_limit: Duration,
) -> io::Result<Answer> {
    // Ctrl-C goes to a whole group, and must not look like a fault of the file.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut reader, 0);
    reader.env_clear();
    let mut child = reader.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    // The input stays open to the end: the reader takes its closing as the death of this process.
    let (mut input, output) =
        child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::NotConnected)?;
    let (sender, receiver) = mpsc::channel();
    let said = thread::scope(|scope| {
        // A reader that dies early breaks this pipe, and its silence tells the rest.
        scope.spawn(|| feed(&mut input).and_then(|()| input.flush()));
        scope.spawn(move || {
            let mut said = Vec::new();
            let _ = sender.send(output.take(ANSWER_LIMIT).read_to_end(&mut said).map(|_| said));
        });
        let said = receiver.recv_timeout(time_limit);
        let _ = child.kill();
        said
    });
    child.wait()?;
    let Ok(said) = said else { return Ok(Err("the PDF takes too long to read".to_owned())) };
    let said = said?;
    Ok(serde_json::from_slice(&said).unwrap_or_else(|_| {
        Err(if said.len() as u64 == ANSWER_LIMIT {
            format!("the PDF holds more than {} MiB of text", ANSWER_LIMIT >> 20)
        } else {
            "the PDF crashed its reader, or took more memory or time than it is allowed".to_owned()
        })
    }))
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    /// What comes of a reader that runs `script`, and never looks at its large input.
    fn answer_of(script: &str, time_limit: Duration) -> Answer {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script]);
        ask(shell, |input| input.write_all(&vec![0; 1 << 20]), time_limit).unwrap()
    }

    #[test]
    fn a_reader_that_hangs_is_ended() {
        let why = answer_of("while :; do :; done", Duration::from_millis(100)).unwrap_err();
        assert!(why.contains("too long"), "{why}");
    }

    #[test]
    fn half_an_answer_is_no_answer() {
        let why = answer_of(r#"printf '{"Ok":"The first pa'; exit 1"#, TIME_LIMIT).unwrap_err();
        assert!(why.contains("crashed"), "{why}");
    }

    #[test]
    fn a_reader_inherits_no_environment() {
        assert!(std::env::var_os("CARGO_PKG_NAME").is_some());
        assert_eq!(answer_of(r#"printf '{"Ok":"%s"}' "$CARGO_PKG_NAME""#, TIME_LIMIT), Ok(String::new()));
    }
}
