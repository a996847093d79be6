//! Turns a batch into one atomic fjall commit, with the indexes that follow from it.

use super::batch::JobWrite;
use super::header::Header;
use super::record::{self, Encoder};
use super::{Batch, Reader, Result, Syncer, key, live};
use crate::job::{Activity, BlobField, Job, JobId, Outcome, Period, QueueName, Timestamp};
use fjall::{Keyspace, OwnedWriteBatch, PersistMode, UserKey};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The only way to write to the store.
pub struct Writer {
    pub(super) reader: Reader,
    pub(super) header: Header,
    pub(super) live: FxHashMap<u64, live::Bits>,
    /// The stored sums of the current minute.
    pub(super) sums: FxHashMap<Period, Activity>,
    /// The minute in which old history was last cleared out.
    pub(super) swept_minute: Option<Timestamp>,
    pub(super) encoder: Encoder,
    pub syncer: Arc<Syncer>,
}

/// Changes to one entry of the index of finished jobs.
#[derive(Default)]
struct GroupEdit {
    added: Vec<JobId>,
    removed: Vec<JobId>,
}

type Group<'a> = (&'a QueueName, Outcome, Timestamp, u64);

impl Writer {
    /// When this returns, the batch survives a kill, and also a power cut if it asked for a sync.
    pub fn commit(&mut self, batch: &Batch) -> Result<()> {
        let keyspace = self.reader.keyspace.clone();
        let mode = if batch.sync { PersistMode::SyncData } else { PersistMode::Buffer };
        let mut out = self.reader.database.batch().durability(Some(mode));

        let mut writes: Vec<_> = batch.jobs.iter().map(|(&id, write)| (id, write)).collect();
        writes.sort_unstable_by_key(|&(id, _)| id);
        for &(id, write) in &writes {
            self.write_job(&mut out, &keyspace, id, write, batch)?;
        }
        for error in &batch.errors {
            let id = JobId(error.job_id);
            if batch.jobs.get(&id).is_none_or(|write| write.after.is_some()) {
                out.insert(&keyspace, key::error(id, error.sequence), self.encoder.encode(error)?);
            }
        }
        self.index_finished(&mut out, &keyspace, &writes)?;
        self.index_unfinished(&mut out, &keyspace, &writes)?;
        self.write_history(&mut out, &keyspace, batch)?;
        for (queue, tally) in &batch.tallies {
            self.set(&mut out, key::tally(queue), Some(tally).filter(|tally| !tally.is_empty()))?;
        }
        // In order, each search of the memtable finds much of its path in the CPU's cache.
        for (&claim, ids) in batch.claims.iter().sorted_unstable_by_key(|&(&claim, _)| claim) {
            let gaps = (!ids.is_empty()).then(|| record::to_gaps(ids.iter().copied()));
            self.set(&mut out, key::unique(claim), gaps)?;
        }
        for ((subject, at), takes) in &batch.paces {
            self.set(&mut out, key::pace(subject, *at), Some(takes).filter(|&&takes| takes > 0))?;
        }
        for (key, policy) in &batch.policies {
            self.set(&mut out, key::policy(key), policy.as_ref())?;
        }
        out.remove(&keyspace, key::header(self.header.commit));
        self.header.commit += 1;
        self.header.claims = batch.claim_count.unwrap_or(self.header.claims);
        self.header.id_ceiling = batch.id_ceiling.unwrap_or(self.header.id_ceiling);
        out.insert(&keyspace, key::header(self.header.commit), self.encoder.encode(&self.header)?);

        out.commit()?;
        self.syncer.note_written(self.header.commit, batch.sync)?;
        self.reader.bound_memtable()
    }

    /// `None` deletes the key.
    fn set(
        &mut self,
        out: &mut OwnedWriteBatch,
        key: impl Into<UserKey>,
        value: Option<impl serde::Serialize>,
    ) -> Result<()> {
        match value {
            Some(value) => out.insert(&self.reader.keyspace, key, self.encoder.encode(&value)?),
            None => out.remove(&self.reader.keyspace, key),
        }
        Ok(())
    }

    /// Syncs everything.
    pub fn close(mut self) -> Result<()> {
        self.commit(&Batch { sync: true, ..Batch::default() })?;
        self.syncer.directory.sync_mark()
    }

