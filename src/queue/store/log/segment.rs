//! One file of the log, named by the number of its first entry.
//!
//! An entry is a u32 length, a u64 checksum, and its bytes. The checksum is seeded with the entry's
//! number, so none can be lost, repeated or moved unnoticed. Zeros may follow the last entry.

use crate::queue::store::{Fault, Result};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

pub const HEAD_BYTES: usize = 12;

/// A segment's file, with an index of its entries that is kept only in memory.
pub struct Segment {
    pub first: u64,
    pub path: PathBuf,
    /// Open for reading alone.
    pub file: Arc<File>,
    /// Where each entry starts, and then where the last ends.
    pub offsets: Vec<u64>,
}

pub fn path(folder: &Path, first: u64) -> PathBuf {
    folder.join(format!("{first:020}"))
}

/// What goes in front of an entry that is made of these parts.
pub fn head(number: u64, parts: &[&[u8]]) -> io::Result<[u8; HEAD_BYTES]> {
    let mut hasher = Xxh3::with_seed(number);
    for part in parts {
        hasher.update(part);
    }
    let length = parts.iter().map(|part| part.len()).sum::<usize>();
    let mut head = [0; HEAD_BYTES];
    head[..4].copy_from_slice(&u32::try_from(length).map_err(io::Error::other)?.to_le_bytes());
    head[4..].copy_from_slice(&hasher.digest().to_le_bytes());
    Ok(head)
}

impl Segment {
    /// It counts as empty until it is scanned.
    pub fn open(folder: &Path, first: u64) -> io::Result<Self> {
        let path = path(folder, first);
        Ok(Self { first, file: File::open(&path)?.into(), path, offsets: vec![0] })
    }

    /// The number after its last entry.
    pub fn next(&self) -> u64 {
        self.first + self.offsets.len() as u64 - 1
    }

    pub fn bytes(&self) -> u64 {
        self.offsets[self.offsets.len() - 1]
    }

    /// Shows `visit` each entry. A crash can leave any part of the entries that were not synced,
    /// so a bad one is just the end.
    pub fn scan(&mut self, visit: &mut impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        let file = self.file.clone();
        let mut input = BufReader::with_capacity(256 << 10, &*file);
        let mut body = Vec::new();
        while read_entry(&mut input, self.next(), &mut body).map_err(Fault::at(&self.path))? {
            visit(self.next(), &body)?;
            self.offsets.push(self.bytes() + (HEAD_BYTES + body.len()) as u64);
        }
        Ok(())
    }

    /// Where an entry of this segment starts, or where the one after its last would.
    pub fn offset(&self, number: u64) -> u64 {
        self.offsets[(number - self.first) as usize]
    }

    pub fn read(&self, number: u64) -> Result<Vec<u8>> {
        let (start, end) = (self.offset(number), self.offset(number + 1));
        let mut bytes = vec![0; (end - start) as usize];
        self.file.read_exact_at(&mut bytes, start).map_err(Fault::at(&self.path))?;
        let (head, body) = bytes.split_at(HEAD_BYTES);
        if head[4..] != xxh3_64_with_seed(body, number).to_le_bytes() {
            return Err(Fault::Damaged(format!("entry {number} of the log fails its checksum")));
        }
        bytes.drain(..HEAD_BYTES);
        Ok(bytes)
    }
}

/// Returns false if no whole entry with this number comes next.
fn read_entry(input: &mut impl Read, number: u64, body: &mut Vec<u8>) -> io::Result<bool> {
    let (mut length, mut checksum) = ([0; 4], [0; 8]);
    match input.read_exact(&mut length).and_then(|()| input.read_exact(&mut checksum)) {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
        read => read?,
    }
    let length = u64::from(u32::from_le_bytes(length));
    body.clear();
    let read_bytes = input.take(length).read_to_end(body)? as u64;
    Ok(read_bytes == length && xxh3_64_with_seed(body, number).to_le_bytes() == checksum)
}
