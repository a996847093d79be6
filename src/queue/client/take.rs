//! Taking jobs, and waiting for one to finish.

use super::{Attachment, Client, JOBS_PER_COMMAND, View, in_background};
use crate::queue::engine::{
    Command, Commit, FrontQuery, JobFilter, Loss, MAX_TAKE_BYTES, Reply, Scope, Settlement, Take,
    ViewRequest, Write,
};
use crate::queue::job::{Job, JobId, JobRow, QueueName, Receipt, Status, Tenure, Version};
use crate::queue::policy::Role;
use crate::queue::store::WriteClass;
use crate::queue::{Error, Result, validate};
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::Instant;

/// Workers that search at the same moment find the same jobs, so each looks a little further.
const SPARE_CANDIDATES: usize = 64;
const MAX_FIRST_CANDIDATES: usize = 10_000;
const MAX_CANDIDATES: usize = 1 << 20;
/// A search looks among this many of the most urgent jobs, then the next size, and then among all.
const FRONT_SIZES: [usize; 3] = [256, 4096, 65_536];
/// A larger take is made in slices, between which the engine serves others.
const JOBS_PER_SLICE: usize = 5000;
/// A borrower asks for each job apart, so it can be served a few at a time.
const MAX_BORROWED_BYTES: usize = 2 << 20;

/// How many jobs to take, and on what terms.
#[derive(Clone, Copy)]
pub struct TakeOptions {
    pub limit: usize,
    /// Without one, the jobs are held for as long as the client lasts.
    pub lease: Option<Duration>,
}

/// Jobs that are now in flight, most urgent first, with all their long fields.
pub struct Taken {
    pub jobs: Vec<Job>,
    pub unsent: Unsent,
    weight_bytes: usize,
}

/// Taken jobs that their worker has not been sent. Dropping it puts them back, with nothing counted.
pub struct Unsent {
    attachment: Arc<Attachment>,
    receipts: VecDeque<Receipt>,
    /// Its rollback counts a loss for each job, so they must all have gone back before that.
    is_in_transaction: bool,
}

impl Unsent {
    /// The first job that has not been sent.
    pub fn first(&self) -> Option<Receipt> {
        self.receipts.front().copied()
    }

    /// To be called for each job in turn, as it leaves for its worker.
    pub fn note_sent(&mut self) {
        self.receipts.pop_front();
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        if self.receipts.len() <= JOBS_PER_SLICE || self.is_in_transaction {
            return self.attachment.settle_all(self.receipts.drain(..), &Settlement::Unsent);
        }
        let receipts = Vec::from(std::mem::take(&mut self.receipts));
        let attachment = self.attachment.clone();
        in_background(async move {
            for slice in receipts.chunks(JOBS_PER_SLICE) {
                let writes =
                    slice.iter().map(|&it| Write::Settle(it, Settlement::Unsent)).collect();
                let _ =
                    attachment.ask(Command::Commit(Commit { writes, ..Commit::default() })).await;
            }
        });
    }
}

impl Taken {
    fn new(attachment: &Arc<Attachment>) -> Self {
        Self {
            jobs: Vec::new(),
            weight_bytes: 0,
            unsent: Unsent {
                attachment: attachment.clone(),
                receipts: VecDeque::new(),
                is_in_transaction: false,
            },
        }
    }

    /// Whether it has all that the take may have.
    fn fills(&self, take: &Take) -> bool {
        self.jobs.len() == take.limit
            || self.weight_bytes >= take.room_bytes.clamp(1, MAX_TAKE_BYTES)
    }

    fn add(&mut self, mut jobs: Vec<Job>) {
        self.unsent.attachment.most_held.fetch_add(jobs.len(), Relaxed);
        self.weight_bytes += jobs.iter().map(Job::weight_bytes).sum::<usize>();
        self.unsent.receipts.extend(jobs.iter().filter_map(Job::receipt));
        if self.jobs.is_empty() { self.jobs = jobs } else { self.jobs.append(&mut jobs) }
    }
}

impl Client {
    /// Takes the most urgent ready jobs in `scope`. If there are none, it waits up to `wait`.
    pub async fn take(
        &mut self,
        scope: Scope,
        options: TakeOptions,
        wait: Duration,
    ) -> Result<Taken> {
        let take = Take { scope, ..self.prepare_take(options).await? };
        self.take_within(take, wait).await
    }

