//! Turns a batch into one atomic commit.

use super::purge::Purges;
use super::scope::{Keys, ScopedEdits};
use super::section_writer::{Ledger, SectionWriter};
use super::tree::{Background, Edits, Tree};
use super::{Batch, Header, Result, Snapshot, key};
use crate::queue::job::DatabaseId;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The only way to write to the store.
pub struct Writer {
    pub(super) tree: Arc<Tree>,
    ledgers: FxHashMap<DatabaseId, Ledger>,
    purges: Purges,
    /// The commit that is being put together.
    pub(super) edits: Edits,
    pub syncer: Arc<Syncer>,
    _background: Background,
}

/// For a thread that syncs the commits that did not ask for it.
pub struct Syncer(Arc<Tree>);

impl Syncer {
    /// Syncs all that is written so far. It also reports a fault of a checkpoint or a compaction.
    pub fn catch_up(&self) -> Result<()> {
        self.0.sync()
    }
}

impl Writer {
    pub(super) fn new(tree: Arc<Tree>, background: Background) -> Result<Self> {
        let (ledgers, purges, edits) = Default::default();
        let syncer = Syncer(tree.clone()).into();
        let mut writer = Self { tree, ledgers, purges, edits, syncer, _background: background };
        writer.reload()?;
        Ok(writer)
    }

    /// Reads from the tree all that it remembers of it.
    pub(super) fn reload(&mut self) -> Result<()> {
        let snapshot = Snapshot::new(self.tree.layers());
        self.purges = Purges::of(&snapshot)?;
        self.ledgers.clear();
        for database in snapshot.databases()? {
            self.ledgers.insert(database.keys.database, Ledger::of(&database)?);
        }
        Ok(())
    }

    /// The default database's, which every commit writes.
    pub(super) fn header(&mut self) -> &mut Header {
        &mut self.ledgers.entry(DatabaseId::DEFAULT).or_default().header
    }

    /// When this returns, the batch survives a kill, and also a power cut if it asked for a sync.
    /// On a node, Raft's log has seen to that. Gives the time that it took.
    pub fn commit(&mut self, batch: &Batch) -> Result<Duration> {
        let started = Instant::now();
        let header = self.header();
        header.id_ceiling = batch.id_ceiling.unwrap_or(header.id_ceiling);
        if batch.sections.iter().all(|(database, _)| *database != DatabaseId::DEFAULT) {
            let header = header.clone();
            self.edits.put(key::HEADER, &header);
        }
        for &(database, ref section) in &batch.sections {
            let writer = SectionWriter {
                ledger: self.ledgers.entry(database).or_default(),
                stored: Keys { layers: self.tree.layers(), database },
                edits: ScopedEdits { all: &mut self.edits, database },
            };
            writer.write(section)?;
        }
        for &database in &batch.dropped {
            self.ledgers.remove(&database);
            self.purges.begin(database, &mut self.edits);
        }
        self.purges.advance(&self.tree, &mut self.edits)?;

        self.tree.commit(&self.edits, batch.sync)?;
        self.edits.clear();
        let took = started.elapsed();
        self.tree.commit_times.lock().add(took);
        Ok(took)
    }

    /// Whether it has work of its own, for which even an empty batch should be committed.
    pub fn wants_commit(&self) -> bool {
        self.purges.keys_allowed(&self.tree) > 0
    }

    /// Whether the commit of this batch may be slow, however small it is.
    pub fn may_be_slow(&self, batch: &Batch) -> bool {
        let mut ledgers = batch.sections.iter().filter_map(|(id, _)| self.ledgers.get(id));
        self.tree.must_make_room()
            || !self.purges.is_empty()
            || ledgers.any(|ledger| ledger.history.may_be_slow())
    }

    /// Syncs everything. A node checkpoints, so that its next start has nothing to apply again.
    pub fn close(mut self) -> Result<()> {
        self.commit(&Batch::default())?;
        if self.is_node() {
            // If the disk has no room for it, Raft's log still has it all.
            self.tree.checkpoint()?;
            Ok(())
        } else {
            self.tree.close_log()
        }
    }
}