    fn write_job(
        &mut self,
        out: &mut OwnedWriteBatch,
        keyspace: &Keyspace,
        id: JobId,
        JobWrite { before, after }: &JobWrite,
        batch: &Batch,
    ) -> Result<()> {
        match (before, after) {
            (_, Some(job)) => {
                if before.as_ref().is_none_or(|old| !Arc::ptr_eq(&old.spec, &job.spec)) {
                    out.insert(keyspace, key::spec(id), self.encoder.encode_spec(job)?);
                }
                if job.progress.revision > 0 {
                    out.insert(keyspace, key::progress(id), self.encoder.encode(&job.progress)?);
                }
            }
            (Some(old), None) => {
                out.remove(keyspace, key::spec(id));
                if old.progress.revision > 0 {
                    out.remove(keyspace, key::progress(id));
                }
                (0..old.progress.errors).for_each(|n| out.remove(keyspace, key::error(id, n)));
            }
            (None, None) => {}
        }
        for field in BlobField::ALL {
            let is_apart =
                |job: &Option<Arc<Job>>| job.as_ref().is_some_and(|job| job.is_apart(field));
            if !is_apart(after) {
                if is_apart(before) {
                    out.remove(keyspace, key::blob(id, field));
                }
            } else if let Some(text) = batch.blobs.get(&(id, field)) {
                out.insert(keyspace, key::blob(id, field), Encoder::default().encode(text)?);
            }
        }
        Ok(())
    }

    fn index_unfinished(
        &mut self,
        out: &mut OwnedWriteBatch,
        keyspace: &Keyspace,
        writes: &[(JobId, &JobWrite)],
    ) -> Result<()> {
        for writes in writes.chunk_by(|a, b| live::range_of(a.0) == live::range_of(b.0)) {
            let range = live::range_of(writes[0].0);
            let stored = self.live.get(&range).copied().unwrap_or_default();
            let mut bits = stored;
            for (id, write) in writes {
                let [before, after] = [&write.before, &write.after]
                    .map(|job| job.as_ref().filter(|job| job.finished().is_none()));
                before.inspect(|job| self.header.unfinished.remove(job));
                after.inspect(|job| self.header.unfinished.add(job));
                live::set(&mut bits, *id, after.is_some());
            }
            if bits == stored {
                continue;
            }
            if bits == live::Bits::default() {
                self.live.remove(&range);
                out.remove(keyspace, key::live(range));
            } else {
                self.live.insert(range, bits);
                out.insert(keyspace, key::live(range), self.encoder.encode(&bits)?);
            }
        }
        Ok(())
    }

    fn index_finished<'a>(
        &mut self,
        out: &mut OwnedWriteBatch,
        keyspace: &Keyspace,
        writes: &[(JobId, &'a JobWrite)],
    ) -> Result<()> {
        let group = |job: &'a Option<Arc<Job>>| {
            let job = job.as_ref()?;
            job.finished()
                .map(|(outcome, at)| (&job.spec.queue, outcome, at, key::finished_range(job.id)))
        };
        let mut edits = BTreeMap::<Group<'a>, GroupEdit>::new();
        for &(id, write) in writes {
            let (before, after) = (group(&write.before), group(&write.after));
            if before != after {
                before.inspect(|&group| edits.entry(group).or_default().removed.push(id));
                after.inspect(|&group| edits.entry(group).or_default().added.push(id));
            }
        }
        let indexed_until = self.header.last_finish_micros;
        for ((queue, outcome, at, range), GroupEdit { added: mut ids, removed }) in edits {
            let key = key::finished(queue, outcome, at, range);
            if at.0 <= indexed_until
                && let Some(stored) = keyspace.get(&key)?
            {
                let kept = record::decode_ids(&stored)?.into_iter();
                let kept = kept.filter(|id| removed.binary_search(id).is_err());
                ids = kept.chain(ids).collect::<BTreeSet<_>>().into_iter().collect();
            }
            self.header.last_finish_micros = self.header.last_finish_micros.max(at.0);
            self.set(out, key, (!ids.is_empty()).then(|| record::to_gaps(ids)))?;
        }
        Ok(())
    }
}
