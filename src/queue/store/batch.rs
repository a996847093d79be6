//! What one commit writes. A job that changes many times within it is written once.

use super::claims::{Claim, Claimants};
use super::flow_keys::FlowKey;
use super::format::Increment;
use super::{FlowRecord, PieceKey};
use crate::queue::job::{
    Activity, AuditRow, BlobField, DatabaseId, Job, JobError, JobId, Outcome, Period, QueueName,
    Subject, Timestamp,
};
use crate::queue::policy::{Policy, PolicyKey};
use bytes::Bytes;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

/// The writes that the engine has gathered for one commit.
#[derive(Debug, Default)]
pub struct Batch {
    pub sections: Vec<(DatabaseId, Arc<Section>)>,
    /// The databases that end with it. None of them has a section.
    pub dropped: Vec<DatabaseId>,
    /// Ids below this may be handed out.
    pub id_ceiling: Option<u64>,
    /// Whether a client is waiting to hear that this is on disk.
    pub sync: bool,
}

/// One database's part of a batch.
#[derive(Debug, Default)]
pub struct Section {
    pub(super) jobs: FxHashMap<JobId, JobWrite>,
    pub(super) blobs: FxHashMap<(JobId, BlobField), Arc<str>>,
    pub(super) errors: Vec<JobError>,
    pub(super) tallies: FxHashMap<QueueName, Tally>,
    pub(super) history: Increment,
    pub(super) policies: FxHashMap<PolicyKey, Option<Policy>>,
    pub(super) recent_takes: FxHashMap<(Subject, Timestamp), u32>,
    /// All who claim each key whose claimants have changed.
    pub(super) claims: FxHashMap<Claim, Claimants>,
    pub(super) claim_count: Option<u64>,
    pub(super) flows: BTreeMap<FlowKey, Option<FlowRecord>>,
    pub(super) audit: Vec<Arc<AuditRow>>,
    pub(super) pieces: BTreeMap<PieceKey, Option<Bytes>>,
    pub(super) sync: bool,
}

/// A job as the previous commit left it, and as this one does.
#[derive(Debug)]
pub(super) struct JobWrite {
    pub before: Option<Arc<Job>>,
    pub after: Option<Arc<Job>>,
}

impl Batch {
    pub fn of_section(database: DatabaseId, section: Arc<Section>) -> Self {
        let mut batch = Self::default();
        batch.add(database, section);
        batch
    }

    /// One that writes only this in the default database, and syncs.
    pub fn of_policy(policy: Policy, audit: Option<AuditRow>) -> Self {
        let section = Section {
            policies: [(policy.key(), Some(policy))].into_iter().collect(),
            audit: audit.into_iter().map(Arc::new).collect(),
            sync: true,
            ..Section::default()
        };
        Self::of_section(DatabaseId::DEFAULT, section.into())
    }

    pub fn sync_only() -> Self {
        Self { sync: true, ..Self::default() }
    }

    pub fn add(&mut self, database: DatabaseId, section: Arc<Section>) {
        self.sync |= section.sync;
        self.sections.push((database, section));
    }

    pub fn jobs(&self) -> usize {
        self.sections.iter().map(|(_, section)| section.jobs.len()).sum()
    }

    /// Whether it changes a user or a database.
    pub fn changes_access(&self) -> bool {
        let mut keys = self.sections.iter().flat_map(|(_, section)| section.policies.keys());
        keys.any(|key| key.kind.is_server_wide())
    }

    /// The cost of committing it, where a write of up to 1 KiB counts as one.
    pub fn writes(&self) -> usize {
        let in_sections: usize = self.sections.iter().map(|(_, section)| section.writes()).sum();
        in_sections + self.dropped.len() + usize::from(self.id_ceiling.is_some())
    }
}

impl Section {
    /// Each bucket of a rate limit's window that it has added to, with its count of takes.
    pub fn recent_takes(&self) -> impl Iterator<Item = (&Subject, Timestamp, u32)> {
        let buckets = self.recent_takes.iter().map(|((subject, at), &takes)| (subject, *at, takes));
        buckets.filter(|&(.., takes)| takes > 0)
    }

    pub fn history(&self) -> impl Iterator<Item = (&Period, &Activity)> {
        self.history.0.iter()
    }

    /// Whether committing it would do nothing.
    pub fn is_idle(&self) -> bool {
        !self.sync && self.writes() == 0
    }

    pub(super) fn writes(&self) -> usize {
        let blob_bytes = self.blobs.values().map(|text| text.len());
        let long_bytes: usize =
            blob_bytes.chain(self.errors.iter().map(JobError::text_bytes)).sum();
        let policy_writes: usize = self
            .policies
            .values()
            .map(|policy| 1 + policy.as_ref().map_or(0, Policy::weight_bytes) / 1024)
            .sum();
        self.jobs.len()
            + self.errors.len()
            + self.tallies.len()
            + self.history.0.len()
            + self.recent_takes.len()
            + self.claims.len()
            + self.flows.values().flatten().map(FlowRecord::text_bytes).sum::<usize>() / 1024
            + self.flows.len()
            + self.pieces.len()
            + self.pieces.values().flatten().map(Bytes::len).sum::<usize>() / 1024
            + policy_writes
            + 2 * self.audit.len()
            + long_bytes / 1024
    }
}

/// Counts a queue's kept jobs, by outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally(pub [Kept; 3]);

/// A queue's finished jobs of one outcome that have not yet been deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kept {
    pub count: u64,
    /// The retention of none of them starts earlier. Clean-up seeks from here, past the tombstones that it left.
    pub oldest: Option<Timestamp>,
}

impl Kept {
    pub fn add(&mut self, finished_at: Timestamp) {
        self.count += 1;
        self.oldest = Some(self.oldest.map_or(finished_at, |oldest| oldest.min(finished_at)));
    }
}

impl Tally {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|kept| kept.count == 0)
    }
}

impl Index<Outcome> for Tally {
    type Output = Kept;

    fn index(&self, outcome: Outcome) -> &Kept {
        &self.0[outcome as usize]
    }
}

impl IndexMut<Outcome> for Tally {
    fn index_mut(&mut self, outcome: Outcome) -> &mut Kept {
        &mut self.0[outcome as usize]
    }
}
