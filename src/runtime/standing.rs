//! A node of the cluster, as people are shown it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    pub id: u64,
    pub address: String,
    pub disk: u64,
    /// `leader`, `follower` or `learner`.
    pub role: String,
    /// How many entries it lacks, and whether it answers. Only the leader knows.
    pub progress: Option<(u64, bool)>,
}
