//! What an operator sets up beside the jobs: users, databases, settings of queues and types, strand
//! rules and crons. Programs keep a few of their own: see `messages`.
//!
//! Each of these is a *policy*, and is found by its kind and its name. They are few and small, so
//! all are kept in memory, and they commit as jobs do. This module only describes them: the engine
//! enforces the limits and runs the crons, and the client checks the roles.
//!
//! Users and databases are the whole server's, and are kept among the default database's policies.

mod cron;
mod database;
mod limits;
mod messages;
mod user;
mod verifier;

pub use cron::{Cron, Schedule, ScheduleError, find_time_zone};
pub use database::Database;
pub use limits::{Limits, Matcher, QueueSettings, StrandRule, TypeSettings};
pub use messages::{Binding, Bookmark, MessageQueue};
pub use user::{Role, Roles, User};
pub use verifier::Verifier;

use crate::queue::job::{DatabaseId, QueueName};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Which sort of policy. The numbers are part of the store's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    User = 0,
    Queue = 1,
    StrandRule = 2,
    Cron = 3,
    Type = 4,
    Database = 5,
    MessageQueue = 6,
    Binding = 7,
    Bookmark = 8,
}

/// Names one policy. A strand rule's name is its pattern.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PolicyKey {
    pub kind: Kind,
    pub name: Arc<str>,
}

/// One policy of any kind.
#[derive(Clone, Debug, PartialEq)]
pub enum Policy {
    User(Arc<User>),
    Queue(Arc<QueueSettings>),
    StrandRule(Arc<StrandRule>),
    Cron(Arc<Cron>),
    Type(Arc<TypeSettings>),
    Database(Database),
    MessageQueue(Arc<MessageQueue>),
    Binding(Arc<Binding>),
    Bookmark(Arc<Bookmark>),
}

/// A set of policies, in order of key. It is free to clone.
#[derive(Clone, Debug, Default)]
pub struct Policies(imbl::OrdMap<PolicyKey, Policy>);

impl Kind {
    pub fn key(self, name: impl Into<Arc<str>>) -> PolicyKey {
        PolicyKey { kind: self, name: name.into() }
    }

    /// No lesser role may change one.
    pub fn least_role(self) -> Role {
        match self {
            Self::MessageQueue | Self::Binding | Self::Bookmark => Role::Producer,
            Self::Queue | Self::Type => Role::Operator,
            _ => Role::Admin,
        }
    }

    pub fn is_server_wide(self) -> bool {
        matches!(self, Self::User | Self::Database)
    }
}

impl Policy {
    pub fn key(&self) -> PolicyKey {
        match self {
            Self::User(user) => Kind::User.key(user.name.clone()),
            Self::Queue(queue) => Kind::Queue.key(queue.name.0.clone()),
            Self::StrandRule(rule) => Kind::StrandRule.key(rule.pattern.clone()),
            Self::Cron(cron) => Kind::Cron.key(cron.name.clone()),
            Self::Type(settings) => Kind::Type.key(settings.name.clone()),
            Self::Database(database) => Kind::Database.key(database.name.clone()),
            Self::MessageQueue(queue) => MessageQueue::key_of(queue.name.as_str()),
            Self::Binding(binding) => Binding::key_of(&binding.pattern, binding.queue.as_str()),
            Self::Bookmark(bookmark) => Kind::Bookmark.key(bookmark.name.clone()),
        }
    }

    /// Roughly the memory that it holds.
    pub fn weight_bytes(&self) -> usize {
        let payload = match self {
            Self::Cron(cron) => cron.payload.len() + cron.meta.as_ref().map_or(0, |it| it.len()),
            Self::Bookmark(bookmark) => bookmark.position.len(),
            _ => 0,
        };
        500 + self.key().name.len() + payload
    }
}

impl Policies {
    pub fn get(&self, key: &PolicyKey) -> Option<&Policy> {
        self.0.get(key)
    }

    pub fn set(&mut self, key: PolicyKey, policy: Option<Policy>) {
        match policy {
            Some(policy) => self.0.insert(key, policy),
            None => self.0.remove(&key),
        };
    }

    /// In order of name.
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Policy> {
        let from_first = self.0.range(kind.key("")..);
        from_first.take_while(move |(key, _)| key.kind == kind).map(|(_, policy)| policy)
    }

    pub fn users(&self) -> impl Iterator<Item = &Arc<User>> {
        self.of_kind(Kind::User).filter_map(|policy| match policy {
            Policy::User(user) => Some(user),
            _ => None,
        })
    }

    pub fn user(&self, name: &str) -> Option<&Arc<User>> {
        match self.get(&Kind::User.key(name)) {
            Some(Policy::User(user)) => Some(user),
            _ => None,
        }
    }

    /// The default one, and then the others in order of name.
    pub fn databases(&self) -> impl Iterator<Item = Database> {
        let others = self.of_kind(Kind::Database).filter_map(|policy| match policy {
            Policy::Database(database) => Some(database.clone()),
            _ => None,
        });
        std::iter::once(Database::default()).chain(others)
    }

    pub fn database(&self, name: &str) -> Option<Database> {
        match self.get(&Kind::Database.key(name)) {
            Some(Policy::Database(database)) => Some(database.clone()),
            _ => (name == Database::DEFAULT_NAME).then(Database::default),
        }
    }

    /// The database that a client means. Drivers that are given no name send one of their own, which
    /// means the default database unless another has it.
    pub fn database_meant(&self, name: &str, user: &str) -> Option<Database> {
        let is_alias = ["postgres", "jobwire", user].contains(&name);
        self.database(name).or_else(|| is_alias.then(Database::default))
    }

    pub fn database_names(&self) -> BTreeMap<DatabaseId, Arc<str>> {
        self.databases().map(|database| (database.id, database.name)).collect()
    }

    pub fn queue(&self, name: &QueueName) -> Option<&Arc<QueueSettings>> {
        match self.get(&Kind::Queue.key(name.0.clone()))? {
            Policy::Queue(settings) => Some(settings),
            _ => None,
        }
    }

    pub fn has_users(&self) -> bool {
        self.users().next().is_some()
    }
}

impl FromIterator<Policy> for Policies {
    fn from_iter<I: IntoIterator<Item = Policy>>(policies: I) -> Self {
        Self(policies.into_iter().map(|policy| (policy.key(), policy)).collect())
    }
}

impl IntoIterator for Policies {
    type Item = (PolicyKey, Policy);
    type IntoIter = <imbl::OrdMap<PolicyKey, Policy> as IntoIterator>::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
