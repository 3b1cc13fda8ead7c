//! Starts and ends the browser's process on Unix, with a temporary profile.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use tempfile::TempDir;

use super::devtools::DevTools;

/// Chromium reads commands from descriptor 3, answers on 4, and exits when they close. So even if
/// we are killed it ends, and the shell then removes the profile. It does that again a second later,
/// because a helper process that is still dying can add a file.
const SUPERVISOR_SCRIPT: &str = r#"profile=$1; shift
"$@" --user-data-dir="$profile" 3<&0 4<&0 </dev/null
exec </dev/null
rm -rf -- "$profile"; sleep 1; rm -rf -- "$profile""#;

/// The browser inherits only these variables, because others may hold keys and proxy settings.
const INHERITED_VARIABLES: [&str; 7] =
    ["PATH", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH", "FONTCONFIG_FILE", "FONTCONFIG_PATH"];

/// Bounds how much of the browser's log is read to explain a failed start.
const MAX_LOG_BYTES: u64 = 64 << 10;
/// A helper process that is still dying can add a file while the profile is removed, so removal is retried.
const MAX_REMOVAL_ATTEMPTS: u32 = 10;
const REMOVAL_RETRY_DELAY: Duration = Duration::from_millis(20);
/// Chromium creates a socket under its temporary folder, and aborts if the path is too long for a socket.
const MAX_TMPDIR_BYTES: usize = 50;

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

pub struct BrowserProcess {
    shell: Child,
    profile: TempDir,
    log: File,
}

impl BrowserProcess {
    pub fn spawn(program: &Path, flags: &[&str]) -> io::Result<(BrowserProcess, DevTools)> {
        let private = Permissions::from_mode(0o700);
        let profile = tempfile::Builder::new().prefix("forbear-").permissions(private).tempdir()?;
        let log_path = profile.path().join("stderr");
        let (stderr, log) = (File::create(&log_path)?, File::open(&log_path)?);
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (reader, writer) = tokio::net::UnixStream::from_std(ours)?.into_split();
        let is_short = profile.path().as_os_str().len() <= MAX_TMPDIR_BYTES;
        let tmpdir = if is_short { profile.path() } else { Path::new("/tmp") };

        let shell = Command::new("/bin/sh")
            .args(["-c", SUPERVISOR_SCRIPT, "sh"])
            .args([profile.path(), program])
            .args(flags)
            // Keeps what pages print out of the log.
            .arg("--log-level=2")
            // Chromium refuses to start as root with its sandbox on.
            .args(geteuid().is_root().then_some("--no-sandbox"))
            .env_clear()
            .envs(INHERITED_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))))
            .envs([("HOME", profile.path()), ("TMPDIR", tmpdir)])
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(stderr)
            // In its own group, Ctrl-C does not reach it, and one signal of ours ends all its helpers.
            .process_group(0)
            .spawn()?;
        Ok((BrowserProcess { shell, profile, log }, DevTools::new(reader, writer)))
    }

    /// The last line that a browser printed before it failed to start.
    pub fn last_log_line(&self) -> Option<String> {
        let mut log = Vec::new();
        (&self.log).take(MAX_LOG_BYTES).read_to_end(&mut log).ok()?;
        String::from_utf8_lossy(&log).trim().lines().last().map(str::to_owned)
    }

    pub fn kill(&self) {
        // The shell is reaped only on drop, so its id cannot have been reused by another process.
        let _ = kill_process_group(Pid::from_child(&self.shell), Signal::KILL);
    }

    #[cfg(test)]
    pub fn group_and_profile(&self) -> (u32, std::path::PathBuf) {
        (self.shell.id(), self.profile.path().to_owned())
    }
}

impl Drop for BrowserProcess {
    fn drop(&mut self) {
        self.kill();
        let _ = self.shell.wait();
        for _ in 0..MAX_REMOVAL_ATTEMPTS {
            match fs::remove_dir_all(self.profile.path()) {
                Err(_) if self.profile.path().exists() => thread::sleep(REMOVAL_RETRY_DELAY),
                _ => break,
            }
        }
    }
}
