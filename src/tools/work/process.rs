//! Runs the command for one job.
//!
//! The payload goes to its stdin. Its stderr is passed on, and the last 4 KiB become the error if
//! it fails. To stop it, its whole process group gets SIGTERM, and SIGKILL if any of it outlasts
//! that.

use super::guard::Guard;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::value::RawValue;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// Failures to spawn that pass, so the job waits and tries again.
const TRANSIENT_ERRORS: [Errno; 4] = [Errno::AGAIN, Errno::NOMEM, Errno::MFILE, Errno::NFILE];
const TAIL_BYTES: usize = 4096;
/// A process that the command has left behind can hold its stderr open for ever.
const STDERR_DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

/// A notification on `jobs`.
#[derive(serde::Deserialize)]
pub struct Job {
    pub id: i64,
    pub receipt: String,
    queue: String,
    r#type: String,
    priority: i32,
    attempts: i32,
    stage: i32,
    checkpoint: Option<Box<RawValue>>,
    strand: Option<String>,
    payload: Box<RawValue>,
}

/// How a run ended, which decides whether its job is acked, failed or released.
#[derive(Clone)]
pub enum Ending {
    Succeeded,
    Failed(String),
    Stopped,
}

/// An error means that the command cannot be run, which is not the job's fault.
pub async fn run(
    argv: &[OsString],
    job: Job,
    stop: CancellationToken,
    kill_after: Duration,
    guard: &Guard,
) -> io::Result<Ending> {
    let mut child = loop {
        match spawn(argv, &job) {
            Err(cause) if cause.kind() == io::ErrorKind::ArgumentListTooLong => {
                return Ok(Ending::Failed("the checkpoint is too long for a variable".into()));
            }
            Err(cause)
                if Errno::from_io_error(&cause)
                    .is_some_and(|it| TRANSIENT_ERRORS.contains(&it)) =>
            {
                tracing::warn!("job {} must wait for a process: {cause}", job.id);
                if timeout(Duration::from_secs(1), stop.cancelled()).await.is_ok() {
                    return Ok(Ending::Stopped);
                }
            }
            spawned => break spawned?,
        }
    };
    let _watch = child.id().map(|group| guard.watch(group));
    let pipes = child.stdin.take().zip(child.stderr.take());
    let (mut stdin, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    // A command need not read its payload, so this may fail.
    let feeder = tokio::spawn(async move { stdin.write_all(job.payload.get().as_bytes()).await });
    let mut tail = VecDeque::new();
    let ended = {
        let mut relaying = std::pin::pin!(futures::future::maybe_done(relay(stderr, &mut tail)));
        let ending = async {
            match stop.run_until_cancelled(child.wait()).await {
                Some(status) => status.map(Some),
                None => {
                    terminate(&mut child, kill_after).await?;
                    Ok(None)
                }
            }
        };
        let ended = tokio::select! {
            ended = ending => ended,
            never = async { relaying.as_mut().await; std::future::pending().await } => never,
        };
        let _ = timeout(STDERR_DRAIN_TIMEOUT, relaying).await;
        ended
    };
    feeder.abort();
    let tail = String::from_utf8_lossy(tail.make_contiguous()).replace('\0', "\u{fffd}");
    Ok(match ended? {
        None => Ending::Stopped,
        Some(status) if status.success() => Ending::Succeeded,
        Some(status) => Ending::Failed(format!("{status}\n{tail}").trim_end().into()),
    })
}

fn spawn(argv: &[OsString], job: &Job) -> io::Result<Child> {
    let mut command = Command::new(&argv[0]);
    for (field, value) in [
        ("ID", Some(job.id.to_string())),
        ("RECEIPT", Some(job.receipt.clone())),
        ("QUEUE", Some(job.queue.clone())),
        ("TYPE", Some(job.r#type.clone())),
        ("PRIORITY", Some(job.priority.to_string())),
        ("ATTEMPTS", Some(job.attempts.to_string())),
        ("STAGE", Some(job.stage.to_string())),
        ("STRAND", job.strand.clone()),
        ("CHECKPOINT", job.checkpoint.as_ref().map(|json| json.get().into())),
    ] {
        let name = format!("JOBWIRE_JOB_{field}");
        // One that the job lacks must not be inherited from the worker.
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    // In a group of its own, it is spared the terminal's Ctrl-C, and can be stopped whole.
    command.args(&argv[1..]).process_group(0).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()
}

async fn relay(mut stderr: ChildStderr, tail: &mut VecDeque<u8>) {
    let mut buffer = [0; TAIL_BYTES];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        let _ = io::stderr().write_all(&buffer[..count]);
        tail.extend(&buffer[..count]);
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
    }
}

async fn terminate(child: &mut Child, kill_after: Duration) -> io::Result<()> {
    let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    // It fails only if none of the group is left.
    let send = |signal| group.is_some_and(|group| kill_process_group(group, signal).is_ok());
    send(Signal::TERM);
    let emptied = async {
        let _ = child.wait().await;
        while group.is_some_and(|group| rustix::process::test_kill_process_group(group).is_ok()) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    if timeout(kill_after, emptied).await.is_err() {
        send(Signal::KILL);
    }
    child.wait().await.map(drop)
}
