//! The file that says how far the log is known to be on disk. Without it, a damaged page would
//! look like the torn end that a crash leaves.
//!
//! It is not synced as it rises. After a power cut it may lag, which only makes it check less.

use crate::queue::store::{Fault, Result};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

const NAME: &str = "SYNCED";

/// The open file. It holds the number and its complement, so that damage to it shows.
pub struct SyncMark {
    file: File,
    /// Every entry before this one is on disk.
    next: u64,
    /// How often the mark has been lowered. A sync that began before a truncation says nothing of
    /// the entries that were written after it.
    pub truncations: u64,
}

impl SyncMark {
    pub fn create(folder: &Path) -> io::Result<()> {
        let mut mark = Self { file: File::create_new(folder.join(NAME))?, next: 0, truncations: 0 };
        mark.lower(0)
    }

    pub fn read(folder: &Path) -> Result<u64> {
        let path = folder.join(NAME);
        match fs::read(&path).map_err(Fault::at_needed(&path))?.as_chunks() {
            (&[next, check], []) if next == check.map(|byte| !byte) => Ok(u64::from_le_bytes(next)),
            _ => Err(Fault::garbled(&path)),
        }
    }

    pub fn open(folder: &Path, next: u64) -> io::Result<Self> {
        Ok(Self {
            file: File::options().write(true).open(folder.join(NAME))?,
            next,
            truncations: 0,
        })
    }

    pub fn raise(&mut self, next: u64) -> io::Result<()> {
        self.write(self.next.max(next))
    }

    /// To be called before the entries from `next` on are removed.
    pub fn lower(&mut self, next: u64) -> io::Result<()> {
        self.truncations += 1;
        self.write(self.next.min(next))?;
        self.sync()
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_all()
    }

    fn write(&mut self, next: u64) -> io::Result<()> {
        self.next = next;
        self.file.write_all_at([next.to_le_bytes(), (!next).to_le_bytes()].as_flattened(), 0)
    }
}
