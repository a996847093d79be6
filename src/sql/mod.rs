//! SQL: from a statement's text to its rows. It knows no socket and no session.
//!
//! Take `SELECT id FROM jobs WHERE queue = $1`:
//!
//! 1. `parse` cuts the text into tokens and statements. It reads the utility statements, such as
//!    `SET` and `LISTEN`, itself, and hands this one on.
//! 2. `bind` builds the syntax tree, finds what `jobs`, `id` and `queue` name, and infers that `$1`
//!    is text. The result is a `statement::Plan`: operations on rows (`plan`), with typed
//!    expressions in them (`expr`). It depends on no session, so it is cached by its text.
//! 3. `exec` runs the plan's query over a view of the queue, and gives rows of `value::Value`.
//!
//! A plan only describes a write. The session carries it out, through the queue's `Client`.
//!
//! `tables` declares the queue's tables and `catalog` those of PostgreSQL. `settings` has what
//! `SET` changes, and `copy` the formats of `COPY`.
//!
//! An answer is PostgreSQL's, or it is a `Refusal` that says what is not supported.

mod bind;
pub mod catalog;
pub mod copy;
pub mod exec;
pub mod expr;
pub mod parse;
pub mod pgmq;
pub mod plan;
mod queue_errors;
pub mod refusal;
pub mod settings;
pub mod statement;
pub mod tables;
pub mod value;
