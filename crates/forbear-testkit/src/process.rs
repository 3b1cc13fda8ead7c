//! Runs one process under test, collects its output and peak memory, and kills it if it hangs.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde_json::Value;

use crate::check::{TIME_LIMIT, millis};

/// A process that has been started. It is killed if dropped.
pub struct Running {
    child: KillOnDrop,
    line: String,
    started: Instant,
    stdout: JoinHandle<Vec<u8>>,
    stderr: JoinHandle<Vec<u8>>,
}

impl Running {
    /// `line` names the process in a failure's message.
    pub(crate) fn spawn(mut command: Command, line: &str) -> Self {
        let started = Instant::now();
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, stderr) = (drain(child.stdout.take().unwrap()), drain(child.stderr.take().unwrap()));
        Self { child: KillOnDrop(child), line: line.to_owned(), started, stdout, stderr }
    }

    /// Writes a line to standard input, which stays open until [`Running::wait`].
    pub fn feed(&mut self, line: &str) {
        writeln!(self.child.0.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child.0), signal).unwrap();
    }

    /// Sends `signal` and waits for the end, with standard input still open.
    #[track_caller]
    pub fn stop(self, signal: Signal) -> Finished {
        self.signal(signal);
        self.finish()
    }

    /// Closes standard input and waits for the end.
    #[track_caller]
    pub fn wait(mut self) -> Finished {
        self.child.0.stdin = None;
        self.finish()
    }

    #[track_caller]
    fn finish(self) -> Finished {
        let Self { child: mut guard, line, started, stdout, stderr } = self;
        let child = &mut guard.0;
        let mut peak_memory = None;
        let in_time = loop {
            peak_memory = read_peak_memory(child.id()).or(peak_memory);
            if child.try_wait().unwrap().is_some() {
                break true;
            }
            if started.elapsed() > TIME_LIMIT {
                child.kill().unwrap();
                break false;
            }
            thread::sleep(millis(2));
        };
        let (status, ended) = (child.wait().unwrap(), Instant::now());

        let stderr = String::from_utf8_lossy(&stderr.join().unwrap()).into_owned();
        assert!(in_time, "`{line}` was still running after {TIME_LIMIT:?}:\n{stderr}");
        assert!(!stderr.contains("panicked at"), "`{line}` panicked:\n{stderr}");
        Finished { status, stdout: stdout.join().unwrap(), stderr, started, ended, line, peak_memory }
    }
}

pub(crate) struct KillOnDrop(pub Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Calls `start` with a free loopback port until it succeeds, for a server that cannot choose a port itself.
pub(crate) fn on_a_free_port<T>(start: impl FnMut(u16) -> Option<T>) -> Option<T> {
    // Another test may take the port before the server binds it.
    const MAX_TRIES: usize = 3;
    let free_port = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
    std::iter::repeat_with(free_port).take(MAX_TRIES).find_map(start)
}

/// Reads a pipe on its own thread, so that the process never blocks on a full one.
fn drain(mut pipe: impl Read + Send + 'static) -> JoinHandle<Vec<u8>> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        pipe.read_to_end(&mut bytes).unwrap();
        bytes
    })
}

/// Linux keeps the high-water mark, so the last reading before the exit covers the whole run.
fn read_peak_memory(pid: u32) -> Option<usize> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<usize>().ok()? * 1024)
}

/// The exit status and output of a process that has ended.
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
    /// A time just before the process began.
    pub started: Instant,
    /// A time just after it ended.
    pub ended: Instant,
    line: String,
    peak_memory: Option<usize>,
}

impl Finished {
    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let Self { line, status, stderr, .. } = &self;
        assert!(status.code() == Some(code), "`{line}` should exit {code}, not with {status}:\n{stderr}");
        self
    }

    /// Asserts that standard error has `word`, in any case.
    #[track_caller]
    pub fn says(self, word: &str) -> Self {
        self.says_one_of(&[word])
    }

    /// Asserts that standard error has at least one of `words`, in any case.
    #[track_caller]
    pub fn says_one_of(self, words: &[&str]) -> Self {
        let said = words.iter().any(|word| self.stderr.to_lowercase().contains(&word.to_lowercase()));
        assert!(said, "`{}` should say one of {words:?}, but said:\n{}", self.line, self.stderr);
        self
    }

    pub fn took(&self) -> Duration {
        self.ended - self.started
    }

    /// The largest resident size, in bytes.
    #[track_caller]
    pub fn peak_memory(&self) -> usize {
        self.peak_memory.expect("peak memory is read from Linux's /proc, while the process lives")
    }

    /// Standard output as text.
    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    /// Standard output as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        parse_json(self.text())
    }

    /// Standard output as JSON Lines.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.text().lines().map(parse_json).collect()
    }
}

fn parse_json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("not JSON ({error}): {text:.2000}"))
}
