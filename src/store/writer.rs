//! Turns a batch into one atomic commit, with the indexes that follow from it.

use super::batch::{ClaimWrite, JobWrite};
use super::header::Header;
use super::tree::{Edits, Tree};
use super::{Batch, Result, Syncer, key, live, record};
use crate::job::{Activity, BlobField, Job, JobId, Outcome, Period, QueueName, Timestamp};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The only way to write to the store.
pub struct Writer {
    pub(super) tree: Arc<Tree>,
    pub(super) header: Header,
    pub(super) live: FxHashMap<u64, live::Bits>,
    /// The stored sums of the current minute.
    pub(super) sums: FxHashMap<Period, Activity>,
    /// The minute in which old history was last cleared out.
    pub(super) swept_minute: Option<Timestamp>,
    pub(super) edits: Edits,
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
    /// Gives the time that it took.
    pub fn commit(&mut self, batch: &Batch) -> Result<Duration> {
        let started = Instant::now();
        let mut writes: Vec<_> = batch.jobs.iter().map(|(&id, write)| (id, write)).collect();
        writes.sort_unstable_by_key(|&(id, _)| id);
        for &(id, write) in &writes {
            self.write_job(id, write, batch)?;
        }
        for error in &batch.errors {
            let id = JobId(error.job_id);
            if batch.jobs.get(&id).is_none_or(|write| write.after.is_some()) {
                self.edits.set(key::error(id, error.sequence), Some(error), false)?;
            }
        }
        self.index_finished(&writes)?;
        self.index_unfinished(&writes)?;
        self.write_history(batch)?;
        for (queue, tally) in &batch.tallies {
            self.edits.set(
                key::tally(queue),
                Some(tally).filter(|tally| !tally.is_empty()),
                false,
            )?;
        }
        // In order, each search of the memtable finds much of its path in the CPU's cache.
        for (&claim, ClaimWrite { is_new, ids }) in
            batch.claims.iter().sorted_unstable_by_key(|&(&claim, _)| claim)
        {
            let gaps = (!ids.is_empty()).then(|| record::to_gaps(ids.iter().copied()));
            self.edits.set(key::unique(claim), gaps, *is_new)?;
        }
        for ((subject, at), takes) in &batch.paces {
            self.edits.set(key::pace(subject, *at), (*takes > 0).then_some(takes), false)?;
        }
        for (key, policy) in &batch.policies {
            self.edits.set(key::policy(key), policy.as_ref(), false)?;
        }
        self.header.commit += 1;
        self.header.claims = batch.claim_count.unwrap_or(self.header.claims);
        self.header.id_ceiling = batch.id_ceiling.unwrap_or(self.header.id_ceiling);
        self.edits.set(key::HEADER, Some(&self.header), false)?;

        self.tree.commit(&self.edits, batch.sync)?;
        self.edits.clear();
        self.syncer.note_written(self.header.commit, batch.sync)?;
        let took = started.elapsed();
        self.tree.commit_times.lock().add(took);
        Ok(took)
    }

    /// Whether the next commit may be slow, however small it is.
    pub fn must_make_room(&self) -> bool {
        self.tree.must_make_room()
    }

    /// Syncs everything.
    pub fn close(mut self) -> Result<()> {
        self.commit(&Batch::sync_only())?;
        self.syncer.directory.sync_mark()
    }

    fn write_job(
        &mut self,
        id: JobId,
        JobWrite { before, after }: &JobWrite,
        batch: &Batch,
    ) -> Result<()> {
        match (before, after) {
            (_, Some(job)) => {
                if before.as_ref().is_none_or(|old| !Arc::ptr_eq(&old.spec, &job.spec)) {
                    self.edits.set(key::spec(id), Some(record::spec(job)), before.is_none())?;
                }
                if job.progress.revision > 0 {
                    let is_new = before.as_ref().is_none_or(|old| old.progress.revision == 0);
                    self.edits.set(key::progress(id), Some(&job.progress), is_new)?;
                }
            }
            (Some(old), None) => {
                self.edits.remove(key::spec(id));
                if old.progress.revision > 0 {
                    self.edits.remove(key::progress(id));
                }
                (0..old.progress.errors).for_each(|n| self.edits.remove(key::error(id, n)));
            }
            (None, None) => {}
        }
        for field in BlobField::ALL {
            let is_apart =
                |job: &Option<Arc<Job>>| job.as_ref().is_some_and(|job| job.is_apart(field));
            if !is_apart(after) {
                if is_apart(before) {
                    self.edits.remove(key::blob(id, field));
                }
            } else if let Some(text) = batch.blobs.get(&(id, field)) {
                self.edits.set(key::blob(id, field), Some(text), !is_apart(before))?;
            }
        }
        Ok(())
    }

    fn index_unfinished(&mut self, writes: &[(JobId, &JobWrite)]) -> Result<()> {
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
                self.edits.remove(key::live(range));
            } else {
                self.live.insert(range, bits);
                self.edits.set(key::live(range), Some(bits), stored == live::Bits::default())?;
            }
        }
        Ok(())
    }

    fn index_finished<'a>(&mut self, writes: &[(JobId, &'a JobWrite)]) -> Result<()> {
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
            let stored = if at.0 <= indexed_until { self.tree.layers().get(&key)? } else { None };
            if let Some(stored) = &stored {
                let kept = record::decode_ids(stored)?.into_iter();
                let kept = kept.filter(|id| removed.binary_search(id).is_err());
                ids = kept.chain(ids).collect::<BTreeSet<_>>().into_iter().collect();
            }
            self.header.last_finish_micros = self.header.last_finish_micros.max(at.0);
            self.edits.set(
                key,
                (!ids.is_empty()).then(|| record::to_gaps(ids)),
                stored.is_none(),
            )?;
        }
        Ok(())
    }
}
