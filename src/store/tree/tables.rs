//! The sorted files on disk, which lsm-tree writes, reads and compacts.

use crate::store::{Fault, Result};
use lsm_tree::compaction::Leveled;
use lsm_tree::config::{CompressionPolicy, PinningPolicy};
use lsm_tree::table::filter::standard_bloom::Builder as Bloom;
use lsm_tree::{
    AbstractTree, AnyTree, Cache, CompressionType, Config, DescriptorTable, KvPair, SeqNo,
    SequenceNumberCounter, Slice, Tree,
};
use std::ops::{Bound, RangeBounds};
use std::path::Path;
use std::sync::Arc;

/// Well within the files that the listener leaves free.
const MAX_OPEN_TABLES: usize = 300;
/// Each compaction of new writes also rewrites the last table below them.
const TABLE_BYTES: u64 = 16 << 20;
/// A read may have to look in each flush that is not yet compacted.
const MAX_UNCOMPACTED_FLUSHES: usize = 20;

pub struct Tables {
    tree: AnyTree,
    visible: SequenceNumberCounter,
}

type Bounds = (Bound<Slice>, Bound<Slice>);
type Entries = Box<dyn DoubleEndedIterator<Item = Result<KvPair>> + Send>;
type Get = dyn Fn(&[u8]) -> Result<Option<Slice>> + Send + Sync;

/// The tables as they were at one time, held by closures as lsm-tree does not export their type.
///
/// Its own reads take a lock that a compaction holds while it syncs. And one old snapshot of its
/// own keeps every table that has been written since, where this keeps only those that it reads.
pub struct Edition {
    get: Box<Get>,
    range: Box<dyn Fn(Bounds) -> Entries + Send + Sync>,
}

impl Tables {
    /// Creates them if need be.
    pub fn open(path: &Path, cache_bytes: usize) -> Result<Self> {
        use CompressionType::{Lz4, None};
        let [next, visible] = [(); 2].map(|()| SequenceNumberCounter::default());
        let config = Config::new(path, next.clone(), visible.clone())
            .use_cache(Arc::new(Cache::with_capacity_bytes(cache_bytes as u64)))
            .use_descriptor_table(Some(Arc::new(DescriptorTable::new(MAX_OPEN_TABLES))))
            // A whole filter or index can be too large for the cache, and is then read each time.
            .filter_block_partitioning_policy(PinningPolicy::all(true))
            .index_block_partitioning_policy(PinningPolicy::all(true))
            // A flush is written as level 1.
            .data_block_compression_policy(CompressionPolicy::new([None, None, Lz4]));
        // lsm-tree asserts some of what it reads.
        let tree = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| config.open()))
            .map_err(|_| Fault::Damaged("the store's files make no sense".into()))??;
        let seqno = tree.get_highest_persisted_seqno().unwrap_or(0) + 1;
        next.set(seqno);
        visible.set(seqno);
        Ok(Self { tree, visible })
    }

    pub fn edition(&self) -> Result<Arc<Edition>> {
        let whole = {
            let mut history = self.tree.get_version_history_lock();
            // A replaced table is deleted once this has let go of it, and every edition has.
            history.maintenance(&self.tree.tree_config().path, SeqNo::MAX)?;
            history.latest_version()
        };
        let range = move |keys: Bounds| -> Entries {
            let entries = Tree::create_internal_range(whole.clone(), &keys, SeqNo::MAX, None);
            Box::new(entries.map(|entry| Ok(entry.map(|it| (it.key.user_key, it.value))?)))
        };
        // If it is a later one, it adds only what the memtable that is being flushed also has.
        let version = self.tree.current_version();
        let get = move |key: &[u8]| {
            let (hash, runs) =
                (Bloom::get_hash(key), version.iter_levels().flat_map(|it| it.iter()));
            for table in runs.filter_map(|run| run.get_for_key(key)) {
                if let Some(entry) = table.get(key, SeqNo::MAX, hash)? {
                    return Ok((!entry.is_tombstone()).then_some(entry.value));
                }
            }
            Ok(None)
        };
        Ok(Arc::new(Edition { get: Box::new(get), range: Box::new(range) }))
    }

    /// Adds entries that are in order, all or none. When this returns, they are on disk.
    pub fn add(&self, entries: impl Iterator<Item = Result<(Slice, Option<Slice>)>>) -> Result<()> {
        let mut ingestion = self.tree.ingestion()?;
        for entry in entries {
            match entry? {
                (key, Some(value)) => ingestion.write(key, value)?,
                (key, None) => ingestion.write_tombstone(key)?,
            }
        }
        Ok(ingestion.finish()?)
    }

    /// Returns whether anything has changed, and so more may be due.
    pub fn compact(&self) -> Result<bool> {
        let before = self.visible.get();
        let strategy = Leveled::default().with_table_target_size(TABLE_BYTES);
        self.tree.compact(Arc::new(strategy), before)?;
        Ok(self.visible.get() != before)
    }

    pub fn is_crowded(&self) -> bool {
        self.tree.l0_run_count() >= MAX_UNCOMPACTED_FLUSHES
    }

    pub fn rewrite(&self) -> Result<()> {
        Ok(self.tree.major_compact(TABLE_BYTES, self.visible.get())?)
    }

    /// Old versions and deletions count too.
    pub fn entries(&self) -> usize {
        self.tree.approximate_len()
    }

    pub fn size_bytes(&self) -> u64 {
        self.tree.disk_space()
    }
}

impl Edition {
    pub fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        (self.get)(key)
    }

    pub fn range(&self, keys: impl RangeBounds<Slice>) -> Entries {
        (self.range)((keys.start_bound().cloned(), keys.end_bound().cloned()))
    }
}
