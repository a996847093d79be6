//! Who may log in, and what they may do.

use super::Verifier;
use crate::queue::job::{DatabaseId, Timestamp};
use std::collections::BTreeMap;
use std::sync::Arc;

/// An account that clients log in as.
#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub name: Arc<str>,
    /// Tells a user from a later one of the same name.
    pub created_at: Timestamp,
    /// Without one, the user cannot log in.
    pub verifier: Option<Verifier>,
    /// Those that it has in every database.
    pub roles: Roles,
    /// Those that it has in one. An entry outlasts its database and its last role, or a user who had
    /// no other would be let into all the rest.
    pub grants: BTreeMap<DatabaseId, Roles>,
}

impl User {
    /// PostgreSQL's own limit on a name.
    pub const MAX_NAME_BYTES: usize = 63;

    /// With no password and no role.
    pub fn new(name: Arc<str>, created_at: Timestamp) -> Self {
        Self { name, created_at, verifier: None, roles: Roles::default(), grants: BTreeMap::new() }
    }

    /// `None` if it may not connect there, as all its roles are in other databases.
    pub fn roles_in(&self, database: DatabaseId) -> Option<Roles> {
        match self.grants.get(&database).filter(|granted| !granted.is_empty()) {
            Some(granted) => Some(Roles(self.roles.0 | granted.0)),
            None => (!self.roles.is_empty() || self.grants.is_empty()).then_some(self.roles),
        }
    }

    /// Gives a role or takes it away, in one database, or with `None` in all.
    pub fn set_role(&mut self, database: Option<DatabaseId>, role: Role, is_granted: bool) {
        if !is_granted && database.is_some_and(|id| !self.grants.contains_key(&id)) {
            return;
        }
        let roles = database.map_or(&mut self.roles, |id| self.grants.entry(id).or_default());
        *roles = roles.with(role, is_granted);
    }

    /// Whether a user may have this name. Those of roles, and those that PostgreSQL reserves, are
    /// not.
    pub fn is_fit_name(name: &str) -> bool {
        let is_reserved = Role::from_name(name).is_some()
            || ["public", "none", "current_user", "session_user", "current_role"].contains(&name)
            || name.starts_with("pg_");
        (1..=Self::MAX_NAME_BYTES).contains(&name.len()) && !is_reserved
    }
}

/// A group of things that a user may do. The numbers are stored, as bits of [`Roles`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Reader = 1,
    Producer = 2,
    Worker = 4,
    Admin = 8,
    Operator = 16,
}

/// The roles that a user has been granted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Roles(pub u8);

impl Role {
    pub const ALL: [Self; 5] =
        [Self::Admin, Self::Operator, Self::Producer, Self::Reader, Self::Worker];

    pub fn name(self) -> &'static str {
        match self {
            Self::Reader => "reader",
            Self::Producer => "producer",
            Self::Worker => "worker",
            Self::Admin => "admin",
            Self::Operator => "operator",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.name() == name)
    }
}

impl Roles {
    pub const ADMIN: Self = Self(Role::Admin as u8);

    pub fn with(self, role: Role, is_granted: bool) -> Self {
        Self(if is_granted { self.0 | role as u8 } else { self.0 & !(role as u8) })
    }

    pub fn is_granted(self, role: Role) -> bool {
        self.0 & role as u8 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// An admin may do anything, an operator may enqueue, and every role may read.
    pub fn allows(self, role: Role) -> bool {
        self.is_granted(role)
            || self.is_granted(Role::Admin)
            || (role == Role::Producer && self.is_granted(Role::Operator))
            || (role == Role::Reader && !self.is_empty())
    }
}
