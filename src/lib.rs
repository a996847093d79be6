//! jobwire: a job queue server that speaks the PostgreSQL wire protocol.
//!
//! **This library is no public API.** It exists so that the binary and the fuzzer share one build,
//! and anything in it may change in any release. Programs use jobwire through a PostgreSQL driver.
//!
//! There are three wings, and each uses only those after it:
//!
//! - `postgres` speaks the protocol, and keeps each connection's session.
//! - `sql` parses, binds and runs statements.
//! - `queue` keeps the jobs, and knows no SQL. Its `Client` is the only way to them.
//!
//! `beanstalkd` is a second front end, on `queue` alone.
//!
//! `server` wires them together, `tools` are clients of a server, and `cli` has the flags. `net`
//! has the sockets and certificates that several of them need. `docs/architecture.md` is the overview.

mod beanstalkd;
mod cli;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
#[path = "../tests/fuzz/mod.rs"]
pub mod fuzz;
mod net;
mod postgres;
mod queue;
mod server;
mod sql;
mod tools;

pub use cli::main;
