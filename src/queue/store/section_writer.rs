//! Writes one database's section of a batch, with the indexes that follow from it.
//!
//! A job and its index entries change in the same commit, so they always agree. The indexes change
//! by the difference between a job's `before` and `after`, so `before` must be what is stored.

use super::batch::JobWrite;
use super::format::{Ids, Takes, Text, decode_ids};
use super::header::Header;
use super::history::HistoryLedger;
use super::scope::{Keys, ScopedEdits};
use super::summary::OpenSummary;
use super::{Result, Section, Snapshot, key, live};
use crate::queue::format::Enqueued;
use crate::queue::job::{BlobField, Job, JobId, Outcome, QueueName, Timestamp};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// What the writer remembers of one database, to spare itself reading it.
#[derive(Default)]
pub(super) struct Ledger {
    pub header: Header,
    /// A copy of the index of unfinished ids, by range.
    pub live: FxHashMap<u64, live::Bits>,
    pub summary: Option<OpenSummary>,
    pub history: HistoryLedger,
}

/// One database, while a commit is put together.
pub(super) struct SectionWriter<'a> {
    pub ledger: &'a mut Ledger,
    /// As of the last commit.
    pub stored: Keys,
    pub edits: ScopedEdits<'a>,
}

/// Changes to one entry of the index of finished jobs.
#[derive(Default)]
struct GroupEdit {
    added: Vec<JobId>,
    removed: Vec<JobId>,
}

/// The key of such an entry: queue, outcome, start of retention, and range of ids.
type Group<'a> = (&'a QueueName, Outcome, Timestamp, u64);

impl Ledger {
    pub fn of(snapshot: &Snapshot) -> Result<Self> {
        let live = snapshot.read_all(key::LIVE, key::number)?.into_iter().collect();
        Ok(Self {
            header: snapshot.header()?,
            live,
            summary: OpenSummary::of(snapshot)?,
            history: HistoryLedger::of(&snapshot.keys)?,
        })
    }
}

impl SectionWriter<'_> {
    pub fn write(mut self, section: &Section) -> Result<()> {
        let mut writes: Vec<_> = section.jobs.iter().map(|(&id, write)| (id, write)).collect();
        writes.sort_unstable_by_key(|&(id, _)| id);
        for &(id, write) in &writes {
            self.write_job(id, write, section);
        }
        for error in &section.errors {
            let id = JobId(error.job_id);
            if section.jobs.get(&id).is_none_or(|write| write.after.is_some()) {
                self.edits.put(key::error(id, error.sequence), error);
            }
        }
        self.index_finished(&writes)?;
        self.index_unfinished(&writes);
        self.summarize(&writes, section)?;
        self.write_history(section)?;
        for (queue, tally) in &section.tallies {
            self.edits.set(key::tally(queue), Some(tally).filter(|tally| !tally.is_empty()));
        }
        // In order, each search of the buffer finds much of its path in the CPU's cache.
        for (&claim, ids) in section.claims.iter().sorted_unstable_by_key(|&(&claim, _)| claim) {
            let ids = (!ids.is_empty()).then(|| Ids::of(ids.iter().copied()));
            self.edits.set(key::unique(claim), ids.as_ref());
        }
        for (key, record) in &section.flows {
            self.edits.set(key, record.as_ref());
        }
        for ((subject, at), &takes) in &section.recent_takes {
            self.edits.set(key::recent_takes(subject, *at), (takes > 0).then_some(&Takes(takes)));
        }
        for (key, policy) in &section.policies {
            self.edits.set(key::policy(key), policy.as_ref());
        }
        for (key, piece) in &section.pieces {
            match piece {
                Some(piece) => self.edits.put_encoded(&key.bytes(), piece),
                None => self.edits.remove(key.bytes()),
            }
        }
        self.write_audit(&section.audit)?;
        self.ledger.header.claims = section.claim_count.unwrap_or(self.ledger.header.claims);
        self.edits.put(key::HEADER, &self.ledger.header);
        Ok(())
    }

    fn write_job(&mut self, id: JobId, JobWrite { before, after }: &JobWrite, section: &Section) {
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
            } else if let Some(text) = section.blobs.get(&(id, field)) {
                self.edits.put(key::blob(id, field), &Text(text.clone()));
            }
        }
    }

    /// Keeps up the bits of `live` and the census. `writes` are in order of id.
    fn index_unfinished(&mut self, writes: &[(JobId, &JobWrite)]) {
        for writes in writes.chunk_by(|a, b| live::range_of(a.0) == live::range_of(b.0)) {
            let range = live::range_of(writes[0].0);
            let stored = self.ledger.live.get(&range).copied().unwrap_or_default();
            let mut bits = stored;
            for (id, write) in writes {
                let [before, after] = [&write.before, &write.after]
                    .map(|job| job.as_ref().filter(|job| job.finished().is_none()));
                if let Some(job) = before {
                    self.ledger.header.unfinished.remove(*id, job.progress.revision);
                }
                if let Some(job) = after {
                    self.ledger.header.unfinished.add(*id, job.progress.revision);
                }
                live::set(&mut bits, *id, after.is_some());
            }
            if bits == stored {
                continue;
            }
            if bits == live::Bits::default() {
                self.ledger.live.remove(&range);
                self.edits.remove(key::live(range));
            } else {
                self.ledger.live.insert(range, bits);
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
        let indexed_until = self.ledger.header.last_finish_micros;
        for ((queue, outcome, at, range), GroupEdit { added: mut ids, removed }) in edits {
            let key = key::finished(queue, outcome, at, range);
            let is_held = at == Timestamp::LATEST;
            let stored =
                if at.0 <= indexed_until || is_held { self.stored.get(&key)? } else { None };
            if let Some(stored) = &stored {
                let kept = decode_ids(stored)?.into_iter();
                let kept = kept.filter(|id| removed.binary_search(id).is_err());
                ids = kept.chain(ids).collect::<BTreeSet<_>>().into_iter().collect();
            }
            if !is_held {
                self.ledger.header.last_finish_micros =
                    self.ledger.header.last_finish_micros.max(at.0);
            }
            self.edits.set(key, (!ids.is_empty()).then(|| Ids::of(ids)).as_ref());
        }
        Ok(())
    }
}
