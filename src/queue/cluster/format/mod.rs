//! The schemas of what nodes log, store and send each other. See [`crate::queue::format`].
//!
//! A node must be able to read all that another writes. So an addition to any of these, or to a
//! job's or a policy's, may be used only once the cluster's active version has it.

mod engine;
mod peers;
mod raft;
mod round;
