//! Who a client is, and what it may learn of the others or do to them.

use super::registry::Registration;
use super::{ClientActivity, Interrupt};
use crate::queue::job::Timestamp;
use crate::queue::policy::{Policies, Role, Roles, Verifier};
use crate::queue::{Error, Queue, Result};
use std::net::SocketAddr;
use std::sync::Arc;

/// What a front end has learnt of a client that wants to connect.
pub struct Credentials {
    pub user: String,
    pub proof: Proof,
    pub database: String,
    pub address: SocketAddr,
}

/// Why the client should be believed.
pub enum Proof {
    /// Good only while there are no users, on a server that trusts its network.
    None,
    /// It has shown that it knows the password behind this verifier.
    Password(Verifier),
}

/// What is settled when a client connects. Only the one that creates the first user gets another.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Tells it from every other client of the cluster, while it is connected.
    pub number: i32,
    pub user: String,
    /// When the user was created. `None` if the server had no users, and trusted the client.
    pub account: Option<Timestamp>,
    pub database: String,
    pub address: SocketAddr,
    pub connected_at: Timestamp,
}

/// An identity with its roles, as of one change to the users.
pub struct Login {
    pub identity: Arc<Identity>,
    pub roles: Roles,
    pub users: Policies,
    pub interrupt: Arc<Interrupt>,
    queue: Arc<Queue>,
}

impl Credentials {
    /// Gives [`Identity::account`].
    pub(super) fn check(&self, users: &Policies, may_trust: bool) -> Result<Option<Timestamp>> {
        match (&self.proof, users.user(&self.user)) {
            (Proof::None, _) if users.has_users() => Err(Error::BadLogin),
            (Proof::None, _) if may_trust => Ok(None),
            (Proof::None, _) => Err(Error::NoUsers),
            // The password may have been changed while the client took its time.
            (Proof::Password(proved), Some(user)) if user.verifier.as_ref() == Some(proved) => {
                Ok(Some(user.created_at))
            }
            (Proof::Password(_), _) => Err(Error::BadLogin),
        }
    }
}

impl Identity {
    /// `None` if the user has been dropped, or the server has stopped trusting the client.
    pub(super) fn roles_in(&self, users: &Policies) -> Option<Roles> {
        let Some(created_at) = self.account else {
            return (!users.has_users()).then_some(Roles::ADMIN);
        };
        users.user(&self.user).filter(|user| user.created_at == created_at).map(|user| user.roles)
    }
}

impl Login {
    pub(super) fn new(client: &Registration, users: Policies, queue: Arc<Queue>) -> Self {
        let (identity, interrupt) = (client.identity_among(&users), client.interrupt.clone());
        let roles = identity.roles_in(&users).unwrap_or_default();
        Self { identity, roles, users, interrupt, queue }
    }

    /// Whether it may see another client's address and requests, and stop them.
    pub fn oversees(&self, other: &Identity) -> bool {
        self.roles.allows(Role::Admin) || (self.user == other.user && self.account == other.account)
    }

    /// This node's clients, in order of number. A request may hold a receipt, so it is left out for
    /// those that this user does not oversee.
    pub fn clients(&self) -> Vec<(Arc<Identity>, ClientActivity)> {
        let mut clients = self.queue.clients.list();
        for (identity, activity) in &mut clients {
            if !self.oversees(identity) {
                activity.request = Arc::default();
            }
        }
        clients
    }

    /// Cancels what a client is doing, or ends it. `false` if there is no such client.
    pub async fn signal(&self, number: i32, ends_it: bool) -> Result<bool> {
        self.queue.clients.signal(self, number, ends_it, &self.queue.engine).await
    }
}

impl std::ops::Deref for Login {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.identity
    }
}
