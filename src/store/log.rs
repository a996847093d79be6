//! A cluster node's log: numbered entries in files named by their first, and a few small notes.
//!
//! An entry is its length, a checksum that is seeded with its number, and its bytes.

use super::{Fault, Result, record};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const HEAD_BYTES: u64 = 12;
/// Small in tests, so that they fill several.
const SEGMENT_BYTES: u64 = if cfg!(test) { 16 << 10 } else { 32 << 20 };

pub struct Log {
    folder: PathBuf,
    segments: VecDeque<Segment>,
    /// Holds how many entries are known to be on disk, or damage would pass for a torn end.
    mark: File,
    cuts: u64,
}

/// Entries that are not safe until this has been synced.
pub struct Written {
    pub file: Arc<File>,
    next: u64,
    cuts: u64,
}

struct Segment {
    first: u64,
    file: Arc<File>,
    /// Where each entry starts, and then where the last ends.
    offsets: Vec<u64>,
}

impl Segment {
    fn next(&self) -> u64 {
        self.first + self.offsets.len() as u64 - 1
    }

    fn bytes(&self) -> u64 {
        self.offsets[self.offsets.len() - 1]
    }

    fn scan(first: u64, path: &Path) -> io::Result<Self> {
        let file = Arc::new(File::options().read(true).append(true).open(path)?);
        let (mut segment, mut body) =
            (Self { first, file: file.clone(), offsets: vec![0] }, vec![]);
        let (mut input, size) = (BufReader::new(&*file), file.metadata()?.len());
        while segment.bytes() + HEAD_BYTES <= size {
            let (mut length, mut checksum) = ([0; 4], [0; 8]);
            input.read_exact(&mut length).and_then(|()| input.read_exact(&mut checksum))?;
            let length = u64::from(u32::from_le_bytes(length));
            body.clear();
            let read = input.by_ref().take(length).read_to_end(&mut body)? as u64;
            if read < length || xxh3_64_with_seed(&body, segment.next()).to_le_bytes() != checksum {
                break;
            }
            segment.offsets.push(segment.bytes() + HEAD_BYTES + length);
        }
        Ok(segment)
    }
}

