//! Clients that wait for a job to finish. Each is told when it does, so none polls.

use super::{Engine, Event, Reply};
use crate::queue::job::{BlobField, ClientId, Job, JobId, JobRow};
use crate::queue::store::{Records, Result};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// Who waits for which job's result. A client waits for one at a time.
#[derive(Default)]
pub struct Watchers {
    by_job: FxHashMap<JobId, BTreeSet<ClientId>>,
    by_client: FxHashMap<ClientId, JobId>,
}

impl Watchers {
    pub fn is_watched(&self, id: JobId) -> bool {
        self.by_job.contains_key(&id)
    }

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

impl<R: Records> Engine<R> {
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
                self.watchers.by_job.entry(id).or_default().insert(client);
                self.watchers.by_client.insert(client, id);
                Ok(None)
            }
            _ => Ok(Some(Vec::new())),
        }
    }

    /// Tells those who wait for the job that it has ended. `finished` is `None` if a user deletes it.
    pub(super) fn announce(&mut self, id: JobId, finished: Option<Job>) -> Result<()> {
        let mut rows = Vec::new();
        if let Some(mut job) = finished
            && let Some((outcome, _)) = job.finished()
        {
            self.records.load_blobs(&mut job, &BlobField::ALL)?;
            rows.push(JobRow::new(job, outcome.status()));
        }
        for client in self.watchers.by_job.remove(&id).unwrap_or_default() {
            self.watchers.by_client.remove(&client);
            self.events.push((client, Event::Answered(Reply::Rows(rows.clone()))));
        }
        Ok(())
    }
}
