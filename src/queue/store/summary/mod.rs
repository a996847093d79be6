//! Finding jobs by their labels, with no key for each job.
//!
//! Each range of 512 ids that has a job has a *summary*: when its jobs were created, which queues and
//! types they have, and at which ids each strand and unique key is. A search reads the summaries, which
//! are 10,000 for five million jobs, and then only the jobs that they point to.
//!
//! Labels are kept as hashes, and stay when their job is edited or deleted. So a summary may point to a
//! job that does not match, and whoever reads it must check. It never misses one.

mod search;
mod writer;

pub use search::Sought;
pub(super) use writer::OpenSummary;

use super::format::Moment;
use super::{Result, Snapshot, key, live};
use crate::queue::format;
use crate::queue::job::{Job, JobId, MICROS_PER_SECOND, Timestamp};
use fjall::KvPair;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The low bits of an entry are its job's place in the range, and the rest is a hash.
const PLACE_MASK: u32 = live::IDS_PER_RANGE as u32 - 1;

/// All of a range's summary, or a part that one commit has added.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// No job was created outside these two. Whole seconds spare most commits a write.
    pub first_second: i64,
    pub last_second: i64,
    /// In order, without repeats.
    pub entries: Vec<u32>,
}

/// What a job can be found by. The first three are noted for the range as a whole.
#[derive(Clone, Copy)]
enum Label<'a> {
    Queue(&'a str),
    Type(&'a str),
    /// A queue and a type may each be in every range, and never together.
    Both(&'a str, &'a str),
    Strand(&'a str),
    UniqueKey(&'a str),
}

impl Label<'_> {
    /// This is stored, so it can never change.
    fn hash(self) -> u32 {
        let (name, seed) = match self {
            Self::Queue(name) => (name, 0),
            Self::Type(name) => (name, 1),
            Self::Strand(name) => (name, 2),
            Self::UniqueKey(name) => (name, 3),
            Self::Both(queue, kind) => (kind, xxh3_64_with_seed(queue.as_bytes(), 0)),
        };
        xxh3_64_with_seed(name.as_bytes(), seed) as u32 & !PLACE_MASK
    }
}

fn second_of(time: Timestamp) -> i64 {
    time.0.div_euclid(MICROS_PER_SECOND)
}

impl Summary {
    const EMPTY: Self = Self { first_second: i64::MAX, last_second: i64::MIN, entries: Vec::new() };

    /// The jobs must be of one range.
    fn of<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Self {
        let mut summary = Self::EMPTY;
        let mut last_names = None;
        for Job { id, spec, .. } in jobs {
            summary.first_second = summary.first_second.min(second_of(spec.created_at));
            summary.last_second = summary.last_second.max(second_of(spec.created_at));
            let (queue, kind) = (spec.queue.as_str(), &*spec.kind);
            if last_names.replace((queue, kind)) != Some((queue, kind)) {
                let labels = [Label::Queue(queue), Label::Type(kind), Label::Both(queue, kind)];
                summary.entries.extend(labels.map(Label::hash));
            }
            let strand = spec.strand.as_deref().map(Label::Strand);
            for label in strand.into_iter().chain(spec.unique_key.as_deref().map(Label::UniqueKey))
            {
                summary.entries.push(label.hash() | (id.0 as u32 & PLACE_MASK));
            }
        }
        summary.entries.sort_unstable();
        summary.entries.dedup();
        summary
    }

    /// Gives the part of `more` that it lacked, if any.
    fn absorb(&mut self, mut more: Self) -> Option<Self> {
        more.entries.retain(|entry| self.entries.binary_search(entry).is_err());
        let is_wider = more.first_second < self.first_second || more.last_second > self.last_second;
        if more.entries.is_empty() && !is_wider {
            return None;
        }
        self.first_second = self.first_second.min(more.first_second);
        self.last_second = self.last_second.max(more.last_second);
        self.entries.extend(&more.entries);
        // This sort merges two sorted runs in one pass.
        self.entries.sort();
        Some(more)
    }

    /// Whether a search would find the job.
    pub(super) fn covers(&self, job: &Job) -> bool {
        let own = Self::of([job]);
        (self.first_second..=self.last_second).contains(&own.first_second)
            && own.entries.iter().all(|entry| self.entries.binary_search(entry).is_ok())
    }
}

/// Joins the stored parts of each range. Gives the range, its summary, and how many parts it had.
fn joined(
    parts: impl Iterator<Item = Result<KvPair>>,
) -> impl Iterator<Item = Result<(u64, Summary, u8)>> {
    let parts = parts.map(|entry| {
        let (key, part) = entry?;
        Ok((key::number(&key)?, format::decode::<Summary>(&part)?, 1))
    });
    parts.coalesce(|one, other| match (one, other) {
        (Ok((range, mut summary, count)), Ok((same, part, _))) if range == same => {
            summary.absorb(part);
            Ok(Ok((range, summary, count + 1)))
        }
        pair => Err(pair),
    })
}

impl Snapshot {
    /// With how many parts it is stored in.
    pub(super) fn summary(&self, range: u64) -> Result<(Summary, u8)> {
        let parts = self.keys.range(key::summary(range, 0)..=key::summary(range, u8::MAX));
        let found = joined(parts).next().transpose()?;
        Ok(found.map_or((Summary::EMPTY, 0), |(_, summary, parts)| (summary, parts)))
    }

    /// The entries that a store of an earlier format lacks, in order. They follow all that it has.
    pub fn missing_summaries(&self) -> impl Iterator<Item = Result<KvPair>> + use<> {
        let all = JobId(0)..=JobId(JobId::LIMIT);
        let summaries = self.jobs(all.clone()).map_ok(|job| (live::range_of(job.id), vec![job]));
        let summaries =
            by_range(summaries, |jobs, more| jobs.extend(more)).map_ok(|(range, jobs)| {
                (key::summary(range, 0).into(), format::encode(&Summary::of(&jobs)).into())
            });
        let failures =
            self.errors(all).map_ok(|it| (live::range_of(JobId(it.job_id)), it.failed_at));
        let failures =
            by_range(failures, |last, at| *last = at.max(*last)).map_ok(|(range, at)| {
                (key::last_failure(range).into(), format::encode(&Moment(at)).into())
            });
        summaries.chain(failures)
    }
}

/// Folds the neighbours that are of one range into the first of them.
fn by_range<T>(
    items: impl Iterator<Item = Result<(u64, T)>>,
    fold: fn(&mut T, T),
) -> impl Iterator<Item = Result<(u64, T)>> {
    items.coalesce(move |one, other| match (one, other) {
        (Ok((range, mut all)), Ok((same, more))) if range == same => {
            fold(&mut all, more);
            Ok(Ok((range, all)))
        }
        pair => Err(pair),
    })
}
