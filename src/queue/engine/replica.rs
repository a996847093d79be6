//! The engine as one replica of several. The leader's engine decides, and notes each change that it
//! applies. The followers apply the same changes in the same order, and so are ready to take over.

use super::{Change, Command, Engine, Settlement};
use crate::queue::job::{BlobField, ClientId, DatabaseId, Epoch, Job, Timestamp};
use crate::queue::store::{Records, Result, Store};

/// The engine's part in a cluster.
#[derive(Default)]
pub enum ReplicaRole {
    /// A server that is in no cluster.
    #[default]
    Single,
    /// It applies the leader's changes, and decides none.
    Follower,
    /// With the changes that the followers have not been given.
    Leader(Unsent),
}

/// Changes in the order that they were applied.
#[derive(Default)]
pub struct Unsent {
    changes: Vec<Change>,
    /// That of the last of them.
    database: DatabaseId,
}

impl<R: Store> Engine<R> {
    /// Applies the leader's changes. Gives the jobs that they deliver to this node's own clients,
    /// as they went out.
    pub fn follow(
        &mut self,
        now: Timestamp,
        changes: Vec<Change>,
        is_own: impl Fn(ClientId) -> bool,
    ) -> Result<Vec<Job>> {
        let mut delivered = Vec::new();
        self.enter(DatabaseId::DEFAULT);
        for change in changes {
            match change {
                Change::Enter(_) => {
                    self.dispatch(now)?;
                    self.apply(now, change)?;
                }
                Change::Take(id, delivery)
                    if is_own(delivery.holder.client)
                        && self
                            .db
                            .index
                            .receipt(id)
                            .is_none_or(|it| it.stamp != delivery.stamp) =>
                {
                    let mut job = self.apply_take(now, id, delivery)?;
                    self.db.records.load_blobs(&mut job, &BlobField::ALL)?;
                    delivered.push(job);
                }
                change => self.apply(now, change)?,
            }
        }
        self.dispatch(now)?;
        Ok(delivered)
    }

    /// `stamps` must be later than any leader's before. Clients have to subscribe again.
    pub fn lead(&mut self, now: Timestamp, stamps: Epoch) -> Result<()> {
        self.role = ReplicaRole::Leader(Unsent::default());
        self.stamps = stamps;
        self.deliveries = 0;
        // The last leader may have handed out any id below the ceiling.
        self.next_id = self.id_ceiling;
        self.start_remembering(now);
        self.in_each_database(|engine| {
            for (id, delivery) in engine.db.index.positions().deliveries() {
                if delivery.holder.boot == engine.epoch {
                    engine.db.clients.adopt(id, delivery);
                }
            }
            while engine.finish_orphaned_piece(now)? {}
            engine.review_flows();
            engine.undo_future_times(now)
        })
    }

    /// Keeps a change for the followers. Only a leader pays for building it.
    pub(super) fn note_change(&mut self, change: impl FnOnce() -> Change) {
        if let ReplicaRole::Leader(Unsent { changes, database }) = &mut self.role {
            if std::mem::replace(database, self.db.id) != self.db.id {
                changes.push(Change::Enter(self.db.id));
            }
            changes.push(change());
        }
    }

    pub fn has_changes(&self) -> bool {
        matches!(&self.role, ReplicaRole::Leader(unsent) if !unsent.changes.is_empty())
    }

    /// To be called right after a seal. They are what the batch holds.
    pub fn drain_changes(&mut self) -> Vec<Change> {
        match &mut self.role {
            ReplicaRole::Leader(unsent) => std::mem::take(unsent).changes,
            _ => Vec::new(),
        }
    }

    /// Disconnects the clients of a node that has gone, which is no fault of their jobs.
    pub fn disconnect_all(
        &mut self,
        now: Timestamp,
        is_gone: impl Fn(ClientId) -> bool,
    ) -> Result<()> {
        self.in_each_database(|engine| engine.disconnect_in_database(now, &is_gone))
    }

    fn disconnect_in_database(
        &mut self,
        now: Timestamp,
        is_gone: impl Fn(ClientId) -> bool,
    ) -> Result<()> {
        let gone: Vec<_> = self.db.clients.ids().into_iter().filter(|&id| is_gone(id)).collect();
        // All leave the wait lists first, or one would be given the jobs of another.
        for &client in &gone {
            self.db.clients.subscribe(client, Default::default());
            self.stop_waiting(client);
        }
        for client in gone {
            for receipt in self.held_by(client, usize::MAX) {
                self.settle(now, receipt, &Settlement::Unsent)?;
            }
            self.handle(now, self.db.id, client, Command::Disconnect)?;
        }
        Ok(())
    }
}
