//! Keeps the engine told of what the client wants pushed, and when.

use super::interrupt::sleep_until;
use super::outcome::Unsent;
use super::{Session, State};
use crate::dialect::Channel;
use crate::engine::{Command, Profile, Subscription};
use crate::job::{Receipt, Tenure};
use crate::refusal::Result;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// Some drivers attach their handler only after LISTEN returns, and drop what comes before.
const GRACE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Streaming {
    /// The session's state when it was last outside a transaction.
    committed: State,
    is_in_block: bool,
    /// The names of its channels.
    pub channel_names: Arc<[String]>,
    /// What the engine was last told.
    published: Subscription,
    /// Channels that get nothing until the grace ends.
    warming: BTreeSet<Channel>,
    /// Whether `release_all` has paused everything until then, so that its jobs do not come
    /// straight back to a worker that is about to leave.
    is_resting: bool,
    grace: Option<Grace>,
}

struct Grace {
    until: Instant,
    /// A statement also ends it, as the client is then past its LISTEN.
    has_seen_statement: bool,
}

impl Streaming {
    pub fn note_statement(&mut self) {
        if let Some(grace) = &mut self.grace {
            grace.has_seen_statement = true;
        }
    }

    fn end_grace(&mut self) {
        (self.grace, self.is_resting) = (None, false);
        self.warming.clear();
    }
}

impl Session {
    /// Puts LISTEN, SET and BEGIN into force. When it returns, earlier pushes are in the mailbox.
    pub async fn update_subscription(&mut self) -> Result<()> {
        let is_in_block = self.is_in_block();
        let streaming = &mut self.streaming;
        let mut has_changed =
            std::mem::replace(&mut streaming.is_in_block, is_in_block) != is_in_block;
        if streaming.grace.as_ref().is_some_and(|grace| grace.has_seen_statement) {
            streaming.end_grace();
            has_changed = true;
        }
        if !is_in_block {
            if !streaming.committed.is_same(&self.state) {
                streaming
                    .warming
                    .extend(self.state.channels.difference(&streaming.committed.channels).cloned());
                streaming.committed = self.state.clone();
                streaming.channel_names =
                    self.state.channels.iter().map(Channel::to_string).collect();
                has_changed = true;
            }
            if streaming.grace.is_none() && (streaming.is_resting || !streaming.warming.is_empty())
            {
                streaming.grace =
                    Some(Grace { until: Instant::now() + GRACE, has_seen_statement: false });
            }
        }
        if has_changed { self.publish().await } else { Ok(()) }
    }

    /// Returns when the grace has run out. Then call [`Self::end_grace`].
    pub fn grace_elapsed(&self) -> impl Future<Output = ()> + use<> {
        sleep_until(self.streaming.grace.as_ref().map(|grace| grace.until))
    }

    pub async fn end_grace(&mut self) -> Result<()> {
        self.streaming.end_grace();
        self.publish().await
    }

    pub(super) async fn rest(&mut self) -> Result<()> {
        (self.streaming.is_resting, self.streaming.grace) = (true, None);
        self.publish().await
    }

    pub fn wants_heartbeats(&self) -> bool {
        self.streaming.committed.channels.contains(&Channel::Heartbeat)
    }

    /// Stops pushes for good. When it returns, the last of them is in the mailbox.
    pub async fn stop_pushes(&mut self) -> Result<()> {
        self.streaming.committed.channels = Default::default();
        self.publish().await
    }

    /// Puts back pushed jobs that never left the server.
    pub fn give_back(&self, receipts: impl Iterator<Item = Receipt>) {
        drop(Unsent { engine: self.engine.clone(), receipts: receipts.collect() });
    }

    async fn publish(&mut self) -> Result<()> {
        let subscription = self.subscription();
        if subscription != self.streaming.published {
            let application_name = self.streaming.committed.settings.get("application_name");
            self.presence.activity().application_name = application_name.unwrap_or_default().into();
            self.streaming.published = subscription.clone();
            self.engine.ask(Command::Subscribe(subscription)).await?;
        }
        Ok(())
    }

    fn subscription(&self) -> Subscription {
        let Streaming {
            committed: State { settings, channels },
            warming,
            is_in_block,
            is_resting,
            ..
        } = &self.streaming;
        let (login, application_name) =
            (&self.login, settings.get("application_name").unwrap_or_default());
        let profile = Profile {
            pid: login.pid,
            application_name: application_name.into(),
            address: login.address.ip(),
            channels: self.streaming.channel_names.clone(),
            connected_at: login.connected_at,
        };
        let worker = match application_name {
            "" => format!("pid {}", self.login.pid),
            name => format!("{name} (pid {})", self.login.pid),
        };
        let mut subscription = Subscription {
            worker: worker.into(),
            profile: Some(Arc::new(profile)),
            prefetch: settings.prefetch,
            tenure: settings.lease.map_or(Tenure::Held, Tenure::Leased),
            durable: settings.synchronous_commit,
            ..Subscription::default()
        };
        for channel in channels.iter() {
            match channel {
                Channel::Revoked => subscription.revocations = true,
                _ if *is_in_block || *is_resting || warming.contains(channel) => {}
                Channel::AllJobs => subscription.all_queues = true,
                Channel::Queue(name) => drop(subscription.queues.insert(name.clone())),
                Channel::Heartbeat => {}
            }
        }
        subscription
    }
}
