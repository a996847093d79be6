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
const SEGMENT_BYTES: u64 = 32 << 20;

pub struct Log {
    folder: PathBuf,
    segments: VecDeque<Segment>,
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
        let mut log = Self { folder: folder.into(), segments: VecDeque::new() };
        let open = || -> io::Result<_> {
            fs::create_dir_all(folder)?;
            File::open(folder.join(".."))?.sync_all()?;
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
        log.truncate(log.span().map_or(0, |(_, next)| next))?;
        Ok(log)
    }

    fn path(&self, first: u64) -> PathBuf {
        self.folder.join(format!("{first:020}"))
    }

    /// The first entry, and the one after the last.
    pub fn span(&self) -> Option<(u64, u64)> {
        Some((self.segments.front()?.first, self.segments.back()?.next()))
    }

    /// Gives the file that has to be synced before the entry is safe.
    pub fn append(&mut self, number: u64, body: &[u8]) -> Result<Arc<File>> {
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
            Ok(last.file.clone())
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
        let mut truncate = || {
            while let Some(gone) = self.segments.pop_back_if(|last| last.first >= next) {
                fs::remove_file(self.path(gone.first))?;
                File::open(&self.folder)?.sync_all()?;
            }
            let Some(last) = self.segments.back_mut() else { return Ok(()) };
            last.offsets.truncate((next - last.first) as usize + 1);
            last.file.set_len(last.bytes()).and_then(|()| last.file.sync_all())
        };
        truncate().map_err(Fault::at(&self.folder))
    }

    /// Removes the files that hold nothing after `number`.
    pub fn purge(&mut self, number: u64) -> Result<()> {
        self.remove_while(|segment| segment.next() <= number + 1).map_err(Fault::at(&self.folder))
    }

    fn remove_while(&mut self, is_old: impl Fn(&Segment) -> bool) -> io::Result<()> {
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
