//! The queue on disk: the data directory, keys and records in fjall, and batches of writes.

mod batch;
mod cache;
mod directory;
mod fault;
mod header;
mod history;
mod key;
mod live;
#[cfg(test)]
pub mod memory;
mod overlay;
mod reader;
mod record;
mod recovery;
mod snapshot;
#[cfg(test)]
mod tests;
mod writer;

pub use batch::{Batch, Kept, Tally};
pub use directory::exists_at;
pub use fault::{Fault, Result};
pub use overlay::{Overlay, Records};
pub use reader::Reader;
pub use recovery::{Flow, Opened, Recovery, open};
pub use snapshot::Snapshot;
pub use writer::Writer;
