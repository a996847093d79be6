//! Turns a batch into one atomic commit, with the indexes that follow from it.
//!
//! A job and its index entries change in the same commit, so they always agree. The indexes change
//! by the difference between a job's `before` and `after`, so `before` must be what is stored.

use super::batch::JobWrite;
use super::format::{Ids, Takes, Text, decode_ids};
use super::header::Header;
use super::tree::{Background, Edits, Tree};
use super::{Batch, Result, key, live};
use crate::queue::format::Enqueued;
use crate::queue::job::{Activity, BlobField, Job, JobId, Outcome, Period, QueueName, Timestamp};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The only way to write to the store.
pub struct Writer {
    pub(super) tree: Arc<Tree>,
    pub(super) header: Header,
    /// A copy of the index of unfinished ids, by range.
    pub(super) live: FxHashMap<u64, live::Bits>,
    /// The stored sums of the current minute.
    pub(super) sums: FxHashMap<Period, Activity>,
    /// The minute in which old history was last cleared out.
    pub(super) swept_minute: Option<Timestamp>,
    /// The commit that is being put together.
    pub(super) edits: Edits,
    pub syncer: Arc<Syncer>,
    pub(super) _background: Background,
}

/// For a thread that syncs the commits that did not ask for it.
pub struct Syncer(pub(super) Arc<Tree>);

impl Syncer {
    /// Syncs all that is written so far. It also reports a fault of a checkpoint or a compaction.
    pub fn catch_up(&self) -> Result<()> {
        self.0.sync()
    }
}

/// Changes to one entry of the index of finished jobs.
#[derive(Default)]
struct GroupEdit {
    added: Vec<JobId>,
    removed: Vec<JobId>,
}

/// The key of such an entry: queue, outcome, start of retention, and range of ids.
type Group<'a> = (&'a QueueName, Outcome, Timestamp, u64);

impl Writer {
    /// When this returns, the batch survives a kill, and also a power cut if it asked for a sync.
    /// On a node, Raft's log has seen to that. Gives the time that it took.
    pub fn commit(&mut self, batch: &Batch) -> Result<Duration> {
        let started = Instant::now();
        let mut writes: Vec<_> = batch.jobs.iter().map(|(&id, write)| (id, write)).collect();
        writes.sort_unstable_by_key(|&(id, _)| id);
        for &(id, write) in &writes {
            self.write_job(id, write, batch);
        }
        for error in &batch.errors {
            let id = JobId(error.job_id);
            if batch.jobs.get(&id).is_none_or(|write| write.after.is_some()) {
                self.edits.put(key::error(id, error.sequence), error);
            }
        }
        self.index_finished(&writes)?;
        self.index_unfinished(&writes);
        self.write_history(batch)?;
        for (queue, tally) in &batch.tallies {
            self.edits.set(key::tally(queue), Some(tally).filter(|tally| !tally.is_empty()));
        }
        // In order, each search of the buffer finds much of its path in the CPU's cache.
        for (&claim, ids) in batch.claims.iter().sorted_unstable_by_key(|&(&claim, _)| claim) {
            let ids = (!ids.is_empty()).then(|| Ids::of(ids.iter().copied()));
            self.edits.set(key::unique(claim), ids.as_ref());
        }
        for (key, record) in &batch.flows {
            self.edits.set(key, record.as_ref());
        }
        for ((subject, at), &takes) in &batch.recent_takes {
            self.edits.set(key::recent_takes(subject, *at), (takes > 0).then_some(&Takes(takes)));
        }
        for (key, policy) in &batch.policies {
            self.edits.set(key::policy(key), policy.as_ref());
        }
        self.header.claims = batch.claim_count.unwrap_or(self.header.claims);
        self.header.id_ceiling = batch.id_ceiling.unwrap_or(self.header.id_ceiling);
        self.edits.put(key::HEADER, &self.header);

        self.tree.commit(&self.edits, batch.sync)?;
        self.edits.clear();
        let took = started.elapsed();
        self.tree.commit_times.lock().add(took);
        Ok(took)
    }

    /// Whether the next commit may be slow, however small it is.
    pub fn must_make_room(&self) -> bool {
        self.tree.must_make_room()
    }

