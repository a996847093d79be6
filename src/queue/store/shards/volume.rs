//! A volume is one fjall database. Each shard is a keyspace of some volume.
//!
//! One database for ever would not do, for two reasons that lie in fjall 3.1:
//!
//! - It keeps every version of its list of keyspaces while it is open. That grows with the square
//!   of the keyspaces that have come and gone, so a volume is given only so many.
//! - After a restart it can reuse a deleted keyspace's id, under a lower sequence number than the
//!   deletion's, and the next restart then takes the new keyspace for deleted. So no keyspace is
//!   created in a volume that has been reopened.
//!
//! Nothing is written through fjall's journal. Data goes in by ingestion alone.

use crate::queue::store::files::{self, sync_folder};
use crate::queue::store::{Directory, Fault, Result};
use fjall::compaction::Leveled;
use fjall::config::{BlockSizePolicy, CompressionPolicy, PartitioningPolicy};
use fjall::{AbstractTree, CompressionType, Database, KeyspaceCreateOptions};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use xxhash_rust::xxh3::xxh3_128;

/// Beyond this many, the smallest is emptied into the newest. They share the cache and the files.
pub const MAX_VOLUMES: usize = 4;
/// Well within the files that the listener leaves free.
const MAX_OPEN_TABLES: usize = 280;

/// Where volumes are made.
pub struct Volumes {
    pub folder: PathBuf,
    cache_bytes: u64,
    next_number: AtomicU64,
    pub directory: Arc<Directory>,
}

/// An open fjall database, in a folder that is named by its number.
pub struct Volume {
    pub number: u64,
    pub database: Database,
    /// How many keyspaces it has been given since it was opened.
    created: AtomicU64,
    /// Declared after the database, which has to be closed first.
    folder: Folder,
}

/// Is removed when it is dropped, unless the manifest lists it.
struct Folder {
    path: PathBuf,
    is_listed: AtomicBool,
    /// The directory stays locked for as long as fjall has any of it open.
    _directory: Arc<Directory>,
}

/// A keyspace, which keeps its volume open.
pub struct Keyspace {
    pub inner: fjall::Keyspace,
    pub number: u64,
    pub volume: Arc<Volume>,
}

