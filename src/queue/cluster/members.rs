//! Founding a cluster, and changing who is in it.
//!
//! A member is an id together with a *disk*: the random number that names its data directory. A node
//! that comes back with another directory has forgotten its votes, so it is never taken for the
//! member, and no id is used twice. A node is added as a *learner*, which gets the log but has no
//! vote, and is promoted once it has caught up.

use super::Node;
use super::peers::{Call, PeerConnection};
use super::raft::Member;
use super::rollback::Acknowledged;
use super::round::{NodeId, Proposal};
use crate::queue::runtime::NodeStatus;
use anyhow::{Context, Result, bail, ensure};
use openraft::ChangeMembers;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const TIMEOUT: Duration = Duration::from_secs(5);
const MEMBER_CHANGE_TIMEOUT: Duration = Duration::from_secs(30);
/// A learner that is more entries behind than this has not caught up.
const MAX_PROMOTED_LAG: u64 = 100;

/// What an operator can ask of the leader. Each text is a node's peer address.
#[derive(Clone)]
pub enum MemberChange {
    Add(NodeId, String),
    Promote(NodeId),
    Remove(NodeId),
    SetAddress(NodeId, String),
}

/// What a node says of itself.
pub struct Report {
    pub id: NodeId,
    pub disk: u64,
    /// The newest version of the formats that it can read.
    pub version: u32,
    /// It has no data, and has never been in a cluster.
    pub is_blank: bool,
    pub leader: Option<NodeId>,
    /// The term and number of the last entry of its log.
    pub log_end: (u64, u64),
    pub nodes: Vec<NodeStatus>,
    pub acknowledged: Acknowledged,
}

impl Report {
    fn member(&self, id: NodeId) -> Result<&NodeStatus> {
        self.nodes.iter().find(|it| it.id == id).with_context(|| format!("there is no node {id}"))
    }

    fn check_majority_without(&self, id: NodeId) -> Result<()> {
        let left = self.nodes.iter().filter(|it| it.id != id && it.role != "learner");
        let answering = left.clone().filter(|it| matches!(it.progress, Some((_, true))));
        ensure!(
            answering.count() * 2 > left.count(),
            "without node {id}, no majority would answer"
        );
        Ok(())
    }
}

impl Node {
    pub fn report(&self) -> Report {
        let metrics = self.metrics();
        let voters: BTreeSet<_> = metrics.membership_config.voter_ids().collect();
        // Raft goes on naming a leader that has gone, until another is elected.
        let is_led = self.leads_majority() || self.liveness.has_majority();
        let status = |(&id, member): (&NodeId, &Member)| {
            let role = match (metrics.current_leader == Some(id) && is_led, voters.contains(&id)) {
                (true, _) => "leader",
                (_, true) => "follower",
                _ => "learner",
            };
            let matched = metrics.replication.as_ref().and_then(|all| all.get(&id));
            let count = |index: Option<u64>| index.map_or(0, |index| index + 1);
            let progress = matched.map(|matched| {
                let lag =
                    count(metrics.last_log_index).saturating_sub(count(matched.map(|it| it.index)));
                (lag, self.is_following(id))
            });
            let health = self.health(id);
            NodeStatus {
                id,
                address: member.address.clone(),
                disk: member.disk,
                role: role.into(),
                progress,
                version: health.map(|it| it.version),
                is_voting: health.map(|it| it.may_vote() && voters.contains(&id)),
                rolled_back_at: health.and_then(|it| Some(it.rollback?.found_at)),
            }
        };
        let nodes: Vec<_> = metrics.membership_config.nodes().map(status).collect();
        let is_blank = self.began_blank && nodes.is_empty();
        Report {
            id: self.id,
            disk: self.disk,
            version: self.version,
            is_blank,
            leader: metrics.current_leader,
            log_end: self.log.end(),
            nodes,
            acknowledged: self.network.acknowledged.lock().clone(),
        }
    }

    /// Asks for the report of the node at `address`, which must be node `id`.
    async fn greet(&self, id: NodeId, address: &str) -> Result<Report> {
        let report: Report = PeerConnection::new(&self.network.security, address, None)
            .call(&Call::Hello, TIMEOUT)
            .await?;
        ensure!(report.id == id, "{address} is node {}, and not node {id}", report.id);
        Ok(report)
    }

    /// The end of a message about a cluster in which this node had another disk, or none.
    fn unknown_directory(&self) -> String {
        format!(
            "does not know this directory as node {}; empty it, give a new --node-id and no --peers, \
             and run `jobwire cluster add`",
            self.id
        )
    }

