//! The names of jobs, queues and databases.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

/// A job's number. It rises with creation, and is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub u64);

impl JobId {
    /// Ids stay below 2^53, so that JavaScript reads them exactly.
    pub const LIMIT: u64 = 1 << 53;

    /// The id with this number, if any job could have it.
    pub fn from_i64(number: i64) -> Option<Self> {
        u64::try_from(number).ok().filter(|&number| number < Self::LIMIT).map(Self)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A database's number. It is drawn from the ids of jobs, and so is never used twice either.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DatabaseId(pub u64);

impl DatabaseId {
    /// The database that every server has. It also keeps what is the server's own, such as users.
    pub const DEFAULT: Self = Self(0);
}

/// A queue exists as soon as it is named.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueName(pub Arc<str>);

impl QueueName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for QueueName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<&str> for QueueName {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}
