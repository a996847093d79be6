//! The list of clients: how many there may be, what each is doing, and how to stop one.

use super::{Identity, Interrupt};
use crate::queue::job::{ClientId, DatabaseId, Timestamp};
use crate::queue::policy::{Policies, Role, User};
use crate::queue::runtime::{Handle, Request, Signal};
use crate::queue::{Error, Result};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// The millions of a client's number say which node of a cluster has it.
const NUMBERS_PER_NODE: i32 = 1_000_000;

/// The last places under the limit are kept for admins, so that one can get in to end a leak.
const PLACES_FOR_ADMINS: usize = 3;

/// This node's clients.
pub struct Registry {
    pub limit: usize,
    numbers: RangeInclusive<i32>,
    connected: Mutex<Connected>,
}

#[derive(Default)]
struct Connected {
    by_number: BTreeMap<i32, Arc<Registration>>,
    numbers_drawn: u64,
}

/// The part of a client that others can reach.
pub struct Registration {
    identity: Mutex<Arc<Identity>>,
    /// The first user, if this client has asked to create it. It becomes that user.
    pub first_user: Mutex<Option<Arc<User>>>,
    pub secret: i32,
    pub interrupt: Arc<Interrupt>,
    pub activity: Mutex<ClientActivity>,
}

/// What a client is doing, in its front end's words.
#[derive(Clone, Default)]
pub struct ClientActivity {
    /// What the client calls itself.
    pub name: Arc<str>,
    pub state: &'static str,
    /// The running request, or else the last.
    pub request: Arc<str>,
    pub request_start: Option<Timestamp>,
    pub transaction_start: Option<Timestamp>,
}

impl Registration {
    pub(super) fn identity(&self) -> Arc<Identity> {
        self.identity.lock().clone()
    }

    /// Who the client is, once the users are these.
    pub(super) fn identity_among(&self, users: &Policies) -> Arc<Identity> {
        let exists = |asked: &mut Arc<User>| {
            users.user(&asked.name).is_some_and(|user| user.created_at == asked.created_at)
        };
        let mut identity = self.identity.lock();
        if let Some(first) = self.first_user.lock().take_if(exists) {
            let (user, account) = (first.name.to_string(), Some(first.created_at));
            *identity = Arc::new(Identity { user, account, ..Identity::clone(&identity) });
        }
        identity.clone()
    }
}

impl Registry {
    pub fn new(limit: usize, node: Option<u64>) -> Self {
        let numbers = match node.map(|node| node as i32 * NUMBERS_PER_NODE) {
            Some(base) => base + 1..=base + NUMBERS_PER_NODE - 1,
            None => 1..=i32::MAX,
        };
        Self { limit: limit.min(numbers.size_hint().0), numbers, connected: Mutex::default() }
    }

    /// The id is the engine's name for the client. Unlike its number, it never comes round again.
    pub(super) fn add(
        &self,
        identity: Identity,
        is_admin: bool,
    ) -> Result<(ClientId, Arc<Registration>)> {
        let secret = getrandom::u32().map_err(|_| Error::Internal("there is no randomness"))?;
        let mut connected = self.connected.lock();
        let free = self.limit.saturating_sub(connected.by_number.len());
        if free == 0 {
            return Err(Error::TooManyClients { limit: self.limit });
        }
        if !is_admin && free <= PLACES_FOR_ADMINS.min(self.limit / 2) {
            return Err(Error::PlacesReserved);
        }
        let number = loop {
            let offset = connected.numbers_drawn % self.numbers.size_hint().0 as u64;
            let number = self.numbers.start() + offset as i32;
            connected.numbers_drawn += 1;
            if !connected.by_number.contains_key(&number) {
                break number;
            }
        };
        let registration = Arc::new(Registration {
            identity: Mutex::new(Arc::new(Identity { number, ..identity })),
            first_user: Mutex::default(),
            secret: secret.cast_signed(),
            interrupt: Arc::default(),
            activity: Mutex::default(),
        });
        connected.by_number.insert(number, registration.clone());
        Ok((ClientId(connected.numbers_drawn), registration))
    }

    pub(super) fn remove(&self, number: i32) {
        self.connected.lock().by_number.remove(&number);
    }

    pub fn count(&self) -> usize {
        self.connected.lock().by_number.len()
    }

    pub(super) fn list(&self, database: DatabaseId) -> Vec<(Arc<Identity>, ClientActivity)> {
        let all: Vec<_> = self.connected.lock().by_number.values().cloned().collect();
        let own = all.iter().filter(|client| client.identity().database_id == database);
        own.map(|client| (client.identity(), client.activity.lock().clone())).collect()
    }

    pub(super) fn find(&self, number: i32) -> Option<Arc<Registration>> {
        self.connected.lock().by_number.get(&number).cloned()
    }

    /// Whether another node of the cluster gives out this number.
    pub(super) fn is_elsewhere(&self, number: i32, engine: &Handle) -> bool {
        let node = u64::try_from(number / NUMBERS_PER_NODE);
        !self.numbers.contains(&number) && engine.nodes.lock().iter().any(|it| Ok(it.id) == node)
    }

    /// Acts on a signal, or passes it to the node that has its client.
    pub fn send(&self, signal: Signal, engine: &Handle) {
        if self.is_elsewhere(signal.client_number, engine) {
            engine.post(Request::Signal(signal));
        } else {
            self.obey(signal);
        }
    }

    /// Acts on a signal, if it is for one of this node's clients.
    pub fn obey(&self, Signal { client_number, secret, ends_it }: Signal) {
        let Some(client) = self.find(client_number) else { return };
        if secret.is_some_and(|given| given != client.secret) {
            return;
        }
        if ends_it { client.interrupt.end() } else { client.interrupt.cancel() }
    }

    /// Ends the clients that could no longer connect, and those who may no longer work, as jobs could
    /// be pushed to them without a call. Any other change takes effect with a client's next call.
    pub fn end_demoted(&self, before: &Policies, after: &Policies) {
        for client in self.connected.lock().by_number.values() {
            let identity = client.identity_among(after);
            let could_work =
                identity.roles_in(before).is_some_and(|roles| roles.allows(Role::Worker));
            let is_barred = match identity.roles_in(after) {
                Some(roles) => could_work && !roles.allows(Role::Worker),
                None => true,
            };
            if is_barred {
                client.interrupt.end();
            }
        }
    }
}
