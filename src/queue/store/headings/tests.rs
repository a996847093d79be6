//! Scans through the cache against scans of the store, over snapshots of many ages.

use super::{HeadingCache, Stretch};
use crate::queue::format::Enqueued;
use crate::queue::job::{Blob, DatabaseId, JobId, Progress, Spec, Timestamp};
use crate::queue::store::scope::ScopedEdits;
use crate::queue::store::{self, Bounds, Edits, Entries, Layers, Snapshot, Store, Tables, key};
use fjall::Slice;
use std::ops::RangeInclusive;
use std::sync::Arc;

const ALL: RangeInclusive<JobId> = JobId(0)..=JobId(JobId::LIMIT);

type Rows = Vec<(JobId, String, Option<String>)>;

/// All keys stay in the write buffer.
struct NoTables;

impl Tables for NoTables {
    fn get(&self, _: &[u8]) -> store::Result<Option<Slice>> {
        Ok(None)
    }

    fn range(self: Arc<Self>, _: Bounds) -> Entries {
        Box::new(std::iter::empty())
    }
}

struct Table {
    layers: Layers,
    cache: Arc<HeadingCache>,
}

impl Table {
    fn new(limit_bytes: usize) -> Self {
        let (mut layers, cache) =
            (Layers::new(Arc::new(NoTables)), Arc::new(HeadingCache::new(limit_bytes)));
        layers.headings = Some(cache.clone());
        Self { layers, cache }
    }

    fn commit(&mut self, database: DatabaseId, write: impl FnOnce(&mut ScopedEdits)) {
        let mut edits = Edits::default();
        write(&mut ScopedEdits { all: &mut edits, database });
        self.layers.apply(edits.bytes()).unwrap();
    }

    /// `None` deletes the jobs.
    fn set(&mut self, database: DatabaseId, ids: impl Iterator<Item = u64>, text: Option<&str>) {
        let job = text.map(|text| {
            let payload = Blob::Inline(text.into());
            let spec = Spec { kind: text.into(), payload, ..Spec::new(Timestamp(1)) };
            Enqueued { run_at: Timestamp(1), spec: spec.into() }
        });
        self.commit(database, |edits| {
            ids.for_each(|id| edits.set(key::spec(JobId(id)), job.as_ref()));
        });
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot::new(self.layers.clone())
    }

    fn pages(&self) -> Vec<Arc<super::Page>> {
        let page = |stretch| if let Ok(Stretch::Page(page)) = stretch { Some(page) } else { None };
        self.snapshot().headings(ALL, true).filter_map(page).collect()
    }
}

fn through_cache(snapshot: &Snapshot, ids: RangeInclusive<JobId>, wants_payloads: bool) -> Rows {
    let mut rows = Rows::new();
    for stretch in snapshot.headings(ids, wants_payloads) {
        match stretch.unwrap() {
            Stretch::Job(job) => {
                let heading = job.heading(wants_payloads).unwrap();
                rows.push((job.id, heading.kind.into(), heading.payload.map(String::from)));
            }
            Stretch::Page(page) => {
                for (id, heading) in (0..).map_while(|place| page.get(place)) {
                    let payload = heading.payload.map(|text| text.to_string());
                    rows.push((id, heading.kind.to_string(), payload));
                }
            }
        }
    }
    rows
}

fn from_store(snapshot: &Snapshot, ids: RangeInclusive<JobId>, wants_payloads: bool) -> Rows {
    let jobs = snapshot.jobs(ids).map(Result::unwrap);
    jobs.map(|job| {
        let payload = job.spec.payload.text().filter(|_| wants_payloads);
        (job.id, job.spec.kind.to_string(), payload.map(|text| text.to_string()))
    })
    .collect()
}

#[test]
fn every_snapshot_reads_its_own_jobs_whatever_others_have_cached() {
    for seed in 0..10 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut table = Table::new(usize::MAX / 2);
        let mut snapshots = vec![table.snapshot()];
        for step in 0..200 {
            let (database, first) = (DatabaseId(random.u64(..2)), random.u64(..5000));
            let text = (random.u8(..3) > 0).then(|| step.to_string());
            table.set(database, (first..first + random.u64(..600)).step_by(29), text.as_deref());
            snapshots.push(table.snapshot());
            for _ in 0..4 {
                let age = random.usize(..snapshots.len().min(8));
                let snapshot = &snapshots[snapshots.len() - 1 - age];
                let snapshot = snapshot.within(DatabaseId(random.u64(..2)));
                let part = JobId(random.u64(..2000))..=JobId(random.u64(2000..6000));
                let (ids, wants_payloads) = (if random.bool() { ALL } else { part }, random.bool());
                assert_eq!(
                    through_cache(&snapshot, ids.clone(), wants_payloads),
                    from_store(&snapshot, ids, wants_payloads),
                    "seed {seed}, step {step}"
                );
            }
        }
        assert!(table.cache.bytes() > 0);
    }
}

#[test]
fn a_page_outlasts_progress_and_writes_to_other_ranges() {
    let mut table = Table::new(usize::MAX / 2);
    table.set(DatabaseId::DEFAULT, [1, 600, 9000].into_iter(), Some("a"));
    let before = table.pages();
    let progress = Progress::new(Timestamp(2));
    table.commit(DatabaseId::DEFAULT, |edits| edits.put(key::progress(JobId(1)), &progress));
    table.set(DatabaseId::DEFAULT, 601..602, Some("b"));
    let kept = before.iter().zip(table.pages()).map(|(old, new)| Arc::ptr_eq(old, &new));
    assert_eq!(kept.collect::<Vec<_>>(), [true, false, true]);
}

#[test]
fn pages_stay_within_the_limit_and_count_until_their_last_reader_lets_go() {
    const LIMIT_BYTES: usize = 4 << 20;
    let mut table = Table::new(LIMIT_BYTES);
    table.set(DatabaseId::DEFAULT, 0..10_000, Some(&"x".repeat(250)));
    let snapshot = table.snapshot();
    assert_eq!(through_cache(&snapshot, ALL, true), from_store(&snapshot, ALL, true));
    let (held, bytes) = (table.pages(), table.cache.bytes());
    assert!((LIMIT_BYTES / 2..=LIMIT_BYTES).contains(&bytes), "{bytes}");

    table.cache.sweep(|_| true);
    assert_eq!(table.cache.bytes(), bytes);
    drop(held);
    assert_eq!(table.cache.bytes(), 0);
}

#[test]
fn a_sweep_frees_the_pages_of_deleted_jobs() {
    let mut table = Table::new(usize::MAX / 2);
    table.set(DatabaseId::DEFAULT, 0..1000, Some("a"));
    assert_eq!(table.pages().len(), 2);
    table.cache.sweep(|_| false);
    assert!(table.cache.bytes() > 0);
    table.set(DatabaseId::DEFAULT, 0..1000, None);
    table.cache.sweep(|_| false);
    assert_eq!(table.cache.bytes(), 0);
}
