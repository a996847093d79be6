//! Sends a large commit to the engine in pieces, between which it serves others. See
//! `engine::staging` for what keeps the commit all or nothing.

use super::{Attachment, Client, off_loop};
use crate::queue::Result;
use crate::queue::engine::{
    Command, Commit, Conflict, NewJob, Piece, Reply, ViewRequest, ViewUse, Write,
};
use crate::queue::job::{JobId, Version};
use crate::queue::policy::Kind;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

/// One step of this size holds the engine up for a few tens of milliseconds.
const MAX_WRITES_AT_ONCE: usize = 5000;
const MAX_BYTES_AT_ONCE: usize = 16 << 20;
const WRITES_PER_PIECE: usize = 500;
const BYTES_PER_PIECE: usize = 1 << 20;
const KEYS_PER_RELEASE: usize = 20_000;
const ALL_IDS: Range<JobId> = JobId(0)..JobId(JobId::LIMIT);

/// Whether writes of this number and weight are too much for one step.
pub fn is_large(count: usize, bytes: usize) -> bool {
    count > MAX_WRITES_AT_ONCE || (count > 1 && bytes > MAX_BYTES_AT_ONCE)
}

/// Whether a commit with this write has to be one step, however large it is.
pub fn needs_one_step(write: &Write) -> bool {
    // What joins a flow is judged as a whole. A drop ends the messages before it, and no later ones.
    write.concerns_flow()
        || matches!(write, Write::SetPolicy(key, None) if key.kind == Kind::MessageQueue)
}

/// The writes of a commit that go into its pieces.
pub trait JobWrites {
    /// In order of id, each with the version that its job must still have.
    fn within(&self, ids: Range<JobId>) -> impl Iterator<Item = (JobId, &Write, Option<Version>)>;
}

/// The pieces that the engine has. They are given up when it is dropped, unless they are committed.
pub struct Staging {
    attachment: Arc<Attachment>,
    /// Each piece has the jobs from its own start up to the next one's.
    starts: Vec<JobId>,
    /// The places of those that have a job which has changed.
    stale: BTreeSet<usize>,
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.attachment.tell(Command::Unstage);
    }
}

/// A transaction's inserts, edits and deletes, in order of id.
struct Sorted {
    writes: Vec<(JobId, Write)>,
    expected: FxHashMap<JobId, Version>,
}

impl JobWrites for Sorted {
    fn within(&self, ids: Range<JobId>) -> impl Iterator<Item = (JobId, &Write, Option<Version>)> {
        let [start, end] =
            [ids.start, ids.end].map(|bound| self.writes.partition_point(|(id, _)| *id < bound));
        let writes = self.writes[start..end].iter();
        writes.map(|(id, write)| (*id, write, self.expected.get(id).copied()))
    }
}

/// Takes out of the commit what can be staged, and numbers its new jobs. A job that it settles stays,
/// as a receipt is checked as the commit happens.
fn split(commit: &mut Commit, mut next_id: JobId) -> Sorted {
    let settled = commit.writes.iter().filter(|write| matches!(write, Write::Settle(..)));
    let settled: FxHashSet<_> = settled.filter_map(Write::job_id).collect();
    let mut writes = Vec::with_capacity(commit.writes.len());
    for mut write in std::mem::take(&mut commit.writes) {
        if let Write::Insert(NewJob { id: id @ None, .. }) = &mut write {
            *id = Some(next_id);
            next_id.0 += 1;
        }
        match write.job_id().filter(|id| !settled.contains(id)) {
            Some(id) => writes.push((id, write)),
            None => commit.writes.push(write),
        }
    }
    // It is stable, so each job's writes keep their order.
    writes.sort_by_key(|(id, _)| *id);
    let expected = commit.expected.extract_if(.., |(id, _)| !settled.contains(id)).collect();
    Sorted { writes, expected }
}

/// Gives a piece of the first of these jobs, and the first job that `is_full` has kept out of it.
fn cut(
    source: &impl JobWrites,
    ids: Range<JobId>,
    place: usize,
    is_full: impl Fn(usize, usize) -> bool,
) -> (Piece, Option<JobId>) {
    let mut piece = Piece { place: place as u32, ..Piece::default() };
    let (mut bytes, mut last) = (0, None);
    for (id, write, version) in source.within(ids) {
        if last.replace(id) != Some(id) {
            if is_full(piece.writes.len(), bytes) {
                return (piece, Some(id));
            }
            piece.expected.extend(version.map(|version| (id, version)));
        }
        bytes += write.weight_bytes();
        piece.writes.push(write.clone());
    }
    (piece, None)
}

