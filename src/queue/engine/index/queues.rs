//! All queues' ready jobs, and the settings that decide whether a queue hands any out.
//!
//! `heads` has one entry for each queue that has a head, so a take from any queue is one look-up,
//! however many queues are empty or blocked.

use super::queue::{Place, Queue};
use crate::queue::job::{Blocker, QueueName, Timestamp};
use crate::queue::policy::QueueSettings;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The ready jobs and the gates, by queue.
#[derive(Default)]
pub struct Queues {
    /// Every queue that has a ready job.
    by_name: FxHashMap<QueueName, Queue>,
    /// The next job of each queue that may hand one out.
    heads: BTreeMap<Place, QueueName>,
    /// For each queue that has settings.
    pub gates: FxHashMap<QueueName, Gate>,
    /// Those that have gained a head since the last dispatch.
    pub opened: Vec<QueueName>,
    /// While any job is withheld: those whose head is new, and so may be such a job.
    pub unchecked: Option<Vec<QueueName>>,
    turns: u64,
}

/// A queue's settings, with what it takes to enforce them.
pub struct Gate {
    pub settings: Arc<QueueSettings>,
    pub in_flight: u32,
    /// The end of a pause that has not ended yet.
    pub resumes_at: Option<Timestamp>,
    /// Why the gate is closed, if it is.
    pub blocker: Option<Blocker>,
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
        let head = match self.gates.get(name) {
            Some(gate) if gate.blocker.is_some() => None,
            gate => queue.first(gate.is_some_and(|gate| gate.settings.is_fair)),
        };
        let head = head.map(|(place, _)| place);
        let old = std::mem::replace(&mut queue.head, head);
        if old != head {
            // The name of the old entry is used again, which spares a clone.
            let old_name = old.and_then(|old| self.heads.remove(&old));
            if let Some(head) = head {
                if old_name.is_none() {
                    self.opened.push(name.clone());
                }
                if let Some(unchecked) = &mut self.unchecked {
                    unchecked.push(name.clone());
                }
                self.heads.insert(head, old_name.unwrap_or_else(|| name.clone()));
            }
        }
        if queue.is_empty() {
            self.by_name.remove(name);
        }
    }

    pub fn head(&self, name: &QueueName) -> Option<Place> {
        self.by_name.get(name)?.head
    }

    /// The strand of the queue's head, if it has one.
    pub fn strand_in_front(&self, name: &QueueName) -> Option<Arc<str>> {
        self.by_name.get(name)?.first(self.is_fair(name))?.1.cloned()
    }

    /// The most urgent job of all that may be taken.
    pub fn first(&self) -> Option<(Place, &QueueName)> {
        self.heads.first_key_value().map(|(place, queue)| (*place, queue))
    }

    pub fn with_heads(&self) -> Vec<QueueName> {
        self.heads.values().cloned().collect()
    }

    /// Those that have gained a head, the most urgent first, as one strand can open several.
    pub fn drain_opened(&mut self) -> Vec<QueueName> {
        let mut opened = std::mem::take(&mut self.opened);
        opened.sort_by_cached_key(|name| self.head(name));
        opened
    }

    pub fn oldest_ready(&self) -> BTreeMap<QueueName, Timestamp> {
        let oldest =
            |(name, queue): (&QueueName, &Queue)| Some((name.clone(), queue.oldest_ready()?));
        self.by_name.iter().filter_map(oldest).collect()
    }
}
