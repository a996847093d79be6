//! The connected clients: what each holds, and whether it is in line for more.

use super::lines::{Lines, Taker, Turn};
use super::take::Terms;
use super::{Scope, Subscription, Take, Worker};
use crate::job::{ClientId, Delivery, Job, JobId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::sync::Arc;

/// Pushes pause while this much has not left for a client, so a slow reader costs little memory.
const MAX_UNSENT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Clients {
    clients: FxHashMap<ClientId, Client>,
    lines: Lines,
    /// Listeners that may have gained room since the last dispatch.
    freed: VecDeque<ClientId>,
}

#[derive(Default)]
struct Client {
    subscription: Subscription,
    /// The subscription's queues, or `None` if it has none.
    scope: Option<Scope>,
    holdings: FxHashSet<JobId>,
    pushed: u32,
    unsent_bytes: usize,
    listening: Option<Turn>,
    waiting: Option<(Turn, Take)>,
}

impl Client {
    fn leave_line(&mut self, lines: &mut Lines) {
        if let (Some(turn), Some(scope)) = (self.listening.take(), &self.scope) {
            lines.leave(turn, scope);
        }
    }

    fn join_line_if_free(&mut self, id: ClientId, lines: &mut Lines) {
        if let (None, Some(scope)) = (self.listening, &self.scope)
            && self.pushed < self.subscription.prefetch
            && self.unsent_bytes < MAX_UNSENT_BYTES
        {
            self.listening = Some(lines.join(Taker::Listener(id), scope));
        }
    }
}

impl Clients {
    pub fn lines(&self) -> &Lines {
        &self.lines
    }

    pub fn subscribe(&mut self, id: ClientId, subscription: Subscription) {
        let client = self.clients.entry(id).or_default();
        client.leave_line(&mut self.lines);
        client.scope = match &subscription {
            Subscription { all_queues: true, .. } => Some(Scope::default()),
            Subscription { queues, .. } if queues.is_empty() => None,
            Subscription { queues, .. } => Some(Scope { queues: Some(queues.clone()), ids: None }),
        };
        client.subscription = subscription;
        self.freed.push_back(id);
    }

    pub fn remove(&mut self, id: ClientId) {
        self.stop_waiting(id);
        if let Some(mut client) = self.clients.remove(&id) {
            client.leave_line(&mut self.lines);
        }
    }

    pub fn worker(&self, id: ClientId) -> Arc<str> {
        self.clients.get(&id).map(|client| client.subscription.worker.clone()).unwrap_or_default()
    }

    /// Those who listen, wait or have a job. `in_flight` counts each one's deliveries.
    pub fn workers(&self, in_flight: FxHashMap<ClientId, i64>) -> Vec<Worker> {
        let worker = |(id, client): (&ClientId, &Client)| {
            let (profile, in_flight) =
                (client.subscription.profile.clone()?, in_flight.get(id).copied().unwrap_or(0));
            let is_working =
                in_flight > 0 || client.waiting.is_some() || !profile.channels.is_empty();
            is_working.then_some(Worker {
                profile,
                prefetch: client.subscription.prefetch,
                in_flight,
            })
        };
        let mut workers: Vec<_> = self.clients.iter().filter_map(worker).collect();
        workers.sort_unstable_by_key(|worker| worker.profile.pid);
        workers
    }

    pub fn wants_revocations(&self, id: ClientId) -> bool {
        self.clients.get(&id).is_some_and(|client| client.subscription.revocations)
    }

    /// In order of id, so that what is done with them does not depend on a hash.
    pub fn holdings(&self, id: ClientId) -> Vec<JobId> {
        let held = self.clients.get(&id).into_iter().flat_map(|client| &client.holdings);
        let mut held: Vec<_> = held.copied().collect();
        held.sort_unstable();
        held
    }

    /// A lease from a take is not the connection's: behind a pooler, it may be anyone's.
    pub fn add_holding(&mut self, job: JobId, delivery: &Delivery) {
        if let Some(client) = self.clients.get_mut(&delivery.holder.client)
            && (delivery.pushed || !delivery.is_leased())
        {
            client.holdings.insert(job);
            client.pushed += u32::from(delivery.pushed);
        }
    }

    /// For a delivery of the last leader, whose client has yet to subscribe.
    pub fn adopt(&mut self, job: JobId, delivery: &Delivery) {
        if delivery.pushed || !delivery.is_leased() {
            self.clients.entry(delivery.holder.client).or_default().subscription.revocations = true;
            self.add_holding(job, delivery);
        }
    }

    /// In order, so that what is done with them does not depend on a hash.
    pub fn ids(&self) -> Vec<ClientId> {
        let mut ids: Vec<_> = self.clients.keys().copied().collect();
        ids.sort_unstable();
        ids
    }

    pub fn remove_holding(&mut self, job: JobId, delivery: &Delivery) {
        let id = delivery.holder.client;
        if let Some(client) = self.clients.get_mut(&id)
            && client.holdings.remove(&job)
            && delivery.pushed
        {
            client.pushed -= 1;
            if client.listening.is_none() && self.freed.back() != Some(&id) {
                self.freed.push_back(id);
            }
        }
    }

    pub fn note_sent(&mut self, id: ClientId, bytes: usize) {
        if let Some(client) = self.clients.get_mut(&id) {
            client.unsent_bytes = client.unsent_bytes.saturating_sub(bytes);
            self.freed.push_back(id);
        }
    }

    /// Sends the listener to the back of the line. Returns whether it named the job's queue.
    pub fn note_pushed(&mut self, id: ClientId, job: &Job) -> bool {
        let Some(client) = self.clients.get_mut(&id) else { return false };
        client.unsent_bytes += job.weight_bytes();
        // Joining first spares a line of one from being dropped and made anew.
        let turn = client.listening.take();
        client.join_line_if_free(id, &mut self.lines);
        turn.zip(client.scope.as_ref()).inspect(|(turn, scope)| self.lines.leave(*turn, scope));
        client.subscription.queues.contains(&job.spec.queue)
    }

    /// Puts the listeners that have gained room in line, and returns them.
    pub fn line_up_freed(&mut self) -> VecDeque<ClientId> {
        for &id in &self.freed {
            if let Some(client) = self.clients.get_mut(&id) {
                client.join_line_if_free(id, &mut self.lines);
            }
        }
        std::mem::take(&mut self.freed)
    }

    /// What a listener would take and how, if it is in line.
    pub fn appetite(&self, id: ClientId) -> Option<(&Scope, Terms)> {
        let client = self.clients.get(&id).filter(|client| client.listening.is_some())?;
        let Subscription { tenure, durable, .. } = client.subscription;
        Some((client.scope.as_ref()?, Terms { tenure, durable, pushed: true }))
    }

    pub fn start_waiting(&mut self, id: ClientId, take: Take) {
        self.stop_waiting(id);
        let turn = self.lines.join(Taker::Waiter(id), &take.scope);
        self.clients.entry(id).or_default().waiting = Some((turn, take));
    }

    pub fn waiting_take(&self, id: ClientId) -> Option<&Take> {
        self.clients.get(&id)?.waiting.as_ref().map(|(_, take)| take)
    }

    pub fn stop_waiting(&mut self, id: ClientId) -> Option<Take> {
        let (turn, take) = self.clients.get_mut(&id)?.waiting.take()?;
        self.lines.leave(turn, &take.scope);
        Some(take)
    }
}
