//! A real PgBouncer in front of a cluster.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::geteuid;

use super::{NOBODY, Postgres};
use crate::process::{KillOnDrop, on_a_free_port};
use crate::wait_until;

/// Debian keeps it off an ordinary user's PATH.
const DEBIAN_PROGRAM: &str = "/usr/sbin/pgbouncer";

/// It listens on a free loopback port, and is stopped when dropped.
pub struct Pooler {
    _process: KillOnDrop,
    port: u16,
    server_port: u16,
}

impl Pooler {
    /// The URL that reaches the same database as `url` does, through the pooler.
    pub fn url(&self, url: &str) -> String {
        url.replace(&format!(":{}/", self.server_port), &format!(":{}/", self.port))
    }
}

impl Postgres {
    /// Starts a PgBouncer that keeps up to `size` connections to each database. It takes the logins of
    /// `tester` and of `stranger`, a role that the cluster lacks.
    pub fn pooler(&self, mode: &str, size: u32) -> Pooler {
        self.write("users", format!("\"tester\" \"{0}\"\n\"stranger\" \"{0}\"\n", Self::PASSWORD));
        on_a_free_port(|port| self.launch_pooler(port, mode, size)).expect("PgBouncer did not start")
    }

    fn launch_pooler(&self, port: u16, mode: &str, size: u32) -> Option<Pooler> {
        let (config, log) = (format!("pooler-{port}.ini"), self.path(format!("pooler-{port}.log")));
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = md5\nauth_file = users\npool_mode = {mode}\n\
             default_pool_size = {size}\nserver_round_robin = 1\n",
            self.port
        );
        self.write(&config, settings);
        let mut command =
            Command::new(if Path::new(DEBIAN_PROGRAM).exists() { DEBIAN_PROGRAM } else { "pgbouncer" });
        command
            .arg(config)
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stderr(File::create(&log).unwrap());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let mut process =
            KillOnDrop(command.spawn().expect("PgBouncer is not installed: scripts/test installs it"));
        let is_up = || fs::read_to_string(&log).unwrap().contains("process up");
        wait_until("PgBouncer started", || is_up() || process.0.try_wait().unwrap().is_some());
        is_up().then_some(Pooler { _process: process, port, server_port: self.port })
    }
}
