//! Why the queue turns a call down. Each front end puts these into its own protocol's words.

use super::engine::FlowFault;
use super::job::{JobId, Receipt, Status, UniqueKey};
use super::policy::{Kind, Role};
use super::store::WriteClass;
use super::validate::Unfit;
use std::sync::Arc;

/// The result of a call to the queue.
pub type Result<T> = std::result::Result<T, Error>;

/// After any of these but [`Self::OutcomeUnknown`], the call has committed nothing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the user or the password is wrong")]
    BadLogin,
    #[error("there are no users, and clients are not trusted")]
    NoUsers,
    #[error("there are {limit} clients already")]
    TooManyClients { limit: usize },
    #[error("the remaining places are kept for admins")]
    PlacesReserved,
    #[error("it needs the role {}", .0.name())]
    Forbidden(Role),
    #[error("it needs the role admin, in all databases")]
    NotServerAdmin,
    #[error("there is no database {0:?}")]
    NoSuchDatabase(Arc<str>),
    /// `allowed` are the databases that the user has roles in.
    #[error("the user has no role in the database {database:?}")]
    Barred { database: Arc<str>, allowed: Vec<Arc<str>> },
    #[error("there is no message queue {0:?}")]
    NoSuchMessageQueue(Arc<str>),
    #[error("the queue {0:?} has jobs, so only an operator can make it a message queue")]
    QueueInUse(Arc<str>),
    #[error("the server is read-only")]
    ReadOnlyServer,
    #[error("a call of the transaction failed half-way, so it was rolled back")]
    Aborted,
    #[error("the transaction is read-only")]
    ReadOnly,

    #[error("{field} {cause}")]
    Unfit { field: &'static str, cause: Unfit },
    #[error("job {id} is {} and cannot become {}", .from.name(), .to.name())]
    StatusChange { id: JobId, from: Status, to: Status },
    /// `index` is the place of the job in its call.
    #[error("a job already holds the unique key {:?}", .key.key)]
    DuplicateKey { key: UniqueKey, index: usize },
    #[error("an edit would make a second job hold the unique key {:?}", .0.key)]
    KeyHeld(UniqueKey),
    #[error(transparent)]
    Flow(FlowFault),
    #[error("one call would merge into the same job twice")]
    MergedTwice,
    #[error("job {0} cannot finish before its transaction commits")]
    Uncommitted(JobId),
    #[error("{0:?} cannot name a user")]
    UserName(Arc<str>),
    #[error("a user cannot drop itself")]
    DropsOwnUser,
    #[error("no admin would be left who can log in")]
    LastAdmin,
    #[error("{0:?} cannot name a database")]
    DatabaseName(Arc<str>),
    #[error("there is a database {0:?} already")]
    DatabaseExists(Arc<str>),
    #[error("a client cannot drop its own database")]
    DropsOwnDatabase,
    #[error("the default database cannot be dropped")]
    DropsDefaultDatabase,
    #[error("the database {0:?} has clients")]
    DatabaseInUse(Arc<str>),

    #[error("the transaction would write {bytes} bytes, which is too many")]
    TransactionTooLarge { bytes: usize },
    #[error("the uncommitted writes of all clients would pass {limit_bytes} bytes")]
    WriteMemoryFull { limit_bytes: usize },
    #[error("the buffers of all clients have no room for it in their {limit_bytes} bytes")]
    BuffersFull { limit_bytes: usize },
    #[error("a disk is too full for this class of write")]
    DiskFull { class: WriteClass, is_on_another_node: bool },
    #[error("there can be at most {limit} policies of this kind")]
    TooManyPolicies { kind: Kind, limit: usize },
    #[error("a transaction would lock too many jobs")]
    TooManyLocks,
    #[error("a subscription names too many queues")]
    TooManyQueues,

    #[error("another client has changed what the transaction read")]
    ConcurrentUpdate,
    #[error("the transaction settles the stale receipt {0}")]
    StaleReceipt(Receipt),
    #[error("transactions wait for each other's unique keys")]
    Deadlock,

    #[error("the call was cancelled")]
    Cancelled,
    #[error("the call has run out of time")]
    TimedOut,
    #[error("the wait for another transaction has timed out")]
    LockTimedOut,
    #[error("the client has gone")]
    ClientGone,
    #[error("the server is stopping, or the client has been ended")]
    Stopped,
    #[error("this node is out of touch with a majority of its cluster, or is catching up")]
    OutOfTouch,
    #[error("the server has stopped or lost its cluster, so the outcome is unknown")]
    OutcomeUnknown,
    /// A bug, in the queue or in its caller.
    #[error("{0}")]
    Internal(&'static str),
}

impl Error {
    /// For the arm of a match on the engine's reply that its command rules out.
    pub(super) const UNEXPECTED_REPLY: Self =
        Self::Internal("the engine's reply does not fit the command");
}
