//! Opens the store for writing, under a new epoch.

use super::directory::{self, Directory};
use super::header;
use super::tree::{Edits, Found, KvPair, Tree};
use super::{Batch, Reader, Recovery, Result, Snapshot, Syncer, Tally, Writer, key, record};
use crate::job::{Epoch, JobId, QueueName, Subject, Timestamp};
use crate::policy::Policies;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use std::path::Path;
use std::sync::Arc;

/// A store that is ready for writes.
pub struct Opened {
    pub writer: Writer,
    pub reader: Reader,
    pub recovery: Recovery,
    pub directory: Arc<Directory>,
    /// This start's epoch, which is already on disk.
    pub epoch: Epoch,
    /// Higher than any id that was ever handed out.
    pub next_id: JobId,
    pub flow: Flow,
}

/// What the engine keeps in memory from the start, as it does not follow from the unfinished jobs.
#[derive(Default)]
pub struct Flow {
    pub tallies: Vec<(QueueName, Tally)>,
    pub policies: Policies,
    /// How many unique keys are claimed.
    pub claims: u64,
    /// Each subject's are in order of time.
    pub paces: Vec<((Subject, Timestamp), u32)>,
}

impl Snapshot {
    fn flow(&self, claims: u64) -> Result<Flow> {
        Ok(Flow {
            claims,
            tallies: self.read_all(key::TALLY, key::tally_queue)?,
            policies: self
                .read_all(key::POLICY, |_| Ok(()))?
                .into_iter()
                .map(|((), policy)| policy)
                .collect(),
            paces: self.read_all(key::PACE, key::paced)?,
        })
    }

    pub(super) fn read_all<K, V: DeserializeOwned>(
        &self,
        tag: u8,
        read_key: fn(&[u8]) -> Result<K>,
    ) -> Result<Vec<(K, V)>> {
        let read = |(key, value): KvPair| Ok((read_key(&key)?, record::decode(&value)?));
        self.keys.tagged(tag).map(|entry| read(entry?)).collect()
    }
}

/// `memory_bytes` is for the store's own caches and buffers.
pub fn open(path: &Path, now: Timestamp, memory_bytes: usize) -> Result<Opened> {
    let directory = Arc::new(Directory::open(path)?);
    directory.check_servable()?;
    open_store(&directory, now, memory_bytes).map_err(|fault| directory.record_fault(fault))
}

/// What an engine starts from, with the next id.
pub fn contents(reader: &Reader, directory: &Arc<Directory>) -> Result<(Flow, JobId, Recovery)> {
    let snapshot = reader.snapshot();
    let (header, ranges) = (snapshot.header()?, snapshot.read_all(key::LIVE, key::number)?);
    let flow = snapshot.flow(header.claims)?;
    let recovery = Recovery::new(snapshot, ranges, header.unfinished, directory.clone());
    Ok((flow, JobId(header.id_ceiling.max(1)), recovery))
}

pub(super) fn open_store(
    directory: &Arc<Directory>,
    now: Timestamp,
    memory_bytes: usize,
) -> Result<Opened> {
    let (synced, path) = (directory.synced_commit()?, directory.store());
    if synced == 0 && !directory::exists(&path)? {
        directory.create_store(Tree::create)?;
    }
    directory.prepare_store()?;
    let mut found = Found::open(&path, memory_bytes)?;
    let mut header = header::replay(&mut found.layers, &path, synced)?;
    let reader = Reader { tree: found.resume(&path, header.commit)? };
    let (flow, next_id, recovery) = contents(&reader, directory)?;

    header.epoch = Epoch::at(now).max(Epoch(header.epoch.0 + 1));
    let epoch = header.epoch;
    let mut writer = Writer {
        tree: reader.tree.clone(),
        header,
        live: recovery.ranges.clone().collect(),
        sums: FxHashMap::default(),
        swept_minute: None,
        edits: Edits::default(),
        syncer: Syncer::new(directory.clone(), reader.tree.clone()).into(),
    };
    writer.commit(&Batch::sync_only())?;

    Ok(Opened { writer, reader, recovery, directory: directory.clone(), epoch, next_id, flow })
}
