//! Commits: check everything first, then write everything.
//!
//! Concurrency control is optimistic. A client reads without locks, and its commit lists the
//! versions that it saw. Nothing can be undone once it is applied, so every reason to refuse a
//! commit is found before its first write. A large one comes in pieces: see `staging`.

use super::{Change, Commit, Conflict, Edit, Engine, FlowSignal, NewJob, Placing, Reply, Write};
use crate::queue::job::{Activity, AuditRow, ClientId, DatabaseId, JobId, Timestamp};
use crate::queue::policy::{Kind, Policy, PolicyKey};
use crate::queue::store::{FlowChange, Result, Store};
use rustc_hash::FxHashSet;
use std::cell::OnceCell;

/// Ids are put on disk this many at a time. A restart skips what is left of a block.
const IDS_PER_BLOCK: u64 = 100_000;

impl<R: Store> Engine<R> {
    pub(super) fn commit(
        &mut self,
        now: Timestamp,
        client: ClientId,
        mut commit: Commit,
    ) -> Result<Reply> {
        self.rebase_over_cron_ticks(&mut commit);
        let edited = OnceCell::new();
        let is_edited = |id| {
            let ids = || commit.expected.iter().map(|&(id, _)| id).collect::<FxHashSet<_>>();
            edited.get_or_init(ids).contains(&id)
        };
        if !commit.expected.is_empty()
            && let Some(conflict) = self.db.reservations.locked_against(client, is_edited)
        {
            return Ok(Reply::Conflict(conflict));
        }
        if commit.pieces > 0
            && let Some(conflict) = self.find_staged_conflict(client, commit.pieces)
        {
            return Ok(Reply::Conflict(conflict));
        }
        if let Some(conflict) = self.find_conflict(&commit)? {
            return Ok(Reply::Conflict(conflict));
        }
        if self.has_taken_key(now, client, &commit.writes)? {
            return Ok(Reply::Conflict(Conflict::KeyTaken));
        }
        if let Some(conflict) = self.find_flow_conflict(now, &commit.writes)? {
            return Ok(Reply::Conflict(conflict));
        }
        let first_id = self.reserve_ids(now, commit.ids_needed())?;
        let server_wide: Vec<_> = commit.writes.extract_if(.., |it| it.is_server_wide()).collect();
        let settled = self.write_all(now, commit.writes, first_id, commit.durable)?;
        if !server_wide.is_empty() {
            let own = self.db.id;
            self.enter(DatabaseId::DEFAULT);
            self.write_all(now, server_wide, first_id, commit.durable)?;
            self.enter(own);
        }
        if commit.pieces > 0 {
            self.mark_committed(now, client, commit.durable)?;
        }
        Ok(Reply::Committed { first_id, settled })
    }

    /// Tells for each settlement whether its receipt was good.
    pub(super) fn write_all(
        &mut self,
        now: Timestamp,
        writes: Vec<Write>,
        first_id: JobId,
        is_durable: bool,
    ) -> Result<Vec<bool>> {
        let mut next_id = first_id.0;
        let mut settled = Vec::new();
        let writes_before = self.db.records.writes();
        self.db.records.reserve(writes.len());
        for write in writes {
            match write {
                Write::Insert(job) => {
                    let id = job.id.unwrap_or_else(|| {
                        next_id += 1;
                        JobId(next_id - 1)
                    });
                    self.insert(now, id, job)?;
                }
                Write::Settle(receipt, how) => settled.push(self.settle(now, receipt, &how)?),
                Write::Edit(id, edit) => self.edit(now, id, &edit)?,
                Write::Delete(id) => self.delete(now, id)?,
                Write::SetPolicy(key, policy) if key.kind == Kind::MessageQueue => {
                    self.declare(now, key, policy)?;
                }
                Write::SetPolicy(key, policy) => self.apply(now, Change::SetPolicy(key, policy))?,
                Write::Audit { row, .. } => {
                    let row = AuditRow { at: now, ..AuditRow::clone(&row) };
                    self.apply(now, Change::Audit(row.into()))?;
                }
                Write::Signal(FlowSignal { flow, step, result }) => {
                    self.finish_dropping(now, &flow)?;
                    self.apply(
                        now,
                        Change::Flow(flow, FlowChange::Signal { step, at: now, result }),
                    )?;
                }
            }
        }
        if is_durable && self.db.records.writes() > writes_before {
            self.db.records.require_sync();
        }
        Ok(settled)
    }

