//! A server's process, which does not outlive its round.

use crate::folder::Folder;
use crate::servers::Server;
use crate::{Error, Result};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{io, thread};

const START_TIMEOUT: Duration = Duration::from_secs(10);
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Stops when it is dropped.
pub struct Process {
    server: Server,
    child: Child,
    port: u16,
    folder: Folder,
}

impl Process {
    /// Returns once the server answers and has an empty queue.
    pub fn start(server: Server, program: &Path, sync: bool) -> Result<Self> {
        let mut folder = Folder::create()?;
        if server == Server::Postgres {
            folder.init_postgres(&program.with_file_name("initdb"))?;
        }
        let (port, spare_port) = free_ports()?;
        let child = folder.spawn(program, &server.arguments(port, spare_port, sync))?;
        let mut process = Self { server, child, port, folder };
        process.await_ready().map_err(|error| process.with_log(error))?;
        Ok(process)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn with_log(&self, error: Error) -> Error {
        self.folder.with_log(error)
    }

    pub fn stop(mut self) -> Result<()> {
        self.terminate().map_err(|error| self.with_log(error))
    }

    fn await_ready(&mut self) -> Result<()> {
        let deadline = Instant::now() + START_TIMEOUT;
        while let Err(error) = self.server.protocol().create_queue(self.port) {
            if let Some(status) = self.child.try_wait()? {
                return Err(format!("the server ended as it started, with {status}").into());
            }
            if Instant::now() > deadline {
                return Err(format!("the server did not become ready: {error}").into());
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// Asks the server to stop, since one that is killed may leave its own children running.
    fn terminate(&mut self) -> Result<()> {
        // Until a child has been waited for, its id cannot pass to another process.
        if self.child.try_wait()?.is_some() {
            return Ok(());
        }
        let kill = format!("kill -s {} {}", self.server.stop_signal(), self.id());
        Command::new("sh").args(["-c", &kill]).status()?;
        let deadline = Instant::now() + STOP_TIMEOUT;
        while self.child.try_wait()?.is_none() {
            if Instant::now() > deadline {
                self.child.kill()?;
                self.child.wait()?;
                return Err(format!("the server did not stop within {STOP_TIMEOUT:?}").into());
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.terminate() {
            eprintln!("error: {error}");
        }
    }
}

/// Both are held until both are known, so that they differ.
fn free_ports() -> io::Result<(u16, u16)> {
    let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (first, second) = (listen()?, listen()?);
    Ok((first.local_addr()?.port(), second.local_addr()?.port()))
}
