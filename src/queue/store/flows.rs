//! The records of flows, which follow from the writes of their jobs.
//!
//! [`Overlay::write`] counts each job in its step and its flow, in the same batch, so the counts
//! cannot drift. It also keeps the *links* that find a step's jobs, and the *chores*: the work on a
//! flow that may be too much for one commit. A chore stays on disk until it is done, so a crash or a
//! new leader carries it on. Beside the chores, flows cost only a cache of memory here.

use super::flow_keys::{self as keys, FlowKey, Link};
use super::{Overlay, Records, Result};
use crate::queue::job::{
    FlowState, Job, JobId, Member, Retention, Standing, StepState, Timestamp, Verdict, is_signal,
};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

/// How long the signals of a flow that never gets a job are kept.
const KEEP_LONE_SIGNALS: Duration = Duration::from_secs(30 * 86_400);
/// An entry of the cache, beside its key and its signal's result.
const CACHED_BYTES: usize = 200;

/// The value under any of the keys of flows.
#[derive(Clone, Debug, PartialEq)]
pub enum FlowRecord {
    Flow(FlowState),
    Step(StepState),
    Link,
    /// With when it is due.
    Chore(Timestamp),
}

/// A change to a flow that is no change of a job.
#[derive(Clone, Debug)]
pub enum FlowChange {
    Signal {
        step: Arc<str>,
        at: Timestamp,
        result: Option<Arc<str>>,
    },
    /// The step's end has decided a job.
    Decided(Arc<str>),
    /// All that the step's failure had cancelled is pending again.
    Revived(Arc<str>),
    DropStep(Arc<str>),
    /// It must have no job or step left.
    Drop,
}

/// The flows and steps that were last used. Once the newer half is full, the older is forgotten.
pub(super) struct FlowCache {
    halves: [FxHashMap<FlowKey, FlowRecord>; 2],
    newer_bytes: usize,
    limit_bytes: usize,
}

/// Every chore, in memory too.
#[derive(Default)]
pub struct Chores {
    /// When each is due, and the link or step from which it goes on.
    by_key: BTreeMap<FlowKey, (Timestamp, Option<FlowKey>)>,
    by_time: BTreeSet<(Timestamp, FlowKey)>,
    /// Those that have been set since this was last emptied.
    pub fresh: Vec<FlowKey>,
}

impl FlowCache {
    pub fn new(limit_bytes: usize) -> Self {
        Self { halves: Default::default(), newer_bytes: 0, limit_bytes }
    }

    pub fn bytes(&self) -> usize {
        self.newer_bytes + if self.halves[1].is_empty() { 0 } else { self.limit_bytes / 2 }
    }

    pub fn forget(&mut self) {
        *self = Self::new(self.limit_bytes);
    }

    fn get(&self, key: &FlowKey) -> Option<&FlowRecord> {
        self.halves.iter().find_map(|half| half.get(key))
    }

    pub fn set(&mut self, key: &FlowKey, record: Option<&FlowRecord>) {
        self.halves[1].remove(key);
        let Some(record) = record else {
            self.halves[0].remove(key);
            return;
        };
        if self.halves[0].insert(key.clone(), record.clone()).is_none() {
            self.newer_bytes += CACHED_BYTES + key.len() + record.text_bytes();
        }
        if self.newer_bytes > self.limit_bytes / 2 {
            self.halves.swap(0, 1);
            self.halves[0].clear();
            self.newer_bytes = 0;
        }
    }
}

impl FlowRecord {
    pub fn text_bytes(&self) -> usize {
        if let Self::Step(StepState { result: Some(result), .. }) = self { result.len() } else { 0 }
    }
}

impl Chores {
    /// `None` removes it.
    pub fn set(&mut self, key: &FlowKey, due: Option<Timestamp>, resume_at: Option<FlowKey>) {
        if let Some((old, _)) = self.by_key.remove(key) {
            self.by_time.remove(&(old, key.clone()));
        }
        if let Some(due) = due {
            self.by_key.insert(key.clone(), (due, resume_at));
            self.by_time.insert((due, key.clone()));
        }
    }

    pub fn get(&self, key: &FlowKey) -> Option<&(Timestamp, Option<FlowKey>)> {
        self.by_key.get(key)
    }

    pub fn first(&self) -> Option<&(Timestamp, FlowKey)> {
        self.by_time.first()
    }

    /// Whether jobs of the flow are about to be pending again.
    pub fn is_reviving(&self, flow: &str) -> bool {
        let own = keys::chore(flow, None);
        self.by_key.range(keys::next_after(&own)..keys::end_of(&own)).next().is_some()
    }
}

/// When the flow has to be dropped, or its held jobs let go.
fn tidy_at(flow: &FlowState) -> Option<Timestamp> {
    match flow.finished_at() {
        None if flow.counts.total() == 0 => Some(flow.last_event_at.after(KEEP_LONE_SIGNALS)),
        Some(_) if flow.stored == 0 || flow.held > 0 => Some(Timestamp(0)),
        _ => None,
    }
}

/// The links that a job has beside that to its own step.
pub(super) fn doomed_links(job: &Job) -> impl Iterator<Item = FlowKey> {
    let member = job.spec.member.as_ref().filter(|_| job.progress.verdict == Some(Verdict::Doomed));
    member.into_iter().flat_map(|member| {
        let steps = member.after.iter().flat_map(|names| names.iter()).filter(|it| !is_signal(it));
        steps.map(|step| keys::link(&member.flow, Link::Doomed, step, job.id))
    })
}

