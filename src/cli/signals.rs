//! Ctrl-C and SIGTERM: the first signal lets a run save its results, and the second ends the process.

use std::io;

use forbear_common::error::{Context, Result};
#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

use super::Exit;
use crate::output::export::exit_without_drafts;

/// The receiver gets the first signal's exit code. After it is dropped, any signal ends the process at once.
pub fn listen() -> Result<oneshot::Receiver<Exit>> {
    let mut signals = StopSignals::new().context(|| "cannot listen for signals")?;
    let (sender, receiver) = oneshot::channel();
    tokio::spawn(async move {
        let exit = match sender.send(signals.next().await) {
            Ok(()) => signals.next().await,
            Err(exit) => exit,
        };
        exit_without_drafts(exit as i32);
    });
    Ok(receiver)
}

/// Makes any signal end the process at once, and leave no draft of an output behind.
pub fn exit_on_signal() -> Result<()> {
    listen().map(drop)
}

#[cfg(unix)]
struct StopSignals(Signal, Signal);

#[cfg(unix)]
impl StopSignals {
    fn new() -> io::Result<StopSignals> {
        Ok(StopSignals(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    }

    async fn next(&mut self) -> Exit {
        tokio::select! {
            _ = self.0.recv() => Exit::Interrupted,
            _ = self.1.recv() => Exit::Terminated,
        }
    }
}

#[cfg(windows)]
struct StopSignals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl StopSignals {
    fn new() -> io::Result<StopSignals> {
        tokio::signal::windows::ctrl_c().map(StopSignals)
    }

    async fn next(&mut self) -> Exit {
        self.0.recv().await;
        Exit::Interrupted
    }
}

/// Handles SIGXFSZ, so that a write past `ulimit -f` fails with an error and does not kill the process.
pub fn survive_file_size_limit() -> Result<()> {
    #[cfg(unix)]
    let _ = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))
        .context(|| "cannot listen for signals")?;
    Ok(())
}
