//! The sorted files on disk, which lsm-tree writes, reads and compacts.

use super::memtable::Memtable;
use crate::store::{Fault, Result};
use lsm_tree::compaction::Leveled;
use lsm_tree::config::{CompressionPolicy, PinningPolicy};
use lsm_tree::{
    AbstractTree, AnyTree, Cache, CompressionType, Config, DescriptorTable, Guard, KvPair, SeqNo,
    SequenceNumberCounter, Slice,
};
use parking_lot::Mutex;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::{Arc, Weak};

/// Well within the files that the listener leaves free.
const MAX_OPEN_TABLES: usize = 300;
/// Each compaction of new writes also rewrites the last table below them.
const TABLE_BYTES: u64 = 16 << 20;
/// A read may have to look in each flush that is not yet compacted.
const MAX_UNCOMPACTED_FLUSHES: usize = 20;

pub struct Tables {
    tree: AnyTree,
    visible: SequenceNumberCounter,
    /// lsm-tree must keep what any of these can read.
    editions: Mutex<Vec<Weak<Edition>>>,
}

/// The tables as they were at one time.
pub struct Edition {
    tree: AnyTree,
    seqno: SeqNo,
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
        Ok(Self { tree, visible, editions: Mutex::default() })
    }

    pub fn edition(&self) -> Arc<Edition> {
        let mut editions = self.editions.lock();
        let edition = Arc::new(Edition { tree: self.tree.clone(), seqno: self.visible.get() });
        editions.push(Arc::downgrade(&edition));
        edition
    }

    fn oldest_in_use(&self) -> SeqNo {
        let mut editions = self.editions.lock();
        editions.retain(|edition| edition.strong_count() > 0);
        editions.iter().find_map(Weak::upgrade).map_or(self.visible.get(), |oldest| oldest.seqno)
    }

    /// When this returns, it is on disk.
    pub fn add(&self, memtable: &Memtable) -> Result<()> {
        let mut ingestion = self.tree.ingestion()?;
        for (key, value) in memtable.iter() {
            match value {
                Some(value) => ingestion.write(key.clone(), value.clone())?,
                None => ingestion.write_tombstone(key.clone())?,
            }
        }
        Ok(ingestion.finish()?)
    }

    /// Returns whether anything has changed, and so more may be due.
    pub fn compact(&self) -> Result<bool> {
        let before = self.visible.get();
        let strategy = Leveled::default().with_table_target_size(TABLE_BYTES);
        self.tree.compact(Arc::new(strategy), self.oldest_in_use())?;
        Ok(self.visible.get() != before)
    }

    pub fn is_crowded(&self) -> bool {
        self.tree.l0_run_count() >= MAX_UNCOMPACTED_FLUSHES
    }

    pub fn rewrite(&self) -> Result<()> {
        Ok(self.tree.major_compact(TABLE_BYTES, self.oldest_in_use())?)
    }

    /// lsm-tree does this only at its next compaction, which a quiet store never has.
    pub fn delete_replaced(&self) -> Result<()> {
        let (path, oldest) = (&self.tree.tree_config().path, self.oldest_in_use());
        Ok(self.tree.get_version_history_lock().maintenance(path, oldest)?)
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
        Ok(self.tree.get(key, self.seqno)?)
    }

    pub fn range<R: RangeBounds<Slice>>(
        &self,
        keys: R,
    ) -> impl DoubleEndedIterator<Item = Result<KvPair>> + Send + use<R> {
        self.tree.range(keys, self.seqno, None).map(|entry| Ok(entry.into_inner()?))
    }
}
