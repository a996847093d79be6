//! Tests of the real binary, through real drivers. One test binary, as each takes long to link.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this is how a test fails"
)]

mod access;
mod audit;
mod beanstalkd;
mod buffers;
mod command_line;
mod copy;
mod crons;
mod databases;
mod differential;
mod enqueueing;
mod examples;
mod expiry;
mod flow_control;
mod flows;
mod indexes;
mod isolation;
mod job_types;
mod large;
mod layers;
mod limits;
mod manual;
mod monitoring;
mod ordered_strands;
mod protocol;
mod queries;
mod read_only;
mod recovery;
mod refusals;
mod results;
mod settings;
mod settling;
mod spilling;
mod sqlx_driver;
mod streaming;
#[allow(dead_code, unused_imports, reason = "the durability tests use the rest")]
mod support;
mod taking;
mod timeouts;
mod tls;
mod top;
mod transactions;
mod unique;
mod work;
