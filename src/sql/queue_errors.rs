//! The queue's errors in PostgreSQL's words: a SQLSTATE, a message and a hint for each.

use super::refusal::{Refusal, SqlState, quoted};
use super::tables::check::Unfit;
use super::tables::{Table, write};
use crate::queue::policy::{Kind, Role};
use crate::queue::{
    Error, FlowFault, MAX_LOCKED_JOBS, MAX_SUBSCRIBED_QUEUES, MAX_TRANSACTION_BYTES, WriteClass,
};
use itertools::Itertools;
use std::fmt::Display;

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        refusal(error, &"this statement")
    }
}

impl Refusal {
    /// For `map_err`. An error about roles or a read-only transaction names `what` was tried.
    pub fn during(what: impl Display) -> impl FnOnce(Error) -> Self {
        move |error| refusal(error, &what)
    }
}

fn refusal(error: Error, what: &dyn Display) -> Refusal {
    match error {
        Error::BadLogin => Refusal::new(
            SqlState::INVALID_PASSWORD,
            format!("password authentication failed for {what}"),
            "Check the user name and the password.",
        ),
        Error::NoUsers => Refusal::new(
            SqlState::INVALID_AUTHORIZATION,
            "there are no users, and this server does not trust the network",
            "Create a user through a node that listens on loopback.",
        ),
        Error::PlacesReserved => Refusal::new(
            SqlState::TOO_MANY_CONNECTIONS,
            "remaining connection slots are reserved for users with the admin role",
            "Close idle connections, or raise --max-connections.",
        ),
        Error::TooManyClients { limit } => Refusal::new(
            SqlState::TOO_MANY_CONNECTIONS,
            format!("sorry, too many clients already: the limit is {limit}"),
            "Close idle connections, or raise --max-connections.",
        ),
        Error::Forbidden(role) => Refusal::forbidden(what, role.name()),
        Error::NotServerAdmin => Refusal::forbidden(what, "admin").with_hint(
            "It needs the role admin in all databases, which GRANT admin TO name gives.",
        ),
        Error::NoSuchDatabase(name) => Refusal::new(
            SqlState::UNDEFINED_DATABASE,
            format!("database {} does not exist", quoted(&name)),
            "The default database is jobs. There, \\l lists the others, and CREATE DATABASE adds one.",
        ),
        Error::Barred { database, allowed } => Refusal::new(
            SqlState::INSUFFICIENT_PRIVILEGE,
            format!("permission denied for database {}", quoted(&database)),
            match allowed.iter().take(10).map(|name| quoted(name)).join(" or ") {
                names if names.is_empty() => "Ask an admin to GRANT a role ON DATABASE.".into(),
                names => {
                    format!("Connect to {names}, or ask an admin to GRANT a role ON DATABASE.")
                }
            },
        ),
        Error::ReadOnlyServer => Refusal::new(
            SqlState::READ_ONLY_TRANSACTION,
            format!("cannot execute {what} on a read-only server"),
            "Start the server without --read-only.",
        ),
        Error::Aborted => Refusal::new(
            SqlState::FAILED_TRANSACTION,
            "the transaction was rolled back, as a statement of it had failed",
            "Run the transaction again.",
        ),
        Error::ReadOnly => Refusal::new(
            SqlState::READ_ONLY_TRANSACTION,
            format!("cannot execute {what} in a read-only transaction"),
            "Use BEGIN READ WRITE.",
        ),

        Error::Unfit { field, cause } => Unfit::from(cause).of(field),
        Error::StatusChange { id, from, to } => write::bad_status(id, from, to.name()),
        Error::DuplicateKey { key, .. } => {
            write::duplicate(Table::Jobs, &[key.queue.as_str(), &key.key])
        }
        Error::KeyHeld(key) => write::duplicate(Table::Jobs, &[key.queue.as_str(), &key.key])
            .with_hint(
                "Only one job can hold a key. To revive the rest, add: AND (unique_key IS NULL OR \
                 id IN (SELECT max(id) FILTER (WHERE status IN ('dead', 'cancelled')) FROM jobs \
                 GROUP BY queue, unique_key HAVING bool_and(finished_at IS NOT NULL)))",
            ),
        Error::Flow(fault) => flow_fault(&fault),
        Error::MergedTwice => write::merged_twice(),
        Error::Uncommitted(id) => Refusal::new(
            SqlState::WRONG_STATE,
            format!("job {id} cannot finish before the transaction that enqueued it commits"),
            "COMMIT first.",
        ),
        Error::UserName(name) if Role::from_name(&name).is_some() => Refusal::role_exists(&name),
        Error::UserName(name) => Refusal::new(
            SqlState::RESERVED_NAME,
            format!("role name {} is not allowed", quoted(&name)),
            "Give 1 to 63 bytes, other than public, none, current_user or a name that starts with pg_.",
        ),
        Error::DropsOwnUser => Refusal::new(
            SqlState::OBJECT_IN_USE,
            "current user cannot be dropped",
            "Log in as another admin.",
        ),
        Error::LastAdmin => Refusal::new(
            SqlState::WRONG_STATE,
            "the last admin who can log in cannot be dropped, demoted or locked out",
            "GRANT admin to another user with a password first.",
        ),

        Error::DatabaseName(name) => Refusal::new(
            SqlState::INVALID_NAME,
            format!("database name {} is not allowed", quoted(&name)),
            "Give 1 to 63 bytes.",
        ),
        Error::DatabaseExists(name) => Refusal::new(
            SqlState::DUPLICATE_DATABASE,
            format!("database {} already exists", quoted(&name)),
            "Choose another name, or DROP DATABASE first.",
        ),
        Error::DropsOwnDatabase => Refusal::new(
            SqlState::OBJECT_IN_USE,
            "cannot drop the currently open database",
            "Connect to another first. The default database, jobs, can never be dropped.",
        ),
        Error::DropsDefaultDatabase => Refusal::new(
            SqlState::OBJECT_IN_USE,
            "cannot drop the default database",
            "It holds the users. To empty it, TRUNCATE its tables.",
        ),
        Error::DatabaseInUse(name) => Refusal::new(
            SqlState::OBJECT_IN_USE,
            format!("database {} is being accessed by other users", quoted(&name)),
            "Close its sessions, or add WITH (FORCE), which ends them.",
        ),

        Error::TransactionTooLarge { bytes } => {
            Refusal::too_large("what the transaction writes", bytes, MAX_TRANSACTION_BYTES)
        }
        Error::WriteMemoryFull { limit_bytes } => Refusal::new(
            SqlState::OUT_OF_MEMORY,
            format!(
                "the uncommitted writes of all sessions would pass the limit of {limit_bytes} bytes"
            ),
            "Commit in smaller parts, try again later, or raise --write-memory.",
        ),
        Error::BuffersFull { limit_bytes } => Refusal::new(
            SqlState::OUT_OF_MEMORY,
            format!(
                "the messages, prepared statements and cursors of all sessions share {limit_bytes} \
                 bytes, and this session cannot have more of them"
            ),
            "Send less at once, close the cursors and statements that are no longer needed, \
             or raise --memory.",
        ),
        Error::DiskFull { class, is_on_another_node } => disk_full(class, is_on_another_node),
        Error::TooManyPolicies { kind, limit } => too_many_policies(kind, limit),
        Error::TooManyLocks => Refusal::new(
            SqlState::LIMIT_EXCEEDED,
            format!("a transaction can lock at most {MAX_LOCKED_JOBS} jobs"),
            "Add a LIMIT. An UPDATE or a DELETE needs no lock.",
        ),
        Error::NoSuchMessageQueue(name) => Refusal::new(
            SqlState::UNDEFINED_TABLE,
            format!(
                "relation {} does not exist",
                quoted(&format!("pgmq.q_{}", name.to_lowercase()))
            ),
            "Make the queue with pgmq.create. These functions reach no other.",
        ),
        Error::QueueInUse(name) => Refusal::new(
            SqlState::INSUFFICIENT_PRIVILEGE,
            format!("permission denied to make a PGMQ queue of {}, which has jobs", quoted(&name)),
            "Any worker could then purge them. Use another name, or have an operator create it.",
        ),
        Error::TooManyQueues => Refusal::new(
            SqlState::LIMIT_EXCEEDED,
            format!("a session can listen to at most {MAX_SUBSCRIBED_QUEUES} channels"),
            "LISTEN jobs covers every queue.",
        ),

        Error::ConcurrentUpdate => Refusal::new(
            SqlState::SERIALIZATION_FAILURE,
            "could not serialize access due to concurrent update",
            "Nothing was saved. Run the transaction again.",
        ),
        Error::StaleReceipt(receipt) => Refusal::new(
            SqlState::SERIALIZATION_FAILURE,
            format!("could not serialize access due to the stale receipt {receipt}"),
            "Nothing was saved. The job is no longer this worker's, so leave it.",
        ),
        Error::Deadlock => Refusal::new(
            SqlState::DEADLOCK_DETECTED,
            "deadlock detected",
            "Each transaction waits for a unique key or a job that another has. Run it again, and \
             write keys and lock jobs in one order.",
        ),

        Error::Cancelled => Refusal::new(
            SqlState::QUERY_CANCELED,
            "canceling statement due to user request",
            "Nothing was changed.",
        ),
        Error::TimedOut => Refusal::new(
            SqlState::QUERY_CANCELED,
            "canceling statement due to statement timeout",
            "Raise statement_timeout, or ask for less.",
        ),
        Error::LockTimedOut => Refusal::new(
            SqlState::LOCK_NOT_AVAILABLE,
            "canceling statement due to lock timeout",
            "Another transaction is writing the same key or jobs. Try again, or raise lock_timeout.",
        ),
        Error::ClientGone => Refusal::client_gone(),
        Error::Stopped => Refusal::shutting_down(),
        // This SQLSTATE has libpq try the next host.
        Error::OutOfTouch => Refusal::new(
            SqlState::CANNOT_CONNECT_NOW,
            "this node is not in touch with a majority of its cluster, or is catching up",
            "Connect to another node, and see `jobwire cluster status`.",
        ),
        Error::OutcomeUnknown => Refusal::new(
            SqlState::OUTCOME_UNKNOWN,
            "the server has stopped or lost touch with its cluster, so the statement's outcome is \
             unknown",
            "Connect again. A unique_key makes an enqueue safe to repeat.",
        ),
        Error::Internal(cause) => Refusal::internal(cause),
    }
}

