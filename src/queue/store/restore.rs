//! Fills a new data directory from a backup, through the writer that keeps every index.
//!
//! A marker is on disk before the first write, and is removed once all is checkpointed. So after a
//! crash no server starts on part of a backup, and the next restore begins by emptying the store.

use super::backup::Entry;
use super::directory::Directory;
use super::{
    Batch, Opened, Options, Overlay, Reader, Result, Store, Tally, Writer, flow_keys, open,
};
use crate::queue::job::{Counts, DatabaseId, FlowState, Job, JobId, QueueName, Timestamp};
use crate::queue::policy::Policy;
use rustc_hash::FxHashMap;
use std::path::Path;
use std::sync::Arc;

const BYTES_PER_COMMIT: usize = 4 << 20;

struct Loader {
    reader: Reader,
    /// The one that is being filled.
    database: DatabaseId,
    records: Overlay<Reader>,
    writer: Writer,
    tallies: FxHashMap<QueueName, Tally>,
    uncommitted_bytes: usize,
    last_job: Option<ErrorCount>,
}

/// The errors of one job, which follow it in the backup.
struct ErrorCount {
    id: JobId,
    /// How many its record says that it has.
    stated: u32,
    found: u32,
}

/// After a failure, no server starts on the directory, and another restore may use it.
pub fn restore(
    path: &Path,
    now: Timestamp,
    entries: impl Iterator<Item = Result<Entry>>,
) -> Result<()> {
    let directory = Arc::new(Directory::open(path, Options::TOOL.reserve_bytes)?);
    directory.begin_restore()?;
    let Opened { writer, reader, .. } =
        open::open_store(&directory, now, Options::TOOL.memory_bytes)?;
    let records = Overlay::new(reader.clone(), 0, BYTES_PER_COMMIT);
    let mut loader = Loader {
        reader,
        database: DatabaseId::DEFAULT,
        records,
        writer,
        tallies: FxHashMap::default(),
        uncommitted_bytes: 0,
        last_job: None,
    };
    for entry in entries {
        loader.add(entry?)?;
        if loader.uncommitted_bytes >= BYTES_PER_COMMIT {
            loader.commit()?;
        }
    }
    loader.end_job()?;
    loader.commit()?;
    loader.writer.checkpoint()?;
    loader.writer.close()?;
    directory.end_restore()
}

/// The `saved` counts, given those of the jobs that were `found`. An unfinished job that a salvage has
/// lost counts as failed, so that nothing waits for it.
fn reconciled(saved: Counts, found: Counts) -> Counts {
    let lost = saved.unfinished.saturating_sub(found.unfinished);
    Counts {
        unfinished: found.unfinished,
        completed: saved.completed.max(found.completed),
        failed: saved.failed.max(found.failed) + lost,
        skipped: saved.skipped.max(found.skipped),
    }
}

impl Loader {
    fn add(&mut self, entry: Entry) -> Result<()> {
        if !matches!(entry, Entry::Error(_)) {
            self.end_job()?;
        }
        let header = self.writer.header();
        self.uncommitted_bytes += 200;
        match entry {
            Entry::Start { epoch, id_ceiling, .. } => {
                header.epoch = header.epoch.max(epoch);
                header.id_ceiling = id_ceiling;
            }
            Entry::Policy(policy) => {
                self.uncommitted_bytes += policy.weight_bytes();
                self.records.write_policy(policy.key(), Some(policy));
            }
            Entry::RecentTakes(subject, at, takes) => {
                self.records.write_recent_takes(subject, at, takes)
            }
            Entry::Job(id, spec, progress) => {
                let job = Job { id: JobId(id), spec, progress };
                header.id_ceiling = header.id_ceiling.max(id + 1);
                if let Some(delivery) = job.delivery() {
                    header.epoch = header.epoch.max(delivery.stamp.epoch);
                }
                if let Some((outcome, at)) = job.kept_from() {
                    let tally = self.tallies.entry(job.spec.queue.clone()).or_default();
                    tally[outcome].add(at);
                    self.records.write_tally(job.spec.queue.clone(), *tally);
                }
                self.uncommitted_bytes += job.weight_bytes();
                self.last_job =
                    Some(ErrorCount { id: job.id, stated: job.progress.errors, found: 0 });
                self.records.write(job.id, None, Some(job))?;
            }
            Entry::Error(mut error) => {
                if let Some(count) = &mut self.last_job {
                    error.sequence = count.found;
                    count.found += 1;
                }
                self.uncommitted_bytes += error.text_bytes();
                self.records.write_error(error);
            }
            Entry::History(period, sums) => self.records.add_history(period, sums),
            Entry::Flow(name, saved) => {
                let found = self.records.flow(&name)?;
                let FlowState { counts, stored, held, .. } =
                    found.clone().unwrap_or_else(|| FlowState::new(saved.created_at));
                let counts = reconciled(saved.counts, counts);
                let last_event_at = saved
                    .last_event_at
                    .max(found.as_ref().map_or(Timestamp(0), |it| it.last_event_at));
                let flow = FlowState { counts, stored, held, last_event_at, ..saved };
                self.records.write_flow(&name, found.as_ref(), Some(flow));
            }
            Entry::Step { flow, name, mut step } => {
                let found = self.records.step(&flow, &name)?.unwrap_or_default();
                step.counts = reconciled(step.counts, found.counts);
                self.uncommitted_bytes += step.result.as_ref().map_or(0, |result| result.len());
                self.records.write_step(&flow, &name, Some(step));
            }
            Entry::Reviving { flow, step } => {
                self.records.write_chore(flow_keys::chore(&flow, Some(&step)), Some(Timestamp(0)));
            }
            Entry::Audit(row) => {
                self.uncommitted_bytes += row.text_bytes();
                self.records.add_audit(row.into());
            }
            Entry::Database(database) => {
                header.id_ceiling = header.id_ceiling.max(database.id.0 + 1);
                self.commit()?;
                self.database = database.id;
                self.records = Overlay::new(self.reader.within(database.id), 0, BYTES_PER_COMMIT);
                self.tallies.clear();
                self.writer.commit(&Batch::of_policy(Policy::Database(database), None))?;
            }
            Entry::End => {}
        }
        Ok(())
    }

    /// A salvage may have lost some of a job's errors, or the record that counted them.
    fn end_job(&mut self) -> Result<()> {
        if let Some(ErrorCount { id, stated, found }) = self.last_job.take()
            && stated != found
            && let Some(before) = self.records.get(id)?
        {
            let mut job = Job::clone(&before);
            job.progress.errors = found;
            // At revision 0 its progress would not be stored.
            job.progress.revision = job.progress.revision.max(1);
            self.records.write(id, Some(before), Some(job))?;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.uncommitted_bytes = 0;
        self.writer.commit(&Batch::of_section(self.database, self.records.seal(true)))?;
        self.records.committed();
        self.records.chores = Default::default();
        Ok(())
    }
}
