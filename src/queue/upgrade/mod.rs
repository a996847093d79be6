//! Reads what earlier releases have stored, and rewrites it in today's format. No other module
//! knows an earlier format.
//!
//! A directory of format 1 is copied, and is not changed until the copy is whole:
//!
//! | Step | After a crash just before it ends |
//! |---|---|
//! | 1. `state/` and `wal/` are written beside `store/` and `log/`. | It is still of format 1, for either binary. The next upgrade starts again. |
//! | 2. `FORMAT` is replaced. | The same. |
//! | 3. The old files are deleted, `SYNCED` last. | The next start deletes the rest. |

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
use crate::queue::store::{self, Directory, Fault, Inspection, Options, Result};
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
            // What a failed copy has written is in the way of the old binary's own work.
            rewrite::all(&directory).inspect_err(|_| drop(directory.remove_store()))?;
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
    Ok(Inspection::of(old.keys, checked.err(), old.twin, directory))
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

/// The entries of a backup of any format, up to `End`. Stop at the first error.
pub fn unpack_backup(mut input: impl Read) -> Result<impl Iterator<Item = Result<Entry>>> {
    let decode: fn(&[u8]) -> Result<Entry> = match backup::read_version(&mut input)? {
        1 => postcard::decode,
        backup::VERSION => |bytes| Ok(format::decode(bytes)?),
        found => return Err(Fault::UnknownFormat { what: "the backup".into(), found }),
    };
    Ok(backup::unpack(input, decode))
}
