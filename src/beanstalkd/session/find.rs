//! Reading jobs, and the `peek` commands.
//!
//! The protocol sees only the jobs that are in tubes, and that are unfinished or dead.

use super::Session;
use crate::beanstalkd::body;
use crate::beanstalkd::wire::{State, is_tube_name, reply};
use crate::queue::job::{BlobField, JobId, JobRow, Status};
use crate::queue::{Candidate, Error, Extras, FrontQuery, JobFilter, JobOrder, Result, View};
use std::collections::BinaryHeap;
use std::sync::Arc;

/// `None` for a job that the protocol does not see.
pub fn state_of(row: &JobRow) -> Option<State> {
    let state = match row.status {
        Status::Ready => State::Ready,
        Status::Scheduled | Status::Retrying | Status::Pending => State::Delayed,
        Status::InFlight => State::Reserved,
        Status::Dead => State::Buried,
        Status::Completed | Status::Cancelled => return None,
    };
    is_tube_name(row.job.spec.queue.as_str()).then_some(state)
}

/// The ids of the first jobs in an order.
fn first_ids(
    view: &Arc<View>,
    filter: JobFilter,
    order: JobOrder,
    count: usize,
) -> Result<Vec<JobId>> {
    let mut best = BinaryHeap::new();
    for candidate in view.first_jobs(filter, Vec::new(), order)?.into_iter().flatten() {
        let Candidate { item, bound } = candidate?;
        best.extend(item.map(|row| (order.key(&row.job), row.job.id)));
        if best.len() > count {
            best.pop();
        }
        if best.len() == count && best.peek().is_none_or(|(last, _)| *last <= bound) {
            break;
        }
    }
    Ok(best.into_sorted_vec().into_iter().map(|(_, id)| id).collect())
}

impl Session {
    /// Reads a view away from the event loop, as that may wait for the disk.
    pub(super) async fn read<T: Send + 'static>(
        &mut self,
        extras: Extras,
        read: impl FnOnce(&Arc<View>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let work = async {
            let view = Arc::new(self.client.view(extras).await?);
            tokio::task::spawn_blocking(move || read(&view)).await.map_err(|_| Error::Stopped)?
        };
        self.link.during(work).await
    }

    /// Those of the jobs that the protocol sees, in the same order, with these long fields.
    pub(super) async fn find_all(
        &mut self,
        ids: &[JobId],
        fields: &'static [BlobField],
    ) -> Result<Vec<JobRow>> {
        let few = self.client.view_of(ids.iter().copied().collect(), fields.to_vec());
        let ids = ids.to_vec();
        let rows_in = move |view: &View| -> Result<Vec<_>> {
            ids.iter().filter_map(|&id| view.job(id, fields).transpose()).collect()
        };
        let mut rows = match self.link.during(few).await? {
            Some(view) => rows_in(&view)?,
            None => self.read(Extras::default(), move |view| rows_in(view)).await?,
        };
        rows.retain(|row| state_of(row).is_some());
        Ok(rows)
    }

    pub(super) async fn find(
        &mut self,
        id: JobId,
        fields: &'static [BlobField],
    ) -> Result<Option<JobRow>> {
        Ok(self.find_all(&[id], fields).await?.pop())
    }

    /// Finds the used tube's first jobs in a state, and gives their ids to `read`.
    pub(super) async fn read_first<T: Send + 'static>(
        &mut self,
        state: State,
        count: usize,
        read: impl FnOnce(&View, Vec<JobId>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (order, statuses): (_, &[_]) = match state {
            State::Ready | State::Reserved => (JobOrder::Delivery, &[Status::Ready]),
            State::Delayed => (JobOrder::Due, &[Status::Scheduled, Status::Retrying]),
            State::Buried => (JobOrder::LongestKept, &[Status::Dead]),
        };
        let filter = JobFilter {
            queues: Some([self.member.used().clone()].into()),
            statuses: Some(statuses.iter().copied().collect()),
            ..JobFilter::default()
        };
        let fronts = Vec::from_iter(FrontQuery::of(order, &filter));
        let find = move |view: &Arc<View>| read(view, first_ids(view, filter, order, count)?);
        self.read(Extras { fronts, ..Extras::default() }, find).await
    }

    pub(super) async fn peek(&mut self, id: JobId) -> Result<()> {
        let row = self.find(id, &[BlobField::Payload]).await?;
        self.say_found(row);
        Ok(())
    }

    pub(super) async fn peek_first(&mut self, state: State) -> Result<()> {
        let load = |view: &View, ids: Vec<JobId>| {
            ids.first().map_or(Ok(None), |&id| view.job(id, &[BlobField::Payload]))
        };
        let row = self.read_first(state, 1, load).await?;
        self.say_found(row);
        Ok(())
    }

    fn say_found(&mut self, row: Option<JobRow>) {
        match row {
            Some(JobRow { job, .. }) => {
                reply::job(self.out(), "FOUND", job.id, &body::of(&job.spec))
            }
            None => self.say(reply::NOT_FOUND),
        }
    }
}
