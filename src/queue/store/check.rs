//! Reads all of a stopped server's data, and checks each index against the jobs.

use super::backup::Entry;
use super::claims::Claim;
use super::flow_keys::{self, Link};
use super::flows::{FlowRecord, doomed_links};
use super::format::{Text, decode_ids};
use super::header::Census;
use super::summary::Summary;
use super::tree::{Layers, ReadOnlyTree};
use super::{
    Directory, Fault, Options, PieceKey, Records, Result, Snapshot, Store, Tally, key, live,
};
use crate::queue::format;
use crate::queue::job::{Job, JobId, Member, Outcome};
use itertools::Itertools;
use std::sync::Arc;
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A stopped server's data, read through a linked copy so that nothing changes.
pub struct Inspection {
    snapshot: Snapshot,
    /// Of the log or a small file. What came before it can still be read.
    early_fault: Option<Fault>,
    pub provenance: Provenance,
    _linked_copy: TempDir,
    pub directory: Arc<Directory>,
}

/// What has written a directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Provenance {
    SingleServer,
    /// Its state may lack much that its log has.
    Node,
    /// It has no summaries.
    EarlierFormat,
}

/// What has been read of one database.
struct Findings {
    snapshot: Snapshot,
    implied: Sums,
    census: Census,
    errors_owed: i64,
    /// That of the last job's range.
    summary: Option<(u64, Summary)>,
}

/// What the jobs imply, or what the indexes hold. Each is a sum of hashes, so it takes no memory.
#[derive(Default)]
struct Sums {
    unfinished: u64,
    finished: u64,
    counts: u64,
    keys: u64,
    /// The links, the halts, and the unfinished and the stored jobs of each step and flow.
    flows: u64,
}

fn add(sum: &mut u64, key: &[u8], number: u64, times: u64) {
    *sum = sum.wrapping_add(xxh3_64_with_seed(key, number).wrapping_mul(times));
}

impl Sums {
    fn add_job(&mut self, job: &Job) {
        let (id, queue) = (job.id, &job.spec.queue);
        match job.kept_from() {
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
        if let Some(strand) = job.halted_strand() {
            add(&mut self.flows, &[&key::halt(id), strand.as_bytes()].concat(), 0, 1);
        }
        if let Some(Member { flow, step, .. }) = job.spec.member.as_deref() {
            let own = flow_keys::link(flow, Link::Member, step, id);
            for link in doomed_links(job).unique().chain([own]) {
                add(&mut self.flows, &link, 0, 1);
            }
            let unfinished = job.finished().is_none().into();
            add(&mut self.flows, &flow_keys::step(flow, step), 0, unfinished);
            add(&mut self.flows, &flow_keys::flow(flow), 0, unfinished);
            add(&mut self.flows, &flow_keys::flow(flow), 1, 1);
        }
        if let Some(unique_key) = job.claim() {
            add(&mut self.keys, &key::unique(Claim::of(&unique_key)), id.0, 1);
        }
    }

    fn add_entry(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        match key[0] {
            key::LIVE => {
                for id in live::ids(key::number(key)?, format::decode(value)?) {
                    add(&mut self.unfinished, &[], id.0, 1);
                }
            }
            key::FINISHED => {
                for id in decode_ids(value)? {
                    add(&mut self.finished, key, id.0, 1);
                }
            }
            key::HALT => {
                let Text(strand) = format::decode(value)?;
                add(&mut self.flows, &[key, strand.as_bytes()].concat(), 0, 1);
            }
            key::FLOW | key::LINK => match format::decode(value)? {
                FlowRecord::Flow(flow) => {
                    add(&mut self.flows, key, 0, flow.counts.unfinished);
                    add(&mut self.flows, key, 1, flow.stored);
                }
                FlowRecord::Step(step) => add(&mut self.flows, key, 0, step.counts.unfinished),
                _ => add(&mut self.flows, key, 0, 1),
            },
            key::UNIQUE => {
                for id in decode_ids(value)? {
                    add(&mut self.keys, key, id.0, 1);
                }
            }
            _ => {
                let tally: Tally = format::decode(value)?;
                for outcome in Outcome::ALL {
                    add(&mut self.counts, key, outcome as u64, tally[outcome].count);
                }
            }
        }
        Ok(())
    }
}

impl Inspection {
    pub fn open(directory: Arc<Directory>) -> Result<Self> {
        let format_fault = match directory.check_format() {
            Err(fault @ Fault::UnknownFormat { .. }) => return Err(fault),
            checked => checked.err(),
        };
        let linked_copy = directory.linked_copy(&directory.state())?;
        let mut found =
            ReadOnlyTree::open(&directory, linked_copy.path(), Options::TOOL.memory_bytes)?;
        let early_fault = found.replay_and_check().err().or(format_fault);
        let provenance = if found.is_node() { Provenance::Node } else { Provenance::SingleServer };
        Ok(Self::of(found.layers, early_fault, provenance, linked_copy, directory))
    }

