//! The *guard*: a second process, which kills the commands of a worker that has been killed.
//!
//! Their jobs are delivered again at once, so they must not run on. The worker writes each command's
//! process group to the guard's stdin, and its negative when the command has ended. However the
//! worker ends, that pipe closes, and the guard kills the groups that are left.

use rustix::process::{Pid, Signal, kill_process_group};
use std::collections::HashSet;
use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// The hidden subcommand that runs [`run`].
pub const SUBCOMMAND: &str = "work-guard";

/// The worker's end of the pipe.
pub struct Guard(PipeWriter);

/// Keeps a process group on the guard's list until it is dropped.
pub struct Watch<'a> {
    guard: &'a Guard,
    group: i64,
}

impl Guard {
    pub fn start() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(SUBCOMMAND).stdin(reader).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, it outlives a signal to the worker's.
        command.process_group(0).spawn()?;
        Ok(Self(writer))
    }

    pub fn watch(&self, group: u32) -> Watch<'_> {
        self.tell(group.into());
        Watch { guard: self, group: group.into() }
    }

    fn tell(&self, number: i64) {
        if let Err(cause) = (&self.0).write_all(format!("{number}\n").as_bytes()) {
            tracing::warn!("the guard has gone, so commands would outlive this worker: {cause}");
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.guard.tell(-self.group);
    }
}

/// The guard itself.
pub fn run() -> anyhow::Result<()> {
    let mut groups = HashSet::new();
    for line in io::stdin().lines() {
        match line?.parse::<i32>()? {
            started @ 2.. => groups.insert(started),
            ended => groups.remove(&ended.saturating_neg()),
        };
    }
    for group in groups.into_iter().filter_map(Pid::from_raw) {
        // It fails only if none of the group is left.
        let _ = kill_process_group(group, Signal::KILL);
    }
    Ok(())
}