fn disk_full(class: WriteClass, is_on_another_node: bool) -> Refusal {
    let disk = if is_on_another_node { "the disk of another node" } else { "the disk" };
    let (refused, hint) = match class {
        WriteClass::Enqueue => (
            "new jobs",
            "Let the queue drain and DELETE finished jobs, enlarge the disk, or lower --disk-reserve.",
        ),
        WriteClass::Growth => (
            "long results, checkpoints and errors, or edits of jobs",
            "Settle with a shorter text, or none. To make room, DELETE jobs or enlarge the disk.",
        ),
        WriteClass::Drain => (
            "this many takes, settlements or changes",
            "To make room, DELETE jobs or enlarge the disk.",
        ),
        WriteClass::Deletion => (
            "so large a deletion",
            "Delete fewer jobs at a time, as each deletion makes room for the next, or enlarge the disk.",
        ),
    };
    Refusal::new(SqlState::DISK_FULL, format!("{disk} is too full for {refused}"), hint)
}

fn flow_fault(fault: &FlowFault) -> Refusal {
    let named = |flow: &str, step: &str| format!("step {} of flow {}", quoted(step), quoted(flow));
    match fault {
        FlowFault::NoSuchStep { flow, step } => Refusal::new(
            SqlState::FOREIGN_KEY_VIOLATION,
            format!("{} has no job to wait for", named(flow, step)),
            "Enqueue a job of that step in the same transaction or before it, or leave the step out \
             of after. A signal is written @name.",
        ),
        FlowFault::Cycle { flow, step } => Refusal::new(
            SqlState::INVALID_RECURSION,
            format!("{} would wait for itself", named(flow, step)),
            "Take one step of the cycle out of after. A job that yields must wait for another step than its own.",
        ),
        FlowFault::TooLate { flow, step } => Refusal::new(
            SqlState::WRONG_STATE,
            format!(
                "{} has ended, and a job that waited for it has been decided",
                named(flow, step)
            ),
            "Use another step or flow. To extend a step, add the jobs in the transaction that acks one of its own.",
        ),
        FlowFault::NoFlow(id) => Refusal::new(
            SqlState::CHECK_VIOLATION,
            format!("job {id} has no flow, so it cannot wait for a step or a signal"),
            "Enqueue it with a flow, or leave out after.",
        ),
    }
}

fn too_many_policies(kind: Kind, limit: usize) -> Refusal {
    let what = match kind {
        Kind::StrandRule => "strand rules",
        Kind::Queue => "queues with settings",
        Kind::Type => "job types with settings",
        Kind::Cron => "crons",
        Kind::MessageQueue => "PGMQ queues",
        Kind::Binding => "topic bindings",
        Kind::Bookmark => "bookmarks",
        Kind::User => "users",
        Kind::Database => "databases beside the default",
    };
    let message = format!("there can be at most {limit} {what}");
    Refusal::new(SqlState::LIMIT_EXCEEDED, message, "Delete those that are no longer needed.")
}
