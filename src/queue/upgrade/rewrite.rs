//! Step 1 of the upgrade: writes today's state and log beside those of format 1. It first checks
//! that the disk has room, and afterwards that the copied jobs match the old header's census.

use super::tables::OldStore;
use super::{LOG, journal, node};
use crate::queue::cluster::stored::Applied;
use crate::queue::format;
use crate::queue::job::{JobId, Phase, Progress};
use crate::queue::store::files::{self, exists};
use crate::queue::store::{
    self, Census, Directory, Fault, Header, Layers, Result, Snapshot, key, weight_bytes,
};
use std::sync::Arc;
use std::time::{Duration, Instant};

const REPORT_PERIOD: Duration = Duration::from_secs(2);
/// For folders, manifests, and the first commits afterwards.
const SLACK_BYTES: u64 = 4 << 20;

/// When this returns, both are on disk.
pub fn all(directory: &Arc<Directory>) -> Result<()> {
    let started = Instant::now();
    let path = &directory.path;
    tracing::info!("upgrading {} from format 1 to format 2", path.display());
    let mut old = OldStore::open(directory)?;
    old.replay(path)?;
    check_room(directory, &old)?;

    let header = Snapshot::new(old.keys.clone()).header()?;
    let is_node = exists(&path.join(LOG))?;
    let mut tracker = Tracker::new(&header);
    let entries = old.keys.all().map(|entry| {
        let (key, value) = entry?;
        tracker.note(&key, &value)?;
        Ok((key, value))
    });
    let summaries = Snapshot::new(old.keys.clone()).missing_summaries();
    let mut log = store::create_from(directory, entries.chain(summaries), is_node)?;
    header.unfinished.check(tracker.unfinished)?;
    if is_node {
        tracing::info!("upgrading this node's log");
        let applied = old.keys.get(key::APPLIED)?.map(|bytes| format::decode::<Applied>(&bytes));
        node::rewrite(path, applied.transpose()?.and_then(|applied| applied.last), &mut log)?;
    }
    log.close()?;
    tracing::info!("upgraded {} jobs in {:.1?}", tracker.jobs, started.elapsed());
    Ok(())
}

fn check_room(directory: &Directory, old: &OldStore) -> Result<()> {
    // Today's records are a little longer.
    let padded = |bytes: u64| bytes + bytes / 4;
    let other_bytes = padded(files::size_bytes(&directory.path.join(LOG))) + SLACK_BYTES;
    let mut state_bytes = padded(old.table_bytes() + journal::size_bytes(&directory.path));
    if !directory.disk.make_room(state_bytes + other_bytes)? {
        // A disk may be full of garbage, which is not copied.
        state_bytes = state_bytes.min(live_bytes(&old.keys)?);
    }
    if !directory.disk.make_room(state_bytes + other_bytes)? {
        return Err(Fault::no_room("the upgrade from format 1", state_bytes + other_bytes));
    }
    Ok(())
}

fn live_bytes(keys: &Layers) -> Result<u64> {
    keys.all().map(|entry| entry.map(|(key, value)| weight_bytes(&key, Some(&value)))).sum()
}

/// Counts the jobs as they go by, and says how far the copy has got.
struct Tracker {
    id_ceiling: u64,
    jobs: u64,
    unfinished: Census,
    /// The last job whose first record has been seen, while its progress has not.
    open_job: Option<JobId>,
    copied_bytes: u64,
    reported_at: Instant,
}

impl Tracker {
    fn new(header: &Header) -> Self {
        Self {
            id_ceiling: header.id_ceiling,
            jobs: 0,
            unfinished: Census::default(),
            open_job: None,
            copied_bytes: 0,
            reported_at: Instant::now(),
        }
    }

    fn note(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.copied_bytes += value.len() as u64;
        if self.reported_at.elapsed() >= REPORT_PERIOD {
            self.report(key)?;
        }
        match key {
            [key::JOB, .., key::SPEC_PART] => {
                let id = JobId(key::number(key)?);
                self.jobs += 1;
                self.open_job = Some(id);
                // It counts as new, unless a record of its progress follows.
                self.unfinished.add(id, 0);
            }
            [key::JOB, ..] => {
                let id = JobId(key::number(key)?);
                if self.open_job.take() != Some(id) {
                    return Err(key::malformed(key));
                }
                let Progress { revision, phase, .. } = format::decode(value)?;
                self.unfinished.remove(id, 0);
                if !matches!(phase, Phase::Finished { .. }) {
                    self.unfinished.add(id, revision);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn report(&mut self, key: &[u8]) -> Result<()> {
        let at_job = |what| -> Result<_> {
            Ok(format!("{what} up to id {} of {}", key::number(key)?, self.id_ceiling))
        };
        let reached = match key.first() {
            Some(&key::BLOB) => at_job("long texts")?,
            Some(&key::ERROR) => at_job("errors")?,
            Some(&key::JOB) => at_job("jobs")?,
            _ => "all jobs, and some of their indexes".into(),
        };
        tracing::info!("upgrading: copied {} MiB, with {reached}", self.copied_bytes >> 20);
        self.reported_at = Instant::now();
        Ok(())
    }
}