    pub(super) async fn take_within(&mut self, take: Take, wait: Duration) -> Result<Taken> {
        let take = Take { wait: !wait.is_zero(), ..take };
        let until = Instant::now().checked_add(wait).filter(|_| take.wait);
        let mut taken = Taken::new(&self.attachment);
        // Each slice of a take by id would read all of its jobs.
        if take.limit <= JOBS_PER_SLICE || take.scope.ids.is_some() {
            taken.add(self.ask_for_jobs(take, until).await?);
            return Ok(self.finish_take(taken));
        }
        loop {
            let (wait, limit) = (take.wait && taken.jobs.is_empty(), take.limit - taken.jobs.len());
            let room_bytes = take.room_bytes.min(MAX_TAKE_BYTES) - taken.weight_bytes;
            let slice = Take { wait, limit: limit.min(JOBS_PER_SLICE), room_bytes, ..take.clone() };
            let jobs = self.ask_for_jobs(slice, until).await?;
            let is_last = jobs.len() < JOBS_PER_SLICE;
            taken.add(jobs);
            if is_last || taken.fills(&take) {
                return Ok(self.finish_take(taken));
            }
            // A take may need no disk, and then nothing else would have the event loop read its sockets.
            tokio::task::yield_now().await;
        }
    }

    /// Takes jobs by a condition that no index serves, and that implies `filter`. `find` is given the
    /// committed jobs, perhaps the only ids to look among, and a count. It gives that many that match,
    /// most urgent first. A job is taken only if it is unchanged since, and `find` is asked again if
    /// too few are.
    pub async fn take_matching<E: From<Error>, F>(
        &mut self,
        options: TakeOptions,
        filter: &JobFilter,
        find: impl Fn(View, Option<BTreeSet<JobId>>, usize) -> F,
    ) -> std::result::Result<Taken, E>
    where
        F: Future<Output = std::result::Result<Vec<(JobId, Version)>, E>>,
    {
        let take = self.prepare_take(options).await?;
        self.take_found(take, FrontQuery::for_take(filter), find).await
    }

    pub(super) async fn take_found<E: From<Error>, F>(
        &mut self,
        take: Take,
        front: Option<FrontQuery>,
        find: impl Fn(View, Option<BTreeSet<JobId>>, usize) -> F,
    ) -> std::result::Result<Taken, E>
    where
        F: Future<Output = std::result::Result<Vec<(JobId, Version)>, E>>,
    {
        let first_count = take.limit.min(MAX_FIRST_CANDIDATES) + SPARE_CANDIDATES;
        let (mut count, mut taken) = (first_count, Taken::new(&self.attachment));
        let mut sizes = FRONT_SIZES.into_iter().filter(|&size| size >= take.limit);
        loop {
            let query = front.clone().zip(sizes.next()).map(|(it, size)| FrontQuery { size, ..it });
            let fronts = Vec::from_iter(query.clone());
            let request = ViewRequest { fronts, ..self.login.database_id.into() };
            let view = self.interruptible(self.queue.engine.view(request)).await?;
            let listed = query.and_then(|query| view.front(&query));
            let among = listed.map(|front| front.jobs.iter().map(|&(_, id)| id).collect());
            let is_among_all = listed.is_none_or(|front| front.end.is_none());
            let view = View::committed(view, &self.queue.engine);
            let found = self.interruptible(find(view, among, count)).await?;
            for some in found.chunks(first_count.max(JOBS_PER_COMMAND)) {
                if taken.fills(&take) {
                    break;
                }
                let by_id = Take {
                    scope: Scope {
                        queues: None,
                        ids: Some(some.iter().map(|&(id, _)| id).collect()),
                    },
                    expected: some.iter().copied().collect(),
                    limit: take.limit - taken.jobs.len(),
                    ..take.clone()
                };
                taken.add(self.ask_for_jobs(by_id, None).await?);
            }
            if taken.fills(&take) || (found.len() < count && is_among_all) {
                return Ok(self.finish_take(taken));
            }
            if found.len() == count {
                // It was outrun by others or filled a strand, so it looks much further.
                count = (count * 32).min(MAX_CANDIDATES);
            }
        }
    }