    /// Returns once this node is in a cluster. The lowest of `peers` founds it, once all have answered.
    pub(super) async fn found(&self, peers: &BTreeMap<NodeId, String>) -> Result<()> {
        if !self.raft.is_initialized().await? {
            ensure!(
                self.began_blank || !peers.is_empty(),
                "a node that is added must be empty; to found a cluster with this data, list this node in --peers"
            );
            match peers.len() {
                0 => tracing::info!("waiting for `jobwire cluster add`"),
                // It may have lost its disk, and would found a second cluster. The first would be calling.
                1 if self.began_blank => sleep(Duration::from_secs(2)).await,
                _ => {}
            }
        }
        let mut last_complaint = String::new();
        while !self.raft.is_initialized().await? {
            let mut members = BTreeMap::new();
            let mut complaint = None;
            for (&id, address) in peers {
                match self.greet(id, address).await {
                    Ok(report) if report.nodes.is_empty() => {
                        ensure!(
                            report.is_blank || peers.len() == 1,
                            "node {id} has data, so give it only itself in --peers, and add the others"
                        );
                        members.insert(id, Member { address: address.clone(), disk: report.disk });
                    }
                    Ok(report) => ensure!(
                        report.nodes.iter().any(|it| (it.id, it.disk) == (self.id, self.disk)),
                        "node {id} is in a cluster that {}",
                        self.unknown_directory()
                    ),
                    Err(cause) => complaint = Some(format!("waiting for node {id}: {cause:#}")),
                }
            }
            if let Some(complaint) = complaint.filter(|it| *it != last_complaint) {
                tracing::info!("{complaint}");
                last_complaint = complaint;
            }
            if members.len() == peers.len() && peers.keys().next() == Some(&self.id) {
                ensure!(
                    !self.is_mistaken.load(Ordering::Relaxed),
                    "a cluster calls this address, and {}",
                    self.unknown_directory()
                );
                self.raft.initialize(members).await?;
            }
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// Checks that the change is safe, and makes it. Only a leader that a majority follows can.
    pub async fn change_members(&self, change: MemberChange) -> Result<()> {
        let _one_at_a_time =
            self.changing_members.try_lock().ok().context("another change is under way")?;
        let report = self.report();
        ensure!(self.leads_majority(), "node {} does not lead a majority; try again", self.id);
        let change = match change {
            MemberChange::Add(id, address) => {
                let disk = self.check_newcomer(id, &address, &report).await?;
                self.purge_first_entry().await?;
                ChangeMembers::AddNodes([(id, Member { address, disk })].into())
            }
            MemberChange::Promote(id) => {
                self.check_caught_up(id, &report)?;
                ChangeMembers::AddVoterIds([id].into())
            }
            MemberChange::Remove(id) if report.member(id)?.role == "learner" => {
                ChangeMembers::RemoveNodes([id].into())
            }
            MemberChange::Remove(id) => {
                report.check_majority_without(id)?;
                ChangeMembers::RemoveVoters([id].into())
            }
            MemberChange::SetAddress(id, address) => {
                let disk = report.member(id)?.disk;
                ensure!(
                    self.greet(id, &address).await?.disk == disk,
                    "{address} has another disk than node {id}"
                );
                ChangeMembers::SetNodes([(id, Member { address, disk })].into())
            }
        };
        self.propose_members(change).await
    }

    /// Gives the disk of a node that may be added. `report` is this node's own.
    async fn check_newcomer(&self, id: NodeId, address: &str, report: &Report) -> Result<u64> {
        let is_used = self.machine.applied.borrow().known.contains(&id);
        ensure!(!is_used, "the id {id} has been used; give the node a new one");
        let Report { disk, version, is_blank, nodes, .. } = self.greet(id, address).await?;
        let active = self.machine.applied.borrow().version();
        ensure!(
            version >= active,
            "the cluster writes version {active} of the formats, which node {id} cannot read; upgrade it"
        );
        // A leader that was deposed as it added the node may have given it a copy.
        let is_ours = nodes.iter().any(|it| report.nodes.iter().any(|own| own.disk == it.disk));
        ensure!(is_blank || is_ours, "node {id} has data; start it on an empty directory");
        Ok(disk)
    }

    /// Makes sure that a new node gets a copy of the store, and not just the log. The founder may
    /// have had data before the log began.
    async fn purge_first_entry(&self) -> Result<()> {
        if self.metrics().purged.is_none() {
            self.purge_to(0).await?;
            self.raft.wait(Some(TIMEOUT)).metrics(|it| it.purged.is_some(), "a purge").await?;
        }
        Ok(())
    }

    fn check_caught_up(&self, id: NodeId, report: &Report) -> Result<()> {
        let has_copy =
            self.metrics().replication.is_some_and(|all| matches!(all.get(&id), Some(Some(_))));
        match report.member(id)?.progress {
            Some((..=MAX_PROMOTED_LAG, true)) if has_copy => Ok(()),
            _ => bail!("node {id} has not caught up; see `jobwire cluster status`"),
        }
    }

    /// A change of voters takes two steps, and the leader that took the first may have died.
    pub(super) async fn finish_member_change(&self) {
        if self.leads_majority()
            && self.metrics().membership_config.get_joint_config().len() > 1
            && let Ok(_one_at_a_time) = self.changing_members.try_lock()
        {
            let _ = self.propose_members(ChangeMembers::AddVoterIds(BTreeSet::new())).await;
        }
    }

    /// Moves the cluster to the newest version of the formats that every member can read. One
    /// that does not answer may be the last to be upgraded, so it holds the others back.
    pub(super) async fn activate_version(&self) {
        // No node that cannot read it may be added meanwhile.
        let Ok(_one_at_a_time) = self.changing_members.try_lock() else { return };
        let members = self.metrics().membership_config;
        let version_of = |id| self.health(id).filter(|_| self.has_heard(id)).map(|it| it.version);
        let lowest = members.nodes().map(|(&id, _)| version_of(id)).min().flatten();
        let active = self.machine.applied.borrow().version();
        if let Some(version) = lowest.filter(|&lowest| lowest > active && self.leads_majority()) {
            let _between_rounds = self.proposing.lock().await;
            let _ = timeout(TIMEOUT, self.raft.client_write(Proposal::Activate(version))).await;
        }
    }

    async fn propose_members(&self, change: ChangeMembers<NodeId, Member>) -> Result<()> {
        let _between_rounds = self.proposing.lock().await;
        // A leader that has removed itself leads a little longer, but openraft forbids it this.
        ensure!(
            self.metrics().membership_config.get_node(&self.id).is_some()
                && !self.machine.applied.borrow().has_removed(self.id),
            "node {} has been removed; try again",
            self.id
        );
        let changed =
            timeout(MEMBER_CHANGE_TIMEOUT, self.raft.change_membership(change, false)).await;
        changed.context("it is not known whether the change was made")??;
        Ok(())
    }
}
