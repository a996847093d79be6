//! A store in memory, so that the engine's tests need no disk.

use super::claims::{Claim, Claimants};
use super::flow_keys::{self, FlowKey};
use super::{
    Batch, FlowRecord, PieceKey, Records, Resident, Residents, Result, Section, Store, Tally,
};
use crate::queue::job::{
    BlobField, DatabaseId, Job, JobError, JobId, Outcome, QueueName, Subject, Timestamp,
};
use crate::queue::policy::Policies;
use bytes::Bytes;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

/// Its clones share their contents.
#[derive(Clone, Default)]
pub struct MemoryStore(pub Rc<RefCell<Contents>>);

/// All that has been committed.
#[derive(Clone, Default)]
pub struct Contents {
    pub jobs: BTreeMap<JobId, Job>,
    pub blobs: HashMap<(JobId, BlobField), Arc<str>>,
    pub errors: Vec<JobError>,
    pub tallies: BTreeMap<QueueName, Tally>,
    pub policies: Policies,
    pub recent_takes: BTreeMap<(Subject, Timestamp), u32>,
    pub claims: HashMap<Claim, Claimants>,
    pub flows: BTreeMap<FlowKey, FlowRecord>,
    pub pieces: BTreeMap<PieceKey, Bytes>,
    pub id_ceiling: u64,
    /// Only the default database's contents have any.
    pub others: OtherDatabases,
}

/// Unlike those of a store, its clones share nothing.
#[derive(Default)]
pub struct OtherDatabases(pub BTreeMap<DatabaseId, MemoryStore>);

impl Clone for OtherDatabases {
    fn clone(&self) -> Self {
        let copy = |store: &MemoryStore| MemoryStore(Rc::new(RefCell::clone(&store.0)));
        Self(self.0.iter().map(|(&id, store)| (id, copy(store))).collect())
    }
}

impl Contents {
    pub fn residents(&self) -> Residents {
        let resident = |id| self.others.0.get(&id).map(|store| store.0.borrow().resident());
        let others = self.policies.databases().skip(1);
        let others = others.map(|other| (other.id, resident(other.id).unwrap_or_default()));
        Residents { default: self.resident(), others: others.collect() }
    }

    fn resident(&self) -> Resident {
        Resident {
            tallies: self.tallies.clone().into_iter().collect(),
            policies: self.policies.clone(),
            claims: self.claims.len() as u64,
            pieces: self.pieces.keys().copied().collect(),
            chores: (self.flows.iter())
                .filter_map(|(key, record)| match record {
                    FlowRecord::Chore(due) => Some((key.clone(), *due)),
                    _ => None,
                })
                .collect(),
            halts: self
                .jobs
                .values()
                .filter_map(|job| Some((job.id, job.halted_strand()?.clone())))
                .collect(),
            recent_takes: self.recent_takes.clone().into_iter().collect(),
        }
    }

    pub fn unfinished(&self) -> Vec<Job> {
        self.jobs.values().filter(|job| job.finished().is_none()).cloned().collect()
    }
}

impl MemoryStore {
    pub fn commit(&self, batch: &Batch) {
        for (database, section) in &batch.sections {
            self.within(*database).write(section);
        }
        let contents = &mut *self.0.borrow_mut();
        contents.others.0.retain(|id, _| !batch.dropped.contains(id));
        contents.id_ceiling = batch.id_ceiling.unwrap_or(contents.id_ceiling);
    }

    fn write(&self, batch: &Section) {
        let contents = &mut *self.0.borrow_mut();
        for (&id, write) in &batch.jobs {
            assert_eq!(
                contents.jobs.remove(&id).map(Arc::new),
                write.before,
                "a write misstates its past"
            );
            if let Some(job) = write.after.as_deref() {
                contents.jobs.insert(id, job.clone());
            }
        }
        contents.blobs.extend(batch.blobs.clone());
        contents.errors.extend(batch.errors.clone());
        contents.errors.retain(|error| contents.jobs.contains_key(&JobId(error.job_id)));
        contents.tallies.extend(batch.tallies.clone());
        contents.tallies.retain(|_, tally| !tally.is_empty());
        for (key, policy) in &batch.policies {
            contents.policies.set(key.clone(), policy.clone());
        }
        contents.recent_takes.extend(batch.recent_takes.clone());
        contents.recent_takes.retain(|_, takes| *takes > 0);
        contents.claims.extend(batch.claims.clone());
        contents.claims.retain(|_, ids| !ids.is_empty());
        assert!(batch.claim_count.is_none_or(|count| count == contents.claims.len() as u64));
        for (&key, piece) in &batch.pieces {
            match piece {
                Some(piece) => contents.pieces.insert(key, piece.clone()),
                None => contents.pieces.remove(&key),
            };
        }
        for (key, record) in &batch.flows {
            match record {
                Some(record) => contents.flows.insert(key.clone(), record.clone()),
                None => contents.flows.remove(key),
            };
        }
    }
}

impl Store for MemoryStore {
    fn within(&self, database: DatabaseId) -> Self {
        match database {
            DatabaseId::DEFAULT => self.clone(),
            other => self.0.borrow_mut().others.0.entry(other).or_default().clone(),
        }
    }
}

impl Records for MemoryStore {
    fn job(&self, id: JobId) -> Result<Option<Job>> {
        Ok(self.0.borrow().jobs.get(&id).cloned())
    }

    fn read_ahead(&self, ids: RangeInclusive<JobId>) -> impl Iterator<Item = Result<Job>> {
        self.0
            .borrow()
            .jobs
            .range(ids)
            .map(|(_, job)| Ok(job.clone()))
            .collect::<Vec<_>>()
            .into_iter()
    }

    fn blob(&self, id: JobId, field: BlobField) -> Result<Option<Arc<str>>> {
        Ok(self.0.borrow().blobs.get(&(id, field)).cloned())
    }

    fn claimants(&self, claim: Claim) -> Result<Claimants> {
        Ok(self.0.borrow().claims.get(&claim).cloned().unwrap_or_default())
    }

    fn flow_record(&self, key: &FlowKey) -> Result<Option<FlowRecord>> {
        Ok(self.0.borrow().flows.get(key).cloned())
    }

    fn piece(&self, key: PieceKey) -> Result<Option<Bytes>> {
        Ok(self.0.borrow().pieces.get(&key).cloned())
    }

    fn flow_keys(
        &self,
        prefix: &FlowKey,
        first: &FlowKey,
    ) -> impl Iterator<Item = Result<FlowKey>> {
        let end = flow_keys::end_of(prefix);
        let first_from = move |from: FlowKey| {
            self.0.borrow().flows.range(from..end.clone()).next().map(|(key, _)| key.clone())
        };
        std::iter::successors(first_from(first.clone()), move |key| {
            first_from(flow_keys::next_after(key))
        })
        .map(Ok)
    }

    fn finished(
        &self,
        queue: &QueueName,
        outcome: Outcome,
        from: Timestamp,
        limit: usize,
    ) -> Result<Vec<(Timestamp, JobId)>> {
        let contents = self.0.borrow();
        let mut found: Vec<_> = (contents.jobs.values().filter(|job| job.spec.queue == *queue))
            .filter_map(|job| job.kept_from().map(|(how, at)| (how, at, job.id)))
            .filter_map(|(how, at, id)| (how == outcome && at >= from).then_some((at, id)))
            .collect();
        found.sort();
        found.truncate(limit);
        Ok(found)
    }
}
