//! The commits that are in no table yet. Each start and each flush begins a file, named by the
//! number of its first commit, so nothing is ever cut off or written over.
//!
//! A commit is the length of its edits, their checksum, and the edits. The checksum is seeded with
//! the commit's number, so none can be lost, repeated or moved unnoticed.

use super::Edits;
use crate::store::{Fault, Result};
use std::fs::{self, File};
use std::io::{self, BufReader, IoSlice, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const HEAD_BYTES: usize = 16;
/// A sync is quicker if it need not grow the file, so zeros are written ahead of small commits.
static ZEROS: [u8; 256 << 10] = [0; _];
const MAX_SMALL_BYTES: usize = 32 << 10;

/// The file that is being written.
pub struct Journal {
    pub path: PathBuf,
    file: File,
    /// Linux reports a failed write once to each opening, so another thread must sync its own.
    pub follower: Arc<File>,
    pub next_commit: u64,
    pub written_bytes: u64,
    zeroed_bytes: u64,
}

impl Journal {
    /// All earlier commits must be synced.
    pub fn begin(folder: &Path, next_commit: u64) -> Result<Self> {
        let path = folder.join(format!("{next_commit:020}"));
        let open = || {
            // It has no whole commit, but may be linked as evidence.
            if path.try_exists()? {
                fs::remove_file(&path)?;
            }
            let file = File::create_new(&path)?;
            File::open(folder)?.sync_all()?;
            Ok((file, Arc::new(File::open(&path)?)))
        };
        let (file, follower) = open().map_err(Fault::at(&path))?;
        Ok(Self { path, file, follower, next_commit, written_bytes: 0, zeroed_bytes: 0 })
    }

    pub fn append(&mut self, edits: &Edits, is_to_be_synced: bool) -> Result<()> {
        self.write(&edits.0, is_to_be_synced).map_err(|cause| Fault::at(&self.path)(cause))?;
        self.next_commit += 1;
        Ok(())
    }

    fn write(&mut self, edits: &[u8], is_to_be_synced: bool) -> io::Result<()> {
        let checksum = xxh3_64_with_seed(edits, self.next_commit);
        let head = [(edits.len() as u64).to_le_bytes(), checksum.to_le_bytes()];
        let mut parts = &mut [IoSlice::new(head.as_flattened()), IoSlice::new(edits)][..];
        while !parts.is_empty() {
            match self.file.write_vectored(parts)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => IoSlice::advance_slices(&mut parts, count),
            }
        }
        self.written_bytes += (HEAD_BYTES + edits.len()) as u64;
        if is_to_be_synced
            && edits.len() <= MAX_SMALL_BYTES
            && self.written_bytes > self.zeroed_bytes
        {
            self.file.write_all_at(&ZEROS, self.written_bytes)?;
            self.zeroed_bytes = self.written_bytes + ZEROS.len() as u64;
        }
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(|cause| Fault::at(&self.path)(cause))
    }
}

/// In order, each with its first commit.
pub fn files(folder: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).map_err(Fault::at_needed(folder))? {
        let entry = entry.map_err(Fault::at(folder))?;
        let first = entry.file_name().to_str().and_then(|name| name.parse().ok());
        files.extend(first.map(|first| (first, entry.path())));
    }
    files.sort();
    Ok(files)
}

/// Shows `apply` each whole commit after `last`, which is a flush's, and gives the new last.
pub fn replay(
    folder: &Path,
    mut last: u64,
    mut apply: impl FnMut(&Edits) -> Result<()>,
) -> Result<u64> {
    let mut files = files(folder)?;
    files.retain(|&(first, _)| first > last);
    let mut edits = Edits::default();
    for (first, path) in files {
        if first != last + 1 {
            return Err(Fault::Damaged(format!("the commits just after {last} are missing")));
        }
        let mut input = BufReader::new(File::open(&path).map_err(Fault::at(&path))?);
        while read_commit(&mut input, last + 1, &mut edits.0).map_err(Fault::at(&path))? {
            apply(&edits)?;
            last += 1;
        }
    }
    Ok(last)
}

/// A crash can leave any part of the commits that were not synced, so a bad one is just the end.
fn read_commit(input: &mut impl Read, commit: u64, edits: &mut Vec<u8>) -> io::Result<bool> {
    let mut head = [[0; 8]; 2];
    match input.read_exact(head.as_flattened_mut()) {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
        read => read?,
    }
    let [length, checksum] = head.map(u64::from_le_bytes);
    edits.clear();
    input.take(length).read_to_end(edits)?;
    Ok(edits.len() as u64 == length && xxh3_64_with_seed(edits, commit) == checksum)
}

/// What a killed process wrote may not be on disk yet.
pub fn sync_all(folder: &Path) -> Result<()> {
    files(folder)?.iter().try_for_each(|(_, path)| {
        File::open(path).and_then(|file| file.sync_data()).map_err(Fault::at(path))
    })
}

pub fn remove_before(folder: &Path, commit: u64) -> Result<()> {
    let mut old = files(folder)?.into_iter().take_while(|&(first, _)| first < commit);
    old.try_for_each(|(_, path)| fs::remove_file(&path).map_err(Fault::at(&path)))
}

/// Leaves out a file that a flush removes meanwhile.
pub fn size_bytes(folder: &Path) -> Result<u64> {
    Ok(files(folder)?.iter().filter_map(|(_, path)| path.metadata().ok()).map(|it| it.len()).sum())
}