impl<R: Records> Overlay<R> {
    fn flow_record_cached(&mut self, key: &FlowKey) -> Result<Option<FlowRecord>> {
        if let Some(record) = self.open.flows.get(key) {
            return Ok(record.clone());
        }
        if let Some(record) = self.flow_cache.get(key) {
            return Ok(Some(record.clone()));
        }
        let record = self.flow_record(key)?;
        if record.is_some() {
            self.flow_cache.set(key, record.as_ref());
        }
        Ok(record)
    }

    pub fn flow(&mut self, name: &str) -> Result<Option<FlowState>> {
        Ok(match self.flow_record_cached(&keys::flow(name))? {
            Some(FlowRecord::Flow(flow)) => Some(flow),
            _ => None,
        })
    }

    /// A step, or with its `@`, a signal that has been received.
    pub fn step(&mut self, flow: &str, name: &str) -> Result<Option<StepState>> {
        Ok(match self.flow_record_cached(&keys::step(flow, name))? {
            Some(FlowRecord::Step(step)) => Some(step),
            _ => None,
        })
    }

    pub(super) fn write_step(&mut self, flow: &str, name: &str, step: Option<StepState>) {
        self.open.flows.insert(keys::step(flow, name), step.map(FlowRecord::Step));
    }

    pub(super) fn write_flow(
        &mut self,
        name: &str,
        before: Option<&FlowState>,
        after: Option<FlowState>,
    ) {
        let due = after.as_ref().and_then(tidy_at);
        // A job that is held once the chore has begun may lie behind it.
        let has_more_held = after.as_ref().map(|it| it.held) > before.map(|it| it.held);
        let is_emptied = after.as_ref().is_some_and(FlowState::is_emptied);
        if before.and_then(tidy_at) != due || (due.is_some() && (has_more_held || is_emptied)) {
            self.write_chore(keys::chore(name, None), due);
        }
        self.open.flows.insert(keys::flow(name), after.map(FlowRecord::Flow));
    }

    pub(super) fn write_chore(&mut self, key: FlowKey, due: Option<Timestamp>) {
        self.chores.set(&key, due, None);
        if due.is_some() {
            self.chores.fresh.push(key.clone());
        }
        self.open.flows.insert(key, due.map(FlowRecord::Chore));
    }

    pub fn change_flow(&mut self, name: &str, change: FlowChange) -> Result<()> {
        self.writes += 1;
        match change {
            FlowChange::Signal { step, at, result } => {
                let before = self.flow(name)?;
                let mut after = before.clone().unwrap_or_else(|| FlowState::new(at));
                if after.counts.total() == 0 {
                    after.last_event_at = at;
                }
                self.write_flow(name, before.as_ref(), Some(after));
                self.write_step(name, &step, Some(StepState { result, ..StepState::default() }));
            }
            FlowChange::Decided(step) => {
                let state = self.step(name, &step)?;
                self.write_step(name, &step, state.map(|it| StepState { has_decided: true, ..it }));
            }
            FlowChange::Revived(step) => {
                self.write_chore(keys::chore(name, Some(&step)), None);
                // Its tidying may have been put off for this.
                let due = self.flow(name)?.as_ref().and_then(tidy_at);
                if due.is_some() {
                    self.write_chore(keys::chore(name, None), due);
                }
            }
            FlowChange::DropStep(step) => self.write_step(name, &step, None),
            FlowChange::Drop => {
                let before = self.flow(name)?;
                self.write_flow(name, before.as_ref(), None);
            }
        }
        Ok(())
    }

    /// Follows a write of one of a flow's jobs. The engine finishes a job before it deletes it, and
    /// the counts then keep it.
    pub(super) fn count_in_flow(
        &mut self,
        id: JobId,
        Member { flow: name, step: step_name, .. }: &Member,
        before: Option<&Job>,
        after: Option<&Job>,
    ) -> Result<()> {
        let is_held = |job: Option<&Job>| {
            u64::from(job.is_some_and(|job| job.progress.retention == Retention::AfterFlow))
        };
        let (from, to) = (before.map(Job::standing), after.map(Job::standing));
        let verdict = |job: Option<&Job>| job.and_then(|job| job.progress.verdict);
        if from == to && is_held(before) == is_held(after) && verdict(before) == verdict(after) {
            return Ok(());
        }
        if before.is_none() || after.is_none() {
            let link = keys::link(name, Link::Member, step_name, id);
            self.open.flows.insert(link, after.map(|_| FlowRecord::Link));
        }
        self.open.flows.extend(before.into_iter().flat_map(doomed_links).map(|key| (key, None)));
        let doomed = after.into_iter().flat_map(doomed_links);
        self.open.flows.extend(doomed.map(|key| (key, Some(FlowRecord::Link))));

        let old = self.flow(name)?;
        let mut flow = old.clone().unwrap_or_else(|| FlowState::new(Timestamp::INFINITY));
        flow.stored =
            (flow.stored + u64::from(after.is_some())).saturating_sub(before.is_some().into());
        flow.held = (flow.held + is_held(after)).saturating_sub(is_held(before));
        if let Some(job) = after.filter(|_| from != to) {
            flow.count(before, job);
            let stored = if old.is_some() { self.step(name, step_name)? } else { None };
            let mut step = stored.unwrap_or_default();
            step.counts.shift(from, job.standing());
            if step.has_decided
                && (from, to) == (Some(Standing::Failed), Some(Standing::Unfinished))
            {
                self.write_chore(keys::chore(name, Some(step_name)), Some(Timestamp(0)));
            }
            self.write_step(name, step_name, Some(step));
        }
        self.write_flow(name, old.as_ref(), Some(flow));
        Ok(())
    }
}
