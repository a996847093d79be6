//! A node of the cluster, as people are shown it.

use crate::queue::job::Timestamp;

#[derive(Clone, Debug)]
pub struct NodeStatus {
    pub id: u64,
    pub address: String,
    pub disk: u64,
    /// `leader`, `follower` or `learner`.
    pub role: String,
    /// How many entries it lacks, and whether it answers. Only the leader knows.
    pub progress: Option<(u64, bool)>,
    /// These three are as the node last told the leader. The first is the newest that it can read.
    pub version: Option<u32>,
    pub is_voting: Option<bool>,
    /// When it was last found to run from an older copy of its directory.
    pub rolled_back_at: Option<Timestamp>,
}
