//! Reads the small files that say what a directory holds, and how far it can be trusted.

use super::{STORE, exists};
use crate::store::tree::TABLES;
use crate::store::{Fault, Result};
use std::fs::{self};
use std::path::Path;

pub const FORMAT_TEXT: &str = "jobwire data format 1\n";

pub const FORMAT: &str = "FORMAT";
/// The number of a commit that is known to be on disk, and its complement as a check. Without
/// it, a damaged page of the journal would look like its end.
pub const SYNCED: &str = "SYNCED";
/// Present while a restore fills the store.
pub const RESTORING: &str = "RESTORING";

/// Reads a file that has to be there.
fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(Fault::at_needed(path))
}

fn garbled(path: &Path) -> Fault {
    Fault::Damaged(format!("{} cannot be read", path.display()))
}

pub fn check_format(directory: &Path) -> Result<()> {
    let path = directory.join(FORMAT);
    match String::from_utf8(read(&path)?) {
        Ok(found) if found == FORMAT_TEXT => Ok(()),
        Ok(found)
            if found.strip_prefix("jobwire data format ").is_some_and(|rest| {
                rest.ends_with('\n') && rest.trim_end().parse::<u32>().is_ok()
            }) =>
        {
            Err(Fault::UnknownFormat {
                what: directory.display().to_string(),
                found: found.trim().into(),
            })
        }
        _ => Err(garbled(&path)),
    }
}

pub fn synced_commit(directory: &Path) -> Result<u64> {
    let path = directory.join(SYNCED);
    match read(&path)?.as_chunks() {
        (&[commit, check], []) if commit == check.map(|byte| !byte) => {
            Ok(u64::from_le_bytes(commit))
        }
        _ => Err(garbled(&path)),
    }
}

pub fn check_restored(directory: &Path) -> Result<()> {
    if exists(&directory.join(RESTORING))? {
        Err(Fault::HalfRestored(directory.to_owned()))
    } else {
        Ok(())
    }
}

/// Without this file, lsm-tree would start a new tree over the old.
pub fn check_store(directory: &Path) -> Result<()> {
    read(&directory.join(STORE).join(TABLES).join("current")).map(drop)
}
