//! Finds where the whole commits of a journal end, in version 3 of fjall's format.
//!
//! A power cut can leave a later page of a commit on disk without an earlier one. fjall then
//! refuses to open, although nobody was told that this commit was saved.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::Xxh3Default;

const START: u8 = 1;
const ITEM: u8 = 2;
const END: u8 = 3;
const MAGIC: [u8; 4] = *b"FJL\x03";
const BUFFER_BYTES: usize = 256 << 10;

pub fn all(store: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(store)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jnl"));
    Ok(paths)
}

/// fjall syncs a journal before it starts the next, and deletes one only after that.
pub fn sync_newest(store: &Path) -> io::Result<()> {
    let number = |path: &PathBuf| path.file_stem()?.to_str()?.parse::<u64>().ok();
    let newest = all(store)?.into_iter().max_by_key(number).ok_or(io::ErrorKind::NotFound)?;
    match File::open(newest) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        opened => opened?.sync_data(),
    }
}

/// Also tells whether anything but zeros comes after them.
pub fn whole_bytes(path: &Path) -> io::Result<(u64, bool)> {
    let (mut input, mut whole_bytes) =
        (BufReader::with_capacity(BUFFER_BYTES, File::open(path)?), 0);
    loop {
        match commit_bytes(&mut input) {
            Ok(Some(bytes)) => whole_bytes += bytes,
            Err(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => return Err(cause),
            _ => break,
        }
    }
    input.seek(io::SeekFrom::Start(whole_bytes))?;
    let zeros = vec![0; BUFFER_BYTES];
    loop {
        match input.fill_buf()? {
            [] => return Ok((whole_bytes, false)),
            rest if *rest != zeros[..rest.len()] => return Ok((whole_bytes, true)),
            _ => input.consume(BUFFER_BYTES),
        }
    }
}

/// Passes one commit, and gives its size if it is whole.
fn commit_bytes(input: &mut impl BufRead) -> io::Result<Option<u64>> {
    let (mut start, mut item, mut end) = ([0; 13], [0; 21], [0; 13]);
    let (mut checksum, mut bytes) = (Xxh3Default::new(), (start.len() + end.len()) as u64);
    input.read_exact(&mut start)?;
    let [START, a, b, c, d, ..] = start else { return Ok(None) };
    for _ in 0..u32::from_le_bytes([a, b, c, d]) {
        input.read_exact(&mut item)?;
        // It ends with the lengths of the key, of the value, and of the value as it is stored.
        let [ITEM, .., k, l, _, _, _, _, a, b, c, d] = item else { return Ok(None) };
        checksum.update(&item);
        let mut left =
            usize::from(u16::from_le_bytes([k, l])) + u32::from_le_bytes([a, b, c, d]) as usize;
        bytes += (item.len() + left) as u64;
        while left > 0 {
            let buffered = input.fill_buf()?;
            let Some(count) = Some(left.min(buffered.len())).filter(|&count| count > 0) else {
                return Ok(None);
            };
            checksum.update(&buffered[..count]);
            input.consume(count);
            left -= count;
        }
    }
    input.read_exact(&mut end)?;
    let is_whole =
        end[0] == END && end[1..9] == checksum.digest().to_le_bytes() && end[9..] == MAGIC;
    Ok(is_whole.then_some(bytes))
}

/// Puts a copy of the file's first bytes in its place, which leaves other links to it whole.
pub fn replace_by_start(path: &Path, bytes: u64) -> io::Result<()> {
    let draft = path.with_file_name("journal-draft");
    // The evidence may have a link to an old draft.
    if draft.try_exists()? {
        fs::remove_file(&draft)?;
    }
    let mut copy = File::create(&draft)?;
    io::copy(&mut File::open(path)?.take(bytes), &mut copy)?;
    copy.sync_all()?;
    fs::rename(&draft, path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