    /// A take whose jobs are lent. See `job::loan`. It gives fewer than `limit` if they are large.
    pub async fn borrow(
        &mut self,
        queues: BTreeSet<QueueName>,
        limit: usize,
        wait: Duration,
    ) -> Result<Taken> {
        let mut take = self.prepare_take(TakeOptions { limit, lease: None }).await?;
        take.room_bytes = take.room_bytes.min(MAX_BORROWED_BYTES);
        let scope = Scope { queues: Some(queues), ids: None };
        self.take_within(Take { scope, tenure: Tenure::Lent, ..take }, wait).await
    }

    /// Borrows one job, even if it is not due, is dead, or is in a paused queue.
    pub async fn borrow_job(&mut self, id: JobId) -> Result<Taken> {
        self.require_to_write(Role::Operator)?;
        self.prepare_take(TakeOptions { limit: 1, lease: None }).await?;
        let (Reply::Taken(jobs), _) = self.wait_for(Command::Borrow(id), None).await? else {
            return Err(Error::UNEXPECTED_REPLY);
        };
        let mut taken = Taken::new(&self.attachment);
        taken.add(jobs);
        Ok(self.finish_take(taken))
    }

    /// Ends a loan as the end of the client would, but by itself.
    pub fn end_loan(&self, receipt: Receipt) {
        self.attachment.settle_all([receipt], &Settlement::Lose(Loss::Disconnect));
    }

    /// The job with all its long fields, once it has finished. `None` if it does not exist, is
    /// deleted, or has not finished within `wait`.
    pub async fn await_result(&mut self, id: JobId, wait: Duration) -> Result<Option<JobRow>> {
        self.require(Role::Reader)?;
        if self.transaction.draft.has_added(id) {
            return Err(Error::Uncommitted(id));
        }
        self.wait_for_restore().await?;
        let until = Instant::now().checked_add(wait).filter(|_| !wait.is_zero());
        match self.wait_for(Command::AwaitResult { id, wait: !wait.is_zero() }, until).await? {
            (Reply::Rows(mut rows), _) => Ok(rows.pop()),
            (_, Some(interruption)) => Err(interruption),
            _ => Ok(None),
        }
    }

    pub(super) async fn prepare_take(
        &mut self,
        TakeOptions { limit, lease }: TakeOptions,
    ) -> Result<Take> {
        self.require_to_write(Role::Worker)?;
        validate::lease(lease)?;
        self.queue.engine.space.check(WriteClass::Drain)?;
        self.wait_for_restore().await?;
        Ok(Take {
            scope: Scope::default(),
            expected: Default::default(),
            limit: if self.interrupt().is_gone() { 0 } else { limit },
            // Two batches can be under way, and the reply has to leave as much free as it holds.
            room_bytes: self.queue.buffers.free_bytes() / 4,
            tenure: match lease {
                None => Tenure::Held,
                Some(length) if self.is_in_transaction() => Tenure::Provisional(length),
                Some(length) => Tenure::Leased(length),
            },
            wait: false,
            durable: self.is_durable,
        })
    }

    async fn ask_for_jobs(&self, take: Take, until: Option<Instant>) -> Result<Vec<Job>> {
        match self.wait_for(Command::Take(take), until).await? {
            (Reply::Taken(jobs), Some(interruption)) if jobs.is_empty() => Err(interruption),
            (Reply::Taken(jobs), _) => Ok(jobs),
            _ => Err(Error::UNEXPECTED_REPLY),
        }
    }

    fn finish_take(&mut self, mut taken: Taken) -> Taken {
        if self.interrupt().is_gone() {
            return Taken::new(&self.attachment);
        }
        if self.is_in_transaction() {
            taken.unsent.is_in_transaction = true;
            self.transaction.taken.extend(&taken.unsent.receipts);
            // A cluster stores such a take, which makes a revision. A single server does not.
            let revisions = u64::from(self.queue.engine.is_clustered());
            for job in &taken.jobs {
                let row = JobRow::new(job.clone(), Status::InFlight);
                self.note_own_change(job.progress.revision - revisions, row);
            }
        }
        taken
    }
}
