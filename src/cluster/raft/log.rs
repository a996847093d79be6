//! The store's log, as openraft wants it. Its calls run on the Raft threads, and may block.

use super::{Entry, LogId, Types, Vote};
use crate::cluster::round::Proposal;
use crate::store::{self, Log, Reader, Written, record};
use itertools::Itertools;
use openraft::EntryPayload;
use openraft::storage::{IOFlushed, LogState, RaftLogReader, RaftLogStorage};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::Instant;

const VOTE: &str = "VOTE";
const PURGED: &str = "PURGED";
/// What one message to a follower may hold.
const MAX_READ_BYTES: usize = 4 << 20;
const RECENT_ENTRIES: usize = 4;

#[derive(Clone)]
pub struct RaftLog {
    state: Arc<Mutex<State>>,
    store: Reader,
}

struct State {
    log: Log,
    vote: Option<Vote>,
    purged: Option<LogId>,
    last: Option<LogId>,
    /// The last entries, each of which is soon read for every follower, and to be applied.
    recent: VecDeque<Entry>,
    /// Bounded by openraft, which has only so much under way.
    unsynced: Vec<(Option<Written>, IOFlushed<Types>)>,
    /// It stays set after a failure, as a later sync would prove nothing.
    is_syncing: bool,
}

impl RaftLog {
    pub fn new(log: Log, store: Reader) -> store::Result<Self> {
        let (vote, purged) = (log.note(VOTE)?, log.note(PURGED)?);
        let state = State {
            log,
            vote,
            purged,
            last: None,
            recent: VecDeque::new(),
            unsynced: Vec::new(),
            is_syncing: false,
        };
        Ok(Self { state: Arc::new(state.into()), store })
    }

    /// Returns when no entry is waiting for the disk.
    fn sync(&self) {
        loop {
            let mut state = self.state.lock();
            let waiting = std::mem::take(&mut state.unsynced);
            if waiting.is_empty() {
                state.is_syncing = false;
                return;
            }
            drop(state);
            // The log syncs a file before it begins the next.
            let newest = waiting.iter().rev().find_map(|(file, _)| file.as_ref());
            let failure = newest.and_then(|it| {
                let (started, synced) = (Instant::now(), it.file.sync_data());
                self.store.note_sync(started.elapsed());
                synced.and_then(|()| self.state.lock().log.note_synced(it)).err()
            });
            for (_, done) in waiting {
                let copy = |cause: &io::Error| Err(io::Error::other(cause.to_string()));
                done.io_completed(failure.as_ref().map_or(Ok(()), copy));
            }
            if failure.is_some() {
                return;
            }
        }
    }

    /// The term and number of the last entry.
    pub fn end(&self) -> (u64, u64) {
        self.state.lock().last.map_or((0, 0), |last| (last.leader_id.term, last.index))
    }

    pub fn surplus(&self, kept_bytes: u64) -> Option<u64> {
        self.state.lock().log.surplus(kept_bytes)
    }

    fn read(&self, start: u64, end: u64, max_bytes: usize) -> io::Result<Vec<Entry>> {
        let state = self.state.lock();
        let (first, next) = state.log.span().unwrap_or_default();
        let start = start.max(first).max(state.purged.map_or(0, |purged| purged.index + 1));
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for number in start..end.min(next) {
            let entry = match state.recent.iter().rfind(|it| it.log_id.index == number) {
                Some(entry) => entry.clone(),
                None => {
                    let body = state.log.read(number).map_err(io::Error::other)?;
                    record::decode(&body.unwrap_or_default()).map_err(io::Error::other)?
                }
            };
            bytes += size_of::<Entry>();
            if let EntryPayload::Normal(Proposal::Piece { bytes: piece, .. }) = &entry.payload {
                bytes += piece.len();
            }
            entries.push(entry);
            if bytes >= max_bytes {
                break;
            }
        }
        Ok(entries)
    }
}

/// The first number in it, and the first after it.
fn ends(range: &impl RangeBounds<u64>) -> (u64, u64) {
    let start = match range.start_bound() {
        Bound::Included(&first) => first,
        Bound::Excluded(&before) => before + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&next) => next,
        Bound::Unbounded => u64::MAX,
    };
    (start, end)
}

impl RaftLogReader<Types> for RaftLog {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        let (start, end) = ends(&range);
        self.read(start, end, usize::MAX)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start, end, MAX_READ_BYTES)
    }

    /// One at a time, as a node that restarts may have a whole log to apply.
    async fn entries_stream<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> impl futures::Stream<Item = io::Result<Entry>> + Send {
        let (log, (first, next)) = (self.clone(), self.state.lock().log.span().unwrap_or_default());
        let (start, end) = ends(&range);
        let numbers = start.max(first)..end.min(next);
        futures::stream::iter(numbers.map(move |at| log.read(at, at + 1, 0)).flatten_ok())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.state.lock().vote)
    }
}

impl RaftLogStorage<Types> for RaftLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let (purged, span) = {
            let state = self.state.lock();
            (state.purged, state.log.span())
        };
        let next = span.map_or(0, |(_, next)| next);
        let last = self.read(next.saturating_sub(1), next, 0)?.pop().map(|entry| entry.log_id);
        self.state.lock().last = last.or(purged);
        Ok(LogState { last_purged_log_id: purged, last_log_id: last.or(purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let mut state = self.state.lock();
        state.log.set_note(VOTE, vote).map_err(io::Error::other)?;
        state.vote = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, done: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry, IntoIter: Send> + Send,
    {
        let (mut state, mut file) = (self.state.lock(), None);
        for entry in entries {
            state.last = Some(entry.log_id);
            let body = record::encode(&entry).map_err(io::Error::other)?;
            file = Some(state.log.append(entry.log_id.index, &body).map_err(io::Error::other)?);
            if state.recent.len() == RECENT_ENTRIES {
                state.recent.pop_front();
            }
            state.recent.push_back(entry);
        }
        state.unsynced.push((file, done));
        if !std::mem::replace(&mut state.is_syncing, true) {
            let log = self.clone();
            tokio::task::spawn_blocking(move || log.sync());
        }
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let next = last.map_or(0, |last| last.index + 1);
        let mut state = self.state.lock();
        state.last = last;
        state.recent.clear();
        state.log.truncate(next).map_err(io::Error::other)
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        let mut state = self.state.lock();
        state.log.set_note(PURGED, &last).map_err(io::Error::other)?;
        (state.purged, state.last) = (Some(last), state.last.max(Some(last)));
        state.log.purge(last.index).map_err(io::Error::other)
    }
}
