//! Subscriptions: jobs that the queue pushes to a client without being asked.
//!
//! Two limits keep pushes in check. The *prefetch* bounds the jobs that a client has and has not
//! settled. The *credit* bounds the bytes that wait in its [`Mailbox`], and is given back as they
//! are taken out, so that a client that does not read costs little memory.

use super::{Attachment, Client, Interrupt, in_background};
use crate::queue::engine::{self, Command, Event, Revocation, Settlement};
use crate::queue::format::{self, fields, records};
use crate::queue::job::{Job, QueueName, Receipt, Tenure, Timestamp};
use crate::queue::runtime::Events;
use crate::queue::{Error, Result, validate};
use std::collections::{BTreeSet, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

/// A push costs time for each queue that its client has named.
pub const MAX_SUBSCRIBED_QUEUES: usize = 10_000;
/// Credit is given back in steps of this size.
const CREDIT_STEP_BYTES: usize = 256 << 10;

/// What a client wants pushed, and how people are shown it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subscription {
    pub all_queues: bool,
    pub queues: BTreeSet<QueueName>,
    pub prefetch: u32,
    /// Without one, pushed jobs are held for as long as the client lasts.
    pub lease: Option<Duration>,
    /// Whether a lease is on disk before its job is pushed.
    pub is_durable: bool,
    /// Whether it is told when a job that it has is stopped.
    pub revocations: bool,
    /// What the client calls itself.
    pub name: String,
    /// How the jobs that it has, and their errors, name it.
    pub worker: Arc<str>,
    /// What it listens to, in its front end's words. With any, it is listed as a worker.
    pub topics: Arc<[String]>,
}

/// What the queue tells a client unasked.
pub enum Push {
    /// It is in flight, and has all its long fields.
    Job(Box<Job>),
    /// The worker should stop running this job.
    Revoked(Receipt, Revocation),
}

/// A client of any node that listens, waits for jobs or has some.
#[derive(Clone)]
pub struct Worker {
    pub description: Description,
    pub prefetch: u32,
    pub in_flight: i64,
}

/// What people are shown of a client. The engine carries it as bytes, which it never reads.
#[derive(Clone)]
pub struct Description {
    pub number: i32,
    pub address: IpAddr,
    pub connected_at: Timestamp,
    pub name: String,
    pub topics: Arc<[String]>,
}

records!(Description = 1);
fields!(Description {
    number: i32,
    address: IpAddr,
    connected_at: Timestamp,
    name: String,
    topics: Arc<[String]>,
});

impl Worker {
    /// In order of number.
    pub(super) fn describe(workers: Vec<engine::Worker>) -> Result<Vec<Self>> {
        let mut described = Vec::with_capacity(workers.len());
        for engine::Worker { description, prefetch, in_flight } in workers {
            let description: Description = format::decode(&description)
                .map_err(|_| Error::Internal("a worker's description cannot be read"))?;
            described.push(Self { description, prefetch, in_flight });
        }
        described.sort_unstable_by_key(|worker| worker.description.number);
        Ok(described)
    }
}

impl Client {
    /// Replaces the client's subscription. When it returns, all that was pushed under the last one is
    /// in the mailbox. It is not undone by a rollback.
    pub async fn subscribe(&mut self, wanted: Subscription) -> Result<()> {
        let wants_jobs = wanted.all_queues || !wanted.queues.is_empty();
        if wants_jobs {
            self.require_to_listen()?;
        }
        if wanted.queues.len() > MAX_SUBSCRIBED_QUEUES {
            return Err(Error::TooManyQueues);
        }
        validate::subscription(&wanted.queues, wanted.prefetch)?;
        validate::lease(wanted.lease)?;
        self.activity().name = wanted.name.as_str().into();
        self.attachment.most_held.fetch_add(wanted.prefetch as usize, Relaxed);
        self.attachment.is_subscribed.fetch_or(wants_jobs, Relaxed);
        self.attachment.ask(self.subscribe_command(wanted)).await?;
        self.attachment.is_subscribed.store(wants_jobs, Relaxed);
        Ok(())
    }

    /// The engine keeps no list of a client's jobs until its first subscription.
    pub(super) fn introduce(&self) {
        let worker = format!("client {}", self.identity().number).into();
        self.attachment
            .tell(self.subscribe_command(Subscription { worker, ..Subscription::default() }));
    }

