//! A snapshot as the entries of a backup.

use super::backup::Entry;
use super::format::Takes;
use super::{Fault, FlowRecord, Records, Result, Snapshot, Tally, flow_keys, key};
use crate::queue::format;
use crate::queue::job::{BlobField, Job, JobId, Outcome, Timestamp};
use std::iter::once;

impl Snapshot {
    /// While salvaging, an error stands for entries that are lost, and the rest follow it.
    pub fn dump(&self) -> Result<impl Iterator<Item = Result<Entry>> + Send + use<>> {
        let policies = self
            .keys
            .tagged(key::POLICY)
            .map(|entry| Ok(Entry::Policy(format::decode(&entry?.1)?)));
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
        Ok(once(Ok(self.start()?))
            .chain(policies)
            .chain(recent_takes)
            .chain(jobs)
            .chain(flows.filter_map(Result::transpose))
            .chain(history)
            .chain(once(Ok(Entry::End))))
    }

    /// A restore raises the epoch and the ids past all that it loads, so a salvage can do without.
    fn start(&self) -> Result<Entry> {
        let read = || {
            let header = self.header()?;
            let tallies = self.read_all::<_, Tally>(key::TALLY, |_| Ok(()))?;
            let kept = tallies
                .iter()
                .flat_map(|(_, tally)| Outcome::ALL.map(|outcome| tally[outcome].count));
            Ok(Entry::Start {
                epoch: header.epoch,
                id_ceiling: header.id_ceiling,
                jobs: header.unfinished.count + kept.sum::<u64>(),
            })
        };
        match read() {
            Err(Fault::Damaged(_)) if self.keys.is_salvaging => {
                Ok(Entry::Start { epoch: Default::default(), id_ceiling: 0, jobs: 0 })
            }
            start => start,
        }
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
