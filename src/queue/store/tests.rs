//! The real store, in a temporary directory.

use super::*;
use crate::queue::format::tests::hex;
use crate::queue::job::*;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

const SEGMENT: &str = "wal/00000000000000000000";

fn job(id: u64, payload: &str) -> Job {
    let spec =
        Spec { kind: "t".into(), payload: Blob::Inline(payload.into()), ..Spec::new(Timestamp(1)) };
    Job { id: JobId(id), spec: Arc::new(spec), progress: Progress::new(Timestamp(2)) }
}

fn finished(mut job: Job, at: i64) -> Job {
    job.progress.revision += 1;
    job.progress.phase = Phase::Finished { outcome: Outcome::Dead, at: Timestamp(at) };
    job
}

struct Store {
    opened: Opened,
    overlay: Overlay<Reader>,
}

impl Store {
    fn open(path: &Path) -> Result<Self> {
        let opened = open(path, Timestamp(0), Options::TOOL)?;
        Ok(Self {
            overlay: Overlay::new(opened.reader.clone(), opened.residents.default.claims, 0),
            opened,
        })
    }

    fn change(&mut self, id: u64, change: impl FnOnce(Option<Job>) -> Option<Job>) {
        let before = self.overlay.get(JobId(id)).unwrap();
        self.overlay.write(JobId(id), before.clone(), change(before.as_deref().cloned())).unwrap();
    }

    fn commit(&mut self) {
        self.overlay.require_sync();
        self.opened
            .writer
            .commit(&Batch::of_section(DatabaseId::DEFAULT, self.overlay.seal(true)))
            .unwrap();
        self.overlay.committed();
    }

    fn recover(&mut self) -> Result<Vec<u64>> {
        let mut ids = Vec::new();
        while let Some((_, jobs)) = self.opened.recovery.next_jobs()? {
            ids.extend(jobs.iter().map(|job| job.id.0));
        }
        Ok(ids)
    }

    fn tags(&self) -> String {
        let entries = self.opened.reader.snapshot().keys.layers.all();
        entries.map(|entry| char::from(entry.unwrap().0[0])).collect()
    }
}

fn refusal(path: &Path) -> String {
    Store::open(path).and_then(|mut store| store.recover()).unwrap_err().to_string()
}

#[test]
fn a_unique_key_is_stored_under_its_digest() {
    let claim = claims::Claim::of(&UniqueKey { queue: "mail".into(), key: "order:7".into() });
    // printf 'mail\0order:7' | sha256sum
    assert_eq!(hex(&key::unique(claim)), ["75", "1a4acb7a324621fac4509137d99ca3fa"].concat());
}

#[test]
fn a_job_is_one_record_and_deleting_it_leaves_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = Store::open(directory.path()).unwrap();
    store.change(1, |_| Some(job(1, "{}")));
    store.commit();
    assert_eq!(store.tags(), "jlsw");

    let long = "1".repeat(2000);
    store.change(1, |_| Some(finished(job(1, &long), 5)));
    store.change(1, |job| {
        job.map(|job| Job { progress: Progress { errors: 1, ..job.progress }, ..job })
    });
    let (error, backtrace, worker) = Default::default();
    store.overlay.write_error(JobError {
        job_id: 1,
        sequence: 0,
        attempt: 1,
        error,
        backtrace,
        worker,
        failed_at: Timestamp(5),
    });
    store.commit();
    assert_eq!(store.tags(), "bejjkswx");
    assert_eq!(store.overlay.blob(JobId(1), BlobField::Payload).unwrap(), Some(long.into()));

    store.change(1, |_| None);
    store.commit();
    // The summary of the newest range stays until the next begins.
    assert_eq!(store.tags(), "swx");
    store.change(600, |_| Some(job(600, "{}")));
    store.commit();
    assert_eq!(store.tags(), "jlsw");
}

#[test]
fn jobs_that_finish_at_one_time_in_separate_commits_are_all_indexed() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = Store::open(directory.path()).unwrap();
    for (id, at) in [(3, 9), (1, 9), (2, -4), (4, 9)] {
        store.change(id, |_| Some(finished(job(id, "{}"), at)));
        store.commit();
    }
    store.change(3, |_| None);
    store.commit();
    let found =
        store.overlay.finished(&"default".into(), Outcome::Dead, Timestamp(-4), 10).unwrap();
    assert_eq!(found, [(-4, 2), (9, 1), (9, 4)].map(|(at, id)| (Timestamp(at), JobId(id))));
}

