//! The engine as one of several. The leader's decides, and notes each change that it applies. The
//! others apply the same changes, and so are ready to take over.

use super::{Change, Command, Engine, Settlement};
use crate::queue::job::{BlobField, ClientId, Epoch, Job, Receipt, Timestamp};
use crate::queue::store::{Records, Result};

#[derive(Default)]
pub enum ReplicaRole {
    #[default]
    Single,
    Follower,
    /// With the changes that the followers have not been given.
    Leader(Vec<Change>),
}

impl<R: Records> Engine<R> {
    /// Gives the jobs that these changes deliver to any of this node's clients, as they went out.
    pub fn follow(
        &mut self,
        now: Timestamp,
        changes: Vec<Change>,
        is_own: impl Fn(ClientId) -> bool,
    ) -> Result<Vec<Job>> {
        let mut delivered = Vec::new();
        for change in changes {
            match change {
                Change::Take(id, delivery)
                    if is_own(delivery.holder.client)
                        && self.index.receipt(id).is_none_or(|it| it.stamp != delivery.stamp) =>
                {
                    let mut job = self.apply_take(now, id, delivery)?;
                    self.records.load_blobs(&mut job, &BlobField::ALL)?;
                    delivered.push(job);
                }
                change => self.apply(now, change)?,
            }
        }
        self.dispatch(now).map(|()| delivered)
    }

    /// `stamps` must be later than any leader's before. Clients have to subscribe again.
    pub fn lead(&mut self, stamps: Epoch) {
        (self.role, self.stamps, self.deliveries) = (ReplicaRole::Leader(Vec::new()), stamps, 0);
        self.next_id = self.id_ceiling;
        for (id, delivery) in self.index.positions().deliveries() {
            if delivery.holder.boot == self.epoch {
                self.clients.adopt(id, delivery);
            }
        }
    }

    pub(super) fn note_change(&mut self, change: impl FnOnce() -> Change) {
        if let ReplicaRole::Leader(changes) = &mut self.role {
            changes.push(change());
        }
    }

    pub fn has_changes(&self) -> bool {
        matches!(&self.role, ReplicaRole::Leader(changes) if !changes.is_empty())
    }

    /// To be called right after a seal. They are what the batch holds.
    pub fn drain_changes(&mut self) -> Vec<Change> {
        match &mut self.role {
            ReplicaRole::Leader(changes) => std::mem::take(changes),
            _ => Vec::new(),
        }
    }

    /// Disconnects the clients of a node that has gone, which is no fault of their jobs.
    pub fn disconnect_all(
        &mut self,
        now: Timestamp,
        is_gone: impl Fn(ClientId) -> bool,
    ) -> Result<()> {
        let gone: Vec<_> = self.clients.ids().into_iter().filter(|&id| is_gone(id)).collect();
        // All leave the line first, or one would be given the jobs of another.
        for &client in &gone {
            self.clients.subscribe(client, Default::default());
            self.stop_waiting(client);
        }
        for client in gone {
            for id in self.clients.holdings(client) {
                if let Some(held) = self.index.positions().flight(id).filter(|d| !d.is_leased()) {
                    self.settle(now, Receipt { id, stamp: held.stamp }, &Settlement::Unsent)?;
                }
            }
            self.handle(now, client, Command::Disconnect)?;
        }
        Ok(())
    }
}
