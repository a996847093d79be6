//! A node of the cluster, as people are shown it.

use crate::queue::job::Timestamp;

/// One member, as the node that reports it sees it. `None` is what that node does not know.
#[derive(Clone, Debug)]
pub struct NodeStatus {
    pub id: u64,
    pub address: String,
    /// The random number that names its data directory.
    pub disk: u64,
    /// `leader`, `follower` or `learner`.
    pub role: String,
    /// How many entries it lacks, and whether it answers. Only the leader knows.
    pub progress: Option<(u64, bool)>,
    /// The newest version of the formats that it can read. This and the next two are as the node
    /// last told the leader.
    pub version: Option<u32>,
    pub is_voting: Option<bool>,
    /// When it was last found to run from an older copy of its directory.
    pub rolled_back_at: Option<Timestamp>,
}
