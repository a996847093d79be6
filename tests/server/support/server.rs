//! A server process with a data directory of its own.

use super::{Client, Raw};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use tempfile::TempDir;

pub struct Server {
    process: Child,
    pub port: u16,
    directory: TempDir,
    flags: Vec<String>,
}

/// The binary, untouched by the developer's own `JOBWIRE_*` variables.
pub fn jobwire() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_jobwire"));
    command.env_clear();
    command
}

pub fn signal(process: &Child, name: &str) {
    let status = Command::new("sh")
        .args(["-c", "kill -s \"$0\" \"$1\"", name, &process.id().to_string()])
        .status();
    assert!(status.unwrap().success());
}

fn launch(directory: &Path, flags: &[String]) -> (Child, u16) {
    let mut command = jobwire();
    command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(directory).args(flags);
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
    let port = log
        .by_ref()
        .inspect(|line| eprintln!("{line}"))
        .find_map(|line| line.split_once(" -p ")?.1.parse().ok());
    std::thread::spawn(move || log.for_each(|line| eprintln!("{line}")));
    (process, port.expect("the server did not start"))
}

impl Server {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(flags: &[&str]) -> Self {
        let (directory, flags) =
            (TempDir::new().unwrap(), flags.iter().map(|&flag| flag.into()).collect::<Vec<_>>());
        let (process, port) = launch(directory.path(), &flags);
        Self { process, port, directory, flags }
    }

    pub fn data_dir(&self) -> &Path {
        self.directory.path()
    }

    pub fn url(&self) -> String {
        format!("postgres://test@127.0.0.1:{}/any", self.port)
    }

    pub async fn connect(&self) -> Client {
        Client::connect(&self.url()).await
    }

    pub async fn raw(&self) -> Raw {
        Raw::log_in(self.port).await
    }

    pub fn stop(&mut self, signal_name: &str) -> ExitStatus {
        signal(&self.process, signal_name);
        self.process.wait().unwrap()
    }

    pub fn start_again(&mut self) {
        (self.process, self.port) = launch(self.directory.path(), &self.flags);
    }

    pub fn crash_and_restart(&mut self) {
        self.stop("KILL");
        self.start_again();
    }

    /// What psql prints for a script, errors included.
    pub fn psql(&self, flags: &[&str], script: &str) -> String {
        let (mut output, writer) = std::io::pipe().unwrap();
        let mut psql = Command::new("psql")
            .args(["-X", &self.url()])
            .args(flags)
            .env("LC_ALL", "C.UTF-8")
            .stdin(Stdio::piped())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .expect("the tests need psql on the PATH");
        psql.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
        let printed = std::io::read_to_string(&mut output).unwrap();
        psql.wait().unwrap();
        printed
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