impl Log {
    /// Creates it if need be, and cuts off an entry that a crash has torn.
    pub fn open(folder: &Path) -> Result<Self> {
        let create = || {
            fs::create_dir_all(folder)?;
            File::open(folder.join(".."))?.sync_all()?;
            let mark = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(folder.join("SYNCED"))?;
            Ok((fs::read(folder.join("SYNCED"))?, mark))
        };
        let (synced, mark) = create().map_err(Fault::at(folder))?;
        let mut log = Self { folder: folder.into(), segments: VecDeque::new(), mark, cuts: 0 };
        let open = || -> io::Result<_> {
            let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name()));
            let names = names.collect::<io::Result<Vec<_>>>()?;
            let mut firsts: Vec<u64> =
                names.iter().filter_map(|it| it.to_str()?.parse().ok()).collect();
            firsts.sort_unstable();
            firsts.into_iter().map(|first| Segment::scan(first, &log.path(first))).collect()
        };
        log.segments = open().map_err(Fault::at(folder))?;
        let mut pairs = log.segments.iter().zip(log.segments.iter().skip(1));
        if let Some((short, _)) = pairs.find(|(earlier, later)| earlier.next() != later.first) {
            return Err(Fault::Damaged(format!("entry {} of the log is missing", short.next())));
        }
        let next = log.span().map_or(0, |(_, next)| next);
        if synced.first_chunk().is_some_and(|&synced| u64::from_le_bytes(synced) > next) {
            return Err(Fault::Damaged(format!(
                "entry {next} of the log was synced, but is missing"
            )));
        }
        log.cut(next).map_err(Fault::at(folder))?;
        Ok(log)
    }

    /// The mark is not synced itself: after a power cut it may lag, which only makes it check less.
    pub fn note_synced(&self, written: &Written) -> io::Result<()> {
        if written.cuts != self.cuts {
            return Ok(());
        }
        self.mark.write_all_at(&written.next.to_le_bytes(), 0)
    }

    fn clear_mark(&mut self) -> io::Result<()> {
        self.cuts += 1;
        self.mark.write_all_at(&[0; 8], 0).and_then(|()| self.mark.sync_all())
    }

    fn path(&self, first: u64) -> PathBuf {
        self.folder.join(format!("{first:020}"))
    }

    /// The first entry, and the one after the last.
    pub fn span(&self) -> Option<(u64, u64)> {
        Some((self.segments.front()?.first, self.segments.back()?.next()))
    }

    pub fn append(&mut self, number: u64, body: &[u8]) -> Result<Written> {
        let mut append = || {
            // After a snapshot, the log starts again from a later number.
            if self.span().is_some_and(|(_, next)| next != number) {
                self.remove_while(|_| true)?;
            }
            if self.segments.back().is_none_or(|last| last.bytes() >= SEGMENT_BYTES) {
                self.segments.back().map(|full| full.file.sync_data()).transpose()?;
                let file = File::options()
                    .read(true)
                    .append(true)
                    .create_new(true)
                    .open(self.path(number))?;
                File::open(&self.folder)?.sync_all()?;
                self.segments.push_back(Segment {
                    first: number,
                    file: file.into(),
                    offsets: vec![0],
                });
            }
            let last = self.segments.back_mut().ok_or(io::ErrorKind::NotFound)?;
            let (length, checksum) = (body.len() as u32, xxh3_64_with_seed(body, number));
            last.file
                .write_all(&[&length.to_le_bytes()[..], &checksum.to_le_bytes(), body].concat())?;
            last.offsets.push(last.bytes() + HEAD_BYTES + u64::from(length));
            Ok(Written { file: last.file.clone(), next: number + 1, cuts: self.cuts })
        };
        append().map_err(Fault::at(&self.folder))
    }

    pub fn read(&self, number: u64) -> Result<Option<Vec<u8>>> {
        let holds = |segment: &&Segment| (segment.first..segment.next()).contains(&number);
        let Some(segment) = self.segments.iter().rfind(holds) else { return Ok(None) };
        let [start, end] = [0, 1].map(|n| segment.offsets[(number - segment.first) as usize + n]);
        let mut bytes = vec![0; (end - start) as usize];
        segment.file.read_exact_at(&mut bytes, start).map_err(Fault::at(&self.folder))?;
        let head: Vec<_> = bytes.drain(..HEAD_BYTES as usize).collect();
        if head[4..] != xxh3_64_with_seed(&bytes, number).to_le_bytes() {
            return Err(Fault::Damaged(format!("entry {number} of the log fails its checksum")));
        }
        Ok(Some(bytes))
    }

    /// Removes the entries from `next` on, the last first, so that a crash leaves no gap.
    pub fn truncate(&mut self, next: u64) -> Result<()> {
        self.clear_mark().and_then(|()| self.cut(next)).map_err(Fault::at(&self.folder))
    }

    fn cut(&mut self, next: u64) -> io::Result<()> {
        while let Some(gone) = self.segments.pop_back_if(|last| last.first >= next) {
            fs::remove_file(self.path(gone.first))?;
            File::open(&self.folder)?.sync_all()?;
        }
        let Some(last) = self.segments.back_mut() else { return Ok(()) };
        last.offsets.truncate((next - last.first) as usize + 1);
        last.file.set_len(last.bytes()).and_then(|()| last.file.sync_all())
    }

    /// Removes the files that hold nothing after `number`.
    pub fn purge(&mut self, number: u64) -> Result<()> {
        self.remove_while(|segment| segment.next() <= number + 1).map_err(Fault::at(&self.folder))
    }

    fn remove_while(&mut self, is_old: impl Fn(&Segment) -> bool) -> io::Result<()> {
        if self.segments.back().is_some_and(&is_old) {
            self.clear_mark()?;
        }
        while let Some(gone) = self.segments.pop_front_if(|first| is_old(first)) {
            fs::remove_file(self.path(gone.first))?;
            File::open(&self.folder)?.sync_all()?;
        }
        Ok(())
    }

    /// The last entry of a file, after which at least this much is left.
    pub fn surplus(&self, kept_bytes: u64) -> Option<u64> {
        let mut later_bytes = 0;
        let is_surplus = |segment: &&Segment| {
            later_bytes += segment.bytes();
            later_bytes - segment.bytes() >= kept_bytes
        };
        self.segments.iter().rev().find(is_surplus)?.next().checked_sub(1)
    }

    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.folder.join(name);
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(Fault::at(&path))?,
        };
        match bytes.split_first_chunk() {
            Some((sum, body)) if *sum == xxh3_64_with_seed(body, 0).to_le_bytes() => {
                record::decode(body).map(Some)
            }
            _ => Err(Fault::Damaged(format!("{} cannot be read", path.display()))),
        }
    }

    /// When this returns, it is on disk.
    pub fn set_note(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let (body, draft) = (record::encode(value)?, self.folder.join("draft"));
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(&[&xxh3_64_with_seed(&body, 0).to_le_bytes()[..], &body].concat())?;
            file.sync_all()?;
            fs::rename(&draft, self.folder.join(name))?;
            File::open(&self.folder)?.sync_all()
        };
        write().map_err(Fault::at(&self.folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_entry_is_a_torn_end_only_if_it_was_never_synced() {
        for (synced, expected) in [(1, Some((0, 2))), (2, None)] {
            let folder = tempfile::tempdir().unwrap();
            let mut log = Log::open(folder.path()).unwrap();
            let written = [0, 1, 2, 3].map(|number| log.append(number, b"four").unwrap());
            log.note_synced(&written[synced]).unwrap();
            let file = File::options().write(true).open(log.path(0)).unwrap();
            file.write_all_at(b"x", 3 * (HEAD_BYTES + 4) - 1).unwrap();
            assert_eq!(Log::open(folder.path()).ok().and_then(|log| log.span()), expected);
        }
    }
}
