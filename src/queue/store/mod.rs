//! The queue on disk. It keeps jobs and policies as records in one sorted map, the *tree*, and
//! changes them in atomic commits.
//!
//! # The tree
//!
//! A commit is appended to the *log*, which makes it durable, and whose files are *segments*. It is
//! then applied to the *write buffer*, in memory. From time to time a *checkpoint* moves the buffer
//! into fjall, and the segments that it covers are removed. A job that comes and goes between two
//! checkpoints never reaches fjall.
//!
//! In fjall the keys are divided into ranges, called *shards*, so that a *compaction* can give room
//! back one range at a time. A *volume* is one fjall database, and holds several shards. The
//! *manifest* is the file that lists the shards, and says where in the log a start must replay from.
//!
//! A *single server* writes its own log. A *node* of a cluster leaves the log to Raft, and its
//! commits here only apply what that already holds.
//!
//! # The records
//!
//! Each database has keys of its own (`scope`). The engine works on one [`Overlay`] for each: its
//! uncommitted writes, laid over the store. They gather in a [`Section`], and the sections in a
//! [`Batch`], which the [`Writer`] turns into one commit. A [`Reader`] sees one database as of the
//! latest commit, and a [`Snapshot`] stays at one.
//!
//! Beside the jobs, each commit keeps up what a start would otherwise have to read them all for:
//!
//! - Which ids are unfinished (`live`), and a *census* of those jobs: their count and a checksum.
//! - The finished jobs that are still *kept*, by time, and a *tally* of them for each queue.
//! - The *claims*: for each unique key, the jobs that hold it or may hold it again.
//! - For each flow and step, its jobs and their counts (`flows`).
//! - The dead jobs that halt their strands.
//! - A *summary* of each range of ids, by which queries find a strand's jobs, say.
//!
//! # Where to look
//!
//! | For | See |
//! |---|---|
//! | The keys and their values | `key`, `format` |
//! | A start | `open`, `recovery`, `directory` |
//! | What a crash leaves | `log`, `tree/checkpoint.rs`, `shards/compaction.rs`, `transfer` |
//! | A dropped database | `purge` |
//! | What scans keep in memory | `headings` |
//! | A full disk | `disk` |
//! | The tools | `backup`, `dump`, `restore`, `check` |

mod audit;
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
pub mod flow_keys;
mod flows;
pub mod format;
mod header;
mod headings;
mod history;
mod job_cursor;
pub mod key;
pub mod live;
pub mod log;
#[cfg(test)]
pub mod memory;
mod open;
mod overlay;
mod pieces;
mod purge;
mod reader;
mod recovery;
mod restore;
mod scope;
mod section_writer;
mod shards;
mod snapshot;
mod stored_job;
mod summary;
#[cfg(test)]
mod tests;
mod transfer;
mod tree;
mod writer;

pub use batch::{Batch, Kept, Section, Tally};
pub use check::{Inspection, Provenance};
pub use directory::{AsOwner, Directory, exists_at};
pub use disk::{DELETION_BYTES, Headroom, WriteClass};
pub use fault::{Fault, Result};
pub use flows::{FlowChange, FlowRecord};
pub use header::{Census, Header};
pub use headings::{Page, Stretch};
pub use job_cursor::JobCursor;
pub use log::Log;
pub use open::{Opened, Options, Resident, Residents, contents, create_from, open};
pub use overlay::{Overlay, Records, Store};
pub use pieces::PieceKey;
pub use reader::Reader;
pub use recovery::Recovery;
pub use restore::restore;
pub use shards::{Staged, weight_bytes};
pub use snapshot::Snapshot;
pub use stored_job::StoredJob;
pub use summary::Sought;
pub use transfer::Chunks;
pub use tree::{Bounds, Edits, Entries, Layers, Tables};
pub use writer::{Syncer, Writer};
