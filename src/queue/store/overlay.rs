//! One database's records as the engine sees them: its uncommitted writes laid over the store.
//!
//! Writes go into the *open* batch. A seal makes that a *committing* one, and the engine goes on
//! while it is written. A read looks in the open batch, then the committing ones, and then the store,
//! so it always sees the last write. The caches in front of those never hold an older version.

use super::batch::JobWrite;
use super::cache::Cache;
use super::claims::{Claim, Claimants, Claims};
use super::flow_keys::{self, FlowKey};
use super::flows::{Chores, FlowCache};
use super::{Fault, FlowRecord, PieceKey, Result, Section, Tally, key};
use crate::queue::job::{
    Activity, AuditRow, Blob, BlobField, DatabaseId, Job, JobError, JobId, Outcome, Period,
    QueueName, Subject, Timestamp, UniqueKey,
};
use crate::queue::policy::{Policy, PolicyKey};
use bytes::Bytes;
use itertools::{EitherOrBoth, Itertools};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// A longer text is stored under its own key.
const MAX_INLINE_BYTES: usize = 1024;

const MAX_SEEN_CLAIMS: usize = 10_000;
const MAX_RESERVED_JOBS: usize = 2000;

/// Reads of jobs and their indexes, from the store or from what stands in for it.
pub trait Records {
    fn job(&self, id: JobId) -> Result<Option<Job>>;

    /// Any of these jobs that are cheaper to read together than one by one.
    fn read_ahead(&self, _ids: RangeInclusive<JobId>) -> impl Iterator<Item = Result<Job>> {
        std::iter::empty()
    }

    fn blob(&self, id: JobId, field: BlobField) -> Result<Option<Arc<str>>>;

    fn claimants(&self, claim: Claim) -> Result<Claimants>;

    fn flow_record(&self, key: &FlowKey) -> Result<Option<FlowRecord>>;

    fn piece(&self, key: PieceKey) -> Result<Option<Bytes>>;

    /// The keys of flows that start with `prefix`, in order, from `first` on.
    fn flow_keys(&self, prefix: &FlowKey, first: &FlowKey)
    -> impl Iterator<Item = Result<FlowKey>>;

    /// The first `limit` kept jobs whose retention starts at `from` or later, oldest first.
    fn finished(
        &self,
        queue: &QueueName,
        outcome: Outcome,
        from: Timestamp,
        limit: usize,
    ) -> Result<Vec<(Timestamp, JobId)>>;

    /// A field that its job's record says is stored apart.
    fn needed_blob(&self, id: JobId, field: BlobField) -> Result<Arc<str>> {
        let missing = || Fault::Damaged(format!("job {id} has lost its {field:?}"));
        self.blob(id, field)?.ok_or_else(missing)
    }

    /// Brings in those of `fields` that are stored apart.
    fn load_blobs(&self, job: &mut Job, fields: &[BlobField]) -> Result<()> {
        for &field in fields {
            if job.is_apart(field) {
                job.set_blob(field, Blob::Inline(self.needed_blob(job.id, field)?));
            }
        }
        Ok(())
    }
}

/// The committed records of all databases. As [`Records`], it reads those of one.
pub trait Store: Records {
    fn within(&self, database: DatabaseId) -> Self;
}

/// The committed records `R`, under the few batches that they may lack.
pub struct Overlay<R> {
    committed: R,
    /// Sealed, and perhaps in the store already. The oldest is first.
    committing: VecDeque<Arc<Section>>,
    pub(super) open: Section,
    cache: Cache,
    /// It has the last sealed write of each of its records.
    pub(super) flow_cache: FlowCache,
    pub chores: Chores,
    /// Read for a large commit that is coming, and kept until they are written or unpinned.
    pinned: BTreeMap<JobId, Arc<Job>>,
    claims: Claims,
    /// Keys that were looked up since the last seal, as a check is mostly followed by a write.
    seen_claims: FxHashMap<Claim, Claimants>,
    /// Counts writes, so that a caller can tell whether a command made any.
    pub(super) writes: u64,
}

