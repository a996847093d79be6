//! Reads all of a stopped server's data, and checks each index against the jobs.

use super::backup::Entry;
use super::claims::Claim;
use super::directory::Inspected;
use super::header::{self, Census};
use super::tree::{Found, TOOL_MEMORY_BYTES};
use super::{Fault, Records, Result, Snapshot, Tally, key, live, record};
use crate::job::{Job, JobId, Outcome};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Opens a twin of the store, so it changes nothing.
pub struct Inspection {
    snapshot: Snapshot,
    /// What came before it can still be read.
    journal_fault: Option<Fault>,
    _twin: tempfile::TempDir,
    directory: Inspected,
}

/// What the jobs imply, or what the indexes hold. Each is a sum of hashes, so it takes no memory.
#[derive(Default)]
struct Sums {
    unfinished: u64,
    finished: u64,
    counts: u64,
    keys: u64,
}

fn add(sum: &mut u64, key: &[u8], number: u64, times: u64) {
    *sum = sum.wrapping_add(xxh3_64_with_seed(key, number).wrapping_mul(times));
}

impl Sums {
    fn add_job(&mut self, job: &Job) {
        let (id, queue) = (job.id, &job.spec.queue);
        match job.finished() {
            None => add(&mut self.unfinished, &[], id.0, 1),
            Some((outcome, at)) => {
                add(
                    &mut self.finished,
                    &key::finished(queue, outcome, at, key::finished_range(id)),
                    id.0,
                    1,
                );
                add(&mut self.counts, &key::tally(queue), outcome as u64, 1);
            }
        }
        job.claim().inspect(|key| add(&mut self.keys, &key::unique(Claim::of(key)), id.0, 1));
    }

    fn add_entry(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        match key[0] {
            key::LIVE => live::ids(key::number(key)?, record::decode(value)?)
                .for_each(|id| add(&mut self.unfinished, &[], id.0, 1)),
            key::FINISHED => record::decode_ids(value)?
                .iter()
                .for_each(|id| add(&mut self.finished, key, id.0, 1)),
            key::UNIQUE => {
                record::decode_ids(value)?.iter().for_each(|id| add(&mut self.keys, key, id.0, 1))
            }
            _ => {
                let tally: Tally = record::decode(value)?;
                Outcome::ALL.iter().for_each(|&outcome| {
                    add(&mut self.counts, key, outcome as u64, tally[outcome].count)
                });
            }
        }
        Ok(())
    }
}

impl Inspection {
    pub fn open(path: &Path) -> Result<Self> {
        let directory = Inspected::open(path)?;
        if let Err(fault @ (Fault::UnknownFormat { .. } | Fault::HalfRestored(_))) =
            directory.synced_commit()
        {
            return Err(fault);
        }
        let twin = directory.twin()?;
        let mut keys = Found::open(twin.path(), TOOL_MEMORY_BYTES)?.layers;
        let synced = directory.synced_commit().unwrap_or(0);
        let journal_fault = header::replay(&mut keys, twin.path(), synced).err();
        keys.is_salvaging = true;
        Ok(Self { snapshot: Snapshot { keys }, journal_fault, _twin: twin, directory })
    }

    /// The file that stops every start, if there is one.
    pub fn marker(&self) -> Result<Option<PathBuf>> {
        self.directory.marker()
    }

    /// Shows `visit` every entry that can be read, and every fault. It stops at an error of its own.
    pub fn walk<E: From<Fault>>(
        &self,
        mut visit: impl FnMut(Result<Entry>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let (mut implied, mut census, mut errors_owed) =
            (Sums::default(), Census::default(), 0_i64);
        for entry in self.snapshot.dump()? {
            if let Ok(Entry::Job(id, spec, progress)) = &entry {
                let job = Job { id: JobId(*id), spec: spec.clone(), progress: progress.clone() };
                implied.add_job(&job);
                errors_owed += i64::from(progress.errors);
                if job.finished().is_none() {
                    census.add(&job);
                }
                // A look-up reads the tables' filters, which a scan does not.
                let found = self
                    .snapshot
                    .job(job.id)
                    .and_then(|found| expect(found.is_some(), "a job cannot be looked up"));
                found.or_else(|fault| visit(Err(fault)))?;
            }
            errors_owed -= i64::from(matches!(entry, Ok(Entry::Error(_))));
            visit(entry)?;
        }
        let checks = [
            self.check_commits(census),
            self.check_indexes(&implied),
            expect(errors_owed == 0, "rows of job_errors are missing"),
        ];
        checks.into_iter().try_for_each(|check| check.or_else(|fault| visit(Err(fault))))
    }

    fn check_commits(&self, found: Census) -> Result<()> {
        self.directory.synced_commit()?;
        self.journal_fault.as_ref().map_or(Ok(()), |fault| Err(fault.duplicate()))?;
        self.snapshot.header()?.unfinished.check(found)
    }

    fn check_indexes(&self, implied: &Sums) -> Result<()> {
        let mut held = Sums::default();
        for entry in [key::LIVE, key::FINISHED, key::UNIQUE, key::TALLY]
            .into_iter()
            .flat_map(|tag| self.snapshot.keys.tagged(tag))
        {
            entry.and_then(|(key, value)| held.add_entry(&key, &value))?;
        }
        expect(
            held.unfinished == implied.unfinished,
            "the unfinished jobs are not those in their index",
        )?;
        expect(
            held.finished == implied.finished,
            "the finished jobs are not those in their index",
        )?;
        expect(held.counts == implied.counts, "the finished jobs are not as many as were counted")?;
        expect(held.keys == implied.keys, "the jobs' unique keys are not those in their index")?;
        // Compaction reads deleted records too, and would stop the server at a damaged one.
        self.snapshot.keys.all().try_for_each(|entry| entry.map(drop))
    }
}

fn expect(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Fault::Damaged(otherwise.into())) }
}
