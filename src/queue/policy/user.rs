//! Who may log in, and what they may do.

use super::Verifier;
use crate::queue::job::Timestamp;
use std::sync::Arc;

/// An account that clients log in as.
#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub name: Arc<str>,
    /// Tells a user from a later one of the same name.
    pub created_at: Timestamp,
    /// Without one, the user cannot log in.
    pub verifier: Option<Verifier>,
    pub roles: Roles,
}

impl User {
    /// PostgreSQL's own limit on a name.
    pub const MAX_NAME_BYTES: usize = 63;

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
}

/// The roles that a user has been granted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Roles(pub u8);

impl Role {
    pub const ALL: [Self; 4] = [Self::Admin, Self::Producer, Self::Reader, Self::Worker];

    pub fn name(self) -> &'static str {
        match self {
            Self::Reader => "reader",
            Self::Producer => "producer",
            Self::Worker => "worker",
            Self::Admin => "admin",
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

    /// An admin may do anything, and every role may read.
    pub fn allows(self, role: Role) -> bool {
        self.is_granted(role)
            || self.is_granted(Role::Admin)
            || (role == Role::Reader && self.0 != 0)
    }
}
