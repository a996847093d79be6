//! A single server's commits, as entries of the log.
//!
//! An entry is a flag, and up to 1 MiB of a commit's edits. The flag marks the last entry of its
//! commit, and the commit has happened if and only if that entry is in the log.

use super::{Edits, Layers};
use crate::queue::store::log::{Log, Scanned};
use crate::queue::store::{Directory, Fault, Result};
use std::sync::Arc;

const MORE_FOLLOWS: u8 = 0;
const COMMITS: u8 = 1;
/// Small in tests, so that they cut commits up.
const PIECE_BYTES: usize = if cfg!(test) { 4 << 10 } else { 1 << 20 };

/// Where the next entry goes.
pub fn next_entry(log: &Log) -> u64 {
    log.span().map_or(0, |(_, next)| next)
}

/// Adds one commit, and does not sync it.
pub fn append(log: &mut Log, edits: &Edits, is_to_be_synced: bool) -> Result<()> {
    let mut pieces = edits.bytes().chunks(PIECE_BYTES).peekable();
    while let Some(piece) = pieces.next() {
        let is_last = pieces.peek().is_none();
        let flag = if is_last { COMMITS } else { MORE_FOLLOWS };
        log.append(next_entry(log), &[&[flag], piece], is_to_be_synced && is_last)?;
    }
    Ok(())
}

/// A log whose commits have been applied, and that has not been changed.
pub struct Replayed {
    scanned: Scanned,
    /// The first entry that is not in the shards.
    from: u64,
    /// The entry after the last whole commit.
    end: u64,
}

/// Applies each whole commit from the entry `from` on. After a fault, those before it stay applied.
pub fn replay(directory: &Directory, from: u64, layers: &mut Layers) -> Result<Replayed> {
    let missing = || Fault::Damaged(format!("entry {from} of the log is missing"));
    let mut pieces = Vec::new();
    let mut next = from;
    let mut end = from;
    let scanned = Scanned::of(directory, |number, entry| {
        if number < from {
            return Ok(());
        }
        if number != next {
            return Err(missing());
        }
        next += 1;
        match entry {
            [MORE_FOLLOWS, piece @ ..] => pieces.extend_from_slice(piece),
            [COMMITS, piece @ ..] => {
                pieces.extend_from_slice(piece);
                layers.apply(&pieces)?;
                pieces.clear();
                end = next;
            }
            _ => return Err(Fault::Damaged(format!("entry {number} of the log is no commit"))),
        }
        Ok(())
    })?;
    let (first, next) = scanned.span().unwrap_or_default();
    if !(first..=next).contains(&from) {
        return Err(missing());
    }
    Ok(Replayed { scanned, from, end })
}

impl Replayed {
    /// Drops the pieces of an unfinished commit, and the entries that the checkpoint has.
    pub fn resume(self, directory: &Arc<Directory>) -> Result<Log> {
        let mut log = Log::resume(directory, self.scanned)?;
        if self.end < next_entry(&log) {
            log.truncate(self.end)?;
        }
        log.purge(self.from)?;
        Ok(log)
    }
}