    fn subscribe_command(&self, wanted: Subscription) -> Command {
        let identity = self.identity();
        let description = Description {
            number: identity.number,
            address: identity.address.ip(),
            connected_at: identity.connected_at,
            name: wanted.name,
            topics: wanted.topics,
        };
        Command::Subscribe(engine::Subscription {
            worker: wanted.worker,
            description: format::encode(&description).into(),
            number: identity.number,
            is_listening: !description.topics.is_empty(),
            all_queues: wanted.all_queues,
            queues: wanted.queues,
            prefetch: wanted.prefetch,
            tenure: wanted.lease.map_or(Tenure::Held, Tenure::Leased),
            durable: wanted.is_durable,
            revocations: wanted.revocations,
        })
    }
}

/// Where a client's pushes wait. The jobs still in it at its end go back, with nothing counted.
pub struct Mailbox {
    /// `None` once it is closed.
    open: Option<OpenMailbox>,
    interrupt: Arc<Interrupt>,
}

struct OpenMailbox {
    attachment: Arc<Attachment>,
    events: Events,
    arrived: VecDeque<Event>,
    /// The weight of the jobs that have been taken out, whose credit has not been given back.
    spent_bytes: usize,
}

impl Mailbox {
    pub(super) fn new(
        events: Events,
        attachment: Arc<Attachment>,
        interrupt: Arc<Interrupt>,
    ) -> Self {
        let open = OpenMailbox { attachment, events, arrived: VecDeque::new(), spent_bytes: 0 };
        Self { open: Some(open), interrupt }
    }

    /// Is ready when more has arrived for [`Self::pop`]. It fails once the queue has stopped or the
    /// client has been ended, and then the front end must close its connection.
    pub fn poll_arrival(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let Some(open) = &mut self.open else { return Poll::Pending };
        self.interrupt.wake_at_end(cx);
        if self.interrupt.is_ended() {
            return Poll::Ready(Err(Error::Stopped));
        }
        open.events.poll_recv(cx).map(|events| {
            open.arrived.extend(events.ok_or(Error::Stopped)?);
            Ok(())
        })
    }

    /// Gathers for [`Self::pop`] all that has been pushed so far, without waiting.
    pub fn collect(&mut self) {
        if let Some(open) = &mut self.open {
            open.collect();
        }
    }

    /// Roughly the memory of what has been gathered and not popped. It takes time for each push.
    pub fn weight_bytes(&self) -> usize {
        let arrived = self.open.iter().flat_map(|open| &open.arrived);
        arrived
            .map(|event| if let Event::Pushed(job) = event { job.weight_bytes() } else { 0 })
            .sum()
    }

    /// The next push. A job counts as sent from here on, so ask only with room to send it.
    pub fn pop(&mut self) -> Option<Push> {
        let open = self.open.as_mut()?;
        match open.arrived.pop_front()? {
            Event::Pushed(job) => {
                open.spent_bytes += job.weight_bytes();
                if open.spent_bytes >= CREDIT_STEP_BYTES {
                    open.attachment.tell(Command::Sent(std::mem::take(&mut open.spent_bytes)));
                }
                Some(Push::Job(job))
            }
            Event::Revoked(receipt, why) => Some(Push::Revoked(receipt, why)),
            // The router has made replies of these.
            Event::Taken(_) | Event::Answered(_) => None,
        }
    }

    /// Ends the subscription, and puts back the jobs that were never sent. Dropping it does the same
    /// in the background.
    pub async fn close(&mut self) {
        if let Some(open) = self.open.take() {
            open.close().await;
        }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        if let Some(open) = self.open.take() {
            in_background(open.close());
        }
    }
}

impl OpenMailbox {
    fn collect(&mut self) {
        while let Ok(events) = self.events.try_recv() {
            self.arrived.extend(events);
        }
    }

    async fn close(mut self) {
        // Pushes stop first, or the jobs would come straight back. The last are here by the reply.
        if self.attachment.is_subscribed.load(Relaxed)
            && self.attachment.ask(Command::Subscribe(Default::default())).await.is_err()
        {
            return;
        }
        self.collect();
        let unsent = self.arrived.iter().filter_map(|event| match event {
            Event::Pushed(job) => job.receipt(),
            _ => None,
        });
        self.attachment.settle_all(unsent, &Settlement::Unsent);
    }
}
