//! The real store, in a temporary directory.

use super::*;
use crate::job::*;
use crate::policy::{
    Cron, Limits, Policy, QueueSettings, Roles, Schedule, StrandRule, User, Verifier,
};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const JOURNAL: &str = "journal/00000000000000000001";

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
        let opened = open(path, Timestamp(0), super::TOOL_MEMORY_BYTES)?;
        Ok(Self { overlay: Overlay::new(opened.reader.clone(), opened.flow.claims, 0), opened })
    }

    fn change(&mut self, id: u64, change: impl FnOnce(Option<Job>) -> Option<Job>) {
        let before = self.overlay.get(JobId(id)).unwrap();
        self.overlay.write(JobId(id), before.clone(), change(before.as_deref().cloned())).unwrap();
    }

    fn commit(&mut self) {
        self.overlay.require_sync();
        self.opened.writer.commit(&self.overlay.seal(true)).unwrap();
        self.overlay.committed();
    }

    fn recover(&mut self) -> Result<Vec<u64>> {
        let mut ids = Vec::new();
        while let Some(jobs) = self.opened.recovery.next_jobs()? {
            ids.extend(jobs.iter().map(|job| job.id.0));
        }
        Ok(ids)
    }

    fn tags(&self) -> String {
        let entries = self.opened.reader.snapshot().keys.all();
        entries.map(|entry| char::from(entry.unwrap().0[0])).collect()
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn refusal(path: &Path) -> String {
    Store::open(path).and_then(|mut store| store.recover()).unwrap_err().to_string()
}

#[test]
fn the_bytes_of_format_1_do_not_change() {
    let mut job = job(7, "{}");
    let stamp = Stamp { epoch: Epoch(3), counter: 4 };
    assert_eq!(
        hex(&record::encode(&record::spec(&job)).unwrap()),
        "01040764656661756c740174001900008087a70e00000000000010400000808ece1c000001000200027b7d"
    );
    job.progress.checkpoint = Some(Blob::Apart);
    job.progress.deliver(Arc::new(Delivery {
        stamp,
        holder: Holder { boot: Epoch(5), client: ClientId(6) },
        worker: "w".into(),
        tenure: Tenure::Leased(Duration::from_secs(7)),
        pushed: true,
        taken_at: Timestamp(8),
        touched_at: Timestamp(9),
    }));
    job.progress.lapsed = Some((stamp, Epoch(5)));
    let progress =
        concat!("0100", "01030405060177020700011012", "0400000000", "01010000", "0110", "01030405");
    assert_eq!(hex(&record::encode(&job.progress).unwrap()), progress);
    let waiting = Phase::Waiting { retrying: true };
    let phases = [waiting, Phase::Finished { outcome: Outcome::Cancelled, at: Timestamp(6) }];
    assert_eq!(hex(&record::encode(&phases).unwrap()), "01000102020c");
}

#[test]
fn the_bytes_of_policies_do_not_change() {
    let limits = Limits {
        max_in_flight: Some(1),
        rate_limit: Some(2),
        rate_period: Interval::from_micros(3),
    };
    let verifier =
        Verifier { iterations: 4, salt: vec![5], stored_key: [6; 32], server_key: [7; 32] };
    let policies = [
        Policy::User(Arc::new(User {
            name: "u".into(),
            created_at: Timestamp(1),
            verifier: Some(verifier),
            roles: Roles::ADMIN,
        })),
        Policy::Queue(Arc::new(QueueSettings {
            name: "q".into(),
            is_paused: true,
            paused_until: Some(Timestamp(4)),
            limits,
            is_fair: false,
            keep_completed: None,
            keep_dead: Some(Interval::from_micros(5)),
        })),
        Policy::StrandRule(Arc::new(StrandRule {
            pattern: "p".into(),
            matcher: String::from("m").try_into().unwrap(),
            limits,
            position: 4,
        })),
        Policy::Cron(Arc::new(Cron {
            name: "c".into(),
            schedule: Schedule { fields: "f".into(), time_zone: "z".into() },
            queue: "q".into(),
            kind: "t".into(),
            payload: "1".into(),
            priority: 1,
            strand: None,
            unique_key: Some("k".into()),
            timeout: None,
            max_attempts: 3,
            next_run_at: Some(Timestamp(4)),
            last_run_at: Some(Timestamp(5)),
        })),
    ];
    let expected = [
        format!("0100{}{}{}{}08", "017502", "01040105", "06".repeat(32), "07".repeat(32)),
        ["0101", "0171010108", "01010102000006", "00000100000a"].concat(),
        ["0102", "0170016d", "01010102000006", "08"].concat(),
        ["0103", "01630166017a", "017101740131", "020001016b0003", "0108010a"].concat(),
    ];
    assert_eq!(policies.map(|policy| hex(&record::encode(&policy).unwrap())), expected);
}

#[test]
fn a_unique_key_is_stored_under_its_digest() {
    let claim = claims::Claim::of(&UniqueKey { queue: "mail".into(), key: "order:7".into() });
    // printf 'mail\0order:7' | sha256sum
    assert_eq!(hex(&key::unique(claim)), ["75", "1a4acb7a324621fac4509137d99ca3fa"].concat());
}

#[test]
fn a_record_of_another_format_is_refused() {
    let fault = record::decode::<u64>(&[2, 0]).unwrap_err();
    assert_eq!(
        fault.to_string(),
        "a record has format \"2\", which this version of jobwire cannot read"
    );
}

#[test]
fn a_job_is_one_record_and_deleting_it_leaves_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = Store::open(directory.path()).unwrap();
    store.change(1, |_| Some(job(1, "{}")));
    store.commit();
    assert_eq!(store.tags(), "jlz");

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
    assert_eq!(store.tags(), "bejjkz");
    assert_eq!(store.overlay.blob(JobId(1), BlobField::Payload).unwrap(), Some(long.into()));

    store.change(1, |_| None);
    store.commit();
    assert_eq!(store.tags(), "z");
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
    assert!(directory.path().join("evidence").exists());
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

#[test]
fn a_zeroed_journal_page_is_noticed_and_the_evidence_kept() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = Store::open(directory.path()).unwrap();
    for id in 1..=30 {
        store.change(id, |_| Some(job(id, &"1".repeat(1000))));
        store.commit();
    }
    drop(store);
    let journal = directory.path().join("store").join(JOURNAL);
    let mut bytes = std::fs::read(&journal).unwrap();
    bytes[8192..12288].fill(0);
    std::fs::write(&journal, &bytes).unwrap();
    assert!(refusal(directory.path()).contains("commit 31 was synced, but the store ends at"));
    assert!(std::fs::read(journal).unwrap() == bytes);
}

