//! The engine as one replica of several. The leader's engine decides, and notes each change that it
//! applies. The followers apply the same changes in the same order, and so are ready to take over.

use super::{Change, Command, Engine, Settlement};
use crate::queue::job::{BlobField, ClientId, Epoch, Job, Receipt, Timestamp};
use crate::queue::store::{Records, Result};

/// The engine's part in a cluster.
#[derive(Default)]
pub enum ReplicaRole {
    /// A server that is in no cluster.
    #[default]
    Single,
    /// It applies the leader's changes, and decides none.
    Follower,
    /// With the changes that the followers have not been given.
    Leader(Vec<Change>),
}

impl<R: Records> Engine<R> {
    /// Applies the leader's changes. Gives the jobs that they deliver to this node's own clients,
    /// as they went out.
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
        self.dispatch(now)?;
        Ok(delivered)
    }

    /// `stamps` must be later than any leader's before. Clients have to subscribe again.
    pub fn lead(&mut self, now: Timestamp, stamps: Epoch) -> Result<()> {
        self.role = ReplicaRole::Leader(Vec::new());
        self.stamps = stamps;
        self.deliveries = 0;
        // The last leader may have handed out any id below the ceiling.
        self.next_id = self.id_ceiling;
        for (id, delivery) in self.index.positions().deliveries() {
            if delivery.holder.boot == self.epoch {
                self.clients.adopt(id, delivery);
            }
        }
        self.watchers.start_remembering(now);
        self.review_flows();
        self.undo_future_times(now)
    }

    /// Keeps a change for the followers. Only a leader pays for building it.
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
        // All leave the wait lists first, or one would be given the jobs of another.
        for &client in &gone {
            self.clients.subscribe(client, Default::default());
            self.stop_waiting(client);
        }
        for client in gone {
            for id in self.clients.holdings(client) {
                if let Some(held) = self.index.positions().delivery(id).filter(|d| !d.is_leased()) {
                    self.settle(now, Receipt { id, stamp: held.stamp }, &Settlement::Unsent)?;
                }
            }
            self.handle(now, client, Command::Disconnect)?;
        }
        Ok(())
    }
}
