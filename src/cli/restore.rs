//! `jobwire restore`.

use super::progress::Progress;
use crate::runtime;
use crate::store::{self, AsOwner};
use crate::upgrade;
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
    let progress = Progress::new()?;
    let entries = upgrade::unpack_backup(BufReader::with_capacity(1 << 20, input))?;
    let _as_owner = AsOwner::of(data_dir)?;
    upgrade::before_restore(data_dir)?;
    store::restore(
        data_dir,
        runtime::now(),
        entries.map(|entry| entry.inspect(|entry| progress.note(entry))),
    )?;
    eprintln!("restored {}", progress.finish());
    if nix::unistd::geteuid().is_root() {
        eprintln!("the directory is root's; if the server runs as another user, `chown -R` it");
    }
    Ok(())
}
