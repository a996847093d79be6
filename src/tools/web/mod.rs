//! The dashboard.
//!
//! It keeps no state but its logins. Each request opens a session as the person who made it, so the
//! server's roles and audit log apply to all of it, and a lost server needs no recovery here.
//!
//! - `http` accepts requests, refuses those that are unsafe, and turns the rest into a [`visit::Visit`].
//! - `pages` has what each URL reads or changes, and draws.
//! - `view` has what the pages draw with. Its templates escape all text.
//! - `database` runs SQL. Text that a person typed gets into SQL only through it.

mod database;
mod http;
mod link;
mod pages;
mod problem;
mod view;
mod visit;

pub use http::{Config, PublicUrl, run};
