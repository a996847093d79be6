//! SQL: from a statement's text to its rows. It knows no socket and no session.
//!
//! A statement passes through `parse` (text to syntax), `bind` (names and types, which give a
//! `statement::Plan` over the trees of `plan` and `expr`) and `exec` (rows). `tables` and `catalog`
//! declare what can be read and written, and `value` holds the types.
//!
//! An answer is PostgreSQL's, or it is a `Refusal` that says what is not supported.

mod bind;
pub mod catalog;
pub mod copy;
pub mod exec;
pub mod expr;
pub mod parse;
pub mod plan;
mod queue_errors;
pub mod refusal;
pub mod settings;
pub mod statement;
pub mod tables;
pub mod value;
