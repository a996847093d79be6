//! Transactions and savepoints, and the way of every write to the engine.
//!
//! An edit locks no row. A transaction remembers the version of each job that it changes, and its commit
//! fails if any has changed since. Only unique keys and `locks` are reserved ahead.

use super::budget::{self, Share};
use super::draft::{Draft, Mark};
use super::{Client, in_background, off_loop, staging};
use crate::queue::engine::{
    Command, Commit, CommittedView, Conflict, Loss, Reply, Settlement, Write,
};
use crate::queue::job::{JobRow, Receipt, Timestamp};
use crate::queue::policy::{Role, Roles};
use crate::queue::runtime::{Admission, Demand, PendingReply, Space};
use crate::queue::{Error, Result};
use itertools::Itertools;

const JOBS_PER_PIN: usize = 2000;

#[derive(Default)]
pub(super) struct Transaction {
    /// If not, each call commits by itself.
    pub is_open: bool,
    pub draft: Draft,
    /// Taking is not undone: a rollback counts as a loss.
    pub taken: Vec<Receipt>,
    /// How many unique keys the engine has reserved for it.
    pub reserved_keys: usize,
    pub roles_used: Roles,
    /// Whether it has written as an admin of the whole server.
    pub is_server_wide: bool,
    pub is_read_only: bool,
    pub is_repeatable: bool,
    /// What a repeatable read goes on reading.
    pub view: Option<CommittedView>,
    pub has_read: bool,
    /// Whether a call has left only part of its writes in the draft. It can then only be rolled back.
    has_failed: bool,
    /// Whether edits are in the draft whose unique keys have yet to be checked.
    pub has_unchecked_edits: bool,
}

/// A point in a transaction that it can go back to.
pub struct Savepoint {
    draft: Mark,
    taken: usize,
    reserved_keys: usize,
    is_broken: bool,
}

/// A call that drafts several writes. Outside a transaction it has one of its own. If it is dropped
/// unfinished, that is rolled back, or else the caller's is marked as failed.
pub(super) struct Call<'a> {
    pub client: &'a mut Client,
    has_own_transaction: bool,
    is_finished: bool,
}

impl Call<'_> {
    pub async fn finish(self) -> Result<()> {
        if self.has_own_transaction {
            self.client.commit().await?;
        }
        self.keep();
        Ok(())
    }

    /// Finishes a call that is inside the caller's transaction.
    pub fn keep(mut self) {
        self.is_finished = true;
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        match (self.is_finished, self.has_own_transaction) {
            (true, _) => {}
            (false, true) => self.client.rollback(),
            (false, false) => self.client.transaction.has_failed = true,
        }
    }
}

/// A transaction's commit, with its room on the disk.
struct Prepared {
    commit: Commit,
    /// How many of its settlements are the user's.
    settlements: usize,
    new_ids: usize,
    concerns_flow: bool,
    needs_one_step: bool,
    admission: Admission,
}

impl Prepared {
    /// It takes time for each write.
    fn new(draft: Draft, taken: Vec<Receipt>, is_durable: bool, space: &Space) -> Result<Self> {
        let (stale, deleted_errors) = (draft.stale, draft.deleted_errors());
        let mut commit = draft.into_commit(is_durable);
        if let Some(receipt) = stale
            && commit.changes_rows()
        {
            return Err(Error::StaleReceipt(receipt));
        }
        let mut demand = Demand::of(&commit.writes);
        demand.add_deleted_errors(deleted_errors);
        let (admission, settlements) = (space.admit(demand)?, commit.settlements());
        let confirm = |receipt| Write::Settle(receipt, Settlement::Confirm);
        commit.writes.extend(taken.into_iter().map(confirm));
        let concerns_flow = commit.writes.iter().any(Write::concerns_flow);
        let needs_one_step = commit.writes.iter().any(staging::needs_one_step);
        Ok(Self {
            needs_one_step,
            new_ids: commit.ids_needed(),
            commit,
            settlements,
            concerns_flow,
            admission,
        })
    }
}

impl Transaction {
    fn is_broken(&self) -> bool {
        self.has_failed || self.has_unchecked_edits
    }
}

