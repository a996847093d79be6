//! Databases: the parts of a server that share nothing but its users, its ids and its resources.

use crate::queue::job::DatabaseId;
use std::sync::Arc;

/// A database's name and number. The default one is not stored, as every server has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Database {
    pub id: DatabaseId,
    pub name: Arc<str>,
}

impl Database {
    pub const DEFAULT_NAME: &str = "jobs";
    /// PostgreSQL's own limit on a name.
    pub const MAX_NAME_BYTES: usize = 63;
}

impl Default for Database {
    fn default() -> Self {
        Self { id: DatabaseId::DEFAULT, name: Self::DEFAULT_NAME.into() }
    }
}
