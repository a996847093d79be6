//! Turns a session's channels and settings into its subscription to the queue.
//!
//! Nothing is pushed during a transaction block, as drivers expect no notification then. Nor is
//! anything pushed on a new channel until a short *grace* has passed, since some drivers attach their
//! handler only after LISTEN returns, and drop what comes before.

use super::State;
use crate::queue::job::QueueName;
use crate::queue::{Client, Subscription};
use crate::sql::parse::Channel;
use crate::sql::refusal::Result;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const GRACE: Duration = Duration::from_millis(100);

/// What a session listens to, and whether it may be pushed to now.
#[derive(Default)]
pub struct Listening {
    /// The session's state when it was last outside a transaction.
    committed: State,
    channel_names: Arc<[String]>,
    is_in_block: bool,
    /// What the queue was last told.
    published: Option<Subscription>,
    /// These get nothing until the grace ends.
    new_channels: BTreeSet<Channel>,
    /// Whether `release_all` has paused everything until then, so that its jobs do not come
    /// straight back to a worker that is about to leave.
    is_paused: bool,
    grace: Option<Grace>,
}

struct Grace {
    until: Instant,
    /// A statement also ends it, as the client is then past its LISTEN.
    has_seen_statement: bool,
}

impl Listening {
    pub(super) fn channel_names(&self) -> Arc<[String]> {
        self.channel_names.clone()
    }

    pub fn wants_heartbeats(&self) -> bool {
        self.committed.channels.contains(&Channel::Heartbeat)
    }

    /// The queues whose jobs go out on their own channel, and not on `jobs`.
    pub fn named_queues(&self) -> BTreeSet<QueueName> {
        let queue = |channel: &Channel| match channel {
            Channel::Queue(name) => Some(name.clone()),
            _ => None,
        };
        self.committed.channels.difference(&self.new_channels).filter_map(queue).collect()
    }

    /// Returns when the grace has run out. Then call [`Self::end_grace`], and subscribe again.
    pub fn grace_elapsed(&self) -> impl Future<Output = ()> + use<> {
        let until = self.grace.as_ref().map(|grace| grace.until);
        async move {
            match until {
                Some(until) => tokio::time::sleep_until(until).await,
                None => std::future::pending().await,
            }
        }
    }

    pub fn end_grace(&mut self) {
        self.grace = None;
        self.is_paused = false;
        self.new_channels.clear();
    }

    pub(super) fn note_statement(&mut self) {
        if let Some(grace) = &mut self.grace {
            grace.has_seen_statement = true;
        }
    }

    /// Stops all pushes, until a grace after the statement.
    pub(super) fn pause(&mut self) {
        self.is_paused = true;
        self.grace = None;
    }

    /// Gives whether the subscription may have changed.
    pub(super) fn review(&mut self, state: &State, is_in_block: bool) -> bool {
        let mut has_changed = self.is_in_block != is_in_block;
        self.is_in_block = is_in_block;
        if self.grace.as_ref().is_some_and(|grace| grace.has_seen_statement) {
            self.end_grace();
            has_changed = true;
        }
        if is_in_block {
            return has_changed;
        }
        if !self.committed.is_same(state) {
            self.new_channels.extend(state.channels.difference(&self.committed.channels).cloned());
            self.committed = state.clone();
            self.channel_names = state.channels.iter().map(Channel::to_string).collect();
            has_changed = true;
        }
        if self.grace.is_none() && (self.is_paused || !self.new_channels.is_empty()) {
            self.grace = Some(Grace { until: Instant::now() + GRACE, has_seen_statement: false });
        }
        has_changed
    }

    pub(super) async fn publish(&mut self, client: &mut Client) -> Result<()> {
        let subscription = self.subscription(client.identity().number);
        if self.published.as_ref() != Some(&subscription) {
            self.published = Some(subscription.clone());
            client.subscribe(subscription).await?;
        }
        Ok(())
    }

    fn subscription(&self, pid: i32) -> Subscription {
        let State { settings, channels } = &self.committed;
        let name = settings.get("application_name").unwrap_or_default();
        let worker =
            if name.is_empty() { format!("pid {pid}") } else { format!("{name} (pid {pid})") };
        let wants_jobs = !self.is_in_block && !self.is_paused;
        Subscription {
            all_queues: wants_jobs
                && channels.contains(&Channel::AllJobs)
                && !self.new_channels.contains(&Channel::AllJobs),
            queues: if wants_jobs { self.named_queues() } else { BTreeSet::new() },
            prefetch: settings.prefetch,
            lease: settings.lease,
            is_durable: settings.synchronous_commit,
            revocations: channels.contains(&Channel::Revoked),
            name: name.into(),
            worker: worker.into(),
            topics: self.channel_names(),
        }
    }
}
