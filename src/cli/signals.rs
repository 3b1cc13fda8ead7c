//! Ctrl-C and SIGTERM: the first lets a run record where it is, and the second ends the process.

use std::io;

use forbear_common::error::{Context, Result};
use tokio::sync::oneshot;

use super::Exit;

/// Yields the first signal's exit code. Once it is dropped, a signal ends the process at once.
pub fn listen() -> Result<oneshot::Receiver<Exit>> {
    let mut signals = Signals::new().context(|| "cannot listen for signals")?;
    let (sender, receiver) = oneshot::channel();
    tokio::spawn(async move {
        let exit = match sender.send(signals.next().await) {
            Ok(()) => signals.next().await,
            Err(exit) => exit,
        };
        std::process::exit(exit as i32);
    });
    Ok(receiver)
}

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

#[cfg(unix)]
struct Signals(Signal, Signal);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Signals> {
        Ok(Signals(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    }

    async fn next(&mut self) -> Exit {
        tokio::select! {
            _ = self.0.recv() => Exit::Interrupted,
            _ = self.1.recv() => Exit::Terminated,
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Signals> {
        tokio::signal::windows::ctrl_c().map(Signals)
    }

    async fn next(&mut self) -> Exit {
        self.0.recv().await;
        Exit::Interrupted
    }
}

/// Turns a write past `ulimit -f` from a silent death into an error that we can report.
pub fn survive_file_size_limit() -> Result<()> {
    #[cfg(unix)]
    drop(
        signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))
            .context(|| "cannot listen for signals")?,
    );
    Ok(())
}
