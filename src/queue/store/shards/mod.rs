//! The state as of the last checkpoint, in fjall.
//!
//! A *keyspace* is one LSM tree of fjall's, and a *volume* is one fjall database, which holds
//! several. An *ingestion* adds a sorted run of entries to a keyspace, atomically and durably.
//!
//! The keys are divided into ranges, called *shards*, each of which is a keyspace of a bounded
//! size. To delete a keyspace is fjall's one documented way to give space back at a chosen time,
//! and shards let that be done a piece at a time. The *manifest* is the file that lists them. A
//! keyspace that it has ceased to list is *retired*, until its last reader lets go.
//!
//! - The shards are in order, their ranges do not overlap, and each holds keys of one
//!   [family](super::key::family).
//! - A keyspace is on disk before the manifest lists it, and is deleted only once it no longer does.
//! - The manifest is replaced whole, so a start can delete whatever it does not list.
//!
//! Sizes are counted in *weight*: the bytes of an entry before compression.

mod checkpoint;
mod compaction;
mod shard;
mod version;
mod volume;

pub use compaction::Effort;
pub use shard::{Listing, weight_bytes};
pub use volume::Volumes;

use super::disk::Needs;
use super::tree::{Edits, Tables};
use super::{Fault, Result, files};
use crate::queue::format;
use fjall::KvPair;
use itertools::Itertools;
use shard::Shard;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use version::Version;
use volume::{Keyspace, Volume};

pub const MANIFEST: &str = "MANIFEST";
/// A volume is given this many keyspaces, or as many as there are shards if that is more.
const MIN_KEYSPACES_PER_VOLUME: usize = 32;
/// What the manifest and fjall's own list take for each shard, when they are written anew.
const LISTING_BYTES: u64 = 4 << 10;

/// The record at the start of the file. The edits of an unfinished checkpoint may follow it.
pub struct Manifest {
    pub shards: Vec<Listing>,
    /// The first entry of a single server's log that is not in the shards. A node has none.
    pub replay_from: Option<u64>,
}

/// The list of shards, for whoever changes it. Readers get a [`Version`].
pub struct Shards {
    list: Vec<Shard>,
    pub replay_from: Option<u64>,
    /// The edits of a node's unfinished checkpoint.
    pub redo: Edits,
    pub volumes: Arc<Volumes>,
    /// The volume that new keyspaces go in, once there is one.
    writable: Option<Arc<Volume>>,
    /// The volumes that the manifest on disk lists.
    listed: Vec<Arc<Volume>>,
    /// Keyspaces that are no longer listed, and that readers may still have.
    retired: Vec<Arc<Keyspace>>,
    /// The weight at which a shard takes no more new keys.
    pub shard_bytes: u64,
}

/// A whole state that is on disk beside the one in use. It is removed if it is dropped.
pub struct Staged(Vec<Shard>);

impl Staged {
    /// `entries` must be in order. It fails, and takes nothing, once under `floor_bytes` are free.
    pub fn write(
        volumes: &Volumes,
        entries: impl Iterator<Item = Result<KvPair>>,
        floor_bytes: u64,
    ) -> Result<Self> {
        const BYTES_PER_CHECK: u64 = 1 << 20;
        let disk = &volumes.directory.disk;
        // What may still be written before the next look at the disk.
        let mut checked_bytes = 0_u64;
        let checked = entries.map(|entry| {
            let (key, value) = entry?;
            let bytes = weight_bytes(&key, Some(&value));
            if bytes > checked_bytes {
                checked_bytes = bytes + BYTES_PER_CHECK;
                if !disk.make_room(checked_bytes + floor_bytes)? {
                    return Err(Fault::no_room("a copy of the store", checked_bytes + floor_bytes));
                }
            }
            checked_bytes -= bytes;
            Ok((key, value))
        });
        shard::build(&volumes.create()?, checked, disk.shard_bytes()).map(Self)
    }
}

impl Shards {
    /// Writes the manifest of an empty state.
    pub fn create(folder: &Path, replay_from: Option<u64>) -> Result<()> {
        let manifest = Manifest { shards: Vec::new(), replay_from };
        files::write_checked(folder, MANIFEST, &[&format::encode(&manifest)])
    }

