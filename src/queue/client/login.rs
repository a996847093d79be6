//! Who a client is, and what it may learn of the others or do to them.

use super::registry::Registration;
use super::{ClientActivity, Interrupt, Purpose};
use crate::queue::engine::{Command, Reply};
use crate::queue::job::{DatabaseId, Timestamp};
use crate::queue::policy::{Policies, Role, Roles, Verifier};
use crate::queue::runtime::{self, Sender, Signal};
use crate::queue::{Error, Queue, Result, WriteClass};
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
    /// It came to a port that has no logins, which whoever started the server has opened. It is no
    /// user, and can do all that an operator and a worker can.
    Guest,
}

/// What is settled when a client connects. Only the one that creates the first user gets another.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Tells it from every other client of the cluster, while it is connected.
    pub number: i32,
    pub user: String,
    /// When the user was created. `None` for a guest, or if the server had no users.
    pub account: Option<Timestamp>,
    pub is_guest: bool,
    /// Its own name, even if the client gave an alias.
    pub database: String,
    pub database_id: DatabaseId,
    pub address: SocketAddr,
    pub connected_at: Timestamp,
}

/// An identity with its roles, as of one change to the users.
pub struct Login {
    pub identity: Arc<Identity>,
    /// Those that it has in its database.
    pub roles: Roles,
    /// Whether it is an admin in all databases, and so may manage them and the users.
    pub is_server_admin: bool,
    /// The users and the databases.
    pub users: Policies,
    pub interrupt: Arc<Interrupt>,
    pub(super) registration: Arc<Registration>,
    pub(super) queue: Arc<Queue>,
}

impl Credentials {
    /// The identity has no number yet. Only a client whose proof is good learns which databases exist.
    pub(super) fn check(self, users: &Policies, may_trust: bool) -> Result<Identity> {
        let account = self.check_proof(users, may_trust)?;
        let is_guest = matches!(self.proof, Proof::Guest);
        let Self { user, database, address, .. } = self;
        let meant = if is_guest {
            users.database(&database)
        } else {
            users.database_meant(&database, &user)
        };
        let database = meant.ok_or_else(|| Error::NoSuchDatabase(database.into()))?;
        if let Some(user) =
            users.user(&user).filter(|it| !is_guest && it.roles_in(database.id).is_none())
        {
            let allowed = users.databases().filter(|it| user.roles_in(it.id).is_some());
            let allowed = allowed.map(|it| it.name).collect();
            return Err(Error::Barred { database: database.name, allowed });
        }
        let (database, database_id) = (database.name.to_string(), database.id);
        let connected_at = runtime::now();
        Ok(Identity {
            number: 0,
            user,
            account,
            is_guest,
            database,
            database_id,
            address,
            connected_at,
        })
    }

    /// Gives [`Identity::account`].
    fn check_proof(&self, users: &Policies, may_trust: bool) -> Result<Option<Timestamp>> {
        match (&self.proof, users.user(&self.user)) {
            (Proof::Guest, _) => Ok(None),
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
    /// `None` if the user or the database has been dropped, the user may no longer connect to it, or
    /// the server has stopped trusting the client.
    pub(super) fn roles_in(&self, users: &Policies) -> Option<Roles> {
        users.database(&self.database).filter(|database| database.id == self.database_id)?;
        if self.is_guest {
            return Some(Roles::default().with(Role::Operator, true).with(Role::Worker, true));
        }
        let Some(created_at) = self.account else {
            return (!users.has_users()).then_some(Roles::ADMIN);
        };
        let user = users.user(&self.user).filter(|user| user.created_at == created_at)?;
        user.roles_in(self.database_id)
    }

    /// Without users, everyone is.
    pub(super) fn is_server_admin_among(&self, users: &Policies) -> bool {
        !self.is_guest
            && self.roles_in(users).is_some()
            && users.user(&self.user).is_none_or(|user| user.roles.is_granted(Role::Admin))
    }
}

impl Login {
    pub(super) fn new(client: &Arc<Registration>, users: Policies, queue: Arc<Queue>) -> Self {
        let (identity, interrupt) = (client.identity_among(&users), client.interrupt.clone());
        let roles = identity.roles_in(&users).unwrap_or_default();
        let is_server_admin = identity.is_server_admin_among(&users);
        let registration = client.clone();
        Self { identity, roles, is_server_admin, users, interrupt, registration, queue }
    }

    /// Whether it may see another client's address and requests, and stop them.
    pub fn oversees(&self, other: &Identity) -> bool {
        self.roles.allows(Role::Admin) || (self.user == other.user && self.account == other.account)
    }

    /// The database's clients on this node, in order of number. A request may hold a receipt, so it is
    /// left out for those that this user does not oversee.
    pub fn clients(&self) -> Vec<(Arc<Identity>, ClientActivity)> {
        let mut clients = self.queue.clients.list(self.database_id);
        for (identity, activity) in &mut clients {
            if !self.oversees(identity) {
                activity.request = Arc::default();
            }
        }
        clients
    }

    pub fn server_start(&self) -> Timestamp {
        self.queue.started_at
    }

    /// The size of this node's disk, and the room for new jobs on the fullest that has to take them.
    /// `None` on a read-only server.
    pub fn disk_bytes(&self) -> Option<(u64, u64)> {
        let space = &self.queue.engine.space;
        let spare_bytes = space.headroom().of(WriteClass::Enqueue);
        (!self.queue.is_read_only()).then_some((space.disk_bytes(), spare_bytes))
    }

    /// Cancels what a client is doing. `false` if the database has no such client.
    pub async fn cancel(&self, number: i32) -> Result<bool> {
        let is_found = self.finds(number).await?;
        if is_found {
            self.send(Signal { client_number: number, secret: None, ends_it: false });
        }
        Ok(is_found)
    }

    /// Ends a client. `false` if the database has no such client.
    pub async fn end(&self, number: i32, purpose: &Purpose) -> Result<bool> {
        let is_found = self.finds(number).await?;
        if is_found {
            let recorded = self.audit_at_once(purpose, 1, false)?;
            self.send(Signal { client_number: number, secret: None, ends_it: true });
            recorded.await?;
        }
        Ok(is_found)
    }

    /// Fails if there is such a client, or may be, and this user does not oversee it.
    async fn finds(&self, number: i32) -> Result<bool> {
        let Queue { clients, engine, .. } = &*self.queue;
        match clients.find(number).map(|client| client.identity()) {
            Some(other) if other.database_id != self.database_id => Ok(false),
            Some(other) if self.oversees(&other) => Ok(true),
            None if !clients.is_elsewhere(number, engine) => Ok(false),
            // This node cannot tell whose it is.
            None if self.roles.allows(Role::Admin) => {
                let known = Sender::of_server(engine, self.database_id).ask(Command::Knows(number));
                Ok(known.await? == Reply::Known(true))
            }
            _ => Err(Error::Forbidden(Role::Admin)),
        }
    }

    fn send(&self, signal: Signal) {
        self.queue.clients.send(signal, &self.queue.engine);
    }
}

impl std::ops::Deref for Login {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.identity
    }
}
