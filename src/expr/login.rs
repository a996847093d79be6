//! Who a session belongs to, and what it can learn of the other sessions.

use crate::job::Timestamp;
use crate::policy::{Policies, Role, Roles};
use crate::refusal::{Refusal, Result};
use std::net::SocketAddr;
use std::sync::Arc;

/// What is settled when a client logs in.
#[derive(Debug)]
pub struct Identity {
    pub pid: i32,
    pub user: String,
    /// When the user was created. `None` if the server had no users, and trusted the client.
    pub account: Option<Timestamp>,
    pub database: String,
    pub address: SocketAddr,
    pub connected_at: Timestamp,
}

/// An identity, as of the last change to any user.
pub struct Login {
    pub identity: Arc<Identity>,
    pub roles: Roles,
    pub users: Policies,
    pub sessions: Arc<dyn Sessions>,
}

/// The server's open sessions.
pub trait Sessions: Send + Sync {
    /// In order of pid.
    fn list(&self) -> Vec<(Arc<Identity>, Activity)>;

    /// Cancels a session's statement or ends it, if `asker` may. False if there is no such session.
    fn signal(&self, asker: &Login, pid: i32, ends_it: bool) -> Result<bool>;
}

/// What a session is doing.
#[derive(Clone, Default)]
pub struct Activity {
    pub application_name: Arc<str>,
    /// As `pg_stat_activity` has it.
    pub state: &'static str,
    /// The running statement, or else the last.
    pub query: Arc<str>,
    pub query_start: Option<Timestamp>,
    pub transaction_start: Option<Timestamp>,
}

impl Identity {
    /// `None` if the user has been dropped.
    pub fn roles_in(&self, users: &Policies) -> Option<Roles> {
        let Some(created_at) = self.account else { return Some(Roles::ADMIN) };
        users.user(&self.user).filter(|user| user.created_at == created_at).map(|user| user.roles)
    }
}

impl Login {
    pub fn require(&self, role: Role, what: impl std::fmt::Display) -> Result<()> {
        if self.roles.allows(role) { Ok(()) } else { Err(Refusal::forbidden(what, role.name())) }
    }

    /// Whether it may see another session's statements, and stop them.
    pub fn oversees(&self, other: &Identity) -> bool {
        self.roles.allows(Role::Admin) || (self.user == other.user && self.account == other.account)
    }
}

impl std::ops::Deref for Login {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.identity
    }
}
