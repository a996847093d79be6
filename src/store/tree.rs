//! Opens fjall, within the store's share of the memory.

use super::{Fault, Reader, Result};
use fjall::compaction::Leveled;
use fjall::{Database, KeyspaceCreateOptions};
use std::path::Path;
use std::sync::Arc;

/// For the tools, which have no flag for it.
pub const TOOL_MEMORY_BYTES: usize = 256 << 20;

/// Well within the files that the listener leaves free.
const MAX_OPEN_TABLES: usize = 300;
/// fjall's first worker only flushes, and spins while a compaction waits for another. So there
/// are enough that one is always free.
const WORKERS: usize = 4;
/// Each compaction of new writes also rewrites the last table below them.
const TABLE_BYTES: u64 = 16 << 20;
const MAX_MEMTABLE_BYTES: usize = 64 << 20;
const MAX_BLOCK_CACHE_BYTES: usize = 1 << 30;

pub(super) fn open(path: &Path, memory_bytes: usize) -> Result<Reader> {
    let open = || {
        let database = Database::builder(path)
            .max_cached_files(Some(MAX_OPEN_TABLES))
            .worker_threads(WORKERS)
            .cache_size((memory_bytes / 4).min(MAX_BLOCK_CACHE_BYTES) as u64)
            .open()?;
        let strategy = Arc::new(Leveled::default().with_table_target_size(TABLE_BYTES));
        let options = || KeyspaceCreateOptions::default().compaction_strategy(strategy);
        let keyspace = database.keyspace("jobwire", options)?;
        let memtable_bytes = (memory_bytes / 4).min(MAX_MEMTABLE_BYTES) as u64;
        Ok(Reader { keyspace, database, memtable_bytes })
    };
    // fjall asserts some of what it reads.
    std::panic::catch_unwind(open)
        .unwrap_or_else(|_| Err(Fault::Damaged("the store's files make no sense".into())))
}

impl Reader {
    /// fjall's own limit is fixed when the store is created, and the next host may be smaller.
    pub(super) fn bound_memtable(&self) -> Result<()> {
        if self.memtable_bytes < MAX_MEMTABLE_BYTES as u64
            && self.database.write_buffer_size()
                > self.memtable_bytes * (1 + self.keyspace.sealed_memtable_count() as u64)
        {
            self.keyspace.rotate_memtable()?;
        }
        Ok(())
    }
}
