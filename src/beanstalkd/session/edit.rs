//! `kick`, `kick-job`, and the `delete` of a job that the client has not reserved. These are an
//! operator's edits, and so are in the audit log.

use super::Session;
use super::settle::ACK;
use crate::beanstalkd::wire::{State, reply};
use crate::queue::job::{JobId, JobRow, QueueName, Status};
use crate::queue::{self, Edit, Edits, Error, JobChange, Purpose, Result};
use std::collections::{BTreeMap, BTreeSet};

/// A kick lists this many jobs at a time, and commits this many, so that it holds nobody up.
const JOBS_PER_LIST: usize = 100_000;
const JOBS_PER_COMMIT: usize = 1000;

/// What is to be done with a job, if anything.
type Plan = fn(JobRow) -> Result<Option<JobChange>>;

/// An id is shown as a parameter is, so that the audit log can count repeats in one row.
fn purpose(command: &'static str, statement: &str) -> Purpose {
    Purpose { command, relation: Some("jobs"), statement: statement.into(), rest_digest: None }
}

fn deletion(row: JobRow) -> Result<Option<JobChange>> {
    Ok((row.status != Status::InFlight).then(|| JobChange::delete(row, queue::now())))
}

/// A job that waits for others of its flow is shown as delayed, but no kick lets it skip them.
fn kick(row: JobRow) -> Result<Option<JobChange>> {
    if !matches!(row.status, Status::Dead | Status::Scheduled | Status::Retrying) {
        return Ok(None);
    }
    let edit = Edit { status: Some(Status::Ready), is_kick: true, ..Edit::default() };
    Ok(Some(JobChange::edit(row, edit, queue::now())?.0))
}

impl Session {
    pub(super) async fn delete(&mut self, id: JobId) -> Result<()> {
        let tube = match self.ack_late(id).await? {
            Some(tube) => Some(tube),
            None => self.edit(&[id], purpose("DELETE", "delete $1"), deletion).await?.remove(&id),
        };
        if let Some(tube) = &tube {
            self.service.roster.lock().change(tube, |tube| tube.totals.deletes += 1);
        }
        self.say(if tube.is_some() { reply::DELETED } else { reply::NOT_FOUND });
        Ok(())
    }

    /// A worker that ran out of time has still done the job. Gives its tube if it is now completed.
    async fn ack_late(&mut self, id: JobId) -> Result<Option<QueueName>> {
        let Some(reservation) = self.reservations.take_lapsed(id) else { return Ok(None) };
        let commit = self.client.settle(vec![(reservation.receipt, ACK)]).await?;
        Ok((self.link.during(commit).await? == [true]).then_some(reservation.tube))
    }

    pub(super) async fn kick_job(&mut self, id: JobId) -> Result<()> {
        let kicked = self.kick_some(&[id], &purpose("UPDATE", "kick-job $1")).await?;
        self.say(if kicked.is_empty() { reply::NOT_FOUND } else { reply::KICKED });
        Ok(())
    }

    pub(super) async fn kick(&mut self, bound: u32) -> Result<()> {
        let tube = self.member.used().clone();
        let purpose = purpose("UPDATE", &format!("use {}; kick {bound}", tube.as_str()));
        let counts = self.counts(Some(&tube)).await?.into_values().next().unwrap_or_default();
        let (state, count) = match counts.buried {
            0 => (State::Delayed, counts.delayed),
            buried => (State::Buried, buried),
        };
        // Jobs that workers bury again meanwhile must not keep it going.
        let bound = count.min(bound.into()) as usize;
        // A worker that waits gets the first job that is kicked, and not the most urgent.
        let mut alone = self.service.roster.lock().tube(&tube).waiting;
        let (mut kicked, mut passed_over) = (0, BTreeSet::<JobId>::new());
        while kicked < bound && passed_over.len() < JOBS_PER_LIST {
            let wanted = (bound - kicked).min(JOBS_PER_LIST);
            let list = self.read_first(state, wanted + passed_over.len(), |_, ids| Ok(ids));
            let mut ids = list.await?;
            ids.retain(|id| !passed_over.contains(id));
            ids.truncate(wanted);
            if ids.is_empty() {
                break;
            }
            let mut rest = &ids[..];
            while !rest.is_empty() {
                let some;
                let size = if alone > 0 { 1 } else { JOBS_PER_COMMIT };
                (some, rest) = rest.split_at(size.min(rest.len()));
                alone = alone.saturating_sub(1);
                let done = self.kick_some(some, &purpose).await?;
                passed_over.extend(some.iter().filter(|id| !done.contains(id)));
                kicked += done.len();
            }
        }
        reply::number(self.out(), "KICKED", kicked as u64);
        Ok(())
    }

    /// Gives those that it has kicked. It passes over a dead job whose unique key another job holds.
    async fn kick_some(&mut self, ids: &[JobId], purpose: &Purpose) -> Result<BTreeSet<JobId>> {
        let (mut kicked, mut parts) = (BTreeSet::new(), vec![ids]);
        while let Some(part) = parts.pop() {
            match self.edit(part, purpose.clone(), kick).await {
                Err(Error::KeyHeld(_)) if part.len() == 1 => {}
                Err(Error::KeyHeld(_)) => {
                    let (first, second) = part.split_at(part.len() / 2);
                    parts.extend([second, first]);
                }
                done => kicked.extend(done?.into_keys()),
            }
        }
        Ok(kicked)
    }

    /// Commits the changes that `plan` makes of these jobs, and gives the tube of each.
    async fn edit(
        &mut self,
        ids: &[JobId],
        purpose: Purpose,
        plan: Plan,
    ) -> Result<BTreeMap<JobId, QueueName>> {
        let mut edits = Edits::new(purpose);
        let committed = self.commit_edits(&mut edits, ids.to_vec(), plan).await;
        // Tries that came to nothing may have left it with unique keys and memory.
        self.client.rollback();
        committed.map(|()| edits.into_values().collect())
    }

    async fn commit_edits(
        &mut self,
        edits: &mut Edits<(JobId, QueueName)>,
        mut unread: Vec<JobId>,
        plan: Plan,
    ) -> Result<()> {
        loop {
            for row in self.find_all(&unread, &[]).await? {
                let value = (row.job.id, row.job.spec.queue.clone());
                if let Some(change) = plan(row)? {
                    self.client.add_edit(edits, change, value, 0)?;
                }
            }
            if edits.count() == 0 {
                return Ok(());
            }
            match self.link.during(self.client.apply_edits(edits)).await? {
                Some(changed) => unread = changed.into_iter().collect(),
                None => return Ok(()),
            }
        }
    }
}
