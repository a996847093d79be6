//! The store's log, as openraft wants it. Its calls run on the Raft threads, and may block.
//!
//! An append returns at once, and openraft is told when it is on disk. One sync runs at a time, and
//! covers all that was appended before it began. A vote, a truncation and a purge first wait for
//! those syncs, so a crash never keeps one of them and loses an earlier append.

use super::{Entry, LogId, Types, Vote};
use crate::queue::cluster::round::{NodeId, Proposal};
use crate::queue::format::{self, Record};
use crate::queue::store::{self, Directory, Log, Reader, WriteClass};
use openraft::EntryPayload;
use openraft::storage::{IOFlushed, LogState, RaftLogReader, RaftLogStorage};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::oneshot;

/// The note that holds the node's [`Identity`].
pub const IDENTITY: &str = "NODE";
/// The note that holds its last vote.
pub const VOTE: &str = "VOTE";
/// The note that names the last entry to have been purged.
pub const PURGED: &str = "PURGED";
/// Small in tests, so that they fill several.
const MAX_SEGMENT_BYTES: u64 = if cfg!(test) { 16 << 10 } else { 32 << 20 };
const MIN_SEGMENT_BYTES: u64 = if cfg!(test) { MAX_SEGMENT_BYTES } else { 128 << 10 };
/// What one message to a follower may hold.
const MAX_READ_BYTES: usize = 4 << 20;
const RECENT_ENTRIES: usize = 8;

/// Whose directory it is.
pub struct Identity {
    pub node: NodeId,
    /// See [`super::Member::disk`].
    pub disk: u64,
}

/// A node's Raft log. Its clones share one state.
#[derive(Clone)]
pub struct RaftLog {
    state: Arc<Mutex<State>>,
    store: Reader,
    directory: Arc<Directory>,
}

/// Is told once the entries that were appended before it are on disk.
type Waiter = Box<dyn FnOnce(io::Result<()>) + Send>;

struct State {
    log: Log,
    vote: Option<Vote>,
    purged: Option<LogId>,
    last: Option<LogId>,
    /// The highest that `last` has been since the start.
    highest: Option<LogId>,
    /// The last entries, each of which is soon read for every follower, and to be applied.
    recent: VecDeque<Entry>,
    /// Bounded by openraft, which has only so much under way.
    waiters: Vec<Waiter>,
    is_syncing: bool,
    /// After one sync has failed, a later one proves nothing.
    failure: Option<String>,
}

impl State {
    fn set_last(&mut self, last: Option<LogId>) {
        self.last = last;
        self.highest = self.highest.max(last);
    }
}

/// The log is purged a segment at a time, so they shrink with the disk, and with the room on it.
pub fn segment_bytes(directory: &Directory) -> u64 {
    let disk = &directory.disk;
    let most_bytes = (disk.size_bytes / 128).min(disk.headroom().of(WriteClass::Drain) / 4);
    most_bytes.clamp(MIN_SEGMENT_BYTES, MAX_SEGMENT_BYTES)
}

impl RaftLog {
    pub fn new(log: Log, store: Reader, directory: Arc<Directory>) -> store::Result<Self> {
        let vote = log.note(VOTE)?;
        let purged = log.note(PURGED)?;
        let state = State {
            log,
            vote,
            purged,
            last: None,
            highest: None,
            recent: VecDeque::new(),
            waiters: Vec::new(),
            is_syncing: false,
            failure: None,
        };
        Ok(Self { state: Arc::new(state.into()), store, directory })
    }

    fn after_sync(&self, state: &mut State, waiter: Waiter) {
        state.waiters.push(waiter);
        if !state.is_syncing {
            state.is_syncing = true;
            let log = self.clone();
            tokio::task::spawn_blocking(move || log.sync());
        }
    }

