//! jobwire: a job queue server that speaks the PostgreSQL wire protocol.
//!
//! Each module is a layer. `docs/architecture.md` shows which may use which.

mod catalog;
mod cli;
mod cluster;
mod copy;
mod dialect;
mod engine;
mod expr;
mod format;
#[cfg(test)]
#[path = "../tests/fuzz/mod.rs"]
mod fuzz;
mod job;
mod pem;
mod plan;
mod policy;
mod query;
mod refusal;
mod runtime;
mod server;
mod session;
mod settings;
mod store;
mod table;
mod upgrade;
mod value;
mod wire;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::main()
}
