//! All queues' ready jobs, and the settings that decide whether a queue hands any out.
//!
//! `heads` has one entry for each queue that has a head, so a take from any queue is one look-up,
//! however many queues are empty or blocked.

use super::gate::Gate;
use super::labels::{Class, OwnedLabels};
use super::queue::{Front, Line, Place, Queue};
use crate::queue::job::{QueueName, Timestamp};
use crate::queue::policy::QueueSettings;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The ready jobs and the gates, by queue.
#[derive(Default)]
pub struct Queues {
    /// Every queue that has a ready job. They are large to move, and many come and go with each job.
    by_name: FxHashMap<QueueName, Box<Queue>>,
    /// The next job of each queue that may hand one out, and then the same for suspects.
    heads: [BTreeMap<Place, QueueName>; 2],
    /// For each queue that has settings.
    pub gates: FxHashMap<QueueName, Gate<QueueSettings>>,
    /// Those that have gained a head since the last dispatch.
    pub opened: Vec<QueueName>,
    /// While any job is withheld: those whose head is new, and so may be such a job.
    pub unchecked: Option<Vec<QueueName>>,
    /// Those whose jobs that can expire are kept from workers.
    held: FxHashSet<QueueName>,
    turns: u64,
}

/// Whether a worker may have a suspect. One that has one in flight may not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Suspects {
    Allowed,
    Barred,
}

impl Suspects {
    /// How many of a queue's two heads the worker may have.
    fn heads(self) -> usize {
        if self == Self::Allowed { 2 } else { 1 }
    }
}

/// Whether jobs of the class count for the first or the second of a queue's heads.
fn is_offered(class: Class, head: usize, holds_expiring: bool) -> bool {
    usize::from(class.is_suspect) == head && !(class.can_expire && holds_expiring)
}

impl Queues {
    /// A turn that comes after all the others, in a fair queue.
    pub fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    pub fn is_fair(&self, name: &QueueName) -> bool {
        self.gates.get(name).is_some_and(|gate| gate.settings.is_fair)
    }

    /// The only way to change a queue, which keeps its head true.
    pub fn change(&mut self, name: &QueueName, change: impl FnOnce(&mut Queue)) {
        let queue = match self.by_name.get_mut(name) {
            Some(queue) => queue,
            None => self.by_name.entry(name.clone()).or_default(),
        };
        change(queue);
        queue.lines.retain(|line| !line.is_empty());
        let gate = self.gates.get(name);
        let is_open = gate.is_none_or(|gate| gate.blocker.is_none());
        let is_fair = gate.is_some_and(|gate| gate.settings.is_fair);
        let is_held = self.held.contains(name);
        for (index, heads) in self.heads.iter_mut().enumerate() {
            let is_wanted = |class| is_open && is_offered(class, index, is_held);
            let head = queue.front(is_fair, is_wanted).map(|front| front.rank.2);
            let old = std::mem::replace(&mut queue.heads[index], head);
            if old == head {
                continue;
            }
            // The name of the old entry is used again, which spares a clone.
            let old_name = old.and_then(|old| heads.remove(&old));
            if let Some(head) = head {
                if old_name.is_none() {
                    self.opened.push(name.clone());
                }
                if let Some(unchecked) = &mut self.unchecked {
                    unchecked.push(name.clone());
                }
                heads.insert(head, old_name.unwrap_or_else(|| name.clone()));
            }
        }
        if queue.is_empty() {
            self.by_name.remove(name);
        }
    }

    pub fn head(&self, name: &QueueName, suspects: Suspects) -> Option<Place> {
        self.by_name.get(name)?.heads[..suspects.heads()].iter().flatten().copied().min()
    }

    /// One of the queue's heads, with its labels, if `is_wanted` picks one.
    pub fn find_head(
        &self,
        name: &QueueName,
        is_wanted: impl Fn(Place) -> bool,
    ) -> Option<(Place, OwnedLabels)> {
        let queue = self.by_name.get(name)?;
        let index = queue.heads.iter().position(|head| head.is_some_and(&is_wanted))?;
        let Front { rank, class, kind, strand } = queue.front(self.is_fair(name), |class| {
            is_offered(class, index, self.holds_expiring(name))
        })?;
        let (queue, kind, strand) = (name.clone(), kind.clone(), strand.cloned());
        Some((rank.2, OwnedLabels { queue, kind, strand, class }))
    }

    /// Whether the queue's jobs that can expire are kept from workers.
    pub fn holds_expiring(&self, name: &QueueName) -> bool {
        self.held.contains(name)
    }

    pub fn hold_expiring(&mut self, name: &QueueName, holds: bool) {
        if holds {
            self.held.insert(name.clone());
        } else {
            self.held.remove(name);
        }
        self.change(name, |_| {});
    }

    /// Those that have a job of the type to offer. This takes time for every queue.
    pub fn with_type(&self, kind: &Arc<str>) -> BTreeSet<QueueName> {
        let found = self.by_name.iter().filter(|(_, queue)| queue.has_type(kind));
        found.map(|(name, _)| name.clone()).collect()
    }

    /// The most urgent job of all that may be taken.
    pub fn first(&self, suspects: Suspects) -> Option<(Place, &QueueName)> {
        let firsts = self.heads[..suspects.heads()].iter().filter_map(BTreeMap::first_key_value);
        firsts.map(|(place, queue)| (*place, queue)).min()
    }

    /// Those of all queues, in no order.
    pub fn lines(&self) -> impl Iterator<Item = (&QueueName, &Line)> {
        self.by_name
            .iter()
            .flat_map(|(name, queue)| queue.lines.iter().map(move |line| (name, line)))
    }

    pub fn with_heads(&self) -> Vec<QueueName> {
        self.heads.iter().flat_map(BTreeMap::values).cloned().collect()
    }

    /// Those that have gained a head, the most urgent first, as one strand can open several.
    pub fn drain_opened(&mut self) -> Vec<QueueName> {
        let mut opened = std::mem::take(&mut self.opened);
        opened.sort_by_cached_key(|name| self.head(name, Suspects::Allowed));
        opened
    }

    /// How many ready jobs are urgent, in this queue or in each that has any.
    pub fn urgent(&self, name: Option<QueueName>) -> BTreeMap<QueueName, u64> {
        let all = name.is_none().then(|| self.by_name.iter()).into_iter().flatten();
        let queues = all.chain(name.and_then(|name| self.by_name.get_key_value(&name)));
        queues.filter(|(_, it)| it.urgent > 0).map(|(name, it)| (name.clone(), it.urgent)).collect()
    }

    pub(super) fn oldest_ready(&self) -> BTreeMap<QueueName, Timestamp> {
        let queues = self.by_name.iter();
        queues.filter_map(|(name, queue)| Some((name.clone(), queue.oldest_ready()?))).collect()
    }
}
