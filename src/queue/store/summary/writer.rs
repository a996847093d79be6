//! Keeps the summaries up, in the commits that write their jobs.
//!
//! Most new jobs go in the newest range, whose summary is *open*: a commit writes only what it adds, as
//! a small part, and mostly that is nothing. The parts are joined when the next range begins. A summary
//! is deleted with the last job of its range, unless it is the open one.

use super::Summary;
use crate::queue::format;
use crate::queue::job::{JobId, Timestamp};
use crate::queue::store::batch::JobWrite;
use crate::queue::store::format::Moment;
use crate::queue::store::section_writer::SectionWriter;
use crate::queue::store::{Result, Section, Snapshot, key, live};
use itertools::Itertools;
use std::sync::Arc;

/// An open summary with this many parts is written as one again.
const MAX_PARTS: u8 = 128;
/// More than its jobs can have. Only many edits get a summary here, and it is then made anew.
const MAX_ENTRIES: usize = 4096;

/// A range's summary, as the tree will have it after this commit.
pub struct OpenSummary {
    range: u64,
    summary: Summary,
    parts: u8,
}

impl OpenSummary {
    /// That of the newest range.
    pub fn of(snapshot: &Snapshot) -> Result<Option<Self>> {
        let last = snapshot.keys.last_tagged(key::SUMMARY)?;
        last.map(|key| Self::read(snapshot, key::number(&key)?)).transpose()
    }

    fn read(snapshot: &Snapshot, range: u64) -> Result<Self> {
        let (summary, parts) = snapshot.summary(range)?;
        Ok(Self { range, summary, parts })
    }
}

impl SectionWriter<'_> {
    /// `writes` are in order of id. The index of unfinished ids must be up to date with them.
    pub(in crate::queue::store) fn summarize(
        &mut self,
        writes: &[(JobId, &JobWrite)],
        section: &Section,
    ) -> Result<()> {
        // These go first, so that a range that ends with this commit loses its key.
        self.note_failures(section)?;
        for own in writes.chunk_by(|a, b| live::range_of(a.0) == live::range_of(b.0)) {
            let range = live::range_of(own[0].0);
            let added = Summary::of(own.iter().filter_map(|(_, JobWrite { before, after })| {
                let job = after.as_deref()?;
                before.as_ref().is_none_or(|old| !Arc::ptr_eq(&old.spec, &job.spec)).then_some(job)
            }));
            let has_deleted = own.iter().any(|(_, it)| it.before.is_some() && it.after.is_none());
            let is_new = self.ledger.summary.as_ref().is_none_or(|open| open.range < range);
            if is_new && !added.entries.is_empty() {
                let opened = OpenSummary { range, summary: Summary::EMPTY, parts: 0 };
                if let Some(closed) = self.ledger.summary.replace(opened) {
                    self.close(closed, Summary::EMPTY, writes)?;
                }
            }
            if let Some(mut open) = self.ledger.summary.take_if(|open| open.range == range) {
                self.add_part(&mut open, added)?;
                self.ledger.summary = Some(open);
            } else if !added.entries.is_empty() || (has_deleted && self.is_empty(range, writes)?) {
                self.close(OpenSummary::read(&self.snapshot(), range)?, added, writes)?;
            }
        }
        Ok(())
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot { keys: self.stored.clone() }
    }

    fn note_failures(&mut self, section: &Section) -> Result<()> {
        let kept = section.errors.iter().filter(|error| {
            section.jobs.get(&JobId(error.job_id)).is_none_or(|write| write.after.is_some())
        });
        let times = kept.map(|error| (live::range_of(JobId(error.job_id)), error.failed_at));
        for (range, at) in times.into_grouping_map().max() {
            if self.last_failure(range)? < Some(at) {
                self.edits.put(key::last_failure(range), &Moment(at));
            }
        }
        Ok(())
    }

    fn last_failure(&self, range: u64) -> Result<Option<Timestamp>> {
        let stored = self.stored.get(key::last_failure(range))?;
        Ok(stored.map(|bytes| format::decode(&bytes)).transpose()?.map(|Moment(at)| at))
    }

    fn add_part(&mut self, open: &mut OpenSummary, added: Summary) -> Result<()> {
        let Some(part) = open.summary.absorb(added.clone()) else { return Ok(()) };
        if open.parts == MAX_PARTS {
            return self.write_whole(open, added);
        }
        self.edits.put(key::summary(open.range, open.parts), &part);
        open.parts += 1;
        Ok(())
    }

    /// Leaves the range with one part, which has `added` too, or with none if it has no job.
    fn close(
        &mut self,
        mut open: OpenSummary,
        added: Summary,
        writes: &[(JobId, &JobWrite)],
    ) -> Result<()> {
        if self.is_empty(open.range, writes)? {
            for part in 0..open.parts {
                self.edits.remove(key::summary(open.range, part));
            }
            if self.last_failure(open.range)?.is_some() {
                self.edits.remove(key::last_failure(open.range));
            }
        } else if open.summary.absorb(added.clone()).is_some() || open.parts > 1 {
            self.write_whole(&mut open, added)?;
        }
        Ok(())
    }

    /// `added` is of the jobs that this commit writes in the range, which the tree does not have yet.
    fn write_whole(&mut self, open: &mut OpenSummary, added: Summary) -> Result<()> {
        if open.summary.entries.len() > MAX_ENTRIES && !added.entries.is_empty() {
            let jobs: Vec<_> = self.snapshot().jobs(live::span(open.range)).try_collect()?;
            open.summary = Summary::of(&jobs);
            open.summary.absorb(added);
        }
        self.edits.put(key::summary(open.range, 0), &open.summary);
        for part in 1..std::mem::replace(&mut open.parts, 1) {
            self.edits.remove(key::summary(open.range, part));
        }
        Ok(())
    }

    /// Whether the range has no job after this commit.
    fn is_empty(&self, range: u64, writes: &[(JobId, &JobWrite)]) -> Result<bool> {
        let ids = live::span(range);
        let [start, end] = [range, range + 1]
            .map(|range| writes.partition_point(|(id, _)| live::range_of(*id) < range));
        let own = &writes[start..end];
        if self.ledger.live.contains_key(&range) || own.iter().any(|(_, it)| it.after.is_some()) {
            return Ok(false);
        }
        for entry in self.stored.range(key::spec(*ids.start())..=key::progress(*ids.end())) {
            let id = JobId(key::number(&entry?.0)?);
            if own.binary_search_by_key(&id, |(id, _)| *id).is_err() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
