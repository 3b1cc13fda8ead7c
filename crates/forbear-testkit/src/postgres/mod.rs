//! A throwaway PostgreSQL cluster.

mod pooler;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::certificate::TestCertificate;
use crate::process::on_a_free_port;
use crate::wait_until;

/// PostgreSQL refuses to run as root, so under root it runs as this user.
const NOBODY: u32 = 65534;
const SETTINGS: [&str; 5] =
    ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "shared_buffers=32MB", "jit=off"];
/// [`Postgres::PASSWORD`], hashed once. The usual 4,096 rounds slow each connection of an unoptimised client.
const VERIFIER: &str = "SCRAM-SHA-256$1:Zm9yYmVhcg==$UMe/70s07/kqXn4K2d5p2FxreyeWnongOTssk/+2OMM=:\
                        Q7fyUkM39ru8gRNGKm5rExY4SM+sNkYxPY9aVNxV3lI=";

/// The files and folders that `initdb` makes, each after its parent. A folder has no contents.
static FRESH_CLUSTER: LazyLock<Vec<(PathBuf, Option<Vec<u8>>)>> = LazyLock::new(|| {
    let cluster = Postgres::empty();
    cluster.write("password", VERIFIER);
    let options = "-D data -U tester --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync";
    succeed(cluster.command("initdb").args(options.split(' ')));
    let (mut entries, mut unread) = (Vec::new(), vec![PathBuf::from("data")]);
    while let Some(name) = unread.pop() {
        let path = cluster.path(&name);
        let inside = fs::read_dir(&path).into_iter().flatten();
        unread.extend(inside.map(|entry| name.join(entry.unwrap().file_name())));
        entries.push((name, path.is_file().then(|| fs::read(&path).unwrap())));
    }
    entries
});

/// A cluster on a free loopback port, with all its state in a temporary folder. Stopped when dropped.
pub struct Postgres {
    server: Option<Child>,
    port: u16,
    databases: AtomicU32,
    folder: TempDir,
}

impl Postgres {
    /// The password of the superuser, `tester`.
    pub const PASSWORD: &str = "swordfish-7f3a";

    pub fn start() -> Self {
        Self::create().started()
    }

    /// Offers TLS too, with a certificate for 127.0.0.1 from [`Self::authority`].
    pub fn start_with_tls() -> Self {
        Self::start_with(TestCertificate::generate())
    }

    /// The same, with a certificate that is its own authority.
    pub fn start_self_signed() -> Self {
        Self::start_with(TestCertificate::self_signed())
    }

    fn start_with(TestCertificate { certificate, key, authority }: TestCertificate) -> Self {
        let cluster = Self::create();
        cluster.write("authority.pem", authority);
        cluster.write("data/server.crt", certificate.pem());
        cluster.write("data/server.key", key.serialize_pem());
        cluster.write("data/postgresql.auto.conf", "ssl = on\n");
        cluster.started()
    }

    /// The PEM file with the certificate of the authority.
    pub fn authority(&self) -> PathBuf {
        self.path("authority.pem")
    }

    /// Makes an empty database, and returns its URL with the password in it.
    pub fn database(&self) -> String {
        let name = format!("test{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.query(&self.url("postgres"), &format!("CREATE DATABASE {name}"));
        self.url(&name)
    }

    /// What `psql` prints for `sql`: a line for each row, with `|` between columns.
    pub fn query(&self, url: &str, sql: &str) -> String {
        succeed(self.command("psql").args(["-XqAt", "-d", url, "-c", sql]))
    }

    /// Shuts down as an administrator would, ending every session.
    pub fn stop(&mut self) {
        self.end(Signal::INT);
    }

    /// Stops at once, losing the commits that were not waited for.
    pub fn crash(&mut self) {
        self.end(Signal::QUIT);
    }

    /// Starts again on the same port, after stopping if need be.
    pub fn restart(&mut self) {
        self.stop();
        assert!(self.launch(), "PostgreSQL did not start again:\n{}", self.log());
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    fn empty() -> Self {
        let folder = TempDir::with_prefix("forbear-postgres-").unwrap();
        give_to_server(folder.path(), 0o700);
        Self { server: None, port: 0, databases: AtomicU32::new(0), folder }
    }

    /// Copies a fresh cluster, which is several times quicker than running `initdb`.
    fn create() -> Self {
        let cluster = Self::empty();
        for (name, contents) in FRESH_CLUSTER.iter() {
            if let Some(contents) = contents {
                cluster.write(name, contents);
            } else {
                fs::create_dir(cluster.path(name)).unwrap();
                give_to_server(&cluster.path(name), 0o700);
            }
        }
        cluster
    }

    fn started(mut self) -> Self {
        let started = on_a_free_port(|port| {
            self.port = port;
            self.launch().then_some(())
        });
        assert!(started.is_some(), "PostgreSQL did not start:\n{}", self.log());
        self
    }

    fn launch(&mut self) -> bool {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-p", &self.port.to_string()]).stdout(Stdio::null()).stderr(log);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        let pid_file = self.path("data/postmaster.pid");
        let is_ready = || fs::read_to_string(&pid_file).is_ok_and(|text| text.trim_end().ends_with("ready"));
        let server = self.server.insert(command.spawn().unwrap());
        wait_until("PostgreSQL started", || is_ready() || server.try_wait().unwrap().is_some());
        self.server.take_if(|server| server.try_wait().unwrap().is_some()).is_none()
    }

    /// The server ends its own children before it exits.
    fn end(&mut self, signal: Signal) {
        if let Some(mut server) = self.server.take() {
            let _ = kill_process(Pid::from_child(&server), signal);
            let _ = server.wait();
        }
    }

    fn url(&self, database: &str) -> String {
        format!("postgres://tester:{}@127.0.0.1:{}/{database}", Self::PASSWORD, self.port)
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::write(&path, contents).unwrap();
        give_to_server(&path, 0o600);
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

fn give_to_server(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

/// Debian keeps the server's programs off the PATH, in a folder for each version.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let folders =
        versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists());
    folders.max().unwrap_or_default().join(name)
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().expect("PostgreSQL is not installed: scripts/test installs it");
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}
