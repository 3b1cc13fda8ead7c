//! A real nginx, so that pacing is tested against a limiter that this project did not write.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::process::{KillOnDrop, on_a_free_port};
use crate::wait_until;

/// nginx's `limit_req`, with `nodelay`: a request beyond the burst is rejected with a bare 503.
#[derive(Clone, Copy, Debug)]
pub struct LimitReq {
    pub per_second: u32,
    pub burst: u32,
}

/// One line of the access log.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub status: u16,
    pub path: String,
}

/// An nginx on a free loopback port, with all its state in a temporary folder. Stopped when dropped.
pub struct Nginx {
    _process: KillOnDrop,
    scheme: &'static str,
    address: SocketAddr,
    folder: TempDir,
}

impl Nginx {
    /// Serves the files under `root`.
    pub fn serve(root: &Path, limit: LimitReq) -> Self {
        let LimitReq { per_second, burst } = limit;
        let directives = format!(
            r#"limit_req_zone $binary_remote_addr zone=clients:1m rate={per_second}r/s;
            limit_req zone=clients burst={burst} nodelay;
            root "{}";"#,
            root.display()
        );
        Self::start("http", &directives)
    }

    /// Speaks HTTP/2 over TLS, with `directives` in its `http` block. They must name a certificate.
    ///
    /// Any request under `/orders` gets a 200.
    pub fn serve_tls(directives: &str) -> Self {
        Self::start("https", directives)
    }

    fn start(scheme: &'static str, directives: &str) -> Self {
        on_a_free_port(|port| Self::try_start(scheme, directives, port))
            .expect("nginx did not start: see above")
    }

    fn try_start(scheme: &'static str, directives: &str, port: u16) -> Option<Self> {
        let folder = TempDir::with_prefix("forbear-nginx-").unwrap();
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        fs::write(folder.path().join("nginx.conf"), configuration(scheme, address, directives)).unwrap();

        // Debian keeps /usr/sbin off an ordinary user's PATH.
        let process = ["nginx", "/usr/sbin/nginx"].into_iter().find_map(|program| {
            let mut command = Command::new(program);
            command.arg("-p").arg(folder.path()).args(["-c", "nginx.conf"]).stdin(Stdio::null()).spawn().ok()
        });
        let mut process = KillOnDrop(process.expect("nginx is not installed: scripts/test installs it"));

        // nginx writes this file once it is listening.
        let pid_file = folder.path().join("nginx.pid");
        wait_until("nginx started", || pid_file.exists() || process.0.try_wait().unwrap().is_some());
        pid_file.exists().then_some(Self { _process: process, scheme, address, folder })
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.address)
    }

    /// Every request answered so far, except those for `/robots.txt`.
    pub fn access_log(&self) -> Vec<Access> {
        let log = fs::read_to_string(self.folder.path().join("access.log")).unwrap();
        log.lines()
            .map(|line| line.split_once(' ').unwrap())
            .map(|(status, path)| Access { status: status.parse().unwrap(), path: path.to_owned() })
            .collect()
    }
}

/// Without a master process there is only one process to kill, and under root it does not change user.
/// The temporary paths are named because their defaults are not writable by an ordinary user.
fn configuration(scheme: &str, address: SocketAddr, directives: &str) -> String {
    let options = if scheme == "https" { "ssl http2" } else { "" };
    format!(
        r#"
daemon off;
master_process off;
pid nginx.pid;
error_log stderr crit;
events {{}}
http {{
    client_body_temp_path tmp;
    fastcgi_temp_path tmp;
    proxy_temp_path tmp;
    scgi_temp_path tmp;
    uwsgi_temp_path tmp;
    log_format brief '$status $request_uri';
    access_log access.log brief;
    {directives}
    server {{
        listen {address} {options};
        location /orders {{ return 200 "ordered"; }}
        location = /robots.txt {{ access_log off; return 404; }}
    }}
}}
"#
    )
}
