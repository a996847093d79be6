//! The rows of `queues`, `job_types`, `strand_rules` and `crons`.
//!
//! Each stored policy is a row. A queue or a type needs no policy to exist, so those two tables also
//! have a row of defaults for each that is in use.

use crate::queue::JobFilter;
use crate::queue::policy::{Kind, Policy};
use crate::sql::exec::Runner;
use crate::sql::refusal::Result;
use crate::sql::tables::{Table, policy};
use std::collections::BTreeSet;
use std::sync::Arc;

impl Runner {
    /// `filter` narrows the queues or types. With `adds_wanted`, each has a row whether it is known or not.
    pub(super) fn policies(
        &self,
        table: Table,
        filter: JobFilter,
        adds_wanted: bool,
    ) -> Result<Vec<Policy>> {
        let view = self.execution.data.view()?;
        let policies = view.policies()?;
        let Some(kind) = table.policy_kind() else { return Ok(Vec::new()) };
        let mut names: BTreeSet<_> =
            policies.of_kind(kind).map(|policy| policy.key().name).collect();
        let wanted = match kind {
            Kind::Queue => {
                names.extend(view.counts(&filter.queues)?.into_iter().map(|counts| counts.queue.0));
                let channels = view.workers().iter().flat_map(|it| it.description.topics.iter());
                names.extend(channels.filter_map(|it| it.strip_prefix("jobs:")).map(Arc::from));
                filter.queues.map(|queues| queues.into_iter().map(|queue| queue.0).collect())
            }
            Kind::Type => {
                names.extend(view.unfinished_types()?);
                filter.kinds
            }
            _ => None,
        };
        if let Some(wanted) = wanted {
            names = if adds_wanted { wanted } else { &names & &wanted };
        }
        let row = |name: Arc<str>| {
            let stored = policies.get(&kind.key(name.clone())).cloned();
            stored.unwrap_or_else(|| policy::without_settings(kind, name))
        };
        Ok(names.into_iter().map(row).collect())
    }
}
