//! What a commit may not do to a flow. All of its writes are judged together, whatever their order.

use crate::queue::engine::index::Node;
use crate::queue::engine::{Conflict, Engine, Settlement, Write};
use crate::queue::job::{Awaited, JobId, Member, StepState, Timestamp, is_signal};
use crate::queue::store::{Result, Store};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Why a flow cannot have a commit's jobs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FlowFault {
    #[error("step {step:?} of flow {flow:?} is waited for, and has no job")]
    NoSuchStep { flow: Arc<str>, step: Arc<str> },
    #[error("step {step:?} of flow {flow:?} would wait for itself")]
    Cycle { flow: Arc<str>, step: Arc<str> },
    #[error("step {step:?} of flow {flow:?} has ended, and another job has been decided by that")]
    TooLate { flow: Arc<str>, step: Arc<str> },
    #[error("job {0} is in no flow, so it has nothing to wait for")]
    NoFlow(JobId),
}

/// What a commit adds to flows, each thing once.
#[derive(Default)]
struct Additions<'a> {
    /// The steps that get a job.
    steps: FxHashSet<Node>,
    /// In the order of the writes, with the step that waits.
    waits: Vec<(Arc<Member>, &'a Awaited)>,
    /// The flows whose last job is deleted before another is added, which so start afresh.
    fresh: FxHashSet<&'a str>,
}

impl<R: Store> Engine<R> {
    pub(in crate::queue::engine) fn find_flow_conflict(
        &mut self,
        now: Timestamp,
        writes: &[Write],
    ) -> Result<Option<Conflict>> {
        if !writes.iter().any(Write::concerns_flow) {
            return Ok(None);
        }
        let mut added = Additions::default();
        let mut deletions = FxHashMap::<Arc<str>, u64>::default();
        let mut flows = FxHashSet::default();
        for write in writes {
            let flow = match write {
                Write::Insert(job) if let Some(member) = &job.spec.member => {
                    added.steps.insert(Node::of(&member.flow, &member.step));
                    if let Some(names) = &member.after
                        && added.waits.last().is_none_or(|(last, _)| last != member)
                    {
                        added.waits.push((member.clone(), names));
                    }
                    &member.flow
                }
                Write::Signal(signal) => &signal.flow,
                Write::Delete(id) => {
                    if let Some(member) =
                        self.db.records.get(*id)?.and_then(|job| job.spec.member.clone())
                    {
                        *deletions.entry(member.flow.clone()).or_default() += 1;
                    }
                    continue;
                }
                Write::Settle(receipt, how @ Settlement::Yield { after: Some(names), .. }) => {
                    let row = self
                        .row(receipt.id)?
                        .filter(|row| how.fits(&row.job, *receipt, self.epoch));
                    match row.map(|row| row.job.spec.member.clone()) {
                        Some(Some(member)) => added.waits.push((member, names)),
                        Some(None) => {
                            return Ok(Some(Conflict::Flow(FlowFault::NoFlow(receipt.id))));
                        }
                        None => {}
                    }
                    continue;
                }
                _ => continue,
            };
            // After its first new job, the commit cannot leave the flow empty.
            let is_new_job = matches!(write, Write::Insert(_));
            let may_be_empty =
                if is_new_job { flows.insert(&**flow) } else { !flows.contains(&**flow) };
            if may_be_empty {
                let is_emptied = match deletions.get(flow) {
                    Some(&count) => {
                        self.db.records.flow(flow)?.is_some_and(|it| it.stored == count)
                    }
                    None => self.is_to_be_dropped(now, flow)?,
                };
                if is_emptied || self.db.records.flow(flow)?.is_none() {
                    added.fresh.insert(flow);
                }
            }
        }
        for write in writes {
            // Its client has been told that it is the first, and only a lost reservation lets a rival in.
            if let Write::Signal(signal) = write
                && self.stored_step(&added, &signal.flow, &signal.step)?.is_some()
            {
                return Ok(Some(Conflict::KeyTaken));
            }
        }
        Ok(self.find_fault(writes, &added)?.map(Conflict::Flow))
    }

