//! Finding jobs, and changing many at once.

pub mod action;
mod batches;
pub mod change;
pub mod filter;
pub mod list;
pub mod search;
pub mod table;
