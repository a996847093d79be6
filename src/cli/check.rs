//! `jobwire check`: reads all of a stopped server's data, and can save what is readable as a
//! backup.

use super::backup::Output;
use super::counter::JobCounter;
use crate::queue::offline::{self, AsOwner, Fault};
use anyhow::{Context, Result, bail, ensure};
use std::path::PathBuf;

const MAX_SHOWN_FAULTS: u64 = 20;

#[derive(clap::Args)]
#[command(after_help = "\
It changes nothing, and exits with 0 only if the data is whole.

Example:
  jobwire check --data-dir /var/lib/jobwire --salvage rest.backup")]
pub struct Options {
    /// Where the jobs are stored. Its server must be stopped
    #[arg(long, env = "JOBWIRE_DATA_DIR", value_name = "DIR", default_value = "./jobwire-data")]
    data_dir: PathBuf,

    /// Also save all that can be read as a backup, for `jobwire restore`
    #[arg(long, value_name = "FILE")]
    salvage: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    // The salvage is the caller's own file, so it is made and finished with the caller's rights.
    let mut output = options.salvage.as_deref().map(Output::create).transpose()?;
    let as_owner = AsOwner::of(&options.data_dir)?;
    let inspection = match offline::inspect(&options.data_dir) {
        Err(fault @ Fault::Damaged(_)) => {
            bail!("{fault}; the store cannot be opened, so nothing can be salvaged")
        }
        opened => opened?,
    };
    let counter = JobCounter::new()?;
    let mut faults = 0;
    inspection.walk(|entry| match entry {
        Ok(entry) => {
            counter.note(&entry);
            match &mut output {
                Some(output) => output.add(&entry),
                None => Ok(()),
            }
        }
        Err(fault @ (Fault::Damaged(_) | Fault::TooNew(_))) => {
            faults += 1;
            if faults <= MAX_SHOWN_FAULTS {
                counter.warn(fault);
            }
            Ok(())
        }
        Err(fault) => Err(fault).context("the check could not go on"),
    })?;
    let jobs = counter.finish();
    let marker = inspection.directory.damage_marker()?;
    let has_unapplied_commit = inspection.has_unapplied_commit();
    // The store is closed with its owner's rights, and only then do the caller's come back.
    drop(inspection);
    drop(as_owner);
    if let Some(output) = output {
        output.finish()?;
        eprintln!("saved {jobs}");
        ensure!(
            !has_unapplied_commit,
            "the server stopped while it applied a large transaction, so only part of that is saved; \
             if the server can start, let it finish, and salvage again"
        );
    }
    ensure!(faults == 0, "the data is damaged: {jobs} can be read, and faults found: {faults}");
    eprintln!("the data is whole, with {jobs}");
    if let Some(marker) = marker {
        eprintln!("a server will start here once you delete {}", marker.display());
    }
    Ok(())
}
