//! Keeps what scans have read of jobs, so that the next report need not go through fjall.
//!
//! A job's [heading](crate::queue::format::Heading) is what most reports want of it, and does not
//! change when the job is taken or finished. A *page* has the headings of one range of ids, decoded.
//! The *cache* has the pages, and knows which snapshots each is right for.

mod cache;
mod page;
#[cfg(test)]
mod tests;

pub(super) use cache::HeadingCache;
pub use page::Page;

use super::{Result, Snapshot, StoredJob, live};
use crate::queue::job::JobId;
use cache::PageKey;
use itertools::Itertools;
use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// What a scan gives next.
pub enum Stretch {
    /// All the jobs of a range.
    Page(Arc<Page>),
    /// A job of a range that has no page.
    Job(StoredJob),
}

type Stored = Peekable<Box<dyn Iterator<Item = Result<StoredJob>> + Send>>;

/// Goes through a span of ids, and reads the store only where the cache has no page.
struct Scan {
    snapshot: Snapshot,
    /// The ids that are still to come.
    first: JobId,
    last: JobId,
    wants_payloads: bool,
    /// The jobs from `first` on. It is dropped at a page from the cache, as it cannot skip.
    stored: Option<Stored>,
}

impl Snapshot {
    /// The jobs in a span of ids, in order. It adds pages for the ranges that lie wholly inside.
    pub fn headings(
        &self,
        ids: RangeInclusive<JobId>,
        wants_payloads: bool,
    ) -> impl Iterator<Item = Result<Stretch>> + Send + use<> {
        let (first, last) = ids.into_inner();
        let mut scan = Scan { snapshot: self.clone(), first, last, wants_payloads, stored: None };
        std::iter::from_fn(move || scan.next().transpose())
    }
}

impl Scan {
    fn next(&mut self) -> Result<Option<Stretch>> {
        if self.first > self.last {
            return Ok(None);
        }
        if let Some(page) = self.cached(live::range_of(self.first)) {
            return Ok(Some(page));
        }
        let Some(job) = self.stored().next().transpose()? else { return Ok(None) };
        // Ids have gaps, so this may be a later range.
        let range = live::range_of(job.id);
        if let Some(page) = self.cached(range) {
            return Ok(Some(page));
        }
        if let Some((cache, key)) = self.place_of(range)
            && cache.admits(key, self.snapshot.keys.layers.commit)
        {
            let cache = cache.clone();
            let page = self.read_page(job)?;
            self.first = *live::span(range + 1).start();
            return Ok(Some(Stretch::Page(cache.add(key, self.snapshot.keys.layers.commit, page))));
        }
        self.first = JobId(job.id.0 + 1);
        Ok(Some(Stretch::Job(job)))
    }

    fn stored(&mut self) -> &mut Stored {
        self.stored.get_or_insert_with(|| {
            let jobs: Box<dyn Iterator<Item = _> + Send> =
                Box::new(self.snapshot.stored_jobs(self.first..=self.last));
            jobs.peekable()
        })
    }

    /// Where the range's page belongs. `None` unless all of the range is still to come.
    fn place_of(&self, range: u64) -> Option<(&Arc<HeadingCache>, PageKey)> {
        let (ids, keys) = (live::span(range), &self.snapshot.keys);
        let key = PageKey { database: keys.database, range, has_payloads: self.wants_payloads };
        let is_to_come = self.first <= *ids.start() && *ids.end() <= self.last;
        Some((keys.layers.headings.as_ref().filter(|_| is_to_come)?, key))
    }

    fn cached(&mut self, range: u64) -> Option<Stretch> {
        let (cache, key) = self.place_of(range)?;
        let page = cache.get(key, self.snapshot.keys.layers.commit)?;
        (self.first, self.stored) = (*live::span(range + 1).start(), None);
        Some(Stretch::Page(page))
    }

    /// Reads the range that starts with this job.
    fn read_page(&mut self, first: StoredJob) -> Result<Page> {
        let (range, wants_payloads) = (live::range_of(first.id), self.wants_payloads);
        let is_later = |job: &StoredJob| live::range_of(job.id) > range;
        let rest = self.stored().peeking_take_while(|job| !job.as_ref().is_ok_and(is_later));
        Page::read(std::iter::once(Ok(first)).chain(rest), wants_payloads)
    }
}
