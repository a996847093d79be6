//! Runs the command for one job.
//!
//! The payload goes to its stdin. Its output is passed on, and if it fails, the end of its stderr
//! becomes the error and the backtrace. To stop it, its whole process group gets SIGTERM, and SIGKILL if any of it outlasts
//! that.

use super::guard::Guard;
use super::output::Output;
use super::report::{Progress, Reported};
use command_fds::{CommandFdExt, FdMapping};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::value::RawValue;
use std::ffi::OsString;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// Failures to spawn that pass, so the job waits and tries again.
const TRANSIENT_ERRORS: [Errno; 4] = [Errno::AGAIN, Errno::NOMEM, Errno::MFILE, Errno::NFILE];
const REPORT_FD: i32 = 3;
/// A process that the command has left behind can hold its pipes open for ever.
const PIPE_DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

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
    meta: Option<Box<RawValue>>,
    flow: Option<String>,
    step: Option<String>,
    payload: Box<RawValue>,
}

/// How a run ended, which decides whether its job is acked, failed or released.
#[derive(Clone)]
pub enum Ending {
    Succeeded { result: Option<String> },
    Failed { error: String, backtrace: Option<String>, is_for_good: bool },
    Stopped,
}

/// What all runs share.
pub struct Setup {
    pub argv: Vec<OsString>,
    /// The server, as psql takes it.
    pub url: String,
    pub kill_after: Duration,
    pub guard: Guard,
    pub progress: Progress,
}

impl Ending {
    pub fn failure(error: impl Into<String>) -> Self {
        Self::Failed { error: error.into(), backtrace: None, is_for_good: false }
    }

    fn of(status: ExitStatus, stderr: &str, reported: Reported) -> Self {
        if status.success() {
            return reported
                .fault()
                .map_or(Self::Succeeded { result: reported.result }, Self::failure);
        }
        let stderr = stderr.trim_end();
        // What a command last said before a signal killed it is not the cause.
        let (backtrace, error) = match stderr.rsplit_once('\n').unwrap_or(("", stderr)) {
            (rest, last) if status.code().is_some() && !last.is_empty() => (rest, last.to_owned()),
            _ => (stderr, status.to_string()),
        };
        let backtrace = (!backtrace.is_empty()).then(|| backtrace.into());
        Self::Failed { error, backtrace, is_for_good: reported.buries }
    }
}

/// An error means that the command cannot be run, which is not the job's fault.
pub async fn run(setup: &Setup, job: Job, stop: CancellationToken) -> io::Result<Ending> {
    let (mut child, reports) = loop {
        match spawn(setup, &job) {
            Err(cause) if cause.kind() == io::ErrorKind::ArgumentListTooLong => {
                return Ok(Ending::failure("the checkpoint is too long for a variable"));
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
    let _watch = child.id().map(|group| setup.guard.watch(group));
    let pipes = child.stdin.take().zip(child.stdout.take().zip(child.stderr.take()));
    let (mut stdin, (stdout, stderr)) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    // A command need not read its payload, so this may fail.
    let feeder = tokio::spawn(async move { stdin.write_all(job.payload.get().as_bytes()).await });
    let (mut reported, is_late) = (Reported::default(), CancellationToken::new());
    let relaying = futures::future::join3(
        Output::new(tokio::io::stdout(), job.id).relay(stdout, &is_late),
        Output::new(tokio::io::stderr(), job.id).relay(stderr, &is_late),
        is_late.run_until_cancelled(reported.read(reports, &job.receipt, &setup.progress)),
    );
    let (ended, (_, stderr, _)) = {
        let mut relaying = std::pin::pin!(relaying);
        let ending = async {
            match stop.run_until_cancelled(child.wait()).await {
                Some(status) => status.map(Some),
                None => terminate(&mut child, setup.kill_after).await.map(|()| None),
            }
        };
        let mut ending = std::pin::pin!(ending);
        tokio::select! {
            relayed = &mut relaying => (ending.await, relayed),
            ended = &mut ending => match timeout(PIPE_DRAIN_TIMEOUT, &mut relaying).await {
                Ok(relayed) => (ended, relayed),
                Err(_) => {
                    is_late.cancel();
                    (ended, relaying.await)
                }
            },
        }
    };
    feeder.abort();
    let Some(status) = ended? else { return Ok(Ending::Stopped) };
    if !status.success() {
        // The error is the command's own words, which may quote the payload.
        tracing::warn!("job {} failed: {status}", job.id);
    }
    Ok(Ending::of(status, &stderr, reported))
}

/// Also gives the pipe of its reports.
fn spawn(Setup { argv, url, .. }: &Setup, job: &Job) -> io::Result<(Child, pipe::Receiver)> {
    let mut command = Command::new(&argv[0]);
    let (writer, reports) = pipe::pipe()?;
    let writer = FdMapping { parent_fd: writer.into_blocking_fd()?, child_fd: REPORT_FD };
    command.fd_mappings(vec![writer]).map_err(io::Error::other)?;
    command.env("JOBWIRE_URL", url).env("JOBWIRE_REPORT", format!("/dev/fd/{REPORT_FD}"));
    for (field, value) in [
        ("ID", Some(job.id.to_string())),
        ("RECEIPT", Some(job.receipt.clone())),
        ("QUEUE", Some(job.queue.clone())),
        ("TYPE", Some(job.r#type.clone())),
        ("PRIORITY", Some(job.priority.to_string())),
        ("ATTEMPTS", Some(job.attempts.to_string())),
        ("STAGE", Some(job.stage.to_string())),
        ("STRAND", job.strand.clone()),
        ("FLOW", job.flow.clone()),
        ("STEP", job.step.clone()),
        ("META", job.meta.as_ref().map(|json| json.get().into())),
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
    command.args(&argv[1..]).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok((command.spawn()?, reports))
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
