//! The store of format 1, read as if it were today's: an lsm-tree in `store/tree`, with the
//! commits that it lacks in `store/journal`.

use super::postcard::decode;
use super::records::{APPLIED, HEADER, new_key, new_value};
use super::{STORE, journal};
use crate::queue::store::files::exists;
use crate::queue::store::{Bounds, Directory, Edits, Entries, Fault, Layers, Result, Tables};
use fjall::Slice;
use lsm_tree::{AbstractTree, AnyTree, Cache, Config, Guard, SeqNo, SequenceNumberCounter};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use tempfile::TempDir;

const CACHE_BYTES: u64 = 32 << 20;

/// A store of format 1 that is open for reading. `keys` gives today's keys and values.
pub struct OldStore {
    pub keys: Layers,
    tables: Arc<OldTables>,
    /// The tree is read from here, as to open one changes its folder.
    pub linked_copy: TempDir,
}

/// Leaves out the two keys that have been renamed.
struct OldTables(AnyTree);

fn fault(error: lsm_tree::Error) -> Fault {
    Fault::of_tables(&error)
}

impl OldStore {
    pub fn open(directory: &Directory) -> Result<Self> {
        let folder = directory.path.join(STORE).join("tree");
        // Without this file, lsm-tree would begin an empty tree.
        if !exists(&folder.join("current"))? {
            return Err(Fault::missing(&folder.join("current")));
        }
        let linked_copy = directory.linked_copy(&folder)?;
        let counter = SequenceNumberCounter::default;
        let config = Config::new(linked_copy.path(), counter(), counter())
            .use_cache(Arc::new(Cache::with_capacity_bytes(CACHE_BYTES)));
        // lsm-tree asserts some of what it reads.
        let tree = catch_unwind(AssertUnwindSafe(|| config.open()))
            .map_err(|_| Fault::Damaged("the store's files make no sense".into()))?;
        let tables = Arc::new(OldTables(tree.map_err(fault)?));
        Ok(Self { keys: Layers::new(tables.clone()), tables, linked_copy })
    }

    /// Lays the journal over the tree. After a fault, the commits before it stay applied.
    pub fn replay(&mut self, directory: &Path) -> Result<()> {
        let mut renamed = Edits::default();
        let mut last_commit = 0;
        for key in [HEADER, APPLIED] {
            let Some(value) = self.tables.0.get(key, SeqNo::MAX).map_err(fault)? else { continue };
            renamed.put_encoded(new_key(&key), &new_value(&key, &value)?);
            if key == HEADER {
                last_commit = decode(&value)?;
            }
        }
        self.keys.apply(renamed.bytes())?;
        journal::replay(directory, last_commit, |edits| self.keys.apply(edits.bytes()))
    }

    /// The room that the tree takes, with its garbage.
    pub fn table_bytes(&self) -> u64 {
        self.tables.0.disk_space()
    }
}

impl Tables for OldTables {
    fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        let value = self.0.get(key, SeqNo::MAX).map_err(fault)?;
        value.map(|value| new_value(key, &value).map(Slice::from)).transpose()
    }

    fn range(self: Arc<Self>, keys: Bounds) -> Entries {
        let entries = self.0.range(keys, SeqNo::MAX, None).map(|it| it.into_inner().map_err(fault));
        let kept = entries.filter(|entry| !matches!(entry, Ok((key, _)) if new_key(key) != &**key));
        Box::new(kept.map(|entry| {
            let (key, value) = entry?;
            let value = new_value(&key, &value)?;
            Ok((key, value.into()))
        }))
    }
}
