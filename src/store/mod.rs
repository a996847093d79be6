//! The queue on disk: the data directory, keys and records in a tree, and batches of writes.

pub mod backup;
mod batch;
mod cache;
mod check;
mod claims;
mod directory;
mod dump;
mod evidence;
mod fault;
mod header;
mod history;
mod key;
mod live;
mod log;
#[cfg(test)]
pub mod memory;
mod open;
mod overlay;
mod reader;
mod reclaim;
pub mod record;
mod recovery;
mod restore;
mod snapshot;
mod syncer;
#[cfg(test)]
mod tests;
mod transfer;
mod tree;
mod writer;

pub use batch::{Batch, Kept, Tally};
pub use check::Inspection;
pub use directory::{Directory, exists_at};
pub use fault::{Fault, Result};
pub use log::{Log, Written};
pub use open::{Flow, Opened, contents, open};
pub use overlay::{Overlay, Records};
pub use reader::Reader;
pub use reclaim::Usage;
pub use recovery::Recovery;
pub use restore::restore;
pub use snapshot::Snapshot;
pub use syncer::Syncer;
pub use transfer::Chunks;
pub use tree::TOOL_MEMORY_BYTES;
pub use writer::Writer;
