//! The log: numbered entries that make a reply durable. A single server's are its commits, and a
//! node's are Raft's. This module does not look inside them.
//!
//! The entries are in files called *segments*, and only the last is written to. The *sync mark* is
//! a file with the number before which all are known to be on disk. A *note* is a small record
//! beside them.
//!
//! **Invariant:** whatever the moment of a crash, the entries on disk have no gap, and reach the
//! mark. So a bad entry from the mark on is a torn write, and one before it is damage.
//!
//! | Change | Order | A crash part way leaves |
//! |---|---|---|
//! | Append | Write the entry, sync it, raise the mark. | Any part of the unsynced entries, or a mark that lags. |
//! | Roll | Sync the last segment, create the next, sync the folder. | No new segment, or an empty one. |
//! | Truncate | Lower the mark and sync it, remove segments newest first, cut the last. | Some of the entries that were to go. |
//! | Purge | Remove segments oldest first. If all are to go, lower the mark before. | The same. |
//!
//! The folder is synced after each removal, so removals reach the disk in order.
//!
//! Recovery has two halves. [`Scanned::of`] only reads. It takes each segment up to its first bad
//! entry, and reports damage if that leaves a gap or falls short of the mark. [`Log::resume`] then
//! writes the entries from the mark on again, cuts off what follows them, syncs, and raises the
//! mark. It changes no entry that it keeps, so after a crash in it the next start does the same.

mod mark;
pub mod segment;
#[cfg(test)]
mod tests;

use super::files::{self, sync_folder};
use super::{Directory, Fault, Result};
use crate::queue::format::{self, Record};
use mark::SyncMark;
use parking_lot::Mutex;
use segment::{HEAD_BYTES, Segment};
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A sync is quicker if it need not grow the file, so zeros are written ahead of small entries.
static ZEROS: [u8; 256 << 10] = [0; _];
const MAX_SMALL_BYTES: u64 = 32 << 10;

/// A log that is open for writing.
pub struct Log {
    folder: PathBuf,
    segments: VecDeque<Segment>,
    /// The last segment, open for writing at the end of its entries.
    writer: Option<File>,
    /// How far into the last segment zeros have been written ahead.
    zeroed_bytes: u64,
    mark: Arc<Mutex<SyncMark>>,
    directory: Arc<Directory>,
}

/// The entries up to some point, for another thread to sync without holding up the next.
pub struct Unsynced {
    /// Linux reports a failed write once to each opening of a file, so this is not the writer's.
    file: Arc<File>,
    next: u64,
    truncations: u64,
    mark: Arc<Mutex<SyncMark>>,
}

impl Unsynced {
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
        let mut mark = self.mark.lock();
        if mark.truncations == self.truncations { mark.raise(self.next) } else { Ok(()) }
    }
}

