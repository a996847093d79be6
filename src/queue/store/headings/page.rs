//! The headings of one range of ids, in a form that a query can use without copying.

use crate::queue::format::Heading;
use crate::queue::job::{JobId, Timestamp};
use crate::queue::store::{Result, StoredJob, live};
use foldhash::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// What a shared text takes beside its bytes: its counts, and the allocator's rounding.
const TEXT_BYTES: usize = 40;

/// Its jobs are in order of id.
#[derive(Default)]
pub struct Page {
    rows: Vec<Row>,
    /// The queues and types, each once.
    names: Vec<Arc<str>>,
    /// One for each row, or none at all. `None` is a payload that is stored apart.
    payloads: Vec<Option<Arc<str>>>,
    /// The total that it is counted in, for as long as the cache or any reader has it.
    counted_in: Option<Arc<AtomicUsize>>,
}

struct Row {
    id: JobId,
    created_at: Timestamp,
    /// Places in `names`, which has at most two for each id of a range.
    queue: u16,
    kind: u16,
}

impl Page {
    /// The jobs must be of one range.
    pub(super) fn read(
        jobs: impl Iterator<Item = Result<StoredJob>>,
        wants_payloads: bool,
    ) -> Result<Self> {
        let mut page = Self::default();
        page.rows.reserve(live::IDS_PER_RANGE as usize);
        let mut places = HashMap::<Arc<str>, u16>::default();
        let mut place_of = |name: &str| match places.get(name) {
            Some(&place) => place,
            None => {
                let (name, place) = (Arc::<str>::from(name), page.names.len() as u16);
                page.names.push(name.clone());
                places.insert(name, place);
                place
            }
        };
        for job in jobs {
            let job = job?;
            let Heading { queue, kind, created_at, payload } = job.heading(wants_payloads)?;
            let (queue, kind) = (place_of(queue), place_of(kind));
            page.rows.push(Row { id: job.id, created_at, queue, kind });
            if wants_payloads {
                page.payloads.push(payload.map(Arc::from));
            }
        }
        page.rows.shrink_to_fit();
        page.payloads.shrink_to_fit();
        Ok(page)
    }

    /// The job at this place in the page.
    pub fn get(&self, place: usize) -> Option<(JobId, Heading<&Arc<str>>)> {
        let &Row { id, created_at, queue, kind } = self.rows.get(place)?;
        let [queue, kind] = [queue, kind].map(|place| &self.names[usize::from(place)]);
        let payload = self.payloads.get(place).and_then(Option::as_ref);
        Some((id, Heading { queue, kind, created_at, payload }))
    }

    pub(super) fn count_in(&mut self, total_bytes: &Arc<AtomicUsize>) {
        total_bytes.fetch_add(self.weight_bytes(), Ordering::Relaxed);
        self.counted_in = Some(total_bytes.clone());
    }

    fn weight_bytes(&self) -> usize {
        let texts = self.names.iter().chain(self.payloads.iter().flatten());
        let text_bytes: usize = texts.map(|text| TEXT_BYTES + text.len()).sum();
        let pointer_bytes = size_of_val(&self.names[..]) + size_of_val(&self.payloads[..]);
        // Its entry in the cache weighs about as much as it does itself.
        2 * size_of::<Self>() + size_of_val(&self.rows[..]) + pointer_bytes + text_bytes
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if let Some(total_bytes) = &self.counted_in {
            total_bytes.fetch_sub(self.weight_bytes(), Ordering::Relaxed);
        }
    }
}
