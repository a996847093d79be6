//! `jobwire restore`: loads a backup into an empty data directory.

use super::counter::JobCounter;
use crate::queue::offline;
use anyhow::{Context, Result};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  jobwire restore --data-dir /var/lib/jobwire monday.backup")]
pub struct Options {
    /// The backup, or - for stdin
    file: PathBuf,

    /// Where the jobs are to be stored. It must be empty, or not exist
    #[arg(long, env = "JOBWIRE_DATA_DIR", value_name = "DIR", default_value = "./jobwire-data")]
    data_dir: PathBuf,
}

pub fn run(Options { file, data_dir }: &Options) -> Result<()> {
    let input: Box<dyn Read> = if file == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?)
    };
    let counter = JobCounter::new()?;
    let entries = offline::unpack_backup(BufReader::with_capacity(1 << 20, input))?;
    offline::restore(data_dir, entries.map(|entry| entry.inspect(|entry| counter.note(entry))))?;
    eprintln!("restored {}", counter.finish());
    if nix::unistd::geteuid().is_root() {
        eprintln!("the directory is root's; if the server runs as another user, `chown -R` it");
    }
    Ok(())
}
