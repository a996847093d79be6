//! The PostgreSQL front end.
//!
//! `wire` owns the socket and the protocol's bytes. `session` owns what PostgreSQL keeps for a
//! connection (settings, prepared statements, portals, the state of a transaction block), and turns
//! each statement into calls on a `queue::Client`. Neither enforces a rule of the queue.

pub mod session;
pub mod wire;