    /// `keys` are read from `linked_copy`.
    pub fn of(
        mut keys: Layers,
        early_fault: Option<Fault>,
        provenance: Provenance,
        linked_copy: TempDir,
        directory: Arc<Directory>,
    ) -> Self {
        keys.is_salvaging = true;
        let snapshot = Snapshot::new(keys);
        Self { snapshot, early_fault, provenance, _linked_copy: linked_copy, directory }
    }

    /// For a server that only reads. Unlike a check, that passes over no damage.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.directory.check_servable()?;
        self.check_log()?;
        let mut snapshot = self.snapshot.clone();
        snapshot.keys.layers.is_salvaging = false;
        Ok(snapshot)
    }

    /// Shows `visit` every entry that can be read, and every fault. It stops at an error of its own.
    pub fn walk<E: From<Fault>>(
        &self,
        mut visit: impl FnMut(Result<Entry>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut findings = Findings::of(self.snapshot.clone());
        let (mut checks, mut summaries) = (vec![self.check_log()], Ok(()));
        for entry in self.snapshot.dump()? {
            match &entry {
                Ok(Entry::Job(id, spec, progress)) => {
                    let job =
                        Job { id: JobId(*id), spec: spec.clone(), progress: progress.clone() };
                    if let Err(fault) = findings.add_job(&job) {
                        visit(Err(fault))?;
                    }
                    if self.provenance != Provenance::EarlierFormat && summaries.is_ok() {
                        summaries = findings.check_summary(&job);
                    }
                }
                Ok(Entry::Error(_)) => findings.errors_owed -= 1,
                Ok(Entry::Database(next)) => {
                    checks.extend(findings.check());
                    findings = Findings::of(self.snapshot.within(next.id));
                }
                _ => {}
            }
            visit(entry)?;
        }
        checks.extend(findings.check());
        checks.push(summaries);
        // Compaction reads deleted records too, and would stop the server at a damaged one.
        checks.push(self.snapshot.keys.layers.all().try_for_each(|entry| entry.map(drop)));
        if checks.iter().all(Result::is_ok) {
            checks.push(self.snapshot.keys.layers.verify_tables());
        }
        for fault in checks.into_iter().filter_map(Result::err) {
            visit(Err(fault))?;
        }
        Ok(())
    }

    /// Whether a large commit has happened, of which [`Self::walk`] shows only the part that has
    /// been applied. Damage that this meets is reported by the walk.
    pub fn has_unapplied_commit(&self) -> bool {
        let databases = self.snapshot.databases().unwrap_or_default();
        databases.iter().flat_map(Snapshot::piece_keys).flatten().any(PieceKey::is_mark)
    }

    fn check_log(&self) -> Result<()> {
        self.early_fault.as_ref().map_or(Ok(()), |fault| Err(fault.duplicate()))
    }
}

impl Findings {
    fn of(snapshot: Snapshot) -> Self {
        Self {
            snapshot,
            implied: Sums::default(),
            census: Census::default(),
            errors_owed: 0,
            summary: None,
        }
    }

    fn add_job(&mut self, job: &Job) -> Result<()> {
        self.implied.add_job(job);
        self.errors_owed += i64::from(job.progress.errors);
        if job.finished().is_none() {
            self.census.add(job.id, job.progress.revision);
        }
        // A look-up reads the tables' filters, which a scan does not.
        require(self.snapshot.job(job.id)?.is_some(), "a job cannot be looked up")
    }

    fn check_summary(&mut self, job: &Job) -> Result<()> {
        let range = live::range_of(job.id);
        let summary = match self.summary.take() {
            Some((same, summary)) if same == range => summary,
            _ => self.snapshot.summary(range)?.0,
        };
        let (_, summary) = self.summary.insert((range, summary));
        require(summary.covers(job), "a job is missing from the summary of its range")
    }

    /// To be called after the database's last entry.
    fn check(&self) -> [Result<()>; 3] {
        [
            self.snapshot.header().and_then(|header| header.unfinished.check(self.census)),
            self.check_indexes(&self.implied),
            require(self.errors_owed == 0, "rows of job_errors are missing"),
        ]
    }

    fn check_indexes(&self, implied: &Sums) -> Result<()> {
        let mut held = Sums::default();
        for tag in
            [key::LIVE, key::FINISHED, key::UNIQUE, key::TALLY, key::HALT, key::FLOW, key::LINK]
        {
            for entry in self.snapshot.keys.tagged(tag) {
                let (key, value) = entry?;
                held.add_entry(&key, &value)?;
            }
        }
        require(
            held.unfinished == implied.unfinished,
            "the unfinished jobs are not those in their index",
        )?;
        require(
            held.finished == implied.finished,
            "the finished jobs are not those in their index",
        )?;
        require(
            held.counts == implied.counts,
            "the finished jobs are not as many as were counted",
        )?;
        require(held.keys == implied.keys, "the jobs' unique keys are not those in their index")?;
        require(
            held.flows == implied.flows,
            "the jobs of flows or halted strands are not those in their index",
        )
    }
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Fault::Damaged(otherwise.into())) }
}
