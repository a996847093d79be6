//! Evidence that nothing is lost. `docs/durability.md` has the commands for the long runs.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this is how a test fails"
)]

mod backups;
mod cluster;
mod crashes;
mod damage;
mod databases;
mod disk;
mod formats;
mod full;
mod history;
mod large;
mod load;
mod namespace;
mod network;
mod owners;
mod power;
mod samples;
#[allow(dead_code, unused_imports, reason = "the other tests use the rest")]
#[path = "../server/support/mod.rs"]
mod support;
mod time;
mod tools;
mod upgrades;