#[test]
fn the_history_of_many_queues_adds_up_through_increments_folds_and_starts() {
    let directory = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let (mut expected, mut layouts) = (BTreeMap::new(), BTreeSet::new());
    for start in 0..4 {
        let mut store = Store::open(directory.path()).unwrap();
        for commit in 0..25 {
            let minute = Timestamp((start * 25 + commit) / 40 * 60 * MICROS_PER_SECOND);
            for _ in 0..[1, 50][random.usize(..2)] {
                let queue = format!("q{}", random.u8(..60));
                let period = Period { minute, queue: queue.as_str().into(), kind: "t".into() };
                store.overlay.add_history(period, Activity { taken: 1, ..Activity::default() });
                *expected.entry((minute, queue)).or_insert(0) += 1;
            }
            store.commit();
            layouts.insert(store.tags().contains('y'));
            for from in [Timestamp(0), minute, Timestamp(minute.0 + 1)] {
                let rows = store.opened.reader.snapshot().history(from).map(|row| row.unwrap());
                let rows = rows.map(|(it, sums)| ((it.minute, it.queue.0.to_string()), sums.taken));
                let wanted = expected.clone().split_off(&(from, String::new()));
                assert_eq!(Vec::from_iter(rows), Vec::from_iter(wanted));
            }
        }
    }
    assert_eq!(layouts.len(), 2);
}

#[test]
fn a_salvage_keeps_the_increments_that_it_can_read() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = Store::open(directory.path()).unwrap();
    for _ in 0..4 {
        for queue in 0..20 {
            let queue = queue.to_string().as_str().into();
            let period = Period { minute: Timestamp(0), queue, kind: "t".into() };
            store.overlay.add_history(period, Activity { taken: 1, ..Activity::default() });
        }
        store.commit();
    }
    let (mut layers, mut damage) = (store.opened.reader.snapshot().keys.layers, Edits::default());
    damage.put_encoded(&key::increment(1), b"?");
    layers.apply(damage.bytes()).unwrap();
    layers.is_salvaging = true;
    let rows = Snapshot::new(layers).history(Timestamp(0)).map(|row| Some(row.ok()?.1.taken));
    assert_eq!(Vec::from_iter(rows), [vec![None], vec![Some(3); 20]].concat());
}

#[test]
fn history_adds_up_across_starts_and_is_deleted_after_30_days() {
    let directory = tempfile::tempdir().unwrap();
    let mut kept = Vec::new();
    for day in [0, 0, 29, 31] {
        let mut store = Store::open(directory.path()).unwrap();
        let period = Period::of(&job(1, "{}").spec, Timestamp(day * MICROS_PER_DAY));
        store.overlay.add_history(period, Activity { enqueued: 1, ..Activity::default() });
        store.commit();
        let rows = store.opened.reader.snapshot().history(Timestamp(0)).map(|row| row.unwrap());
        kept.push(
            rows.map(|(period, sums)| (period.minute.0 / MICROS_PER_DAY, sums.enqueued))
                .collect::<Vec<_>>(),
        );
    }
    assert_eq!(kept, [vec![(0, 1)], vec![(0, 2)], vec![(0, 2), (29, 1)], vec![(29, 1), (31, 1)]]);
}

#[test]
fn a_start_reads_back_the_unfinished_jobs_alone_under_a_new_epoch() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = Store::open(directory.path()).unwrap();
    let is_unfinished = |id: &u64| id.is_multiple_of(3) && (*id < 700 || id.is_multiple_of(50));
    for id in 1..2000 {
        store.change(id, |_| {
            Some(if is_unfinished(&id) { job(id, "{}") } else { finished(job(id, "{}"), 1) })
        });
    }
    store.commit();
    let epoch = store.opened.epoch;
    drop(store);
    let mut store = Store::open(directory.path()).unwrap();
    assert!(store.opened.epoch > epoch);
    assert_eq!(store.recover().unwrap(), (1..2000).filter(is_unfinished).collect::<Vec<_>>());
    assert!(!directory.path().join("evidence").exists());
}

#[test]
fn a_missing_job_stops_this_start_and_every_later_one() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = Store::open(directory.path()).unwrap();
    (1..=2).for_each(|id| store.change(id, |_| Some(job(id, "{}"))));
    store.commit();
    store.opened.writer.edits.remove(key::spec(JobId(2)));
    store.commit();
    drop(store);
    assert!(refusal(directory.path()).contains("the 1 unfinished jobs in the store are not the 2"));
    assert!(refusal(directory.path()).contains("DAMAGED"));
}

/// Thirty commits after the first, the bytes of their segment, and where each ends in it.
fn logged(path: &Path) -> (Vec<u8>, Vec<usize>) {
    let mut store = Store::open(path).unwrap();
    for id in 1..=30 {
        store.change(id, |_| Some(finished(job(id, &"1".repeat(1000)), 1)));
        store.commit();
    }
    drop(store);
    let segment = log::scan_segments(&path.join("wal"), 0, |_, _| Ok(())).unwrap().remove(0);
    let ends = segment.unwrap().offsets.into_iter().skip(2).map(|offset| offset as usize);
    (std::fs::read(path.join(SEGMENT)).unwrap(), ends.collect())
}

#[test]
fn a_zeroed_page_of_the_log_is_noticed_and_kept() {
    let directory = tempfile::tempdir().unwrap();
    let ((mut bytes, _), segment) = (logged(directory.path()), directory.path().join(SEGMENT));
    bytes[8192..12288].fill(0);
    std::fs::write(&segment, &bytes).unwrap();
    assert!(refusal(directory.path()).contains("of the log was synced, but is missing"));
    assert!(std::fs::read(segment).unwrap() == bytes);
}

