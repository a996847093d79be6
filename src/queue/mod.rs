//! The queue: jobs, their rules, and their storage. It knows no SQL and no client protocol.
//!
//! A front end starts a [`Queue`], and connects a [`Client`] for each of its own clients. That is
//! the only way to the jobs, so no front end can skip a role or a limit. Behind it, each layer uses
//! only those after it:
//!
//! | Layer | Job |
//! |---|---|
//! | `client` | Checks each call, and keeps a transaction's writes until it commits. |
//! | `cluster` | Does what `runtime` does, for several nodes that share a Raft log. |
//! | `runtime` | Feeds commands to the engine, commits its writes in groups, and then replies. |
//! | `engine` | Decides what happens to jobs. It is deterministic. |
//! | `store` | The log, the write buffer and fjall. |
//! | `format` | How records are encoded. |
//! | [`job`], [`policy`] | The types that all of them share. |
//!
//! [`offline`] works on a stopped server's directory, and `upgrade` converts older formats.

mod client;
mod cluster;
mod engine;
mod error;
mod format;
#[cfg(test)]
#[path = "../../tests/durability/history/mod.rs"]
mod history;
pub mod job;
pub mod message;
pub mod offline;
pub mod policy;
mod runtime;
mod service;
mod store;
mod upgrade;
pub mod validate;

#[cfg(any(test, feature = "fuzz"))]
pub use client::Buffers;
pub use client::{
    BufferShare, Client, Credentials, Edits, Ending, Extras, FREE_BUFFER_BYTES, FlowRow, Interrupt,
    JobChange, JobReader, Login, MAX_LOCKED_JOBS, MAX_SUBSCRIBED_QUEUES, MAX_TRANSACTION_BYTES,
    Mailbox, Message, MessageMetrics, OnDuplicate, PolicyChanges, Proof, Purpose, Push, Reading,
    Savepoint, Subscription, TakeOptions, Taken, Unsent, View, Worker, deadline_after,
};
pub use cluster::{
    Config as ClusterConfig, MemberChange, NodeId, PeerFiles, Report, Security, administer,
};
pub use engine::{
    Candidate, Edit, FlowFault, FrontQuery, JobFilter, JobOrder, NewJob, OrderKey, Placing,
    QueueCounts, Reset, Revocation, Scope, Settlement,
};
pub use error::{Error, Result};
pub use format::Heading;
pub use runtime::{MAX_LABELS, Meters, NodeStatus, Totals, now};
pub use service::{Backlog, Config, Queue};
pub use store::WriteClass;

/// The decoders of stored bytes, for the fuzzer.
#[cfg(any(test, feature = "fuzz"))]
pub mod decoders {
    pub use super::cluster::Call;
    pub use super::format::{AlikeDecoder, decode, encode};
    pub use super::store::format::{Increment, decode_ids};
    pub use super::store::{StoredJob, Tally};
}
