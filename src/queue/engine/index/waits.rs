//! The pending jobs, and what they wait for.
//!
//! Jobs of one step that wait for the same things in the same way are a *group*, and are decided
//! together. Names are kept only as hashes, so a pending job costs a few words, however long its names
//! are. Each key starts with the flow's, which keeps a flow's entries side by side.

use crate::queue::job::{Awaited, JobId, Member, Wait};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// A step or a signal: the hashes of its flow and of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(u64, u64);

/// The hashes of a group's flow, and of all else that its jobs share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group(u64, u64);

/// The groups, and those of them that have to be looked at.
#[derive(Default)]
pub struct Waits {
    members: BTreeSet<(Group, JobId)>,
    /// What is waited for, with the second half of each group that does.
    groups: BTreeSet<(Node, u64)>,
    /// Each step, with the second half of what it waits for, and how many of its groups do.
    edges: BTreeMap<(Node, u64), u32>,
    /// Groups that are new, or whose wait may have ended, since the last dispatch.
    pub woken: VecDeque<Group>,
    /// Groups whose steps have failed, in a flow where a revival may be about to undo that.
    deferred: BTreeSet<Group>,
}

impl Node {
    pub const LEAST: Self = Self(0, 0);

    pub fn of(flow: &str, name: &str) -> Self {
        Self(xxh3_64(flow.as_bytes()), xxh3_64(name.as_bytes()))
    }
}

impl Group {
    fn of(wait: Wait) -> Self {
        let Node(flow, step) = Node::of(&wait.member.flow, &wait.member.step);
        let seed = xxh3_64_with_seed(&[wait.run_if as u8, wait.is_for_signals.into()], step);
        Self(
            flow,
            wait.names.iter().fold(seed, |seed, name| xxh3_64_with_seed(name.as_bytes(), seed)),
        )
    }
}

impl Waits {
    pub fn add(&mut self, id: JobId, wait: Wait) {
        let group = Group::of(wait);
        if self.first_job(group).is_none() {
            for (step, awaited) in edges_of(group, wait) {
                self.groups.insert((awaited, group.1));
                *self.edges.entry((step, awaited.1)).or_default() += 1;
            }
            // Whatever holds for the jobs of a group that exists, holds for one more.
            self.woken.push_back(group);
        }
        self.members.insert((group, id));
    }

    pub fn remove(&mut self, id: JobId, wait: Wait) {
        let group = Group::of(wait);
        self.members.remove(&(group, id));
        if self.first_job(group).is_some() {
            return;
        }
        for (step, awaited) in edges_of(group, wait) {
            self.groups.remove(&(awaited, group.1));
            if let Entry::Occupied(mut count) = self.edges.entry((step, awaited.1)) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
    }

    pub fn first_job(&self, group: Group) -> Option<JobId> {
        let (found, id) = *self.members.range((group, JobId(0))..).next()?;
        (found == group).then_some(id)
    }

    /// The first group, or the one that follows `last`.
    pub fn next_group(&self, last: Option<Group>) -> Option<Group> {
        let from = last.map_or((Group(0, 0), JobId(0)), |last| (last, JobId(u64::MAX)));
        self.members.range(from..).next().map(|(group, _)| *group)
    }

    /// The step has finished, or the signal has come.
    pub fn wake(&mut self, node: Node) {
        let waiting = self.groups.range((node, 0)..=(node, u64::MAX));
        self.woken.extend(waiting.map(|&(_, group)| Group(node.0, group)));
    }

    pub fn defer(&mut self, group: Group) {
        self.deferred.insert(group);
    }

    /// Wakes the flow's deferred groups.
    pub fn resume(&mut self, flow: &str) {
        let flow = xxh3_64(flow.as_bytes());
        self.woken
            .extend(self.deferred.extract_if(Group(flow, 0)..=Group(flow, u64::MAX), |_| true));
    }

    /// Whether the step would wait for itself, if a job of it waited for these.
    pub fn would_close_cycle(&self, member: &Member, names: &Awaited) -> bool {
        let own = Node::of(&member.flow, &member.step);
        if !self.is_awaited(own) {
            return false;
        }
        let mut stack: Vec<_> = names.iter().map(|name| Node::of(&member.flow, name)).collect();
        let mut reached = BTreeSet::new();
        while let Some(node) = stack.pop() {
            if reached.insert(node) {
                stack.extend(self.awaited_by(node));
            }
        }
        reached.contains(&own)
    }

    pub fn is_awaited(&self, node: Node) -> bool {
        self.groups.range((node, 0)..=(node, u64::MAX)).next().is_some()
    }

    /// What the pending jobs of a step wait for.
    pub fn awaited_by(&self, step: Node) -> impl Iterator<Item = Node> {
        self.edges
            .range((step, 0)..=(step, u64::MAX))
            .map(move |((_, name), _)| Node(step.0, *name))
    }
}

/// The group's step, with each thing that it waits for.
fn edges_of(group: Group, wait: Wait) -> impl Iterator<Item = (Node, Node)> {
    let node = move |name: &str| Node(group.0, xxh3_64(name.as_bytes()));
    let step = node(&wait.member.step);
    wait.names.iter().map(move |name| (step, node(name)))
}
