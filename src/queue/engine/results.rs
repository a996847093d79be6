//! Clients that wait for a job to finish. Each is told when it does, so none polls.
//!
//! Who waits is not in a cluster's log, so a new leader is told again. A job that finishes just
//! before that, and is not kept, would be missed. So a new leader *remembers* such jobs for a while.

use super::{Engine, Event, Reply};
use crate::queue::job::{BlobField, ClientId, DatabaseId, Job, JobId, JobRow, Timestamp};
use crate::queue::store::{Records, Result, Store};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::time::Duration;

/// The nodes tell a new leader at once, so the jobs that finish first are the ones that matter.
const MAX_REMEMBERED_BYTES: usize = 32 << 20;
const REMEMBERING_TIME: Duration = Duration::from_secs(10);

/// Who waits for which job's result. A client waits for one at a time.
#[derive(Default)]
pub struct Watchers {
    by_job: FxHashMap<JobId, BTreeSet<ClientId>>,
    by_client: FxHashMap<ClientId, JobId>,
}

/// The jobs that a new leader has seen finish, and has not kept.
pub struct Remembered {
    until: Timestamp,
    rows: FxHashMap<(DatabaseId, JobId), JobRow>,
    bytes: usize,
}

impl Watchers {
    /// Returns whether the client was waiting.
    pub fn stop_waiting(&mut self, client: ClientId) -> bool {
        let Some(id) = self.by_client.remove(&client) else { return false };
        if let Some(clients) = self.by_job.get_mut(&id)
            && clients.remove(&client)
            && clients.is_empty()
        {
            self.by_job.remove(&id);
        }
        true
    }
}

impl<R: Store> Engine<R> {
    /// Whether the job's end has to be announced.
    pub(super) fn is_watched(&self, id: JobId, is_kept: bool) -> bool {
        let has_room = |remembered: &Remembered| remembered.bytes < MAX_REMEMBERED_BYTES;
        self.db.watchers.by_job.contains_key(&id)
            || (!is_kept && self.remembered.as_ref().is_some_and(has_room))
    }

    pub(super) fn start_remembering(&mut self, now: Timestamp) {
        let until = now.after(REMEMBERING_TIME);
        self.remembered = Some(Remembered { until, rows: FxHashMap::default(), bytes: 0 });
    }

    pub(super) fn stop_remembering_if_due(&mut self, now: Timestamp) {
        self.remembered.take_if(|remembered| remembered.until <= now);
    }

    /// `None` when the client is left waiting.
    pub(super) fn await_result(
        &mut self,
        client: ClientId,
        id: JobId,
        wait: bool,
    ) -> Result<Option<Vec<JobRow>>> {
        match self.row(id)? {
            Some(row) if row.job.finished().is_some() => {
                self.read(&[id], &BlobField::ALL).map(Some)
            }
            Some(_) if wait => {
                self.db.watchers.by_job.entry(id).or_default().insert(client);
                self.db.watchers.by_client.insert(client, id);
                Ok(None)
            }
            Some(_) => Ok(Some(Vec::new())),
            None => {
                let remembered = self.remembered.as_ref().filter(|_| wait);
                Ok(Some(
                    remembered
                        .and_then(|it| it.rows.get(&(self.db.id, id)))
                        .into_iter()
                        .cloned()
                        .collect(),
                ))
            }
        }
    }

    /// Tells those who wait for the job that it has ended. `finished` is `None` if a user deletes it.
    pub(super) fn announce(
        &mut self,
        id: JobId,
        finished: Option<Job>,
        is_kept: bool,
    ) -> Result<()> {
        let mut rows = Vec::new();
        if let Some(mut job) = finished
            && let Some((outcome, _)) = job.finished()
        {
            self.db.records.load_blobs(&mut job, &BlobField::ALL)?;
            rows.push(JobRow::new(job, outcome.status()));
        }
        if let (Some(remembered), Some(row), false) = (&mut self.remembered, rows.first(), is_kept)
        {
            remembered.bytes += row.job.weight_bytes();
            remembered.rows.insert((self.db.id, id), row.clone());
        }
        for client in self.db.watchers.by_job.remove(&id).unwrap_or_default() {
            self.db.watchers.by_client.remove(&client);
            self.events.push((client, Event::Answered(Reply::Rows(rows.clone()))));
        }
        Ok(())
    }
}
