//! Clients that wait for a job to finish. Each is told when it does, so none polls.

use super::{Engine, Event, Reply};
use crate::job::{BlobField, ClientId, Job, JobId, JobRow};
use crate::store::{Records, Result};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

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
        if self
            .by_job
            .get_mut(&id)
            .is_some_and(|clients| clients.remove(&client) && clients.is_empty())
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

    /// To be called before the change is applied, as that may delete the job's long fields.
    /// `after` is `None` if a user deletes it.
    pub(super) fn announce(&mut self, id: JobId, after: Option<&Job>) -> Result<()> {
        let row = match after.map(|job| (job, job.finished())) {
            Some((_, None)) => return Ok(()),
            Some((job, Some((outcome, _)))) if self.watchers.is_watched(id) => {
                let mut job = job.clone();
                self.records.load_blobs(&mut job, &BlobField::ALL)?;
                Some(JobRow::new(job, outcome.status()))
            }
            _ => None,
        };
        for client in self.watchers.by_job.remove(&id).unwrap_or_default() {
            self.watchers.by_client.remove(&client);
            self.events.push((client, Event::Answered(Reply::Rows(Vec::from_iter(row.clone())))));
        }
        Ok(())
    }
}