impl<R: Records> Overlay<R> {
    /// `claims` is how many unique keys are claimed in the store.
    pub fn new(committed: R, claims: u64, cache_bytes: usize) -> Self {
        Self {
            committed,
            committing: VecDeque::new(),
            open: Section::default(),
            cache: Cache::new(cache_bytes),
            flow_cache: FlowCache::new(cache_bytes / 4),
            chores: Chores::default(),
            pinned: BTreeMap::new(),
            claims: Claims::new(claims, cache_bytes / 4),
            seen_claims: FxHashMap::default(),
            writes: 0,
        }
    }

    /// Reads a job through the cache.
    pub fn get(&mut self, id: JobId) -> Result<Option<Arc<Job>>> {
        if let Some(job) = self.cache.get(id).or_else(|| self.pinned.get(&id)) {
            return Ok(Some(job.clone()));
        }
        if let Some(write) = self.uncommitted().find_map(|batch| batch.jobs.get(&id)) {
            return Ok(write.after.clone());
        }
        if let Some(ids) = self.cache.note_miss(id) {
            self.fill_cache(ids);
        }
        let Some(job) = self.committed.job(id)? else { return Ok(None) };
        let job = Arc::new(job);
        self.cache.put(job.clone());
        Ok(Some(job))
    }

    /// Keeps a job in memory, whatever the cache evicts, until it is written or unpinned.
    pub fn pin(&mut self, id: JobId) -> Result<()> {
        if let Some(job) = self.get(id)? {
            self.pinned.insert(id, job);
        }
        Ok(())
    }

    pub fn unpin(&mut self, id: JobId) {
        self.pinned.remove(&id);
    }

    fn fill_cache(&mut self, ids: RangeInclusive<JobId>) {
        let mut bytes = 0;
        // Damage is reported when its job is wanted.
        for job in self.committed.read_ahead(ids).map_while(Result::ok) {
            bytes += job.weight_bytes();
            if bytes > self.cache.limit_bytes / 2 {
                break;
            }
            if self.uncommitted().all(|batch| !batch.jobs.contains_key(&job.id)) {
                self.cache.put(Arc::new(job));
            }
        }
    }

    /// Replaces `before`, which is what [`Self::get`] returned, with `after`.
    pub fn write(
        &mut self,
        id: JobId,
        before: Option<Arc<Job>>,
        mut after: Option<Job>,
    ) -> Result<()> {
        let [old_claim, new_claim] =
            [before.as_deref(), after.as_ref()].map(|job| job.and_then(Job::claim));
        if old_claim != new_claim {
            if let Some(key) = old_claim {
                self.set_claim(Claim::of(&key), id, false)?;
            }
            if let Some(key) = new_claim {
                self.set_claim(Claim::of(&key), id, true)?;
            }
        }
        if let Some(member) =
            before.as_deref().or(after.as_ref()).and_then(|job| job.spec.member.as_ref())
        {
            self.count_in_flow(id, member, before.as_deref(), after.as_ref())?;
        }
        if let Some(job) = &mut after {
            self.set_long_texts_apart(job);
        }
        let after = after.map(Arc::new);
        self.unpin(id);
        match &after {
            Some(job) if job.finished().is_none() => self.cache.put(job.clone()),
            _ => self.cache.remove(id),
        }
        self.open.jobs.entry(id).or_insert(JobWrite { before, after: None }).after = after;
        self.writes += 1;
        Ok(())
    }

    /// The same as [`Records::claimants`], and remembers the answer.
    pub fn claimants_of(&mut self, key: &UniqueKey) -> Result<Claimants> {
        let claim = Claim::of(key);
        if let Some(ids) = self.claims.get(claim) {
            return Ok(ids);
        }
        let ids = self.claimants(claim)?;
        if self.seen_claims.len() < MAX_SEEN_CLAIMS {
            self.seen_claims.insert(claim, ids.clone());
        }
        Ok(ids)
    }