/// Thirty commits after the first, and where each ends in the journal.
fn journaled(path: &Path) -> (std::path::PathBuf, Vec<u8>, Vec<usize>) {
    let (mut store, journal) = (Store::open(path).unwrap(), path.join("store").join(JOURNAL));
    let commit = |id| {
        store.change(id, |_| Some(finished(job(id, &"1".repeat(1000)), 1)));
        store.commit();
        let bytes = std::fs::read(&journal).unwrap();
        let mut end = 0;
        while let length @ 1.. = usize::from_le_bytes(*bytes[end..].first_chunk().unwrap()) {
            end += 16 + length;
        }
        end
    };
    let ends = (1..=30).map(commit).collect();
    drop(store);
    (journal.clone(), std::fs::read(journal).unwrap(), ends)
}

#[test]
fn commits_that_are_missing_from_the_middle_are_noticed() {
    let directory = tempfile::tempdir().unwrap();
    let (journal, bytes, ends) = journaled(directory.path());
    std::fs::write(journal, [&bytes[..ends[9]], &bytes[ends[10]..]].concat()).unwrap();
    assert!(refusal(directory.path()).contains("31 was synced, but the store ends at 11"));
}

#[test]
fn a_missing_file_of_the_journal_is_noticed() {
    let directory = tempfile::tempdir().unwrap();
    let (journal, ..) = journaled(directory.path());
    Store::open(directory.path()).unwrap().recover().unwrap();
    std::fs::remove_file(journal).unwrap();
    assert!(refusal(directory.path()).contains("the commits just after 0 are missing"));
}

#[test]
fn a_job_that_ends_before_a_flush_reaches_no_table() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = Store::open(directory.path()).unwrap();
    let mut keyed = job(1, &"1".repeat(2000));
    Arc::make_mut(&mut keyed.spec).unique_key = Some("k".into());
    for next in [Some(keyed.clone()), Some(finished(keyed, 5)), None] {
        store.change(1, |_| next);
        store.commit();
    }
    store.opened.reader.tree.flush().unwrap();
    assert_eq!(store.opened.reader.usage().unwrap().entries, 1);
}

#[test]
fn a_commit_that_a_power_cut_tore_in_the_middle_is_dropped() {
    let directory = tempfile::tempdir().unwrap();
    let (journal, mut bytes, ends) = journaled(directory.path());
    Directory::open(directory.path()).unwrap().record_synced(29).unwrap();
    bytes[ends[27] + 300..][..512].fill(0);
    std::fs::write(journal, bytes).unwrap();
    // The whole commit that follows it has the number that the next start gives to another.
    for _ in 0..2 {
        let mut store = Store::open(directory.path()).unwrap();
        store.recover().unwrap();
        assert_eq!(store.opened.reader.snapshot().id_span().unwrap(), Some((JobId(1), JobId(28))));
    }
}

#[test]
fn a_salvage_that_lacks_an_error_restores_whole() {
    let root = tempfile::tempdir().unwrap();
    let sample = include_bytes!("../../tests/durability/format-1/backup");
    let mut entries: Vec<_> = backup::unpack(&sample[..]).unwrap().collect();
    let first = entries.iter().position(|entry| matches!(entry, Ok(backup::Entry::Error(_))));
    entries.remove(first.unwrap()).unwrap();
    restore(root.path(), Timestamp(0), entries.into_iter()).unwrap();
    Inspection::open(root.path()).unwrap().walk(|entry| entry.map(drop)).unwrap();
}
