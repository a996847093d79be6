//! Tests of the real binary, through real drivers. One test binary, as each takes long to link.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this is how a test fails"
)]

mod command_line;
mod copy;
mod differential;
mod enqueueing;
mod examples;
mod manual;
mod protocol;
mod queries;
mod recovery;
mod refusals;
mod settings;
mod settling;
mod streaming;
mod support;
mod taking;
mod transactions;