    fn set_claim(&mut self, claim: Claim, id: JobId, is_claimed: bool) -> Result<()> {
        let known = self.seen_claims.remove(&claim).or_else(|| self.claims.get(claim));
        let mut ids = known.map_or_else(|| self.claimants(claim), Ok)?;
        let was_claimed = !ids.is_empty();
        match ids.binary_search(&id) {
            Ok(place) if !is_claimed => {
                ids.remove(place);
            }
            Err(place) if is_claimed => ids.insert(place, id),
            _ => {
                return Err(Fault::Damaged(format!(
                    "the unique key of job {id} is wrongly indexed"
                )));
            }
        }
        self.claims.set(claim, was_claimed, &ids);
        self.open.claim_count = Some(self.claims.count());
        self.open.claims.insert(claim, ids);
        Ok(())
    }

    pub fn write_policy(&mut self, key: PolicyKey, policy: Option<Policy>) {
        self.open.policies.insert(key, policy);
        self.writes += 1;
    }

    /// Sets the count of one bucket of a rate limit's window. Zero deletes it.
    pub fn write_recent_takes(&mut self, subject: Subject, at: Timestamp, takes: u32) {
        self.open.recent_takes.insert((subject, at), takes);
    }

    fn set_long_texts_apart(&mut self, job: &mut Job) {
        for field in BlobField::ALL {
            if let Some(Blob::Inline(text)) = job.blob(field)
                && text.len() > MAX_INLINE_BYTES
            {
                self.open.blobs.insert((job.id, field), text.clone());
                job.set_blob(field, Blob::Apart);
            }
        }
    }

    pub fn write_piece(&mut self, key: PieceKey, piece: Option<Bytes>) {
        self.open.pieces.insert(key, piece);
        self.writes += 1;
    }

    pub fn write_error(&mut self, error: JobError) {
        self.open.errors.push(error);
    }

    pub fn add_history(&mut self, period: Period, activity: Activity) {
        *self.open.history.0.entry(period).or_default() += activity;
    }

    pub fn add_audit(&mut self, row: Arc<AuditRow>) {
        self.open.audit.push(row);
        self.writes += 1;
    }

    pub fn write_tally(&mut self, queue: QueueName, tally: Tally) {
        self.open.tallies.insert(queue, tally);
    }

    /// Makes room for this many more jobs to be written.
    pub fn reserve(&mut self, jobs: usize) {
        self.open.jobs.reserve(jobs);
    }

    pub fn writes(&self) -> u64 {
        self.writes
    }

    /// The memory that its caches take.
    pub fn cached_bytes(&self) -> usize {
        self.cache.bytes() + self.flow_cache.bytes() + self.claims.bytes()
    }

    /// Frees at least this much of its caches, or all. Jobs go first, as they are cheapest to read.
    pub fn shed(&mut self, bytes: usize) {
        let most_bytes = self.cached_bytes().saturating_sub(bytes);
        self.cache.shed(bytes);
        if self.cached_bytes() > most_bytes {
            self.flow_cache.forget();
        }
        if self.cached_bytes() > most_bytes {
            self.claims.forget();
        }
    }

    pub fn require_sync(&mut self) {
        self.open.sync = true;
    }

    /// Closes the open batch for committing. Unless it is idle, [`Self::committed`] must follow.
    ///
    /// Sums of history wait for another write, unless `is_whole`, so that holding a job costs none.
    pub fn seal(&mut self, is_whole: bool) -> Arc<Section> {
        self.seen_claims.clear();
        let is_needed =
            is_whole || self.open.sync || self.open.writes() > self.open.history.0.len();
        let batch = if is_needed {
            let mut next = Section::default();
            // The next is likely to be as large, and growing would cost more than filling it.
            next.jobs.reserve(self.open.jobs.len().min(MAX_RESERVED_JOBS));
            next.history.0.reserve(self.open.history.0.len().min(MAX_RESERVED_JOBS));
            std::mem::replace(&mut self.open, next)
        } else {
            Section::default()
        };
        for (key, record) in batch.flows.iter().filter(|(key, _)| key[0] == key::FLOW) {
            self.flow_cache.set(key, record.as_ref());
        }
        let batch = Arc::new(batch);
        if !batch.is_idle() {
            self.committing.push_back(batch.clone());
        }
        batch
    }

