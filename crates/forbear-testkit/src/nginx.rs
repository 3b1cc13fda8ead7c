//! A real nginx, so that pacing is judged by a limiter that this project did not write.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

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
    process: Child,
    address: SocketAddr,
    folder: TempDir,
}

impl Nginx {
    /// Serves the files under `root`.
    pub fn serve(root: &Path, limit: LimitReq) -> Self {
        // nginx cannot choose a port itself, and another test may take ours before it is bound again.
        (0..3).find_map(|_| Self::try_serve(root, limit)).expect("nginx did not start: see its errors above")
    }

    fn try_serve(root: &Path, limit: LimitReq) -> Option<Self> {
        let folder = TempDir::with_prefix("forbear-nginx-").unwrap();
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
        fs::write(folder.path().join("nginx.conf"), configuration(address, root, limit)).unwrap();

        // Debian keeps /usr/sbin off an ordinary user's PATH.
        let process = ["nginx", "/usr/sbin/nginx"].into_iter().find_map(|program| {
            let mut command = Command::new(program);
            command.arg("-p").arg(folder.path()).args(["-c", "nginx.conf"]).stdin(Stdio::null()).spawn().ok()
        });
        let process = process.expect("nginx is not installed: scripts/test installs it");
        let mut nginx = Self { process, address, folder };

        // nginx writes this file once it is listening.
        let pid_file = nginx.folder.path().join("nginx.pid");
        wait_until("nginx started", || pid_file.exists() || nginx.process.try_wait().unwrap().is_some());
        pid_file.exists().then_some(nginx)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Every request answered so far, but those for `/robots.txt`.
    pub fn access_log(&self) -> Vec<Access> {
        let log = fs::read_to_string(self.folder.path().join("access.log")).unwrap();
        log.lines()
            .map(|line| line.split_once(' ').unwrap())
            .map(|(status, path)| Access { status: status.parse().unwrap(), path: path.to_owned() })
            .collect()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Without a master process there is one process to kill, and root's does not become another user.
/// The temporary paths are named because their defaults are not writable by an ordinary user.
fn configuration(address: SocketAddr, root: &Path, LimitReq { per_second, burst }: LimitReq) -> String {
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
    limit_req_zone $binary_remote_addr zone=clients:1m rate={per_second}r/s;
    server {{
        listen {address};
        root "{root}";
        location / {{ limit_req zone=clients burst={burst} nodelay; }}
        location = /robots.txt {{ access_log off; return 404; }}
    }}
}}
"#,
        root = root.display()
    )
}
