//! Finds each server's program before the first round, or says how to get it.

use crate::Result;
use crate::servers::Server;
use std::path::{self, Path, PathBuf};
use std::{env, fs};

/// The absolute path of each server's program, in order. The error lists all that are missing.
pub fn find_all(servers: &[Server]) -> Result<Vec<PathBuf>> {
    let (mut programs, mut missing) = (Vec::new(), String::new());
    for &server in servers {
        let wanted = wanted(server);
        match locate(&wanted) {
            Some(program) => programs.push(path::absolute(program)?),
            None => {
                let (wanted, remedy) = (wanted.display(), remedy(server));
                missing += &format!("  {server}: cannot find {wanted}. {remedy}.\n");
            }
        }
    }
    if missing.is_empty() {
        return Ok(programs);
    }
    let example = "cargo bench --bench race -- jobwire beanstalkd";
    Err(format!("a program is missing\n{missing}Or name fewer servers, as in `{example}`.").into())
}

/// A path, or a bare name to look for in PATH.
fn wanted(server: Server) -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let variable_or = |name, default: &str| variable(name).unwrap_or_else(|| default.into());
    match server {
        Server::Jobwire | Server::JobwireBeanstalkd => {
            variable_or("JOBWIRE_BIN", env!("CARGO_BIN_EXE_jobwire"))
        }
        Server::Before => variable_or("BEFORE_BIN", "jobwire-before"),
        Server::Redis => "redis-server".into(),
        Server::Valkey => variable_or("VALKEY_BIN", "valkey-server"),
        Server::Beanstalkd => "beanstalkd".into(),
        Server::BeanstalkdRs => variable_or("BEANSTALKD_RS_BIN", "beanstalkd-rs"),
        Server::Postgres => {
            let folder = variable("POSTGRES_BIN_DIR").or_else(newest_debian_postgres);
            folder.unwrap_or_default().join("postgres")
        }
    }
}

fn remedy(server: Server) -> &'static str {
    match server {
        Server::Jobwire | Server::JobwireBeanstalkd => "Unset JOBWIRE_BIN to race this build",
        Server::Before => "Set BEFORE_BIN to the build of jobwire to compare with",
        Server::Redis => "Run `apt install redis-server`",
        Server::Valkey => "Install valkey-server with apt or from conda-forge, or set VALKEY_BIN",
        Server::Beanstalkd => "Run `apt install beanstalkd`",
        Server::BeanstalkdRs => {
            "Run `cargo install bstkd --locked --ignore-rust-version`, and set BEANSTALKD_RS_BIN"
        }
        Server::Postgres => "Run `apt install postgresql`, or set POSTGRES_BIN_DIR",
    }
}

fn locate(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return program.is_file().then(|| program.to_owned());
    }
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Debian keeps PostgreSQL's server out of PATH, in a folder for each major version.
fn newest_debian_postgres() -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").ok()?.flatten().filter_map(|entry| {
        let version: u32 = entry.file_name().to_str()?.parse().ok()?;
        let folder = entry.path().join("bin");
        folder.join("postgres").is_file().then_some((version, folder))
    });
    versions.max().map(|(_, folder)| folder)
}