impl Drop for Folder {
    fn drop(&mut self) {
        if !*self.is_listed.get_mut() {
            // The next start removes what is left.
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

impl Volumes {
    pub fn new(directory: &Arc<Directory>, folder: &Path, cache_bytes: usize) -> Result<Self> {
        let found = files::numbered(folder).map_err(Fault::at_needed(folder))?;
        Ok(Self {
            folder: folder.to_owned(),
            cache_bytes: (cache_bytes / MAX_VOLUMES) as u64,
            next_number: found.last().map_or(1, |last| last + 1).into(),
            directory: directory.clone(),
        })
    }

    /// Makes an empty one, which is removed when it is dropped unless a manifest has listed it.
    pub fn create(&self) -> Result<Arc<Volume>> {
        let volume = self.load(self.next_number.fetch_add(1, Ordering::Relaxed), false)?;
        sync_folder(&self.folder).map_err(Fault::at(&self.folder))?;
        Ok(volume)
    }

    /// Opens one that the manifest lists.
    pub fn open(&self, number: u64) -> Result<Arc<Volume>> {
        let path = self.path(number);
        let mut has_journal = false;
        let mut prepare = |path: &Path, metadata: &fs::Metadata| {
            has_journal |= path.extension().is_some_and(|extension| extension == "jnl");
            // A killed process may have renamed a file into place, and not synced that. To open
            // the keyspace deletes what the file replaced.
            if metadata.is_dir() && !path.ends_with("tables") { sync_folder(path) } else { Ok(()) }
        };
        files::walk(&path, &mut prepare).map_err(Fault::at_needed(&path))?;
        if !has_journal {
            // The open that makes a new one does not recover the sequence number, and sees nothing.
            drop(self.load(number, true)?);
        }
        self.load(number, true)
    }

    pub fn path(&self, number: u64) -> PathBuf {
        self.folder.join(number.to_string())
    }

    fn load(&self, number: u64, is_listed: bool) -> Result<Arc<Volume>> {
        let path = self.path(number);
        let cache_bytes = self.cache_bytes;
        let open = || {
            Database::builder(&path)
                .cache_size(cache_bytes)
                .max_cached_files(Some(MAX_OPEN_TABLES / MAX_VOLUMES))
                .worker_threads(1)
                .open()
        };
        // fjall asserts some of what it reads.
        let opened = catch_unwind(open);
        let folder =
            Folder { path, is_listed: is_listed.into(), _directory: self.directory.clone() };
        let database =
            opened.map_err(|_| Fault::Damaged("the store's files make no sense".into()))??;
        Ok(Arc::new(Volume { number, database, created: 0.into(), folder }))
    }
}

fn keyspace_options() -> KeyspaceCreateOptions {
    // fjall's own merges cannot be asked for, nor told to wait for room, and the tables that they
    // replace stay on disk until a later one. So `compaction` acts long before this threshold.
    let merges = Leveled::default().with_l0_threshold(u8::MAX);
    KeyspaceCreateOptions::default()
        .compaction_strategy(Arc::new(merges))
        // A whole filter or index can be too large for the cache, and is then read each time.
        .filter_block_partitioning_policy(PartitioningPolicy::all(true))
        .index_block_partitioning_policy(PartitioningPolicy::all(true))
        // LZ4 has a cost for each block, and gains speed as it goes through noise.
        .data_block_size_policy(BlockSizePolicy::all(16 << 10))
        .data_block_compression_policy(CompressionPolicy::all(CompressionType::Lz4))
}

impl Volume {
    pub fn created(&self) -> u64 {
        self.created.load(Ordering::Relaxed)
    }

    pub fn is_listed(&self) -> bool {
        self.folder.is_listed.load(Ordering::Relaxed)
    }

    pub fn set_listed(&self, is_listed: bool) {
        self.folder.is_listed.store(is_listed, Ordering::Relaxed);
    }

    /// Only for a volume from [`Volumes::create`].
    pub fn create_keyspace(self: &Arc<Self>) -> Result<Keyspace> {
        let keyspace = self.keyspace(self.created.fetch_add(1, Ordering::Relaxed))?;
        // fjall syncs the keyspace's folder, but not that folder's name.
        let parent = keyspace.inner.path().join("..");
        sync_folder(&parent).map_err(Fault::at(&parent))?;
        Ok(keyspace)
    }

    pub fn keyspaces(self: &Arc<Self>) -> Result<Vec<Keyspace>> {
        let names = self.database.list_keyspace_names();
        names.iter().filter_map(|name| name.parse().ok()).map(|it| self.keyspace(it)).collect()
    }

    fn keyspace(self: &Arc<Self>, number: u64) -> Result<Keyspace> {
        let inner = self.database.keyspace(&number.to_string(), keyspace_options)?;
        Ok(Keyspace { inner, number, volume: self.clone() })
    }
}

impl Keyspace {
    /// Compares each table with the checksum that it was written with. A block's own checksum is
    /// tested only when it is read, and a filter's is read only by some look-ups. fjall 3.1 keeps
    /// the checksums of whole files, but has no documented call that tests them.
    pub fn verify(&self) -> Result<()> {
        for table in self.inner.tree.current_version().iter_tables() {
            // fjall ends a table at 64 MiB.
            let path = &**table.path;
            if xxh3_128(&fs::read(path).map_err(Fault::at_needed(path))?)
                != table.checksum().into_u128()
            {
                let cause = format!(
                    "table {} of keyspace {} in volume {} has changed since it was written",
                    table.id(),
                    self.number,
                    self.volume.number
                );
                return Err(Fault::Damaged(cause));
            }
        }
        Ok(())
    }

    /// Nothing may be reading it.
    pub fn delete(self) -> Result<()> {
        self.volume.database.delete_keyspace(self.inner.clone())?;
        // fjall's cache of open files may hold a table long after it is removed, and so its room.
        // A file with a second link is someone's copy, and frees nothing anyway.
        let mut empty = |path: &Path, metadata: &fs::Metadata| {
            if metadata.nlink() == 1 {
                File::options().write(true).open(path)?.set_len(0)?;
            }
            Ok(())
        };
        let tables = self.inner.path().join("tables");
        files::walk(&tables, &mut empty).map_err(Fault::at(&tables))
    }
}
