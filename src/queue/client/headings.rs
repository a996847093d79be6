//! Goes through a view's jobs for a reader that wants only their ids and headings. That takes a
//! fraction of the time of a [`super::JobScan`].

use super::View;
use crate::queue::Result;
use crate::queue::engine::{Direction, JobFilter};
use crate::queue::format::Heading;
use crate::queue::job::{BlobField, JobId};
use crate::queue::store::{self, Page, Records, Stretch};
use std::sync::Arc;

/// The committed jobs that match a filter.
pub struct HeadingScan {
    view: Arc<View>,
    filter: JobFilter,
    wants_payloads: bool,
    stretches: Box<dyn Iterator<Item = store::Result<Stretch>> + Send>,
    /// The page that it is in, and the place of its next job.
    page: Option<(Arc<Page>, usize)>,
}

impl View {
    /// The same as [`Self::jobs`]. `None` if the filter needs more of a job than its heading, or the
    /// transaction has jobs of its own.
    pub fn headings(
        self: &Arc<Self>,
        filter: &JobFilter,
        wants_payloads: bool,
        is_sampled: bool,
    ) -> Result<Option<HeadingScan>> {
        let committed = self.only_committed().filter(|_| filter.goes_by_heading());
        let Some(committed) = committed else { return Ok(None) };
        let direction = if is_sampled { Direction::Any } else { Direction::Oldest };
        let stretches = self.stored(committed.headings(filter, direction, wants_payloads))?;
        let (view, filter) = (self.clone(), filter.clone());
        Ok(Some(HeadingScan { view, filter, wants_payloads, stretches, page: None }))
    }
}

impl HeadingScan {
    /// The same as [`super::JobScan::advance`].
    pub fn advance(&mut self, read: impl FnOnce(JobId, Heading<&Arc<str>>)) -> Result<bool> {
        if let Some((page, place)) = &self.page
            && let Some((id, heading)) = page.get(*place)
        {
            if self.filter.matches_heading(id, heading.queue, heading.kind) {
                self.give(id, heading, read)?;
            }
            if let Some((_, place)) = &mut self.page {
                *place += 1;
            }
            return Ok(true);
        }
        self.page = None;
        match self.view.stored(self.stretches.next().transpose())? {
            None => return Ok(false),
            Some(Stretch::Page(page)) => self.page = Some((page, 0)),
            Some(Stretch::Job(job)) => {
                let heading = self.view.stored(job.heading(self.wants_payloads))?;
                let Heading { queue, kind, created_at, payload } = heading;
                if self.filter.matches_heading(job.id, queue, kind) {
                    let (queue, kind, payload) =
                        (&queue.into(), &kind.into(), payload.map(Arc::from));
                    let heading = Heading { queue, kind, created_at, payload: payload.as_ref() };
                    self.give(job.id, heading, read)?;
                }
            }
        }
        Ok(true)
    }

    /// Brings in a payload that is stored apart.
    #[inline]
    fn give(
        &self,
        id: JobId,
        heading: Heading<&Arc<str>>,
        read: impl FnOnce(JobId, Heading<&Arc<str>>),
    ) -> Result<()> {
        if self.wants_payloads && heading.payload.is_none() {
            let payload = self.view.whole()?.snapshot.needed_blob(id, BlobField::Payload);
            read(id, Heading { payload: Some(&self.view.stored(payload)?), ..heading });
        } else {
            read(id, heading);
        }
        Ok(())
    }
}