    /// Whether the flow has the step, or with its `@`, the signal.
    pub(in crate::queue::engine) fn has_step(
        &mut self,
        now: Timestamp,
        flow: &str,
        step: &str,
        deleted: u64,
    ) -> Result<bool> {
        let is_emptied =
            deleted > 0 && self.db.records.flow(flow)?.is_some_and(|it| it.stored == deleted);
        Ok(!is_emptied
            && !self.is_to_be_dropped(now, flow)?
            && self.db.records.step(flow, step)?.is_some())
    }

    fn stored_step(
        &mut self,
        added: &Additions,
        flow: &str,
        step: &str,
    ) -> Result<Option<StepState>> {
        if added.fresh.contains(flow) { Ok(None) } else { self.db.records.step(flow, step) }
    }

    fn find_fault(&mut self, writes: &[Write], added: &Additions) -> Result<Option<FlowFault>> {
        let mut checked = FxHashSet::default();
        for write in writes {
            if let Write::Insert(job) = write
                && let Some(Member { flow, step, .. }) = job.spec.member.as_deref()
                && !added.fresh.contains(&**flow)
                && checked.insert((flow, step))
                && let Some(state) = self.db.records.step(flow, step)?
                && state.has_decided
                && state.counts.unfinished == 0
            {
                return Ok(Some(FlowFault::TooLate { flow: flow.clone(), step: step.clone() }));
            }
        }
        let mut edges = BTreeSet::new();
        for (member, names) in &added.waits {
            let (flow, own) = (&member.flow, Node::of(&member.flow, &member.step));
            for step in names.iter().filter(|name| !is_signal(name)) {
                let awaited = Node::of(flow, step);
                if edges.insert((own, awaited))
                    && !added.steps.contains(&awaited)
                    && self.stored_step(added, flow, step)?.is_none()
                {
                    return Ok(Some(FlowFault::NoSuchStep {
                        flow: flow.clone(),
                        step: step.clone(),
                    }));
                }
            }
        }
        Ok(self.find_cycle(added, &edges).map(|member| FlowFault::Cycle {
            flow: member.flow.clone(),
            step: member.step.clone(),
        }))
    }

    /// A search in depth, with a stack of its own. `edges` go from a step to one that it newly waits
    /// for. Gives a job whose new wait is part of a cycle.
    fn find_cycle<'a>(
        &self,
        added: &'a Additions,
        edges: &BTreeSet<(Node, Node)>,
    ) -> Option<&'a Member> {
        let waits = &self.db.index.waits;
        let node_of = |member: &Member| Node::of(&member.flow, &member.step);
        // A cycle of old and new edges has an old one that leads into a new one. Without such an edge
        // the old ones can be left out, so that adding to a long chain does not walk it.
        let entered: FxHashSet<&str> = (added.waits.iter().map(|(member, _)| &**member))
            .filter(|member| {
                !added.fresh.contains(&*member.flow) && waits.is_awaited(node_of(member))
            })
            .map(|member| &*member.flow)
            .collect();
        // Whether each step that has been reached is still on the path.
        let mut is_on_path = FxHashMap::default();
        for (member, _) in &added.waits {
            let follows_old = entered.contains(&*member.flow);
            let mut stack = vec![(node_of(member), true)];
            while let Some((node, is_entering)) = stack.pop() {
                match is_on_path.get(&node) {
                    _ if !is_entering => drop(is_on_path.insert(node, false)),
                    Some(true) => {
                        let mut members = added.waits.iter().map(|(member, _)| &**member);
                        return members.find(|it| node_of(it) == node).or(Some(member));
                    }
                    Some(false) => {}
                    None => {
                        is_on_path.insert(node, true);
                        stack.push((node, false));
                        let new = edges
                            .range((node, Node::LEAST)..)
                            .take_while(|(from, _)| *from == node);
                        stack.extend(new.map(|&(_, to)| (to, true)));
                        if follows_old {
                            stack.extend(waits.awaited_by(node).map(|to| (to, true)));
                        }
                    }
                }
            }
        }
        None
    }
}