    /// fjall deletes whatever it takes for unused, so this checks that nothing listed has gone.
    pub fn open(volumes: Volumes) -> Result<Self> {
        let path = volumes.folder.join(MANIFEST);
        files::sync_folder(&volumes.folder).map_err(Fault::at(&volumes.folder))?;
        let bytes = files::read_checked(&path)?.ok_or_else(|| Fault::missing(&path))?;
        let (Manifest { shards, replay_from }, redo) = format::decode_first(&bytes)?;

        let numbers = shards.iter().map(|listing| listing.volume).unique();
        let listed = numbers.map(|number| volumes.open(number)).collect::<Result<Vec<_>>>()?;
        let mut found = BTreeMap::new();
        for volume in &listed {
            for keyspace in volume.keyspaces()? {
                found.insert((volume.number, keyspace.number), Arc::new(keyspace));
            }
        }
        let mut list = Vec::new();
        for listing in shards {
            let keyspace = found
                .remove(&(listing.volume, listing.keyspace))
                .filter(|it| it.inner.approximate_len() as u64 >= listing.entries);
            let Some(keyspace) = keyspace else {
                let Listing { volume, keyspace, .. } = listing;
                let cause = format!("keyspace {keyspace} of volume {volume} has lost its tables");
                return Err(Fault::Damaged(cause));
            };
            list.push(Shard { listing, keyspace, live_bytes: None });
        }
        Ok(Self {
            list,
            replay_from,
            redo: redo.to_vec().into(),
            shard_bytes: volumes.directory.disk.shard_bytes(),
            volumes: volumes.into(),
            writable: None,
            listed,
            // An empty one is left alone. fjall has forgotten the sequence number of its creation,
            // which would outrank its deletion.
            retired: found.into_values().filter(|it| it.inner.approximate_len() > 0).collect(),
        })
    }

    /// Removes the volumes that a crash has left. No other may have been made yet.
    pub fn remove_unlisted_volumes(&self) -> Result<()> {
        let folder = &self.volumes.folder;
        for number in files::numbered(folder).map_err(Fault::at(folder))? {
            if self.listed.iter().all(|volume| volume.number != number) {
                files::remove_tree(&self.volumes.path(number)).map_err(Fault::at(folder))?;
            }
        }
        Ok(())
    }

    /// The shards as they are now, for readers.
    pub fn version(&self) -> Arc<dyn Tables> {
        Arc::new(Version::of(&self.list))
    }

    /// The room that the shards need in order to shrink. It leaves out the buffers' checkpoint.
    pub fn needs(&self) -> Needs {
        let largest_bytes = self.list.iter().map(Shard::disk_bytes).max().unwrap_or(0);
        Needs {
            checkpoint_bytes: 0,
            compaction_bytes: largest_bytes * 9 / 8 + self.list.len() as u64 * LISTING_BYTES,
            keys: self.list.iter().map(|shard| shard.listing.entries).sum(),
        }
    }

    /// About the room that a copy of them takes.
    pub fn disk_bytes(&self) -> u64 {
        self.list.iter().map(Shard::disk_bytes).sum()
    }

    /// Puts a staged state in place of this one, in one step.
    pub fn install(&mut self, Staged(list): Staged) -> Result<()> {
        let old = std::mem::replace(&mut self.list, list);
        self.redo = Edits::default();
        self.writable = None;
        self.write_manifest()?;
        self.retired.extend(old.into_iter().map(|shard| shard.keyspace));
        Ok(())
    }

    /// Deletes the retired keyspaces that no reader has. Readers only let go of them, as the last
    /// to do so may be the event loop.
    pub fn delete_retired(&mut self) -> Result<()> {
        for keyspace in std::mem::take(&mut self.retired) {
            match Arc::try_unwrap(keyspace) {
                Err(keyspace) => self.retired.push(keyspace),
                // It goes with its volume.
                Ok(keyspace) if !keyspace.volume.is_listed() => {}
                Ok(keyspace) => {
                    self.make_room(0)?;
                    keyspace.delete()?;
                }
            }
        }
        Ok(())
    }

    /// How many keyspaces the listed volumes hold that are no shard's.
    #[cfg(test)]
    pub fn unlisted_keyspaces(&self) -> Result<usize> {
        let mut count = 0;
        for volume in &self.listed {
            count += volume.keyspaces()?.len();
        }
        Ok(count - self.list.len())
    }

    fn make_room(&self, bytes: u64) -> Result<bool> {
        self.volumes.directory.disk.make_room(bytes + self.list.len() as u64 * LISTING_BYTES)
    }

    /// The volume for a new keyspace, which is a new one if the last has had its share.
    fn writable_volume(&mut self) -> Result<Arc<Volume>> {
        let most = self.list.len().max(MIN_KEYSPACES_PER_VOLUME) as u64;
        match self.writable.as_ref().filter(|volume| volume.created() < most) {
            Some(volume) => Ok(volume.clone()),
            None => Ok(self.writable.insert(self.volumes.create()?).clone()),
        }
    }

    /// When this returns, a start finds the shards as they are listed now.
    pub fn write_manifest(&mut self) -> Result<()> {
        let volumes = self.list.iter().map(|shard| &shard.keyspace.volume);
        let listed = volumes.chain(&self.writable).unique_by(|it| it.number).cloned().collect_vec();
        // A write that fails may have taken effect, so meanwhile the old and the new are all kept.
        for volume in &listed {
            volume.set_listed(true);
        }
        let shards = self.list.iter().map(|shard| shard.listing.clone()).collect();
        let manifest = format::encode(&Manifest { shards, replay_from: self.replay_from });
        files::write_checked(&self.volumes.folder, MANIFEST, &[&manifest, self.redo.bytes()])?;
        for volume in std::mem::replace(&mut self.listed, listed) {
            volume.set_listed(self.listed.iter().any(|kept| kept.number == volume.number));
        }
        Ok(())
    }
}
