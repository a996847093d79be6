//! All queues' ready jobs, and the settings that decide whether a queue hands any out.
//!
//! `heads` has one entry for each queue that has a head, so a take from any queue is one look-up,
//! however many queues are empty or blocked.

use super::labels::OwnedLabels;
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
    /// For each of a queue's two lines: the next job of each queue that may hand one out.
    heads: [BTreeMap<Place, QueueName>; 2],
    /// For each queue that has settings.
    pub gates: FxHashMap<QueueName, Gate>,
    /// Those that have gained a head since the last dispatch.
    pub opened: Vec<QueueName>,
    /// While any job is withheld: those whose head is new, and so may be such a job.
    pub unchecked: Option<Vec<QueueName>>,
    turns: u64,
}

/// Whether a worker may have a suspect. One that has one in flight may not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Suspects {
    Allowed,
    Barred,
}

impl Suspects {
    /// How many of a queue's lines the worker may take from.
    fn lines(self) -> usize {
        if self == Self::Allowed { 2 } else { 1 }
    }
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
        let gate = self.gates.get(name);
        let is_open = gate.is_none_or(|gate| gate.blocker.is_none());
        let turn =
            if gate.is_some_and(|gate| gate.settings.is_fair) { queue.plain_turn } else { 0 };
        for (line, heads) in queue.lines.iter_mut().zip(&mut self.heads) {
            let head = line.front(turn).filter(|_| is_open).map(|(place, ..)| place);
            let old = std::mem::replace(&mut line.head, head);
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
        self.by_name.get(name)?.lines[..suspects.lines()].iter().filter_map(|line| line.head).min()
    }

    /// The head of one of the queue's lines, with its labels, if `is_wanted` picks one.
    pub fn find_head(
        &self,
        name: &QueueName,
        is_wanted: impl Fn(Place) -> bool,
    ) -> Option<(Place, OwnedLabels)> {
        let queue = self.by_name.get(name)?;
        let found = queue.lines.iter().position(|line| line.head.is_some_and(&is_wanted))?;
        let turn = if self.is_fair(name) { queue.plain_turn } else { 0 };
        let (place, kind, strand) = queue.lines[found].front(turn)?;
        let (queue, kind, strand) = (name.clone(), kind.clone(), strand.cloned());
        Some((place, OwnedLabels { queue, kind, strand, is_suspect: found == 1 }))
    }

    /// The most urgent job of all that may be taken.
    pub fn first(&self, suspects: Suspects) -> Option<(Place, &QueueName)> {
        let firsts = self.heads[..suspects.lines()].iter().filter_map(BTreeMap::first_key_value);
        firsts.map(|(place, queue)| (*place, queue)).min()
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

    pub fn oldest_ready(&self) -> BTreeMap<QueueName, Timestamp> {
        let oldest =
            |(name, queue): (&QueueName, &Queue)| Some((name.clone(), queue.oldest_ready()?));
        self.by_name.iter().filter_map(oldest).collect()
    }
}
