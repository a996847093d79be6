//! Message queues: see `policy::messages`. `queues` declares and binds them, and this file moves their
//! messages. A reader *borrows* a message for a time, so one that comes back has cost nothing.
//!
//! Every call refuses a queue that has not been declared. That is all that keeps these calls, which
//! need neither a receipt nor an operator, from the other queues' jobs.

mod metrics;
mod queues;

pub use metrics::MessageMetrics;

use super::{Client, Extras, Purpose, TakeOptions, Taken, View, off_loop};
use crate::queue::engine::{JobFilter, NewJob, Placing, Scope, Settlement, Take, Write};
use crate::queue::job::{
    Blob, BlobField, Job, JobId, JobRow, QueueName, Receipt, Spec, Status, Timestamp, Version,
};
use crate::queue::policy::{Policies, Role};
use crate::queue::{Error, OnDuplicate, Result, message, runtime};
use itertools::Itertools;
use std::sync::Arc;
use std::time::Duration;

/// A message to send. Both parts are JSON.
#[derive(Clone)]
pub struct Message {
    pub body: Arc<str>,
    pub headers: Option<Arc<str>>,
}

/// Says whether a reader wants a message with this body. It runs on another thread.
type Condition = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// How to read.
pub struct Reading {
    pub limit: usize,
    /// How long the messages are kept from other readers. `None` ends them.
    pub hidden_for: Option<Duration>,
    /// Only a read without a condition waits.
    pub wait: Duration,
    pub condition: Option<Condition>,
}

/// How a message leaves its queue. Either way it is then kept as any finished job is.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// It is completed if it has been read, and otherwise cancelled.
    Delete,
    /// It is completed.
    Archive,
}

/// How long a read holds messages that its own commit is going to end or give back.
const PASSING_LOAN: Duration = Duration::from_secs(3600);

/// A transaction locks no more messages than about this, as each call takes time for all that it holds.
const MAX_CLAIMS: usize = 10_000;

const COMPLETE: Settlement = Settlement::Conclude { reason: None };

fn cancel(reason: &str) -> Settlement {
    Settlement::Conclude { reason: Some(reason.into()) }
}

fn in_queue(queue: &QueueName, statuses: impl IntoIterator<Item = Status>) -> JobFilter {
    let (queues, statuses) = (Some([queue.clone()].into()), Some(statuses.into_iter().collect()));
    JobFilter { queues, statuses, ..JobFilter::default() }
}

fn declared(policies: &Policies, name: &str) -> Result<QueueName> {
    let queue = policies.message_queue(name).map(|queue| queue.name.clone());
    queue.ok_or_else(|| Error::NoSuchMessageQueue(name.into()))
}

impl Client {
    /// Gives the queue's own spelling of its name, with the view that it was found in.
    async fn open(&mut self, name: &str) -> Result<(QueueName, Arc<View>)> {
        let view = self.view(Extras::default()).await?;
        Ok((declared(&view.policies()?, name)?, Arc::new(view)))
    }

    /// The same, for a call that reads no job.
    async fn find_queue(&mut self, name: &str) -> Result<QueueName> {
        declared(&self.policies().await?, name)
    }

    /// Gives their ids. None is read before `visible_at`.
    pub async fn send(
        &mut self,
        queue: &str,
        messages: Vec<Message>,
        visible_at: Timestamp,
    ) -> Result<Vec<JobId>> {
        self.check_can_enqueue()?;
        let (queue, now) = (self.find_queue(queue).await?, runtime::now());
        let job_of = |Message { body, headers }| {
            let (queue, kind) = (queue.clone(), message::type_of(&body));
            let spec =
                Spec { queue, kind, payload: Blob::Inline(body), meta: headers, ..Spec::new(now) };
            NewJob { placing: Placing::AsMessage, ..NewJob::new(spec.into(), visible_at.max(now)) }
        };
        let jobs = messages.into_iter().map(job_of).collect();
        let rows = self.enqueue_with::<Error>(jobs, now, OnDuplicate::Refuse).await?;
        Ok(rows.iter().map(|row| row.job.id).collect())
    }

    /// Borrows the oldest messages that are visible. The caller must be in a transaction, whose
    /// rollback undoes this.
    pub async fn read_messages(&mut self, queue: &str, reading: Reading) -> Result<Vec<Job>> {
        let Reading { limit, hidden_for, wait, condition } = reading;
        let lease = Some(hidden_for.filter(|span| !span.is_zero()).unwrap_or(PASSING_LOAN));
        self.begin();
        let take = self.prepare_take(TakeOptions { limit, lease }).await?;
        let queue = self.find_queue(queue).await?;
        let scope = Scope { queues: Some([queue.clone()].into()), ids: None };
        let take = Take { scope, tenure: take.tenure.lent(), ..take };
        let Taken { jobs, mut unsent, .. } = match condition {
            None => self.take_within(take, wait).await?,
            Some(condition) => {
                let (interrupt, deadline) = (self.interrupt().clone(), self.deadline());
                let find = |view, count| {
                    let (queue, condition, interrupt) =
                        (queue.clone(), condition.clone(), interrupt.clone());
                    off_loop(move || {
                        matching(view, &queue, &*condition, count, || interrupt.check(deadline))
                    })
                };
                self.take_found(take, None, |view, _, count| find(view, count)).await?
            }
        };
        let (now, mut read) = (runtime::now(), Vec::with_capacity(jobs.len()));
        for job in jobs {
            unsent.note_sent();
            // The transaction may have ended it, which the engine has yet to hear.
            let own = self.transaction.draft.shadow().jobs.get(&job.id);
            if own.is_some_and(|row| row.as_ref().is_none_or(|row| row.job.finished().is_some())) {
                continue;
            }
            let how = match hidden_for {
                None => Some(COMPLETE),
                Some(span) => span.is_zero().then_some(Settlement::Postpone { until: now }),
            };
            if let Some(how) = how {
                self.draft_settlement(JobRow::new(job.clone(), Status::InFlight), how, now)?;
            }
            read.push(job);
        }
        Ok(read)
    }

