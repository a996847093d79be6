//! A server process with a data directory of its own.

use super::{Beanstalk, Client, Raw};
use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use tempfile::TempDir;

pub struct Server {
    process: Child,
    pub port: u16,
    directory: PathBuf,
    own_directory: Option<TempDir>,
    flags: Vec<String>,
    log: Log,
    logger: Option<JoinHandle<()>>,
}

type Log = Arc<Mutex<String>>;

/// The binary, untouched by the developer's own `JOBWIRE_*` variables. `IO_THREADS` is passed on
/// as `--io-threads`, so that any machine can run the tests either way.
pub fn jobwire() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_jobwire"));
    command.env_clear();
    command.envs(std::env::var_os("IO_THREADS").map(|count| ("JOBWIRE_IO_THREADS", count)));
    command
}

pub fn signal(process: &Child, name: &str) {
    let status = Command::new("sh")
        .args(["-c", "kill -s \"$0\" \"$1\"", name, &process.id().to_string()])
        .status();
    assert!(status.unwrap().success());
}

/// The port is `None` if it has stopped instead.
fn launch(
    mut command: Command,
    directory: &Path,
    flags: &[String],
    log: &Log,
) -> (Child, Option<u16>, JoinHandle<()>) {
    command
        .env("JOBWIRE_LISTEN", "127.0.0.1:0")
        .args(["serve", "--data-dir"])
        .arg(directory)
        .args(flags);
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
    let log = log.clone();
    let lines = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut lines = lines.inspect(move |line| {
        eprintln!("{line}");
        log.lock().unwrap().extend([line, "\n"]);
    });
    let port = lines.find_map(|line| line.split_once(" -p ")?.1.parse().ok());
    (process, port, std::thread::spawn(move || lines.for_each(drop)))
}

impl Server {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(flags: &[&str]) -> Self {
        Self::start_from(jobwire(), flags)
    }

    /// With the admin `jobwire`, whose password is `secret`.
    pub fn start_with_admin(flags: &[&str]) -> Self {
        let mut command = jobwire();
        command.env("JOBWIRE_PASSWORD", "secret");
        Self::start_from(command, flags)
    }

    pub fn start_from(command: Command, flags: &[&str]) -> Self {
        let own = TempDir::new().unwrap();
        let mut server =
            Self::start_in(own.path(), command, flags).expect("the server did not start");
        server.own_directory = Some(own);
        server
    }

    /// The error is the log of a server that has stopped instead.
    pub fn start_in(directory: &Path, command: Command, flags: &[&str]) -> Result<Self, String> {
        let (flags, log): (Vec<_>, _) =
            (flags.iter().map(|&flag| flag.into()).collect(), Log::default());
        let (process, port, logger) = launch(command, directory, &flags, &log);
        let (directory, logger) = (directory.to_owned(), Some(logger));
        let mut server = Self {
            process,
            port: port.unwrap_or(0),
            directory,
            own_directory: None,
            flags,
            log,
            logger,
        };
        if port.is_some() { Ok(server) } else { Err(server.failure()) }
    }

    /// Waits for the server to stop by itself with an error, and gives its log.
    pub fn failure(&mut self) -> String {
        let started = std::time::Instant::now();
        while self.process.try_wait().unwrap().is_none() {
            assert!(started.elapsed() < super::PATIENCE, "the server went on");
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        self.logger.take().map(JoinHandle::join);
        assert_eq!(self.process.wait().unwrap().code(), Some(1), "{}", self.log());
        self.log()
    }

    #[allow(dead_code, reason = "the cluster's tests use it")]
    pub fn exit_code(&mut self) -> Option<i32> {
        self.process.try_wait().unwrap()?.code()
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub async fn logs(&self, text: &str) {
        super::soon(async {
            while !self.log().contains(text) {
                tokio::time::sleep(std::time::Duration::from_millis(5)).await;
            }
        })
        .await;
    }

    /// `field` is `VmRSS` for now, or `VmHWM` for the peak.
    pub fn memory_bytes(&self, field: &str) -> usize {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() << 10
    }

    /// The least of a few seconds, in which flushes end and the allocator gives memory back.
    #[allow(dead_code, reason = "the benchmarks use it")]
    pub fn settled_memory_bytes(&self) -> usize {
        let sample = |_| {
            std::thread::sleep(std::time::Duration::from_millis(500));
            self.memory_bytes("VmRSS")
        };
        (0..8).map(sample).min().unwrap()
    }

    /// The processor time that it has used, in the kernel's ticks.
    pub fn user_ticks(&self) -> u64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.process.id())).unwrap();
        stat.split(' ').nth(13).unwrap().parse().unwrap()
    }

    pub fn signal(&self, name: &str) {
        signal(&self.process, name);
    }

    pub fn url_as(&self, user: &str, password: &str) -> String {
        self.url_in("jobs", user, password)
    }

    pub fn url_in(&self, database: &str, user: &str, password: &str) -> String {
        format!("postgres://{user}:{password}@127.0.0.1:{}/{database}", self.port)
    }

    /// On a server that has no users.
    pub async fn connect_to(&self, database: &str) -> Client {
        Client::connect(&self.url_in(database, "test", "")).await
    }

    pub async fn connect_as(&self, user: &str, password: &str) -> Client {
        Client::connect(&self.url_as(user, password)).await
    }

    pub fn data_dir(&self) -> &Path {
        &self.directory
    }

    pub fn url(&self) -> String {
        format!("postgres://test@127.0.0.1:{}/jobs", self.port)
    }

    pub async fn connect(&self) -> Client {
        Client::connect(&self.url()).await
    }

    /// Of a server that was started with `--beanstalkd-listen`.
    pub fn beanstalkd_address(&self) -> SocketAddr {
        let log = self.log();
        let line = log.lines().rfind(|line| line.contains("beanstalkd clients reach")).unwrap();
        line.rsplit(' ').next().unwrap().parse().unwrap()
    }

    pub async fn beanstalk(&self) -> Beanstalk {
        Beanstalk::try_connect(self.beanstalkd_address()).await.unwrap()
    }

    pub async fn raw(&self) -> Raw {
        Raw::log_in(self.port).await
    }

    pub fn stop(&mut self, signal_name: &str) -> ExitStatus {
        if self.process.try_wait().unwrap().is_none() {
            self.signal(signal_name);
        }
        self.process.wait().unwrap()
    }

    pub fn start_again(&mut self) {
        let (process, port, logger) = launch(jobwire(), &self.directory, &self.flags, &self.log);
        (self.process, self.port, self.logger) =
            (process, port.expect("the server did not start"), Some(logger));
    }

    pub fn crash_and_restart(&mut self) {
        self.stop("KILL");
        self.start_again();
    }

    /// What psql prints for a script, errors included.
    pub fn psql(&self, flags: &[&str], script: &str) -> String {
        psql(&self.url(), flags, script)
    }
}

pub fn psql(url: &str, flags: &[&str], script: &str) -> String {
    let (mut output, writer) = std::io::pipe().unwrap();
    // Without a terminal of its own, psql reads a new password from the script.
    let mut psql = Command::new("setsid")
        .args(["--wait", "psql", "-X", "-w", url])
        .args(flags)
        .env("LC_ALL", "C.UTF-8")
        .stdin(Stdio::piped())
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .expect("the tests need setsid and psql on the PATH");
    // It may have been refused, and have gone already.
    let _ = psql.stdin.take().unwrap().write_all(script.as_bytes());
    let printed = std::io::read_to_string(&mut output).unwrap();
    psql.wait().unwrap();
    printed
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
