//! Finds Chromium, and starts it cut off from the network.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use forbear_common::error::{Context, Result, bail};
use serde_json::json;
use tokio::time::timeout;

use super::devtools::DevTools;
use super::process::{self, BrowserProcess};

const PROGRAM_NAMES: [&str; 5] =
    ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome-headless-shell"];

/// Bounds the wait for a browser that hangs as it starts.
const START_TIMEOUT: Duration = Duration::from_secs(60);

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--disable-gpu",
    "--hide-scrollbars",
    "--mute-audio",
    // Whatever escapes interception goes to a proxy that cannot be found, and UDP is not used.
    "--proxy-server=http://nowhere.invalid",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    // The browser makes no requests of its own.
    "--no-first-run",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-extensions",
    "--disable-sync",
    "--disable-features=BackForwardCache,MediaRouter,OptimizationHints,Translate,WebRtcHideLocalIpsWithMdns",
    "--password-store=basic",
    "--use-mock-keychain",
    // No script runs outside a tab, and every tab runs as if it were in the foreground.
    "--block-new-web-contents",
    "--disable-shared-workers",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
];

/// The program that `--browser` names, or else the first Chromium on the PATH. It is not started.
pub fn find(given: Option<&Path>) -> Result<PathBuf> {
    if cfg!(not(feature = "browser")) {
        bail!("this forbear was built without rendering; build it with the `browser` feature");
    }
    if cfg!(not(unix)) {
        bail!("rendering is supported only on Unix systems");
    }
    let found = match given {
        Some(path) if process::is_executable(path) => path.to_owned(),
        Some(name) => match on_path(name).filter(|_| name.components().count() == 1) {
            Some(path) => path,
            None => bail!("--browser {}: there is no such program", name.display()),
        },
        None => match PROGRAM_NAMES.iter().find_map(|name| on_path(name.as_ref())) {
            Some(path) => path,
            None => bail!(
                "rendering needs Chromium, and none is on the PATH: install it, or name it with --browser"
            ),
        },
    };
    std::path::absolute(&found).context(|| format!("cannot locate {}", found.display()))
}

fn on_path(name: &Path) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(name))
        .find(|path| process::is_executable(path))
}

/// A running browser that has answered its first command.
pub struct BrowserInstance {
    pub connection: DevTools,
    #[cfg_attr(not(test), expect(dead_code, reason = "dropping it kills the browser"))]
    pub process: BrowserProcess,
}

impl BrowserInstance {
    pub async fn start(program: &Path) -> Result<BrowserInstance> {
        let failed = || format!("cannot start the browser {}", program.display());
        let (process, connection) = BrowserProcess::spawn(program, FLAGS).context(failed)?;
        let version = connection.browser().call("Browser.getVersion", json!({}));
        match timeout(START_TIMEOUT, version).await {
            Ok(Ok(_)) => Ok(BrowserInstance { connection, process }),
            Ok(Err(_)) => {
                bail!("{}: {}", failed(), process.last_log_line().as_deref().unwrap_or("it exited at once"))
            }
            Err(_) => bail!("{}: no answer in {}s", failed(), START_TIMEOUT.as_secs()),
        }
    }
}
