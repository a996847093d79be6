//! Opens the store for writing, under a new epoch.
//!
//! A start locks the directory, opens the shards that the manifest lists, and replays the log over
//! them. If all that is whole, it clears away what a crash has left, and commits the new epoch.
//! The unfinished jobs are read afterwards, through a [`Recovery`]. Damage leaves a marker, which
//! stops every later start.

use super::directory::Directory;
use super::files::exists;
use super::flow_keys::FlowKey;
use super::format::Takes;
use super::log::{Log, Scanned};
use super::shards::{Shards, Staged, Volumes};
use super::tree::ReadOnlyTree;
use super::{
    Batch, Fault, FlowRecord, PieceKey, Reader, Recovery, Result, Snapshot, Store, Tally, Writer,
    key,
};
use crate::queue::format::{self, Record};
use crate::queue::job::{DatabaseId, Epoch, JobId, QueueName, Subject, Timestamp};
use crate::queue::policy::{Database, Kind, Policies, Policy};
use fjall::KvPair;
use std::path::Path;
use std::sync::Arc;

/// How much memory and disk the store may use.
#[derive(Clone, Copy)]
pub struct Options {
    /// For the store's own caches and buffers.
    pub memory_bytes: usize,
    /// The free space below which new jobs are refused. `None` goes by the size of the disk.
    pub reserve_bytes: Option<u64>,
}

impl Options {
    /// For the tools, which have no flags for these, and admit no jobs.
    pub const TOOL: Self = Self { memory_bytes: 256 << 20, reserve_bytes: Some(0) };
}

/// A store that is ready for writes.
pub struct Opened {
    pub writer: Writer,
    pub reader: Reader,
    pub recovery: Recovery,
    pub directory: Arc<Directory>,
    /// This start's epoch. A single server's is already on disk.
    pub epoch: Epoch,
    /// Higher than any id that was ever handed out.
    pub next_id: JobId,
    pub residents: Residents,
}

/// The [`Resident`] of each database.
#[derive(Default)]
pub struct Residents {
    pub default: Resident,
    pub others: Vec<(DatabaseId, Resident)>,
}

/// What the engine keeps in memory of a database from the start, as it does not follow from the
/// unfinished jobs.
#[derive(Default)]
pub struct Resident {
    pub tallies: Vec<(QueueName, Tally)>,
    pub policies: Policies,
    /// How many unique keys are claimed.
    pub claims: u64,
    /// Each subject's are in order of time.
    pub recent_takes: Vec<((Subject, Timestamp), u32)>,
    /// The work on flows that has yet to be done, and when each is due.
    pub chores: Vec<(FlowKey, Timestamp)>,
    /// The dead jobs that halt their strands, with those.
    pub halts: Vec<(JobId, Arc<str>)>,
    /// What large commits have left.
    pub pieces: Vec<PieceKey>,
}

impl Residents {
    /// Whether a large commit has happened, and has only been applied in part.
    pub fn has_unapplied_commit(&self) -> bool {
        let mut all = self.others.iter().map(|(_, other)| other).chain([&self.default]);
        all.any(|resident| resident.pieces.iter().any(|key| key.is_mark()))
    }
}

impl Snapshot {
    /// Every database, the default one first.
    pub(super) fn databases(&self) -> Result<Vec<Self>> {
        let others = self.other_databases().map(|database| Ok(self.within(database?.id)));
        std::iter::once(Ok(self.clone())).chain(others).collect()
    }

    pub(super) fn other_databases(&self) -> impl Iterator<Item = Result<Database>> {
        let kind = Kind::Database as u8;
        self.keys.range([key::POLICY, kind]..=[key::POLICY, kind + 1]).map(|entry| {
            let (key, policy) = entry?;
            match format::decode(&policy)? {
                Policy::Database(database) => Ok(database),
                _ => Err(key::malformed(&key)),
            }
        })
    }