    /// Returns when nothing is waiting for the disk.
    fn sync(&self) {
        loop {
            let mut state = self.state.lock();
            let waiters = std::mem::take(&mut state.waiters);
            if waiters.is_empty() {
                state.is_syncing = false;
                return;
            }
            let unsynced = state.log.unsynced();
            let mut failure = state.failure.clone();
            drop(state);
            if let (Some(unsynced), None) = (unsynced, &failure) {
                let started = Instant::now();
                failure = unsynced.sync().err().map(|cause| cause.to_string());
                self.store.note_sync(started.elapsed());
                self.state.lock().failure.clone_from(&failure);
            }
            for waiter in waiters {
                waiter(failure.clone().map_or(Ok(()), |cause| Err(io::Error::other(cause))));
            }
        }
    }

    /// openraft's contract is that no write takes effect before those that came before it. A vote
    /// that outlived a lost entry would speak for a log that the node does not have.
    async fn await_appends(&self) -> io::Result<()> {
        let (sender, synced) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if !state.is_syncing && state.failure.is_none() {
                return Ok(());
            }
            self.after_sync(&mut state, Box::new(|result| drop(sender.send(result))));
        }
        synced.await.map_err(io::Error::other)?
    }

    pub fn set_note(&self, name: &str, note: &impl Record) -> store::Result<()> {
        self.state.lock().log.set_note(name, note)
    }

    /// The highest entry that it has held since the start.
    pub fn highest(&self) -> Option<LogId> {
        self.state.lock().highest
    }

    /// The term and number of the last entry.
    pub fn end(&self) -> (u64, u64) {
        self.state.lock().last.map_or((0, 0), |last| (last.leader_id.term, last.index))
    }

    /// The last entry that can be purged, if at least this much is to be kept.
    pub fn surplus(&self, kept_bytes: u64) -> Option<u64> {
        self.state.lock().log.surplus(kept_bytes)
    }

    /// The entries in `start..end` that it still has, up to the first that reaches `max_bytes`.
    fn read(&self, start: u64, end: u64, max_bytes: usize) -> io::Result<Vec<Entry>> {
        let state = self.state.lock();
        let (first, next) = state.log.span().unwrap_or_default();
        let start = start.max(first).max(state.purged.map_or(0, |purged| purged.index + 1));
        let mut entries = Vec::new();
        let mut bytes = 0;
        for number in start..end.min(next) {
            let entry = match state.recent.iter().rfind(|it| it.log_id.index == number) {
                Some(entry) => entry.clone(),
                None => {
                    let body = state.log.read(number).map_err(io::Error::other)?;
                    format::decode(&body.unwrap_or_default()).map_err(io::Error::other)?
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
        self.state.lock().set_last(last.or(purged));
        Ok(LogState { last_purged_log_id: purged, last_log_id: last.or(purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.await_appends().await?;
        let mut state = self.state.lock();
        state.log.set_note(VOTE, vote).map_err(io::Error::other)?;
        state.vote = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, done: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry, IntoIter: Send> + Send,
    {
        let mut state = self.state.lock();
        let segment_bytes = segment_bytes(&self.directory);
        for entry in entries {
            if state.log.segment_bytes() >= segment_bytes {
                state.log.roll().map_err(io::Error::other)?;
            }
            let body = format::encode(&entry);
            state.log.append(entry.log_id.index, &[&body], true).map_err(io::Error::other)?;
            state.set_last(Some(entry.log_id));
            if state.recent.len() == RECENT_ENTRIES {
                state.recent.pop_front();
            }
            state.recent.push_back(entry);
        }
        self.after_sync(&mut state, Box::new(|result| done.io_completed(result)));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.await_appends().await?;
        let next = last.map_or(0, |last| last.index + 1);
        let mut state = self.state.lock();
        state.set_last(last);
        state.recent.clear();
        state.log.truncate(next).map_err(io::Error::other)
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.await_appends().await?;
        let mut state = self.state.lock();
        state.log.set_note(PURGED, &last).map_err(io::Error::other)?;
        state.purged = Some(last);
        let newest = state.last.max(state.purged);
        state.set_last(newest);
        state.log.purge(last.index + 1).map_err(io::Error::other)
    }
}
