//! Finds out when a node runs from an older copy of its directory, such as a volume's snapshot.
//!
//! Such a node has *rolled back*: it has forgotten entries that it acknowledged, and its vote could
//! elect a leader that lacks confirmed writes. It cannot tell by itself, so the others remember
//! for it. The leader notes the last committed entry that each node holds, and tells all nodes.
//! No node ever drops a committed entry, so a log that ends before that one has rolled back.
//!
//! A node asks the others as it starts, and each Raft call repeats what its caller knows. One that
//! has rolled back neither votes nor stands, until it again holds all that is committed.
//!
//! | Step | After a crash |
//! |---|---|
//! | Each node saves what all have acknowledged, every few seconds and as it stops. | It knows less. That can hide a rollback, but never feigns one. |
//! | A node finds that its log is short, and notes on disk the entry that it *owes*, before it acts on the call. | It has no vote if the note was written. If not, its log is as short as before, and is found out in the same way. |
//! | It catches up, and clears the debt in the note. | If the debt is still there, the leader's next call clears it. |

use super::peers::{Call, PeerConnection};
use super::raft::{LogId, Vote};
use super::{Node, NodeId, Report};
use crate::queue::job::Timestamp;
use crate::queue::runtime;
use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;
use tokio::sync::watch;

const ACKNOWLEDGED: &str = "ACKNOWLEDGED";
const ROLLBACK: &str = "ROLLBACK";
/// A start waits this long for a node that does not answer.
const TIMEOUT: Duration = Duration::from_millis(500);

/// The last committed entry that each node is known to have had on disk.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Acknowledged(pub BTreeMap<NodeId, LogId>);

impl Acknowledged {
    pub fn of(&self, node: NodeId) -> Option<LogId> {
        self.0.get(&node).copied()
    }

    pub fn raise(&mut self, node: NodeId, entry: LogId) {
        let known = self.0.entry(node).or_insert(entry);
        *known = entry.max(*known);
    }
}

/// The last time that a node was found to have rolled back.
#[derive(Clone, Copy, Debug)]
pub struct Rollback {
    pub found_at: Timestamp,
    /// The entry that it has to regain. `None` once it has caught up.
    pub owed: Option<LogId>,
}

/// Whether this node has rolled back, and so whether it may vote.
pub struct RollbackGuard {
    rollback: Mutex<Option<Rollback>>,
    /// Whether it has asked the others. It acts on no Raft call before that.
    is_vetted: watch::Sender<bool>,
    /// Why it must stop, once it has found that the others have rolled back without it.
    pub divergence: OnceLock<String>,
}

impl RollbackGuard {
    /// Also gives what this node last saved of all nodes' acknowledgements.
    pub fn load(log: &crate::queue::store::Log) -> Result<(Self, Acknowledged)> {
        let rollback_guard = Self {
            rollback: log.note(ROLLBACK)?.into(),
            is_vetted: watch::Sender::new(false),
            divergence: OnceLock::new(),
        };
        Ok((rollback_guard, log.note(ACKNOWLEDGED)?.unwrap_or_default()))
    }

    pub fn rollback(&self) -> Option<Rollback> {
        *self.rollback.lock()
    }

    pub fn owed(&self) -> Option<LogId> {
        self.rollback()?.owed
    }

    pub fn may_vote(&self) -> bool {
        *self.is_vetted.borrow() && self.owed().is_none()
    }

    /// Returns once the node has asked the others.
    pub async fn vetted(&self) {
        let _ = self.is_vetted.subscribe().wait_for(|&is_vetted| is_vetted).await;
    }
}

impl Node {
    /// Asks the other members what this node has acknowledged.
    pub(super) async fn vet(&self) -> Result<()> {
        // The metrics may not have them yet.
        let members =
            self.raft.with_raft_state(|it| it.membership_state.effective().clone()).await?;
        let others = members.nodes().filter(|&(&id, _)| id != self.id);
        let mut connections: Vec<_> = others
            .map(|(_, it)| PeerConnection::new(&self.network.security, &it.address, None))
            .collect();
        let calls = connections
            .iter_mut()
            .map(|connection| connection.call::<Report>(&Call::Hello, TIMEOUT));
        for report in futures::future::join_all(calls).await.into_iter().flatten() {
            if report.nodes.iter().any(|it| (it.id, it.disk) == (self.id, self.disk)) {
                self.compare_log_with(report.acknowledged.of(self.id))?;
            }
        }
        self.rollback_guard.is_vetted.send_replace(true);
        Ok(())
    }

