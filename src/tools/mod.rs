//! Clients of a running server. They know only SQL, so they run anywhere.

pub mod bench;
pub mod remote;
pub mod terminal;
pub mod top;
pub mod work;
