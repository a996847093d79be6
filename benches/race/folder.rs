//! The folder in which a server runs, stores its jobs and writes its log.

use crate::{Error, Result};
use std::env;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, Stdio};

const LOG_LINES_SHOWN: usize = 20;
/// The user and group `nobody`.
const NOBODY: u32 = 65_534;

/// Removed when it is dropped.
pub struct Folder {
    path: PathBuf,
    /// The user that programs here run as, if not ours.
    owner: Option<u32>,
}

impl Folder {
    /// The default is not `/tmp`, which on many systems is in memory, where a sync costs nothing.
    pub fn create() -> Result<Self> {
        let parent = env::var_os("TMPDIR").unwrap_or_else(|| env!("CARGO_TARGET_TMPDIR").into());
        let parent = path::absolute(parent)?;
        let path = parent.join(format!("race-{}", std::process::id()));
        fs::create_dir_all(parent)
            .and_then(|()| fs::create_dir(&path))
            .map_err(|error| format!("cannot create {}: {error}", path.display()))?;
        Ok(Self { path, owner: None })
    }

    pub fn init_postgres(&mut self, initdb: &Path) -> Result<()> {
        let mut failure = String::from("initdb failed");
        // PostgreSQL refuses to run as root.
        if self.path.metadata()?.uid() == 0 {
            chown(&self.path, Some(NOBODY), Some(NOBODY))?;
            self.owner = Some(NOBODY);
            failure += ". It runs as `nobody`: set TMPDIR if that user cannot reach the folder";
        }
        let arguments = ["--no-sync", "--username", "postgres", "data"].map(String::from);
        let mut initdb =
            self.spawn(initdb, &arguments).map_err(|error| format!("{failure}\n{error}"))?;
        if initdb.wait()?.success() { Ok(()) } else { Err(self.with_log(failure.into())) }
    }

    pub fn spawn(&self, program: &Path, arguments: &[String]) -> Result<Child> {
        let log = File::create(self.path.join("log"))?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.path);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        if let Some(owner) = self.owner {
            command.uid(owner).gid(owner);
        }
        // jobwire races on its defaults, whatever the shell has set for another server.
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"JOBWIRE_") {
                command.env_remove(name);
            }
        }
        command.spawn().map_err(|error| format!("cannot run {}: {error}", program.display()).into())
    }

    /// Adds the end of the log to `error`.
    pub fn with_log(&self, error: Error) -> Error {
        let log = fs::read(self.path.join("log")).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        if lines.is_empty() {
            return error;
        }
        let last = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        format!("{error}\nThe server's log ends:\n{last}").into()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.path) {
            eprintln!("error: cannot remove {}: {error}", self.path.display());
        }
    }
}
