//! Reads back the unfinished jobs, a range of ids at a time. It checks each database's against its
//! header's census, so a job that is missing or out of date counts as damage.
//!
//! To read a job takes longer than to index it, so several threads read. They take the ranges in
//! turn, and the jobs come out in order of id, however many threads there are.

use super::directory::Directory;
use super::header::Census;
use super::{Fault, Result, Snapshot, key, live};
use crate::queue::format::AlikeDecoder;
use crate::queue::job::{DatabaseId, Job};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;

/// The engine indexes about as many jobs as this many threads read.
const MAX_READERS: usize = 4;
/// Fewer are read before a thread would have paid for itself.
const MIN_RANGES_PER_READER: usize = if cfg!(test) { 1 } else { 16 };
/// How far each reader may be ahead.
const RANGES_READ_AHEAD: usize = 4;

type Range = (u64, live::Bits);

/// The jobs that were unfinished at the start.
pub struct Recovery {
    databases: VecDeque<Unread>,
    /// Those of the first database, with the one that has its next range in front.
    readers: VecDeque<RangeReader>,
    most_readers: usize,
    directory: Arc<Directory>,
}

/// What is left of one database.
struct Unread {
    snapshot: Snapshot,
    /// Those that no reader has been given.
    ranges: VecDeque<Range>,
    found: Census,
}

/// A thread that reads every so many ranges.
struct RangeReader {
    /// Declared first, as its drop is what ends the thread.
    ranges: Receiver<Result<Vec<Job>>>,
    thread: JoinedOnDrop,
}

/// The thread's snapshot keeps the directory locked, so it must not outlive the recovery.
struct JoinedOnDrop(Option<JoinHandle<()>>);

impl JoinedOnDrop {
    /// A crash must not pass for missing jobs, which would mark sound data as damaged.
    fn join(&mut self) -> Result<()> {
        let ended = self.0.take().map_or(Ok(()), JoinHandle::join);
        ended.map_err(|_| Fault::Store("a thread that read the unfinished jobs crashed".into()))
    }
}

impl Drop for JoinedOnDrop {
    fn drop(&mut self) {
        // The recovery has been given up, so how the thread ended no longer matters.
        let _ = self.join();
    }
}

/// The index has no use for long fields.
fn read_range(snapshot: &Snapshot, (range, bits): Range) -> Result<Vec<Job>> {
    let ids: Vec<_> = live::ids(range, bits).collect();
    let mut jobs = Vec::with_capacity(ids.len());
    let mut alike = AlikeDecoder::default();
    for job in snapshot.jobs_among(ids) {
        jobs.push(job?.decode_among(&mut alike)?);
    }
    Ok(jobs)
}

impl RangeReader {
    fn start(snapshot: Snapshot, ranges: Vec<Range>) -> Result<Self> {
        let (sender, receiver) = sync_channel(RANGES_READ_AHEAD);
        let read = move || {
            let _ = ranges.into_iter().try_for_each(|it| sender.send(read_range(&snapshot, it)));
        };
        let thread = std::thread::Builder::new().name("restore".into()).spawn(read);
        let thread = thread.map_err(|cause| Fault::Store(cause.to_string()))?;
        Ok(Self { ranges: receiver, thread: JoinedOnDrop(Some(thread)) })
    }
}

impl Unread {
    /// Deals its ranges out to threads, unless they are few.
    fn start_readers(&mut self, most_readers: usize) -> Result<VecDeque<RangeReader>> {
        let count = most_readers.min(self.ranges.len() / MIN_RANGES_PER_READER);
        if count < 2 {
            return Ok(VecDeque::new());
        }
        let ranges = std::mem::take(&mut self.ranges);
        let share = |first| ranges.iter().skip(first).step_by(count).copied().collect();
        (0..count).map(|first| RangeReader::start(self.snapshot.clone(), share(first))).collect()
    }
}

impl Recovery {
    pub(super) fn new(databases: Vec<Snapshot>, directory: Arc<Directory>) -> Result<Self> {
        let unread = databases.into_iter().map(|snapshot| {
            let ranges = snapshot.read_all(key::LIVE, key::number)?.into();
            Ok(Unread { snapshot, ranges, found: Census::default() })
        });
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let (readers, most_readers) = (VecDeque::new(), cores.min(MAX_READERS));
        Ok(Self { databases: unread.collect::<Result<_>>()?, readers, most_readers, directory })
    }

    /// The next few hundred jobs, or `None` once all have been read and found whole. They lack
    /// their long fields, and are only to be indexed.
    pub fn next_jobs(&mut self) -> Result<Option<(DatabaseId, Vec<Job>)>> {
        self.next_range().map_err(|fault| self.directory.record_fault(fault))
    }

    fn next_range(&mut self) -> Result<Option<(DatabaseId, Vec<Job>)>> {
        while let Some(unread) = self.databases.front_mut() {
            if self.readers.is_empty() {
                self.readers = unread.start_readers(self.most_readers)?;
            }
            let jobs = match self.readers.pop_front() {
                Some(mut reader) => {
                    let Ok(jobs) = reader.ranges.recv() else {
                        reader.thread.join()?;
                        continue;
                    };
                    self.readers.push_back(reader);
                    jobs?
                }
                None if let Some(range) = unread.ranges.pop_front() => {
                    read_range(&unread.snapshot, range)?
                }
                None => {
                    unread.snapshot.header()?.unfinished.check(unread.found)?;
                    self.databases.pop_front();
                    continue;
                }
            };
            for job in &jobs {
                unread.found.add(job.id, job.progress.revision);
            }
            return Ok(Some((unread.snapshot.keys.database, jobs)));
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_crashes_is_no_sign_of_damage() {
        let mut thread = JoinedOnDrop(Some(std::thread::spawn(|| panic!("a planted crash"))));
        assert!(matches!(thread.join(), Err(Fault::Store(_))));
    }
}