    pub(super) fn pin(&mut self, client: ClientId, ids: Vec<JobId>) -> Result<()> {
        for &id in &ids {
            self.db.records.pin(id)?;
        }
        self.db.pins.entry(client).or_default().extend(ids);
        Ok(())
    }

    pub(super) fn unpin(&mut self, client: ClientId) {
        let Some(ids) = self.db.pins.remove(&client) else { return };
        for id in ids {
            self.db.records.unpin(id);
        }
    }

    fn find_conflict(&mut self, commit: &Commit) -> Result<Option<Conflict>> {
        let mut changed = Vec::new();
        for &(id, version) in &commit.expected {
            if self.row(id)?.is_none_or(|row| row.version() != version) {
                changed.push(id);
            }
        }
        if !changed.is_empty() {
            return Ok(Some(Conflict::Changed(changed)));
        }
        let is_changed = |(key, seen): &(PolicyKey, Option<Policy>)| {
            let all =
                if key.kind.is_server_wide() { self.server_policies() } else { self.policies() };
            all.get(key) != seen.as_ref()
        };
        if commit.expected_policies.iter().any(is_changed) {
            return Ok(Some(Conflict::PolicyChanged));
        }
        // Settlements alone stand or fall one by one, and the reply says which were stale.
        if !commit.changes_rows() {
            return Ok(None);
        }
        for write in &commit.writes {
            if let Write::Settle(receipt, how) = write
                && how.is_from_worker()
                && !self
                    .row(receipt.id)?
                    .is_some_and(|row| how.fits(&row.job, *receipt, self.epoch))
            {
                return Ok(Some(Conflict::Stale(*receipt)));
            }
        }
        Ok(None)
    }

    /// Returns the first of `count` consecutive ids.
    pub(super) fn reserve_ids(&mut self, now: Timestamp, count: usize) -> Result<JobId> {
        let first = self.next_id;
        self.next_id += count as u64;
        // At a million jobs a second, this takes 285 years.
        assert!(self.next_id < JobId::LIMIT, "job ids have run out");
        if self.next_id > self.id_ceiling {
            self.apply(now, Change::ReserveIds(self.next_id + IDS_PER_BLOCK))?;
        }
        Ok(JobId(first))
    }

    pub(super) fn insert(&mut self, now: Timestamp, id: JobId, job: NewJob) -> Result<()> {
        if job.placing == Placing::AsMessage && !self.count_message(now, &job.spec.queue)? {
            return Ok(());
        }
        self.count(now, &job.spec, Activity { enqueued: 1, ..Activity::default() })?;
        if let Some(member) = &job.spec.member {
            self.finish_dropping(now, &member.flow)?;
        }
        match job.placing {
            Placing::ByRunAt => self.apply(now, Change::Insert(job.into_job(id))),
            Placing::AtCommit { delay_seconds } => {
                self.insert_now(now, id, job.spec, delay_seconds)
            }
            Placing::AsMessage => self.insert_in_order(now, job.into_job(id), None),
        }
    }

    /// An earlier write of the same transaction may have finished the job and so deleted it.
    fn edit(&mut self, now: Timestamp, id: JobId, edit: &Edit) -> Result<()> {
        let Some(row) = self.row(id)? else { return Ok(()) };
        self.transition(now, &row.job, Change::Edit(edit.applied_to(&row.job, now)))
    }

    fn delete(&mut self, now: Timestamp, id: JobId) -> Result<()> {
        let Some(row) = self.row(id)? else { return Ok(()) };
        self.transition(now, &row.job, Change::Delete(id))
    }
}
