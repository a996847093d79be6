//! A snapshot as the entries of a backup.

use super::backup::Entry;
use super::format::Takes;
use super::{Fault, FlowRecord, Records, Result, Snapshot, Store, Tally, flow_keys, key};
use crate::queue::format;
use crate::queue::job::{BlobField, DatabaseId, Job, JobId, Outcome, Timestamp};
use crate::queue::policy::{Database, Policy};
use itertools::Itertools;
use std::iter::once;

impl Snapshot {
    /// While salvaging, an error stands for entries that are lost, and the rest follow it.
    pub fn dump(&self) -> Result<impl Iterator<Item = Result<Entry>> + Send + use<>> {
        let databases = self.databases_to_dump()?;
        let (start, snapshot) = (self.start(&databases)?, self.clone());
        let others = databases.into_iter().flat_map(move |database| {
            let entries = snapshot.within(database.id).dump_database();
            once(Ok(Entry::Database(database))).chain(entries)
        });
        Ok(once(Ok(start)).chain(self.dump_database()).chain(others).chain(once(Ok(Entry::End))))
    }

    /// All but the default. A salvage also finds those whose names are lost, by their headers.
    fn databases_to_dump(&self) -> Result<Vec<Database>> {
        if !self.keys.layers.is_salvaging {
            return self.other_databases().collect();
        }
        // Damage that this meets is reported by the dump itself, or by the check after it.
        let mut databases = self.other_databases().flatten().collect_vec();
        let dropped = self.dropped_databases().unwrap_or_default();
        let [first, last] = key::OTHER_HEADERS;
        for (key, _) in self.keys.layers.range(first..=last).flatten() {
            let id = DatabaseId(key::number(&key)?);
            if !dropped.contains(&id) && databases.iter().all(|known| known.id != id) {
                databases.push(Database { id, name: format!("salvaged_{}", id.0).into() });
            }
        }
        Ok(databases)
    }

    fn dump_database(&self) -> impl Iterator<Item = Result<Entry>> + Send + use<> {
        let policies = self.keys.tagged(key::POLICY).map(|entry| Ok(format::decode(&entry?.1)?));
        let policies = policies
            .filter_ok(|policy| !matches!(policy, Policy::Database(_)))
            .map_ok(Entry::Policy);
        let recent_takes = self.keys.tagged(key::RECENT_TAKES).map(|entry| {
            let (key, takes) = entry?;
            let (subject, at) = key::subject_and_time(&key)?;
            Ok(Entry::RecentTakes(subject, at, format::decode::<Takes>(&takes)?.0))
        });
        let snapshot = self.clone();
        let jobs =
            self.jobs(JobId(0)..=JobId(JobId::LIMIT)).flat_map(move |job| snapshot.dump_job(job));
        let history = self
            .history(Timestamp(0))
            .map(|row| row.map(|(period, sums)| Entry::History(period, sums)));
        let flows = self.flow_records(&[key::FLOW]).chain(self.flow_records(&[key::CHORE]));
        let flows = flows.map(|entry| {
            let (key, record) = entry?;
            Ok(match (flow_keys::names(&key)?, record) {
                ((name, None), FlowRecord::Flow(flow)) => Some(Entry::Flow(name, flow)),
                ((flow, Some(name)), FlowRecord::Step(step)) => {
                    Some(Entry::Step { flow, name, step })
                }
                ((flow, Some(step)), FlowRecord::Chore(_)) => Some(Entry::Reviving { flow, step }),
                _ => None,
            })
        });
        policies
            .chain(recent_takes)
            .chain(jobs)
            .chain(flows.filter_map(Result::transpose))
            .chain(history)
            .chain(self.audit(Timestamp::NEGATIVE_INFINITY).map_ok(Entry::Audit))
    }

    /// A restore raises the epoch and the ids past all that it loads, so a salvage can do without.
    fn start(&self, others: &[Database]) -> Result<Entry> {
        let read = || {
            let header = self.header()?;
            let mut jobs = self.count_jobs()?;
            for database in others {
                jobs += self.within(database.id).count_jobs()?;
            }
            Ok(Entry::Start { epoch: header.epoch, id_ceiling: header.id_ceiling, jobs })
        };
        match read() {
            Err(Fault::Damaged(_)) if self.keys.layers.is_salvaging => {
                Ok(Entry::Start { epoch: Default::default(), id_ceiling: 0, jobs: 0 })
            }
            start => start,
        }
    }

    fn count_jobs(&self) -> Result<u64> {
        let tallies = self.read_all::<_, Tally>(key::TALLY, |_| Ok(()))?;
        let kept =
            tallies.iter().flat_map(|(_, tally)| Outcome::ALL.map(|outcome| tally[outcome].count));
        Ok(self.header()?.unfinished.count + kept.sum::<u64>())
    }

    fn dump_job(&self, job: Result<Job>) -> impl Iterator<Item = Result<Entry>> + Send + use<> {
        let job = job.and_then(|mut job| {
            self.load_blobs(&mut job, &BlobField::ALL)?;
            Ok(job)
        });
        let failed = job.as_ref().ok().filter(|job| job.progress.errors > 0);
        let errors =
            failed.map(|job| self.errors(job.id..=job.id).map(|error| error.map(Entry::Error)));
        once(job.map(|job| Entry::Job(job.id.0, job.spec, job.progress)))
            .chain(errors.into_iter().flatten())
    }
}