impl Client {
    pub(super) fn new_staging(&self) -> Staging {
        Staging { attachment: self.attachment.clone(), starts: Vec::new(), stale: BTreeSet::new() }
    }

    /// Gives the reply that the engine would have given to the whole commit.
    pub(super) async fn commit_large(
        &mut self,
        mut commit: Commit,
        new_ids: usize,
    ) -> Result<Reply> {
        self.wait_for_restore().await?;
        let first_id = self.attachment.reserve_ids(new_ids).await?;
        let (sorted, rest) = off_loop(move || Ok((split(&mut commit, first_id), commit))).await?;
        self.pin(&rest.writes).await?;
        let reply = if sorted.writes.is_empty() {
            self.attachment.ask(Command::Commit(rest)).await
        } else {
            self.commit_staged(&mut self.new_staging(), &sorted, rest).await
        };
        // Freeing a million writes is slow too.
        let _ = tokio::task::spawn_blocking(|| drop(sorted)).await;
        Ok(match reply? {
            Reply::Committed { settled, .. } => Reply::Committed { first_id, settled },
            refusal => refusal,
        })
    }

    /// Commits `source` with `rest`, and returns once it has all been applied. If jobs have changed,
    /// the caller may bring those up to date and call again, which sends only their pieces.
    pub(super) async fn commit_staged(
        &mut self,
        staging: &mut Staging,
        source: &impl JobWrites,
        rest: Commit,
    ) -> Result<Reply> {
        let database = self.login.database_id;
        loop {
            self.stage(staging, source).await?;
            // A view waits while a commit is applied. If each began before the last ended, for ever.
            let turn = ViewRequest::new(database, ViewUse::Turn);
            self.interruptible(self.queue.engine.view(turn)).await?;
            let commit = Commit { pieces: staging.starts.len(), ..rest.clone() };
            let reply = self.attachment.ask(Command::Commit(commit)).await?;
            match &reply {
                Reply::Conflict(Conflict::Unstaged) => {
                    *staging = self.new_staging();
                    continue;
                }
                Reply::Conflict(Conflict::Changed(ids)) => {
                    let place_of = |id| staging.starts.partition_point(|start| start <= id) - 1;
                    staging.stale = ids.iter().map(place_of).collect();
                }
                // It has happened, even if the server stops now: the next start applies the rest.
                Reply::Committed { .. } => _ = self.await_applied().await,
                _ => {}
            }
            return Ok(reply);
        }
    }

    async fn stage(&self, staging: &mut Staging, source: &impl JobWrites) -> Result<()> {
        while let Some(place) = staging.stale.pop_first() {
            let end = staging.starts.get(place + 1).copied().unwrap_or(ALL_IDS.end);
            self.send_piece(cut(source, staging.starts[place]..end, place, |_, _| false).0).await?;
        }
        let mut next = staging.starts.is_empty().then_some(ALL_IDS.start);
        while let Some(start) = next {
            let is_full = |count, bytes| count >= WRITES_PER_PIECE || bytes >= BYTES_PER_PIECE;
            let piece;
            (piece, next) = cut(source, start..ALL_IDS.end, staging.starts.len(), is_full);
            staging.starts.push(start);
            self.send_piece(piece).await?;
        }
        Ok(())
    }

    async fn send_piece(&self, piece: Piece) -> Result<()> {
        // A small piece is stored on the event loop, which would then never stop to read its sockets.
        tokio::task::yield_now().await;
        self.interruptible(self.attachment.ask_patiently(Command::Stage(piece))).await.map(drop)
    }

    /// Also frees most of the unique keys, which takes time for each.
    async fn await_applied(&mut self) -> Result<()> {
        self.queue.engine.view(self.login.database_id).await?;
        while self.transaction.reserved_keys > KEYS_PER_RELEASE {
            self.transaction.reserved_keys -= KEYS_PER_RELEASE;
            self.attachment.ask(Command::ReleaseKeys(self.transaction.reserved_keys)).await?;
        }
        Ok(())
    }
}