    /// Forgets the oldest sealed batch, which the store now holds.
    pub fn committed(&mut self) -> Option<Arc<Section>> {
        self.committing.pop_front()
    }

    /// Newest first.
    fn uncommitted(&self) -> impl Iterator<Item = &Section> {
        std::iter::once(&self.open).chain(self.committing.iter().rev().map(|batch| &**batch))
    }
}

impl<R: Records> Records for Overlay<R> {
    fn job(&self, id: JobId) -> Result<Option<Job>> {
        match self.uncommitted().find_map(|batch| batch.jobs.get(&id)) {
            Some(write) => Ok(write.after.as_deref().cloned()),
            None => self.committed.job(id),
        }
    }

    fn blob(&self, id: JobId, field: BlobField) -> Result<Option<Arc<str>>> {
        match self.uncommitted().find_map(|batch| batch.blobs.get(&(id, field))) {
            Some(text) => Ok(Some(text.clone())),
            None => self.committed.blob(id, field),
        }
    }

    fn claimants(&self, claim: Claim) -> Result<Claimants> {
        match self.uncommitted().find_map(|batch| batch.claims.get(&claim)) {
            Some(ids) => Ok(ids.clone()),
            None => self.committed.claimants(claim),
        }
    }

    fn flow_record(&self, key: &FlowKey) -> Result<Option<FlowRecord>> {
        match self.uncommitted().find_map(|batch| batch.flows.get(key)) {
            Some(record) => Ok(record.clone()),
            None => self.committed.flow_record(key),
        }
    }

    fn piece(&self, key: PieceKey) -> Result<Option<Bytes>> {
        match self.uncommitted().find_map(|batch| batch.pieces.get(&key)) {
            Some(piece) => Ok(piece.clone()),
            None => self.committed.piece(key),
        }
    }

    fn flow_keys(
        &self,
        prefix: &FlowKey,
        first: &FlowKey,
    ) -> impl Iterator<Item = Result<FlowKey>> {
        let range = first.clone()..flow_keys::end_of(prefix);
        let written =
            self.uncommitted().map(|batch| batch.flows.range(range.clone()).map(|(key, _)| key));
        let written = written.collect_vec().into_iter().kmerge().dedup();
        let stored = self.committed.flow_keys(prefix, first);
        // A fault comes out as soon as it is met.
        let all = stored.merge_join_by(written, |stored, written| {
            stored.as_ref().map_or(std::cmp::Ordering::Less, |stored| stored.cmp(written))
        });
        all.filter_map(|key| match key {
            EitherOrBoth::Left(stored) => Some(stored),
            EitherOrBoth::Right(key) | EitherOrBoth::Both(_, key) => {
                let last_write = self.uncommitted().find_map(|batch| batch.flows.get(key))?;
                last_write.as_ref().map(|_| Ok(key.clone()))
            }
        })
    }

    /// May also list jobs that an uncommitted write has deleted or revived.
    fn finished(
        &self,
        queue: &QueueName,
        outcome: Outcome,
        from: Timestamp,
        limit: usize,
    ) -> Result<Vec<(Timestamp, JobId)>> {
        let mut found = self.committed.finished(queue, outcome, from, limit)?;
        let written = self.uncommitted().flat_map(|batch| batch.jobs.values());
        for job in written.filter_map(|write| write.after.as_ref()) {
            match job.kept_from() {
                Some((how, at)) if how == outcome && at >= from && job.spec.queue == *queue => {
                    found.push((at, job.id));
                }
                _ => {}
            }
        }
        found.sort_unstable();
        found.dedup();
        found.truncate(limit);
        Ok(found)
    }
}