/// Reads the segments in a folder, and shows `visit` each entry. It changes nothing.
/// The entries before `synced` are known to have been on disk.
pub fn scan_segments(
    folder: &Path,
    synced: u64,
    mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<VecDeque<Segment>> {
    let mut segments = VecDeque::<Segment>::new();
    for first in files::numbered(folder).map_err(Fault::at_needed(folder))? {
        if let Some(short) = segments.back().filter(|earlier| earlier.next() != first) {
            return Err(Fault::Damaged(format!("entry {} of the log is missing", short.next())));
        }
        let mut segment = Segment::open(folder, first).map_err(Fault::at(folder))?;
        segment.scan(&mut visit)?;
        segments.push_back(segment);
    }
    let next = segments.back().map_or(0, Segment::next);
    if synced > next {
        return Err(Fault::Damaged(format!("entry {next} of the log was synced, but is missing")));
    }
    Ok(segments)
}

/// A log that has been read, and not yet changed.
pub struct Scanned {
    segments: VecDeque<Segment>,
    synced: u64,
}

impl Scanned {
    /// A mark that cannot be read is reported last, so that a salvage gets the entries.
    pub fn of(directory: &Directory, visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<Self> {
        let folder = directory.log();
        let synced = SyncMark::read(&folder);
        let segments = scan_segments(&folder, *synced.as_ref().unwrap_or(&0), visit)?;
        Ok(Self { segments, synced: synced? })
    }

    pub fn span(&self) -> Option<(u64, u64)> {
        span(&self.segments)
    }
}

fn span(segments: &VecDeque<Segment>) -> Option<(u64, u64)> {
    Some((segments.front()?.first, segments.back()?.next()))
}

impl Log {
    /// Puts an empty log in place of any that the directory has.
    pub fn create(directory: &Arc<Directory>) -> Result<Self> {
        let folder = directory.log();
        files::remove_tree(&folder).map_err(Fault::at(&folder))?;
        directory.create_folder(&folder, |new| SyncMark::create(new).map_err(Fault::at(new)))?;
        Self::open(directory)
    }

    pub fn open(directory: &Arc<Directory>) -> Result<Self> {
        Self::resume(directory, Scanned::of(directory, |_, _| Ok(()))?)
    }

    /// Cuts off an entry that a crash has torn. When this returns, all the rest are on disk.
    pub fn resume(directory: &Arc<Directory>, scanned: Scanned) -> Result<Self> {
        let folder = directory.log();
        let Scanned { segments, synced } = scanned;
        let resume = || {
            sync_folder(&folder)?;
            let mut log = Self {
                mark: Arc::new(SyncMark::open(&folder, synced)?.into()),
                folder: folder.clone(),
                segments,
                writer: None,
                zeroed_bytes: 0,
                directory: directory.clone(),
            };
            log.write_again_from(synced)?;
            log.reopen_last()?;
            Ok(log)
        };
        let mut log: Self = resume().map_err(Fault::at(&folder))?;
        log.sync()?;
        Ok(log)
    }

    /// After a failed sync, Linux keeps the pages as if they were on disk, and the next sync skips
    /// them. So it proves nothing that they can be read, until they are written again.
    fn write_again_from(&self, synced: u64) -> io::Result<()> {
        let Some(last) = self.segments.back() else { return Ok(()) };
        let file = File::options().write(true).open(&last.path)?;
        let mut buffer = vec![0; ZEROS.len()];
        for start in (last.offset(synced.max(last.first))..last.bytes()).step_by(ZEROS.len()) {
            let part = &mut buffer[..ZEROS.len().min((last.bytes() - start) as usize)];
            last.file.read_exact_at(part, start)?;
            file.write_all_at(part, start)?;
        }
        Ok(())
    }

    /// Also truncations off what follows its entries, which could pass for later ones.
    fn reopen_last(&mut self) -> io::Result<()> {
        self.writer = None;
        self.zeroed_bytes = 0;
        let Some(last) = self.segments.back() else { return Ok(()) };
        let mut file = File::options().write(true).open(&last.path)?;
        file.set_len(last.bytes())?;
        file.seek(SeekFrom::Start(last.bytes()))?;
        file.sync_all()?;
        self.writer = Some(file);
        Ok(())
    }

    /// The number of the first entry, and that after the last. They are equal if it holds none.
    pub fn span(&self) -> Option<(u64, u64)> {
        span(&self.segments)
    }

    /// The size of the segment that is being written.
    pub fn segment_bytes(&self) -> u64 {
        self.segments.back().map_or(0, Segment::bytes)
    }

    /// Begins a segment, so that the entries so far can be purged apart from the later ones.
    pub fn roll(&mut self) -> Result<()> {
        let Some(last) = self.segments.back().filter(|last| last.bytes() > 0) else {
            return Ok(());
        };
        let next = last.next();
        self.sync()?;
        self.begin_segment(next).map_err(Fault::at(&self.folder))
    }

    fn begin_segment(&mut self, first: u64) -> io::Result<()> {
        let path = segment::path(&self.folder, first);
        self.writer = Some(self.directory.disk.with_room(|| File::create_new(&path))?);
        self.zeroed_bytes = 0;
        self.segments.push_back(Segment::open(&self.folder, first)?);
        sync_folder(&self.folder)
    }

    /// Adds an entry of these parts. If `number` is not the next, as after a node has been given a
    /// copy of the store, the log starts again from it.
    pub fn append(&mut self, number: u64, parts: &[&[u8]], is_to_be_synced: bool) -> Result<()> {
        self.write(number, parts, is_to_be_synced).map_err(|cause| Fault::at(&self.folder)(cause))
    }

    fn write(&mut self, number: u64, parts: &[&[u8]], is_to_be_synced: bool) -> io::Result<()> {
        if self.span().is_none_or(|(_, next)| next != number) {
            self.remove_first_while(|_| true)?;
            self.begin_segment(number)?;
        }
        let (Some(file), Some(last)) = (&mut self.writer, self.segments.back_mut()) else {
            return Err(io::ErrorKind::NotFound.into());
        };
        let head = segment::head(number, parts)?;
        let bytes = parts.iter().map(|part| part.len()).sum::<usize>() + HEAD_BYTES;
        let (start, end) = (last.bytes(), last.bytes() + bytes as u64);
        let mut is_retry = false;
        self.directory.disk.with_room(|| {
            // A try that found the disk full may have written part of the entry.
            if std::mem::replace(&mut is_retry, true) {
                file.seek(SeekFrom::Start(start))?;
            }
            write_parts(file, &head, parts)?;
            if is_to_be_synced && end - start <= MAX_SMALL_BYTES && end > self.zeroed_bytes {
                file.write_all_at(&ZEROS, end)?;
                self.zeroed_bytes = end + ZEROS.len() as u64;
            }
            Ok(())
        })?;
        last.offsets.push(end);
        Ok(())
    }

    /// When this returns, every entry is on disk.
    pub fn sync(&mut self) -> Result<()> {
        let (Some(file), Some(last)) = (&self.writer, self.segments.back()) else { return Ok(()) };
        let synced = file.sync_data().and_then(|()| self.mark.lock().raise(last.next()));
        synced.map_err(|cause| Fault::at(&self.folder)(cause))
    }

    /// Syncs the mark too, so that no damage can pass for a crash.
    pub fn close(&mut self) -> Result<()> {
        self.sync()?;
        self.mark.lock().sync().map_err(Fault::at(&self.folder))
    }

    /// What another thread needs to sync the entries so far. `None` if there is no segment.
    pub fn unsynced(&self) -> Option<Unsynced> {
        let last = self.segments.back()?;
        let truncations = self.mark.lock().truncations;
        Some(Unsynced {
            file: last.file.clone(),
            next: last.next(),
            truncations,
            mark: self.mark.clone(),
        })
    }

    /// `None` if the log does not hold that entry.
    pub fn read(&self, number: u64) -> Result<Option<Vec<u8>>> {
        let holds = |segment: &&Segment| (segment.first..segment.next()).contains(&number);
        self.segments.iter().rfind(holds).map(|segment| segment.read(number)).transpose()
    }

    /// Removes the entries from `next` on.
    pub fn truncate(&mut self, next: u64) -> Result<()> {
        let mut truncate = || {
            let is_all = self.segments.front().is_none_or(|first| first.first > next);
            self.mark.lock().lower(if is_all { 0 } else { next })?;
            while let Some(gone) = self.segments.pop_back_if(|last| last.first > next) {
                fs::remove_file(gone.path)?;
                sync_folder(&self.folder)?;
            }
            if let Some(last) = self.segments.back_mut() {
                last.offsets.truncate((next - last.first) as usize + 1);
            }
            self.reopen_last()
        };
        truncate().map_err(Fault::at(&self.folder))
    }

    /// Takes out the segments that hold nothing from `next` on, but for an empty last one.
    pub fn purge(&mut self, next: u64) -> Result<()> {
        let is_old = |segment: &Segment| segment.next() <= next && segment.first < next;
        self.remove_first_while(is_old).map_err(Fault::at(&self.folder))
    }

    fn remove_first_while(&mut self, is_old: impl Fn(&Segment) -> bool) -> io::Result<()> {
        if self.segments.back().is_some_and(&is_old) {
            self.mark.lock().lower(0)?;
            self.writer = None;
        }
        while let Some(gone) = self.segments.pop_front_if(|first| is_old(first)) {
            fs::remove_file(gone.path)?;
            sync_folder(&self.folder)?;
        }
        Ok(())
    }

    /// Forgets the segments before the one that begins at `next`, and gives their files, oldest
    /// first. To remove a large file takes a while, which the next commit need not wait for.
    pub fn detach_before(&mut self, next: u64) -> Vec<PathBuf> {
        let count = self.segments.iter().take_while(|segment| segment.first < next).count();
        self.segments.drain(..count).map(|segment| segment.path).collect()
    }

    /// The last entry that can be purged, in whole segments, with at least `kept_bytes` left.
    pub fn surplus(&self, kept_bytes: u64) -> Option<u64> {
        let mut later_bytes = 0;
        for segment in self.segments.iter().rev() {
            if later_bytes >= kept_bytes {
                return segment.next().checked_sub(1);
            }
            later_bytes += segment.bytes();
        }
        None
    }

    /// Reads a note, such as a node's vote.
    pub fn note<R: Record>(&self, name: &str) -> Result<Option<R>> {
        let bytes = files::read_checked(&self.folder.join(name))?;
        Ok(bytes.map(|bytes| format::decode(&bytes)).transpose()?)
    }

    /// When this returns, it is on disk.
    pub fn set_note(&self, name: &str, note: &impl Record) -> Result<()> {
        self.directory.disk.make_room(0)?;
        files::write_checked(&self.folder, name, &[&format::encode(note)])
    }
}

fn write_parts(file: &mut File, head: &[u8], parts: &[&[u8]]) -> io::Result<()> {
    let mut slices = smallvec::SmallVec::<[IoSlice; 4]>::new();
    slices.push(IoSlice::new(head));
    slices.extend(parts.iter().map(|part| IoSlice::new(part)));
    let mut left = &mut slices[..];
    while !left.is_empty() {
        match file.write_vectored(left)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            count => IoSlice::advance_slices(&mut left, count),
        }
    }
    Ok(())
}
