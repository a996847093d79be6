//! Reads what earlier releases have stored, and rewrites it in today's format. No other module
//! knows an earlier format.
//!
//! Format 1 keeps its keys in `store/`, as one LSM tree (`tables`) and a `journal` of the commits
//! that it lacks. A node also has Raft's log in `log/` (`node`). Its `records` are in `postcard`.
//!
//! **Invariant:** `FORMAT` names a format whose files are whole. The directory is copied, and the
//! old files are only read until it names the new one.
//!
//! | Step | A crash in it or after it leaves | The next start |
//! |---|---|---|
//! | 1. Write `state/` and `wal/` beside the old folders, check the census, and sync. | Format 1, which either binary can open, and some or all of a copy. | Removes the copy, and begins again. |
//! | 2. Replace `FORMAT`, atomically. | That, or format 2 with the old files beside it. | Begins again, or goes on to step 3. |
//! | 3. Delete `store/` and `log/`, and then `SYNCED`. | Format 2, with `SYNCED` if any old file is left. | Deletes the rest. |
//!
//! A backup needs no such steps. Its entries are converted as they are read.

mod journal;
mod node;
mod postcard;
mod records;
mod rewrite;
mod tables;
#[cfg(test)]
mod tests;

use crate::queue::format;
use crate::queue::store::backup::{self, Entry};
use crate::queue::store::files::{exists, remove_tree, sync_folder};
use crate::queue::store::{self, Directory, Fault, Inspection, Options, Provenance, Result};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use tables::OldStore;

/// The names in a directory of format 1. Only a node's has a log.
const STORE: &str = "store";
const LOG: &str = "log";
const SYNCED: &str = "SYNCED";

fn lock(path: &Path) -> Result<Arc<Directory>> {
    Directory::open_existing(path, Options::TOOL.reserve_bytes).map(Arc::new)
}

/// Whether a server or a restore has got as far as to make a store in a directory of format 1.
fn has_store(directory: &Directory) -> Result<bool> {
    Ok(exists(&directory.path.join(STORE))? || journal::synced_commit(&directory.path)? > 0)
}

/// Brings a data directory to today's format, if there is one at `path`.
pub fn directory(path: &Path) -> Result<()> {
    if !store::exists_at(path)? {
        return Ok(());
    }
    let directory = lock(path)?;
    if directory.format()? == 1 {
        directory.check_servable()?;
        if exists(&directory.state())? && !exists(&path.join(STORE))? {
            let cause = "FORMAT says 1, but the only store is of format 2; put the 2 back";
            return Err(Fault::Store(cause.into()));
        }
        if has_store(&directory)? {
            directory.remove_store()?;
            if let Err(fault) = rewrite::all(&directory) {
                // What a failed copy has written is in the way of the old binary's own work.
                let _ = directory.remove_store();
                return Err(fault);
            }
        }
        directory.record_format()?;
    }
    directory.check_format()?;
    remove_old_files(path)
}

/// `SYNCED` vouches that the folders are format 1's, and not something of the user's.
fn remove_old_files(path: &Path) -> Result<()> {
    if !exists(&path.join(SYNCED))? {
        return Ok(());
    }
    let remove = || {
        remove_tree(&path.join(STORE))?;
        remove_tree(&path.join(LOG))?;
        sync_folder(path)?;
        std::fs::remove_file(path.join(SYNCED))?;
        sync_folder(path)
    };
    remove().map_err(Fault::at(path))
}

/// Opens a stopped server's data, of any format, without changing it.
pub fn inspect(path: &Path) -> Result<Inspection> {
    let directory = lock(path)?;
    directory.check_restored()?;
    let is_format_1 = match directory.format() {
        Ok(format) => format == 1,
        Err(_) => exists(&path.join(STORE))? && !exists(&directory.state())?,
    };
    if !is_format_1 {
        return Inspection::open(directory);
    }
    let mut old = OldStore::open(&directory)?;
    let checked = old.replay(path).and_then(|()| node::check(path)).and(directory.format());
    Ok(Inspection::of(
        old.keys,
        checked.err(),
        Provenance::EarlierFormat,
        old.linked_copy,
        directory,
    ))
}

/// Clears what an earlier release's restore has left unfinished, so that it can be run again.
pub fn before_restore(path: &Path) -> Result<()> {
    if !store::exists_at(path)? {
        return Ok(());
    }
    let directory = lock(path)?;
    if directory.format()? != 1 {
        return Ok(());
    }
    if !directory.is_half_restored()? && has_store(&directory)? {
        return Err(Fault::Occupied(path.to_owned()));
    }
    directory.record_format()?;
    remove_old_files(path)
}

/// The entries of a backup of any format, up to `End`. The caller must stop at the first error.
pub fn unpack_backup(mut input: impl Read) -> Result<impl Iterator<Item = Result<Entry>>> {
    let decode: fn(&[u8]) -> Result<Entry> = match backup::read_version(&mut input)? {
        1 => postcard::decode,
        backup::VERSION => |bytes| Ok(format::decode(bytes)?),
        found => return Err(Fault::UnknownFormat { what: "the backup".into(), found }),
    };
    Ok(backup::unpack(input, decode))
}
