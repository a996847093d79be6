//! The journal of format 1. Each file is named by the number of its first commit.
//!
//! A commit is the length of its edits (u64), their checksum (u64), which is seeded with the
//! commit's number, and the edits. An edit is its kind, the lengths of its key (u16) and of its
//! value (u32), and then those two.

use super::records::{new_key, new_value};
use super::{STORE, SYNCED};
use crate::queue::store::log::segment;
use crate::queue::store::{Edits, Fault, Result, files};
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const ADD: u8 = 1;
const REMOVE: u8 = 3;

/// A commit that is known to have been on disk. The file has its number, and the complement.
pub fn synced_commit(directory: &Path) -> Result<u64> {
    let path = directory.join(SYNCED);
    match fs::read(&path).map_err(Fault::at_needed(&path))?.as_chunks() {
        (&[commit, check], []) if commit == check.map(|byte| !byte) => {
            Ok(u64::from_le_bytes(commit))
        }
        _ => Err(Fault::garbled(&path)),
    }
}

pub fn size_bytes(directory: &Path) -> u64 {
    files::size_bytes(&directory.join(STORE).join("journal"))
}

/// Shows `apply` each whole commit after `last`, in today's format.
pub fn replay(
    directory: &Path,
    mut last: u64,
    mut apply: impl FnMut(&Edits) -> Result<()>,
) -> Result<()> {
    let folder = directory.join(STORE).join("journal");
    let mut firsts = files::numbered(&folder).map_err(Fault::at_needed(&folder))?;
    firsts.retain(|&first| first > last);
    let mut commit = Vec::new();
    for first in firsts {
        if first != last + 1 {
            return Err(Fault::Damaged(format!("the commits just after {last} are missing")));
        }
        let path = segment::path(&folder, first);
        let mut input = BufReader::new(File::open(&path).map_err(Fault::at(&path))?);
        while read_commit(&mut input, last + 1, &mut commit).map_err(Fault::at(&path))? {
            apply(&new_edits(&commit)?)?;
            last += 1;
        }
    }
    match synced_commit(directory)? {
        synced if synced > last => {
            Err(Fault::Damaged(format!("commit {synced} was synced, but the store ends at {last}")))
        }
        _ => Ok(()),
    }
}

/// A crash can leave any part of the commits that were not synced, so a bad one is just the end.
fn read_commit(input: &mut impl Read, number: u64, edits: &mut Vec<u8>) -> io::Result<bool> {
    let mut head = [[0; 8]; 2];
    match input.read_exact(head.as_flattened_mut()) {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
        read => read?,
    }
    let [length, checksum] = head.map(u64::from_le_bytes);
    edits.clear();
    input.take(length).read_to_end(edits)?;
    Ok(edits.len() as u64 == length && xxh3_64_with_seed(edits, number) == checksum)
}

fn new_edits(mut commit: &[u8]) -> Result<Edits> {
    let mut edits = Edits::default();
    while !commit.is_empty() {
        let malformed = || Fault::Damaged("a commit in the journal is malformed".into());
        match split_edit(&mut commit).ok_or_else(malformed)? {
            (REMOVE, key, _) => edits.remove(new_key(key)),
            (_, key, value) => edits.put_encoded(new_key(key), &new_value(key, value)?),
        }
    }
    Ok(edits)
}

fn split_edit<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8], &'a [u8])> {
    let &[kind @ ADD..=REMOVE, k, l, a, b, c, d] = bytes.split_off(..7)? else { return None };
    let key = bytes.split_off(..u16::from_le_bytes([k, l]).into())?;
    let value = bytes.split_off(..u32::from_le_bytes([a, b, c, d]) as usize)?;
    Some((kind, key, value))
}