#[test]
fn commits_that_are_missing_from_the_middle_are_noticed() {
    let directory = tempfile::tempdir().unwrap();
    let (bytes, ends) = logged(directory.path());
    let spliced = [&bytes[..ends[9]], &bytes[ends[10]..]].concat();
    std::fs::write(directory.path().join(SEGMENT), spliced).unwrap();
    assert!(refusal(directory.path()).contains("entry 11 of the log was synced, but is missing"));
}

#[test]
fn a_missing_log_or_state_is_noticed() {
    for folder in ["wal", "state"] {
        let directory = tempfile::tempdir().unwrap();
        logged(directory.path());
        std::fs::remove_dir_all(directory.path().join(folder)).unwrap();
        assert!(refusal(directory.path()).contains(&format!("{folder} is missing")));
    }
}

#[test]
fn a_job_that_ends_before_a_checkpoint_never_reaches_fjall() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = Store::open(directory.path()).unwrap();
    let mut keyed = job(1, &"1".repeat(2000));
    Arc::make_mut(&mut keyed.spec).unique_key = Some("k".into());
    for next in [Some(keyed.clone()), Some(finished(keyed, 5)), None] {
        store.change(1, |_| next);
        store.commit();
    }
    store.opened.writer.checkpoint().unwrap();
    let manifest = files::read_checked(&directory.path().join("state/MANIFEST")).unwrap().unwrap();
    let shards::Manifest { shards, .. } = crate::queue::format::decode(&manifest).unwrap();
    let [header] = &shards[..] else { panic!("{shards:?}") };
    assert_eq!((&*header.first, &*header.last), (&key::HEADER[..], &key::summary(0, 0)[..]));
}

#[test]
fn repeats_share_a_row_of_the_audit_log_for_a_minute_and_it_is_kept_for_90_days() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = Store::open(directory.path()).unwrap();
    let mut record = |seconds: &[i64]| {
        for &second in seconds {
            let (user, address, application, command, relation, statement) = Default::default();
            let at = Timestamp(second * MICROS_PER_SECOND);
            let row = AuditRow {
                at,
                user,
                address,
                application,
                command,
                relation,
                statement,
                rest_digest: None,
                statements: 1,
                rows: 0,
            };
            store.overlay.add_audit(row.into());
        }
        store.commit();
        let rows = store.opened.reader.snapshot().audit(Timestamp(0)).map(|row| row.unwrap());
        rows.map(|row| (row.at.0 / MICROS_PER_SECOND, row.statements)).collect::<Vec<_>>()
    };
    assert_eq!(record(&[50, 70]), [(50, 2)]);
    assert_eq!(record(&[109, 110, 111]), [(50, 3), (110, 2)]);
    let later = 90 * 86_400 + 100;
    assert_eq!(record(&[later]), [(110, 2), (later, 1)]);
}

#[test]
fn a_dropped_database_leaves_no_key_even_if_the_store_is_closed_meanwhile() {
    use crate::queue::store::Store as _;
    let directory = tempfile::tempdir().unwrap();
    let mut store = Store::open(directory.path()).unwrap();
    for (database, count) in [(7, 1), (8, 5000), (9, 1)] {
        let mut overlay = Overlay::new(store.opened.reader.within(DatabaseId(database)), 0, 0);
        for id in 1..=count {
            overlay.write(JobId(id), None, Some(job(id, "{}"))).unwrap();
        }
        let batch = Batch::of_section(DatabaseId(database), overlay.seal(true));
        store.opened.writer.commit(&batch).unwrap();
    }
    store
        .opened
        .writer
        .commit(&Batch { dropped: vec![DatabaseId(8)], ..Batch::sync_only() })
        .unwrap();
    assert!(store.opened.writer.wants_commit());
    drop(store);
    let mut store = Store::open(directory.path()).unwrap();
    while store.opened.writer.wants_commit() {
        store.commit();
    }
    // The default database's header, and the job, the range, the summary and the header of each neighbour.
    assert_eq!(store.tags().chars().count(), 9);
}

#[test]
fn a_read_sees_the_newest_of_several_batches_that_are_committing() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = Store::open(directory.path()).unwrap();
    let mut batches = Vec::new();
    for (id, payload) in [(1, "1"), (2, "2"), (1, "3")] {
        store.change(id, |_| Some(job(id, payload)));
        batches.push(store.overlay.seal(true));
        assert!(store.overlay.seal(true).is_idle());
    }
    for batch in batches {
        let payloads = [1, 2].map(|id| store.overlay.job(JobId(id)).unwrap().unwrap().spec.clone());
        assert_eq!(payloads, [job(1, "3").spec, job(2, "2").spec]);
        store.opened.writer.commit(&Batch::of_section(DatabaseId::DEFAULT, batch.clone())).unwrap();
        assert!(Arc::ptr_eq(&store.overlay.committed().unwrap(), &batch));
    }
    assert!(store.overlay.committed().is_none());
}
