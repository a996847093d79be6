//! The rows of `queues`, `strand_rules` and `crons`.
//!
//! Each stored policy is a row. A queue needs no policy to exist, so `queues` also has a row of
//! defaults for each one that only has counts or a listening worker.

use crate::queue::job::QueueName;
use crate::queue::policy::{Kind, Policy};
use crate::sql::exec::Runner;
use crate::sql::refusal::Result;
use crate::sql::tables::{Table, policy};
use std::collections::BTreeSet;

impl Runner {
    /// `wanted` narrows the queues. With `adds_wanted`, each has a row whether it is known or not.
    pub(super) fn policies(
        &self,
        table: Table,
        wanted: Option<BTreeSet<QueueName>>,
        adds_wanted: bool,
    ) -> Result<Vec<Policy>> {
        let view = self.execution.data.view()?;
        let policies = view.policies()?;
        let stored = table.policy_kind().into_iter().flat_map(|kind| policies.of_kind(kind));
        if table != Table::Queues {
            return Ok(stored.cloned().collect());
        }
        let mut names: BTreeSet<_> = stored.map(|policy| QueueName(policy.key().name)).collect();
        names.extend(view.counts(&wanted)?.into_iter().map(|counts| counts.queue));
        let channels = view.workers().iter().flat_map(|worker| worker.description.topics.iter());
        names.extend(
            channels.filter_map(|channel| channel.strip_prefix("jobs:")).map(QueueName::from),
        );
        if let Some(wanted) = wanted {
            names = if adds_wanted { wanted } else { &names & &wanted };
        }
        let row = |QueueName(name): QueueName| {
            policies
                .get(&Kind::Queue.key(name.clone()))
                .cloned()
                .unwrap_or_else(|| policy::plain_queue(name))
        };
        Ok(names.into_iter().map(row).collect())
    }
}
