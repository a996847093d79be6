//! Closes what the engine has changed, in all databases, as one batch for the store.

use super::{Change, Engine, IndexStates, ReplicaRole, ViewRequest, ViewUse};
use crate::queue::job::Timestamp;
use crate::queue::store::{Batch, Store};
use std::sync::Arc;

impl<R: Store> Engine<R> {
    /// All that has changed since the last seal. Batches must be committed in the order of their seals.
    /// Unless `is_whole`, sums of history may be left for a later batch.
    pub fn seal(&mut self, is_whole: bool) -> Arc<Batch> {
        let id_ceiling = self.unsealed_ceiling.take();
        let dropped = std::mem::take(&mut self.unsealed_drops);
        // An id that a client has seen must not return after a power cut, nor a dropped database.
        let sync = id_ceiling.is_some() || !dropped.is_empty();
        let mut batch = Batch { sections: Vec::new(), dropped, id_ceiling, sync };
        let current = self.db.id;
        // Nothing may be left in these, as they may not be entered again for a long time.
        for database in std::mem::take(&mut self.parked.unsealed) {
            if database != current && self.enter(database) {
                self.seal_database(true, &mut batch);
            }
        }
        self.enter(current);
        self.seal_database(is_whole, &mut batch);
        self.parked.unsealed.clear();
        self.committing.push_back(batch.sections.iter().map(|&(database, _)| database).collect());
        // A cluster's log is on disk before the batch is committed.
        batch.sync &= matches!(self.role, ReplicaRole::Single);
        self.unsealed_deletes = 0;
        self.unsealed_take_bytes = 0;
        self.unsealed_background = 0;
        self.unsealed_pieces = 0;
        batch.into()
    }

    fn seal_database(&mut self, is_whole: bool, batch: &mut Batch) {
        for (queue, tally) in self.db.index.drain_changed_tallies() {
            self.db.records.write_tally(queue, tally);
        }
        if let Some((period, sums)) = self.db.latest_sums.take() {
            self.note_change(|| Change::Count(period.clone(), sums));
            self.db.records.add_history(period, sums);
        }
        let section = self.db.records.seal(is_whole);
        if !section.is_idle() {
            batch.add(self.db.id, section);
        }
    }

    /// The oldest sealed batch is in the store, and what waited for it is sent at `now`.
    pub fn committed(&mut self, now: Timestamp) {
        for database in self.committing.pop_front().unwrap_or_default() {
            if self.enter(database)
                && let Some(section) = self.db.records.committed()
            {
                for (subject, at, takes) in section.recent_takes() {
                    self.db.index.note_sent(subject, at, takes, now);
                }
            }
        }
    }

    /// The halves of these databases' views that are not on disk. To be called right after a seal.
    pub fn index_states<'a>(
        &mut self,
        requests: impl Iterator<Item = &'a ViewRequest> + Clone,
    ) -> IndexStates {
        let mut states = IndexStates::default();
        let has_backup = requests.clone().any(|request| request.used_for == ViewUse::Backup);
        for request in requests {
            if !self.enter(request.database) {
                continue;
            }
            let is_early = match request.used_for {
                ViewUse::Policies => false,
                ViewUse::Jobs => self.db.stagings.is_applying(),
                ViewUse::Turn if !has_backup => self.db.stagings.is_applying(),
                ViewUse::Turn | ViewUse::Backup => {
                    self.find_database(|it| it.stagings.is_applying()).is_some()
                }
            };
            if is_early {
                states.early.insert((request.database, request.used_for));
                continue;
            }
            let index = &mut self.db.index;
            let (_, fronts) = states.by_database.entry(request.database).or_insert_with(|| {
                index.update_unfinished();
                (index.state().clone().into(), Vec::new())
            });
            for query in &request.fronts {
                if fronts.iter().all(|(known, _)| known != query)
                    && let Some(front) = index.front(query)
                {
                    fronts.push((query.clone(), front.into()));
                }
            }
        }
        states
    }
}