    /// Notes a rollback if the log lacks `acknowledged`, which another node knows it to have had.
    pub(super) fn compare_log_with(&self, acknowledged: Option<LogId>) -> Result<()> {
        let held = self.log.highest().max(self.machine.applied.borrow().last);
        let mut rollback = self.rollback_guard.rollback.lock();
        let owed = rollback.and_then(|known| known.owed);
        let Some(missing) = acknowledged.filter(|&entry| Some(entry) > held.max(owed)) else {
            return Ok(());
        };
        self.raft.runtime_config().elect(false);
        let found = rollback.insert(Rollback { found_at: runtime::now(), owed: Some(missing) });
        self.log.set_note(ROLLBACK, found)?;
        // Only now does it hold through a crash, or through a restart by whoever reads this.
        if owed.is_none() {
            tracing::error!(
                "this node runs from an older copy of its directory: it has acknowledged entry {}, \
                 but its log ends at {}; it has no vote until it has caught up; if that \
                 leaves no majority, run `jobwire cluster detach` on the node with the newest log",
                missing.index,
                held.map_or(0, |last| last.index)
            );
        }
        Ok(())
    }

    /// A leader has every committed entry. One that has a later entry in the place of one was
    /// elected by nodes that had rolled back, and to follow it would mix two histories.
    pub(super) fn check_lineage(
        &self,
        leader: Vote,
        mut offered: impl Iterator<Item = LogId>,
    ) -> Result<()> {
        let Some(applied) = self.machine.applied.borrow().last else { return Ok(()) };
        let rival = offered.find(|&entry| entry > applied && entry.index <= applied.index);
        // A deposed leader may have such an entry, but Raft turns it away.
        if let Some(rival) = rival.filter(|_| leader.leader_id >= self.metrics().vote.leader_id) {
            bail!(self.rollback_guard.divergence.get_or_init(|| format!(
                "the other nodes run from older copies, and have gone on without entries {} to {}, \
                 which this node has; `jobwire cluster detach` makes a single server of it",
                rival.index, applied.index
            )).clone());
        }
        Ok(())
    }

    /// Gives back the vote once the node has caught up. Its log now matches that of `leader` up to
    /// `matched`, and `leader` has committed `committed`.
    pub(super) fn note_matched(
        &self,
        leader: Vote,
        matched: Option<LogId>,
        committed: Option<LogId>,
    ) -> Result<()> {
        let mut rollback = self.rollback_guard.rollback.lock();
        if let Some(known) = rollback.as_mut()
            && known.owed.is_some()
            && matched >= known.owed.max(committed)
            // A new leader does not know all that is committed, but that lies before its own entries.
            && matched.is_some_and(|entry| entry.leader_id == leader.leader_id)
        {
            known.owed = None;
            self.log.set_note(ROLLBACK, known)?;
            tracing::info!("this node has caught up, and votes again");
        }
        Ok(())
    }

    pub(super) fn check_own_vote(&self) -> Result<()> {
        ensure!(
            self.rollback_guard.may_vote(),
            "it runs from an older copy of its directory, and has no vote"
        );
        Ok(())
    }

    /// Refuses a candidate if either of the two has rolled back.
    pub(super) fn check_ballot(&self, candidate: NodeId, its_last: Option<LogId>) -> Result<()> {
        self.check_own_vote()?;
        ensure!(
            its_last >= self.network.acknowledged.lock().of(candidate),
            "node {candidate} runs from an older copy of its directory, and may not stand"
        );
        Ok(())
    }

    /// Notes the last committed entry that each node holds. Only the leader learns anything new.
    pub(super) fn note_acknowledgements(&self) {
        let metrics = self.metrics();
        let mut acknowledged = self.network.acknowledged.lock();
        for (&id, &matched) in metrics.replication.iter().flatten() {
            if let Some(entry) = matched.min(metrics.local_committed) {
                acknowledged.raise(id, entry);
            }
        }
    }

    /// So that they outlast a restart of every node. `saved` is what is on disk.
    pub(super) fn save_acknowledgements(&self, saved: &mut Acknowledged) -> Result<()> {
        let known = self.network.acknowledged.lock().clone();
        // They can wait for room.
        if known != *saved && self.directory.disk.make_room(0)? {
            self.log.set_note(ACKNOWLEDGED, &known)?;
            *saved = known;
        }
        Ok(())
    }
}