    /// Gives those of the ids that were in the queue.
    pub async fn end_messages(
        &mut self,
        queue: &str,
        ids: Vec<JobId>,
        ending: Ending,
    ) -> Result<Vec<JobId>> {
        let rows = self.messages(queue, ids, &[]).await?;
        let (ids, now) = (rows.iter().map(|row| row.job.id).collect(), runtime::now());
        let call = self.start_call();
        for row in rows {
            let is_done = ending == Ending::Archive || row.job.progress.deliveries > 0;
            let how = if is_done { COMPLETE } else { cancel("deleted before it was read") };
            call.client.draft_settlement(row, how, now)?;
        }
        call.finish().await?;
        Ok(ids)
    }

    /// Hides the messages until then, or shows them if that is past. Gives those that it has found.
    pub async fn postpone_messages(
        &mut self,
        queue: &str,
        ids: Vec<JobId>,
        until: Timestamp,
    ) -> Result<Vec<Job>> {
        let mut rows = self.messages(queue, ids, &[BlobField::Payload]).await?;
        rows.retain(|row| row.status != Status::Pending);
        let (jobs, now) = (rows.iter().map(|row| row.job.clone()).collect(), runtime::now());
        let call = self.start_call();
        for row in rows {
            call.client.draft_settlement(
                row,
                Settlement::Postpone { until: until.max(now) },
                now,
            )?;
        }
        call.finish().await?;
        Ok(jobs)
    }

    /// Cancels every message, and counts them.
    pub async fn purge_messages(&mut self, queue: &str, purpose: &Purpose) -> Result<usize> {
        self.require_to_clear()?;
        let (queue, view) = self.open(queue).await?;
        let mut scan = view.jobs(in_queue(&queue, Status::UNFINISHED), Vec::new(), false)?;
        let (call, how, mut count) = (self.start_call(), cancel("purged"), 0);
        loop {
            let read_some = move || {
                let mut rows = Vec::new();
                while rows.len() < super::JOBS_PER_COMMAND
                    && scan.advance(|row| rows.push(row.clone()))?
                {}
                Ok((scan, rows))
            };
            let rows;
            (scan, rows) = call.client.interruptible(off_loop(read_some)).await?;
            if rows.is_empty() {
                break;
            }
            count += rows.len();
            for row in rows {
                call.client.draft_settlement(row, how.clone(), runtime::now())?;
            }
        }
        let audit = call.client.login.audit(purpose, count, false);
        call.client.draft(audit, None, runtime::now())?;
        call.finish().await?;
        Ok(count)
    }

    /// A worker could read and delete every message, and an operator could delete the jobs.
    fn require_to_clear(&mut self) -> Result<()> {
        let is_operator = self.login().roles.allows(Role::Operator);
        self.require_to_write(if is_operator { Role::Operator } else { Role::Worker })
    }

    /// Those of the jobs that are messages of the queue, in order of id. They are locked, so that of two
    /// transactions that end one message, the second waits and then does not find it.
    async fn messages(
        &mut self,
        queue: &str,
        ids: Vec<JobId>,
        fields: &'static [BlobField],
    ) -> Result<Vec<JobRow>> {
        self.require_to_write(Role::Worker)?;
        let found = self.find_messages(queue, ids, &[]).await?;
        let ids = found.iter().map(|row| row.job.id).collect_vec();
        if !ids.is_empty() && self.transaction.reserved_keys < MAX_CLAIMS {
            self.begin();
            self.reserve_jobs(&ids[..ids.len().min(MAX_CLAIMS)], self.lock_deadline()).await?;
        }
        self.find_messages(queue, ids, fields).await
    }

    async fn find_messages(
        &mut self,
        queue: &str,
        ids: Vec<JobId>,
        fields: &'static [BlobField],
    ) -> Result<Vec<JobRow>> {
        let (queue, view) = self.open(queue).await?;
        let is_message =
            move |row: &JobRow| row.job.spec.queue == queue && row.job.finished().is_none();
        let read = move || {
            let ids = ids.into_iter().sorted_unstable().dedup();
            ids.filter_map(|id| view.job(id, fields).transpose()).filter_ok(is_message).collect()
        };
        self.interruptible(off_loop(read)).await
    }

    fn draft_settlement(&mut self, row: JobRow, how: Settlement, now: Timestamp) -> Result<()> {
        self.draft(Write::Settle(Receipt::any(row.job.id), how), Some(row), now)
    }
}

/// The first `count` ready messages that the condition accepts.
fn matching(
    view: View,
    queue: &QueueName,
    condition: &(dyn Fn(&str) -> bool + Send + Sync),
    count: usize,
    check_alive: impl Fn() -> Result<()>,
) -> Result<Vec<(JobId, Version)>> {
    let filter = in_queue(queue, [Status::Ready]);
    let (mut scan, mut found) =
        (Arc::new(view).jobs(filter, vec![BlobField::Payload], false)?, Vec::new());
    let consider = |row: &JobRow, found: &mut Vec<_>| {
        if row.blocked_by.is_none() && row.job.spec.payload.text().is_some_and(|it| condition(it)) {
            found.push((row.job.id, row.version()));
        }
    };
    while found.len() < count && scan.advance(|row| consider(row, &mut found))? {
        check_alive()?;
    }
    Ok(found)
}