    /// Syncs everything. A node checkpoints, so that its next start has nothing to apply again.
    pub fn close(mut self) -> Result<()> {
        self.commit(&Batch::default())?;
        if self.is_node() {
            // If the disk has no room for it, Raft's log still has it all.
            self.tree.checkpoint()?;
            Ok(())
        } else {
            self.tree.close_log()
        }
    }

    fn write_job(&mut self, id: JobId, JobWrite { before, after }: &JobWrite, batch: &Batch) {
        match (before, after) {
            (_, Some(job)) => {
                if before.as_ref().is_none_or(|old| !Arc::ptr_eq(&old.spec, &job.spec)) {
                    let enqueued = Enqueued { run_at: job.progress.run_at, spec: job.spec.clone() };
                    self.edits.put(key::spec(id), &enqueued);
                }
                if job.progress.revision > 0 {
                    self.edits.put(key::progress(id), &job.progress);
                }
            }
            (Some(old), None) => {
                self.edits.remove(key::spec(id));
                if old.progress.revision > 0 {
                    self.edits.remove(key::progress(id));
                }
                for sequence in 0..old.progress.errors {
                    self.edits.remove(key::error(id, sequence));
                }
            }
            (None, None) => {}
        }
        let [halted, halts] = [before, after].map(|job| job.as_ref()?.halted_strand());
        if halted != halts {
            self.edits.set(key::halt(id), halts.cloned().map(Text).as_ref());
        }
        for field in BlobField::ALL {
            let is_apart =
                |job: &Option<Arc<Job>>| job.as_ref().is_some_and(|job| job.is_apart(field));
            if !is_apart(after) {
                if is_apart(before) {
                    self.edits.remove(key::blob(id, field));
                }
            } else if let Some(text) = batch.blobs.get(&(id, field)) {
                self.edits.put(key::blob(id, field), &Text(text.clone()));
            }
        }
    }

    /// Keeps up the bits of `live` and the census. `writes` are in order of id.
    fn index_unfinished(&mut self, writes: &[(JobId, &JobWrite)]) {
        for writes in writes.chunk_by(|a, b| live::range_of(a.0) == live::range_of(b.0)) {
            let range = live::range_of(writes[0].0);
            let stored = self.live.get(&range).copied().unwrap_or_default();
            let mut bits = stored;
            for (id, write) in writes {
                let [before, after] = [&write.before, &write.after]
                    .map(|job| job.as_ref().filter(|job| job.finished().is_none()));
                if let Some(job) = before {
                    self.header.unfinished.remove(*id, job.progress.revision);
                }
                if let Some(job) = after {
                    self.header.unfinished.add(*id, job.progress.revision);
                }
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
                self.edits.put(key::live(range), &bits);
            }
        }
    }

    /// Keeps up the index by which kept jobs are cleaned up. `writes` are in order of id.
    fn index_finished<'a>(&mut self, writes: &[(JobId, &'a JobWrite)]) -> Result<()> {
        let group = |job: &'a Option<Arc<Job>>| {
            let job = job.as_ref()?;
            job.kept_from()
                .map(|(outcome, at)| (&job.spec.queue, outcome, at, key::finished_range(job.id)))
        };
        let mut edits = BTreeMap::<Group<'a>, GroupEdit>::new();
        for &(id, write) in writes {
            let (before, after) = (group(&write.before), group(&write.after));
            if before != after {
                if let Some(group) = before {
                    edits.entry(group).or_default().removed.push(id);
                }
                if let Some(group) = after {
                    edits.entry(group).or_default().added.push(id);
                }
            }
        }
        let indexed_until = self.header.last_finish_micros;
        for ((queue, outcome, at, range), GroupEdit { added: mut ids, removed }) in edits {
            let key = key::finished(queue, outcome, at, range);
            let is_held = at == Timestamp::LATEST;
            let stored =
                if at.0 <= indexed_until || is_held { self.tree.layers().get(&key)? } else { None };
            if let Some(stored) = &stored {
                let kept = decode_ids(stored)?.into_iter();
                let kept = kept.filter(|id| removed.binary_search(id).is_err());
                ids = kept.chain(ids).collect::<BTreeSet<_>>().into_iter().collect();
            }
            if !is_held {
                self.header.last_finish_micros = self.header.last_finish_micros.max(at.0);
            }
            self.edits.set(key, (!ids.is_empty()).then(|| Ids::of(ids)).as_ref());
        }
        Ok(())
    }
}
