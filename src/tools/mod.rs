//! Clients of a running server. They know only SQL, so they run anywhere.
//!
//! `work` runs a program for each job, `top` shows the queues, `web` is the dashboard, `relay` empties
//! an outbox, and `bench` measures throughput and delay. Each connects through `remote`, with an ordinary PostgreSQL driver.

pub mod bench;
pub mod relay;
pub mod remote;
pub mod terminal;
pub mod top;
pub mod web;
pub mod work;