impl Client {
    /// From here on, writes wait for [`Self::commit`]. It does nothing if a transaction is open.
    pub fn begin(&mut self) {
        self.transaction.is_open = true;
    }

    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_open
    }

    /// Whether a commit would have nothing to do.
    pub fn has_nothing_to_commit(&self) -> bool {
        let Transaction { draft, taken, reserved_keys, .. } = &self.transaction;
        draft.is_empty() && taken.is_empty() && *reserved_keys == 0
    }

    /// Lets calls commit by themselves again, if the transaction has only read. Its modes and its
    /// view stay until the next commit or rollback.
    pub fn resume_autocommit(&mut self) {
        if self.has_nothing_to_commit() {
            self.transaction.is_open = false;
        }
    }

    /// It lasts until the next commit or rollback.
    pub fn set_read_only(&mut self, is_read_only: bool) {
        self.transaction.is_read_only = is_read_only;
    }

    /// Whether all reads until the next commit or rollback see the same commit. Gives `false`, and
    /// changes nothing, if it is too late to change.
    pub fn set_repeatable(&mut self, is_repeatable: bool) -> bool {
        let transaction = &mut self.transaction;
        if !transaction.has_read {
            transaction.is_repeatable = is_repeatable;
        }
        transaction.is_repeatable == is_repeatable
    }

    /// Ends the transaction, and rolls it back if it fails. For each settlement in it, tells whether
    /// the receipt was good.
    pub async fn commit(&mut self) -> Result<Vec<bool>> {
        if self.transaction.is_broken() {
            self.rollback();
            return Err(Error::Aborted);
        }
        let mut settled = Vec::new();
        if !self.transaction.draft.is_empty() || !self.transaction.taken.is_empty() {
            settled = Box::pin(self.commit_draft()).await.inspect_err(|_| self.rollback())?;
        }
        self.end_transaction();
        Ok(settled)
    }

    /// Each job that the transaction has taken counts as lost.
    pub fn rollback(&mut self) {
        self.lose_taken(0);
        self.end_transaction();
    }

    pub fn savepoint(&self) -> Savepoint {
        let Transaction { draft, taken, reserved_keys, .. } = &self.transaction;
        let is_broken = self.transaction.is_broken();
        Savepoint {
            draft: draft.mark(),
            taken: taken.len(),
            reserved_keys: *reserved_keys,
            is_broken,
        }
    }

    /// The jobs that a rollback to the savepoint would lose.
    pub fn taken_since(&self, savepoint: &Savepoint) -> &[Receipt] {
        self.transaction.taken.get(savepoint.taken..).unwrap_or_default()
    }

    /// Savepoints that were made after this one are of no more use.
    pub fn rollback_to(&mut self, savepoint: &Savepoint) {
        self.transaction.draft.rewind(savepoint.draft.clone());
        self.transaction.has_failed = savepoint.is_broken;
        self.transaction.has_unchecked_edits = false;
        self.lose_taken(savepoint.taken);
        self.release_keys(savepoint.reserved_keys);
        self.share.shrink_to(self.transaction.draft.bytes());
    }

    /// Frees unique keys ahead of a rollback that is sure to come, so that rivals need not wait.
    pub fn release_keys_since(&mut self, savepoint: Option<&Savepoint>) {
        self.release_keys(savepoint.map_or(0, |savepoint| savepoint.reserved_keys));
    }

    /// Counts what the caller has gathered for a write in the budget, until the next commit or
    /// rollback. `bytes` is all of it so far.
    pub fn reserve_memory(&mut self, bytes: usize) -> Result<()> {
        self.share.grow_to(self.transaction.draft.bytes() + bytes, false)
    }

    /// The same for settlements and changes of policy, which a full budget must not stop.
    pub fn reserve_essential_memory(&mut self, bytes: usize) -> Result<()> {
        let bytes = self.transaction.draft.bytes() + bytes;
        self.share.grow_to(bytes, bytes < budget::SMALL_TRANSACTION_BYTES)
    }

    /// Adds a write to the draft. `seen` is the job that it acts on, if that exists already.
    pub(super) fn draft(
        &mut self,
        write: Write,
        seen: Option<JobRow>,
        now: Timestamp,
    ) -> Result<()> {
        self.check_json(&write)?;
        let may_use_reserve = budget::may_use_reserve(&write);
        self.transaction.draft.push(write, seen, now, self.queue.engine.epoch);
        if may_use_reserve { self.reserve_essential_memory(0) } else { self.reserve_memory(0) }
    }

    pub(super) fn start_call(&mut self) -> Call<'_> {
        let has_own_transaction = !std::mem::replace(&mut self.transaction.is_open, true);
        Call { client: self, has_own_transaction, is_finished: false }
    }

    /// Sends writes that depend on no row, as a commit of their own. Keep the guard until the reply.
    pub(super) fn commit_at_once(
        &self,
        writes: Vec<Write>,
    ) -> Result<(PendingReply, (Share, Admission))> {
        for write in &writes {
            self.check_json(write)?;
        }
        let admission = self.queue.engine.space.admit(Demand::of(&writes))?;
        let mut share = Share::new(self.queue.write_budget.clone());
        let bytes = writes.iter().map(Write::weight_bytes).sum();
        share.grow_to(bytes, writes.iter().all(budget::may_use_reserve))?;
        let commit = Commit { writes, durable: self.is_durable, ..Commit::default() };
        Ok((self.attachment.ask(Command::Commit(commit)), (share, admission)))
    }

    /// Has the engine read a large commit's jobs in parts, between which it serves other clients.
    pub(super) async fn pin(&self, writes: &[Write]) -> Result<()> {
        for part in writes.chunks(JOBS_PER_PIN).skip(1) {
            let old = part.iter().filter(|write| !matches!(write, Write::Insert(_)));
            let ids = old.filter_map(Write::job_id).collect_vec();
            if !ids.is_empty() {
                self.attachment.ask(Command::Pin(ids)).await?;
            }
        }
        Ok(())
    }

    /// Lets the transaction see its own take or touch, where it would otherwise see an older row.
    pub(super) fn note_own_change(&mut self, revision_before: u64, row: JobRow) {
        if self.transaction.is_repeatable || self.transaction.draft.has_touched(row.job.id) {
            self.transaction.draft.rebase(revision_before, row, self.queue.engine.epoch);
        }
    }

    async fn commit_draft(&mut self) -> Result<Vec<bool>> {
        for role in Role::ALL {
            if self.transaction.roles_used.is_granted(role) {
                self.require(role)?;
            }
        }
        if self.transaction.is_server_wide {
            self.require_server_admin()?;
        }
        let draft = std::mem::take(&mut self.transaction.draft);
        let (is_large, is_durable) = (draft.is_large(), self.is_durable);
        let (taken, space) = (self.transaction.taken.clone(), self.queue.engine.space.clone());
        let prepare = move || Prepared::new(draft, taken, is_durable, &space);
        let Prepared {
            commit,
            settlements,
            new_ids,
            concerns_flow,
            needs_one_step,
            admission: _admission,
        } = if is_large { off_loop(prepare).await? } else { prepare()? };
        if concerns_flow {
            self.wait_for_restore().await?;
        }
        let reply = if is_large && !needs_one_step {
            self.commit_large(commit, new_ids).await?
        } else {
            self.pin(&commit.writes).await?;
            let reply = self.attachment.ask(Command::Commit(commit));
            // A rival that gets a key now sees this commit, and can share its sync.
            self.release_keys(0);
            reply.await?
        };
        match reply {
            Reply::Committed { first_id, mut settled } => {
                self.last_id.note(first_id, new_ids);
                settled.truncate(settlements);
                Ok(settled)
            }
            Reply::Conflict(Conflict::Stale(receipt)) => Err(Error::StaleReceipt(receipt)),
            Reply::Conflict(Conflict::Flow(fault)) => Err(Error::Flow(fault)),
            Reply::Conflict(Conflict::Locked(ids)) => {
                self.release_keys(0);
                // Until the lock has gone, another try would only fail too.
                self.reserve_jobs(&ids, self.lock_deadline()).await?;
                Err(Error::ConcurrentUpdate)
            }
            Reply::Conflict(_) => Err(Error::ConcurrentUpdate),
            _ => Err(Error::UNEXPECTED_REPLY),
        }
    }

    pub(super) fn end_transaction(&mut self) {
        self.release_keys(0);
        self.share.shrink_to(0);
        let Transaction { draft, .. } = std::mem::take(&mut self.transaction);
        if draft.is_large() {
            in_background(async { drop(tokio::task::spawn_blocking(|| drop(draft))) });
        }
    }

    fn release_keys(&mut self, kept: usize) {
        if self.transaction.reserved_keys > kept {
            self.transaction.reserved_keys = kept;
            self.attachment.tell(Command::ReleaseKeys(kept));
        }
    }

    fn lose_taken(&mut self, kept: usize) {
        let taken = &mut self.transaction.taken;
        let lost = taken.drain(kept.min(taken.len())..);
        self.attachment.settle_all(lost, &Settlement::Lose(Loss::Rollback));
    }
}
