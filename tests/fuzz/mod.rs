//! Fuzzing. It is a part of the library, as its targets are private parsers.

#![allow(missing_docs, clippy::unwrap_used, reason = "this is how a target fails")]

mod beanstalkd;
#[cfg(test)]
mod quick;
mod targets;

pub use targets::{TARGETS, Target};
