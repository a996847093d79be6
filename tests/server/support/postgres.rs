//! A real PostgreSQL on loopback, with a data directory of its own.

use super::{Client, signal};
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

const MISSING: &str = "the tests need PostgreSQL's server: install it (apt install postgresql), \
                       or set POSTGRES_BIN_DIR to the directory that holds initdb";

pub struct Postgres {
    process: Child,
    pub port: u16,
    _directory: TempDir,
}

/// Empty if the programs are to be found on the PATH.
fn bin_dir() -> PathBuf {
    if let Some(directory) = std::env::var_os("POSTGRES_BIN_DIR") {
        return directory.into();
    }
    let installed = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let servers = installed.filter_map(|entry| {
        let version: u32 = entry.file_name().to_str()?.parse().ok()?;
        let directory = entry.path().join("bin");
        directory.join("initdb").exists().then_some((version, directory))
    });
    servers.max().map(|(_, directory)| directory).unwrap_or_default()
}

fn id_of_nobody(flag: &str) -> u32 {
    let output = Command::new("id").args([flag, "nobody"]).output().unwrap();
    String::from_utf8_lossy(&output.stdout).trim().parse().expect("there is no user nobody")
}

/// One of PostgreSQL's programs, run as the owner of `directory`.
fn program(name: &str, directory: &Path) -> Command {
    let owner = directory.metadata().unwrap();
    let mut command = Command::new(bin_dir().join(name));
    command.uid(owner.uid()).gid(owner.gid()).current_dir(directory).arg("-D").arg(directory);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
}

/// Gives the log if the server does not come up.
fn launch(directory: &Path, settings: &[&str]) -> Result<(Child, u16), String> {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = program("postgres", directory);
    command.args(["-h", "127.0.0.1", "-p", &port.to_string()]);
    let fixed = ["unix_socket_directories=", "timezone=UTC", "lc_messages=C", "fsync=off"];
    for setting in fixed.iter().chain(settings) {
        command.arg("-c").arg(setting);
    }
    let mut process = command.stderr(Stdio::piped()).spawn().expect(MISSING);
    let mut log = BufReader::new(process.stderr.take().unwrap());
    let mut printed = String::new();
    while !printed.contains("ready to accept connections") {
        if log.read_line(&mut printed).unwrap() == 0 {
            process.wait().unwrap();
            return Err(printed);
        }
    }
    std::thread::spawn(move || std::io::copy(&mut log, &mut std::io::sink()));
    Ok((process, port))
}

impl Postgres {
    /// Each setting is `name=value`.
    pub fn start_with(settings: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        let path = directory.path();
        // PostgreSQL refuses to run as root.
        if path.metadata().unwrap().uid() == 0 {
            chown(path, Some(id_of_nobody("-u")), Some(id_of_nobody("-g"))).unwrap();
        }
        let created = program("initdb", path)
            .args(["-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync"])
            .output()
            .expect(MISSING);
        assert!(created.status.success(), "initdb: {}", String::from_utf8_lossy(&created.stderr));
        // Another process can take the free port first.
        let (process, port) = launch(path, settings)
            .or_else(|_| launch(path, settings))
            .or_else(|_| launch(path, settings))
            .unwrap_or_else(|log| panic!("PostgreSQL did not start:\n{log}"));
        Self { process, port, _directory: directory }
    }

    pub async fn connect(&self) -> Client {
        Client::connect(&format!("postgres://test@127.0.0.1:{}/postgres", self.port)).await
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Unlike KILL, this also ends its children and frees its shared memory.
        signal(&self.process, "QUIT");
        let _ = self.process.wait();
    }
}
