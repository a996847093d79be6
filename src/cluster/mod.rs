//! Several nodes that look like one server. `docs/cluster.md` says how.

mod courier;
mod desk;
mod detach;
mod members;
mod node;
mod outcome;
mod peers;
mod raft;
mod reign;
mod replica;
mod round;
#[cfg(test)]
mod simulation;
mod start;
mod touch;
mod upkeep;

pub use detach::detach;
pub use members::{Amendment, Report};
pub use peers::{Call, Line, PeerFiles, Security};
pub use replica::Tuning;
pub use round::NodeId;
pub use start::{Config, start};

use node::Node;
