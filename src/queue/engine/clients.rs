//! The connected clients: what each holds, and whether it waits for more.
//!
//! A client's *holdings* are the jobs that were pushed to it, or that end with its connection. A
//! listener is on the wait lists only while it has room for a push. One that gains room is noted as
//! *freed*, and the next dispatch puts it back on them.

use super::take::Terms;
use super::wait_lists::{Taker, Turn, WaitLists};
use super::{Scope, Subscription, Take, Worker};
use crate::queue::job::{ClientId, Delivery, Job, JobId};
use rustc_hash::FxHashMap;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

/// Pushes pause while this much has not left for a client, so a slow reader costs little memory.
const MAX_UNSENT_BYTES: usize = 1 << 20;

/// Every client that the engine knows, with the wait lists of the idle ones.
#[derive(Default)]
pub struct Clients {
    clients: FxHashMap<ClientId, ClientState>,
    wait_lists: WaitLists,
    /// Listeners that may have gained room since the last dispatch.
    freed: VecDeque<ClientId>,
}

#[derive(Default)]
struct ClientState {
    subscription: Subscription,
    /// The subscription's queues, or `None` if it has none.
    scope: Option<Scope>,
    holdings: BTreeSet<JobId>,
    /// How many of its holdings count against its prefetch.
    pushed: u32,
    unsent_bytes: usize,
    /// Its turn for a push, while it has room for one.
    listening: Option<Turn>,
    /// Its take that found no job, and waits for one.
    waiting: Option<(Turn, Take)>,
}

impl ClientState {
    fn leave_wait_lists(&mut self, wait_lists: &mut WaitLists) {
        if let (Some(turn), Some(scope)) = (self.listening.take(), &self.scope) {
            wait_lists.leave(turn, scope);
        }
    }

    fn join_wait_lists_if_free(&mut self, id: ClientId, wait_lists: &mut WaitLists) {
        if let (None, Some(scope)) = (self.listening, &self.scope)
            && self.pushed < self.subscription.prefetch
            && self.unsent_bytes < MAX_UNSENT_BYTES
        {
            self.listening = Some(wait_lists.join(Taker::Listener(id), scope));
        }
    }
}

impl Clients {
    pub fn wait_lists(&self) -> &WaitLists {
        &self.wait_lists
    }

    pub fn subscribe(&mut self, id: ClientId, subscription: Subscription) {
        let client = self.clients.entry(id).or_default();
        client.leave_wait_lists(&mut self.wait_lists);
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
            client.leave_wait_lists(&mut self.wait_lists);
        }
    }

    /// The name that the client's deliveries carry.
    pub fn worker(&self, id: ClientId) -> Arc<str> {
        self.clients.get(&id).map(|client| client.subscription.worker.clone()).unwrap_or_default()
    }

    /// Those who listen, wait or have a job. `in_flight` counts each one's deliveries.
    pub fn workers(&self, in_flight: FxHashMap<ClientId, i64>) -> Vec<Worker> {
        let mut workers = Vec::new();
        for id in self.ids() {
            let ClientState { subscription, waiting, .. } = &self.clients[&id];
            let in_flight = in_flight.get(&id).copied().unwrap_or(0);
            let is_working = in_flight > 0 || waiting.is_some() || subscription.is_listening;
            // The last leader's clients have no description until they subscribe again.
            if is_working && !subscription.description.is_empty() {
                workers.push(Worker {
                    description: subscription.description.clone(),
                    prefetch: subscription.prefetch,
                    in_flight,
                });
            }
        }
        workers
    }

    pub fn is_empty(&self) -> bool {
        self.clients.is_empty()
    }

    pub fn has_number(&self, number: i32) -> bool {
        self.clients.values().any(|client| client.subscription.number == number)
    }

    pub fn wants_revocations(&self, id: ClientId) -> bool {
        self.clients.get(&id).is_some_and(|client| client.subscription.revocations)
    }

    /// In order of id.
    pub fn holdings(&self, id: ClientId) -> impl Iterator<Item = JobId> {
        self.clients.get(&id).into_iter().flat_map(|client| client.holdings.iter().copied())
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

    /// Sends the listener to the back of its wait lists, or off them if it is now full.
    pub fn note_pushed(&mut self, id: ClientId, job: &Job) {
        let Some(client) = self.clients.get_mut(&id) else { return };
        client.unsent_bytes += job.weight_bytes();
        // Joining first spares a wait list of one from being dropped and made anew.
        let old_turn = client.listening.take();
        client.join_wait_lists_if_free(id, &mut self.wait_lists);
        if let (Some(turn), Some(scope)) = (old_turn, &client.scope) {
            self.wait_lists.leave(turn, scope);
        }
    }

    /// Puts the listeners that have gained room on the wait lists, and returns them.
    pub fn enlist_freed(&mut self) -> VecDeque<ClientId> {
        for &id in &self.freed {
            if let Some(client) = self.clients.get_mut(&id) {
                client.join_wait_lists_if_free(id, &mut self.wait_lists);
            }
        }
        std::mem::take(&mut self.freed)
    }

    /// What a listener would take and how, if it is on the wait lists.
    pub fn demand(&self, id: ClientId) -> Option<(&Scope, Terms)> {
        let client = self.clients.get(&id).filter(|client| client.listening.is_some())?;
        let Subscription { tenure, durable, .. } = client.subscription;
        Some((client.scope.as_ref()?, Terms { tenure, durable, pushed: true }))
    }

    pub fn start_waiting(&mut self, id: ClientId, take: Take) {
        self.stop_waiting(id);
        let turn = self.wait_lists.join(Taker::Waiter(id), &take.scope);
        self.clients.entry(id).or_default().waiting = Some((turn, take));
    }

    pub fn waiting_take(&self, id: ClientId) -> Option<&Take> {
        self.clients.get(&id)?.waiting.as_ref().map(|(_, take)| take)
    }

    pub fn stop_waiting(&mut self, id: ClientId) -> Option<Take> {
        let (turn, take) = self.clients.get_mut(&id)?.waiting.take()?;
        self.wait_lists.leave(turn, &take.scope);
        Some(take)
    }
}