    fn resident(&self) -> Result<Resident> {
        let recent_takes = self.read_all(key::RECENT_TAKES, key::subject_and_time)?;
        let chores = self.read_all(key::CHORE, |key| Ok(FlowKey::from(key)))?.into_iter();
        Ok(Resident {
            chores: chores
                .filter_map(|(key, record)| match record {
                    FlowRecord::Chore(due) => Some((key, due)),
                    _ => None,
                })
                .collect(),
            halts: self.halts().collect::<Result<_>>()?,
            pieces: self.piece_keys().collect::<Result<_>>()?,
            claims: self.header()?.claims,
            tallies: self.read_all(key::TALLY, key::tally_queue)?,
            policies: self
                .read_all(key::POLICY, |_| Ok(()))?
                .into_iter()
                .map(|((), policy)| policy)
                .collect(),
            recent_takes: recent_takes
                .into_iter()
                .map(|(bucket, Takes(takes))| (bucket, takes))
                .collect(),
        })
    }

    pub(super) fn read_all<K, V: Record>(
        &self,
        tag: u8,
        read_key: fn(&[u8]) -> Result<K>,
    ) -> Result<Vec<(K, V)>> {
        let read = |(key, value): KvPair| Ok((read_key(&key)?, format::decode(&value)?));
        self.keys.tagged(tag).map(|entry| read(entry?)).collect()
    }
}

/// Opens the store at `path`, or creates it. It must be of today's format.
pub fn open(path: &Path, now: Timestamp, options: Options) -> Result<Opened> {
    let directory = Arc::new(Directory::open(path, options.reserve_bytes)?);
    directory.check_servable()?;
    open_store(&directory, now, options.memory_bytes).map_err(|fault| directory.record_fault(fault))
}

/// Gives a directory that has no state one of these entries, which are in order, and an empty log.
pub fn create_from(
    directory: &Arc<Directory>,
    entries: impl Iterator<Item = Result<KvPair>>,
    is_node: bool,
) -> Result<Log> {
    let log = create(directory, is_node)?;
    let mut shards = Shards::open(Volumes::new(directory, &directory.state(), 0)?)?;
    shards.install(Staged::write(&shards.volumes, entries, 0)?)?;
    Ok(log)
}

/// The state comes last, so a directory that has it has a log too.
fn create(directory: &Arc<Directory>, is_node: bool) -> Result<Log> {
    if exists(&directory.log())? && Scanned::of(directory, |_, _| Ok(()))?.span().is_some() {
        return Err(Fault::missing(&directory.state()));
    }
    let log = Log::create(directory)?;
    let replay_from = if is_node { None } else { Some(0) };
    directory.create_folder(&directory.state(), |new| Shards::create(new, replay_from))?;
    Ok(log)
}

/// What an engine starts from, with the next id.
pub fn contents(
    snapshot: &Snapshot,
    directory: &Arc<Directory>,
) -> Result<(Residents, JobId, Recovery)> {
    let databases = snapshot.databases()?;
    let others = databases[1..].iter().map(|other| Ok((other.keys.database, other.resident()?)));
    let residents =
        Residents { default: snapshot.resident()?, others: others.collect::<Result<_>>()? };
    let next_id = JobId(snapshot.header()?.id_ceiling.max(1));
    Ok((residents, next_id, Recovery::new(databases, directory.clone())?))
}

/// The same as [`open`], but heeds no marker, so that a restore can use it.
pub(super) fn open_store(
    directory: &Arc<Directory>,
    now: Timestamp,
    memory_bytes: usize,
) -> Result<Opened> {
    if !exists(&directory.state())? {
        create(directory, false)?;
    }
    let replayed = directory.keeping_evidence(|| {
        let mut replayed = ReadOnlyTree::open(directory, &directory.state(), memory_bytes)?;
        replayed.replay()?;
        Ok(replayed)
    })?;
    let (tree, background) = replayed.resume()?;
    let mut writer = Writer::new(tree.clone(), background)?;
    let reader = Reader { tree, database: DatabaseId::DEFAULT };
    let (residents, next_id, recovery) = contents(&reader.snapshot(), directory)?;

    let header = writer.header();
    header.epoch = Epoch::at(now).max(Epoch(header.epoch.0 + 1));
    let epoch = header.epoch;
    writer.commit(&Batch::sync_only())?;

    Ok(Opened { writer, reader, recovery, directory: directory.clone(), epoch, next_id, residents })
}
