//! The protocol's bytes. Where its specification and beanstalkd's own server differ, this follows
//! the server, since that is what clients have been written against.

mod command;
mod decoder;
mod link;
mod outbox;
pub mod reply;

pub use command::{Command, Counter, Put, Request, State, is_tube_name};
pub use decoder::Decoder;
pub(super) use link::Link;
