//! What `jobwire work` does as process 1 of a container.
//!
//! That process inherits whatever the commands leave behind, and must reap it. A worker that waited
//! for any child would take its commands' exit statuses from the code that waits for each. So
//! process 1 starts the worker as its child, passes signals on to it, and only reaps.

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use std::os::unix::process::CommandExt;
use std::process::Command;
use tokio::signal::unix::{SignalKind, signal};

/// A shell reports a death by a signal as this and the signal's number.
const SIGNAL_STATUS_BASE: i32 = 128;

/// Exits when the worker does, with its status.
pub async fn run() -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut child_ended = signal(SignalKind::child())?;
    // In a group of its own, it hears the terminal's Ctrl-C once, from here.
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).process_group(0);
    let worker = Pid::from_child(&command.spawn().context("cannot start the worker")?);
    loop {
        tokio::select! {
            _ = interrupt.recv() => kill_process(worker, Signal::INT)?,
            _ = terminate.recv() => kill_process(worker, Signal::TERM)?,
            _ = hangup.recv() => kill_process(worker, Signal::HUP)?,
            _ = child_ended.recv() => {}
        }
        while let Some((process, status)) = wait(WaitOptions::NOHANG)? {
            if process == worker {
                let killed = status.terminating_signal().map(|number| SIGNAL_STATUS_BASE + number);
                std::process::exit(status.exit_status().or(killed).unwrap_or(1));
            }
        }
    }
}
