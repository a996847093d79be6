//! The queue on disk: the data directory, keys and records in a tree, and batches of writes.

pub mod backup;
mod batch;
mod cache;
mod check;
mod claims;
#[cfg(test)]
mod crash_point;
mod directory;
mod disk;
mod dump;
mod fault;
pub mod files;
pub mod format;
mod header;
mod history;
pub mod key;
pub mod live;
pub mod log;
#[cfg(test)]
pub mod memory;
mod open;
mod overlay;
mod reader;
mod recovery;
mod restore;
mod shards;
mod snapshot;
#[cfg(test)]
mod tests;
mod transfer;
mod tree;
mod writer;

pub use batch::{Batch, Kept, Tally};
pub use check::Inspection;
pub use directory::{AsOwner, Directory, exists_at};
pub use disk::{DELETION_BYTES, Headroom, WriteClass};
pub use fault::{Fault, Result};
pub use header::{Census, Header};
pub use log::Log;
pub use open::{Flow, Opened, Options, contents, create_from, open};
pub use overlay::{Overlay, Records};
pub use reader::Reader;
pub use recovery::Recovery;
pub use restore::restore;
pub use shards::{Staged, weight_bytes};
pub use snapshot::Snapshot;
pub use transfer::Chunks;
pub use tree::{Bounds, Edits, Entries, Layers, Tables};
pub use writer::{Syncer, Writer};
