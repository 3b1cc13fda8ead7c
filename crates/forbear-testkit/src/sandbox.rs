//! Runs the binary as a new user would: in an empty folder, with an empty home and no environment.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Finished, Running, Server};

/// A temporary working folder and home in which to run the binary.
///
/// Commands are lines without the program's name, split as a shell would: `run urls.txt --expect 'a b'`.
pub struct Sandbox {
    binary: PathBuf,
    folder: TempDir,
    home: TempDir,
    env: Vec<(String, OsString)>,
}

impl Sandbox {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let temporary = || TempDir::with_prefix("forbear-test-").unwrap();
        Self { binary: binary.into(), folder: temporary(), home: temporary(), env: Vec::new() }
    }

    /// Sets a variable for every later command.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.to_owned(), value.into()));
        self
    }

    /// Makes the authority of a TLS `server` the only one trusted.
    pub fn trusting(self, server: &Server) -> Self {
        self.write("authority.pem", server.authority());
        let path = self.path("authority.pem");
        self.env("SSL_CERT_FILE", path)
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The names in the working folder, sorted.
    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().display().to_string()).collect();
        names.sort();
        names
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Writes one line each: URLs make a text file, and JSON values make JSON Lines.
    pub fn write_lines(&self, name: &str, lines: impl IntoIterator<Item: Display>) {
        self.write(name, lines.into_iter().map(|line| format!("{line}\n")).collect::<String>());
    }

    /// Runs SQL on a SQLite file, as another program might.
    pub fn sql(&self, name: &str, statements: &str) {
        rusqlite::Connection::open(self.path(name)).unwrap().execute_batch(statements).unwrap();
    }

    /// Keeps the write lock of a SQLite file until the result is dropped, as a frozen process would.
    pub fn lock(&self, name: &str) -> impl Sized + use<> {
        let connection = rusqlite::Connection::open(self.path(name)).unwrap();
        connection.execute_batch("BEGIN IMMEDIATE").unwrap();
        connection
    }

    /// Runs a command to its end, with nothing on standard input.
    #[track_caller]
    pub fn forbear(&self, line: impl AsRef<str>) -> Finished {
        self.start(line).wait()
    }

    /// Starts a command and leaves it running.
    pub fn start(&self, line: impl AsRef<str>) -> Running {
        self.spawn(Command::new(&self.binary), line.as_ref())
    }

    /// Runs a command that cannot grow any file past `bytes`: a full disk that needs no privileges.
    #[track_caller]
    pub fn forbear_with_file_limit(&self, bytes: usize, line: impl AsRef<str>) -> Finished {
        // `ulimit -f` counts in blocks.
        const BLOCK_BYTES: usize = 512;
        let mut shell = Command::new("/bin/sh");
        shell
            .arg("-c")
            .arg(format!(r#"ulimit -f {} && exec "$0" "$@""#, bytes / BLOCK_BYTES))
            .arg(&self.binary);
        self.spawn(shell, line.as_ref()).wait()
    }

    fn spawn(&self, mut command: Command, line: &str) -> Running {
        command.args(shlex::split(line).expect("balanced quotes")).current_dir(&self.folder);
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", self.home())
            .envs(self.env.iter().cloned());
        Running::spawn(command, line)
    }

    /// The records that `export` writes when given `flags`.
    #[track_caller]
    pub fn export(&self, flags: &str) -> Vec<Value> {
        self.forbear(format!("export {flags}")).exits(0).json_lines()
    }

    /// Every record of the default job, with its body as it came.
    #[track_caller]
    pub fn records(&self) -> Vec<Value> {
        self.export("--content raw")
    }

    /// The record of a job that has exactly one.
    #[track_caller]
    pub fn record(&self) -> Value {
        let [record] = self.records().try_into().expect("exactly one record");
        record
    }

    /// What `status --json` says of the default job.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.forbear("status --json").exits(0).json()
    }
}
