//! Signals, and reading flows and their steps.

use super::{Client, View};
use crate::queue::engine::{Command, FlowSignal, Reply, Write};
use crate::queue::job::{FlowState, Outcome, QueueName, StepState, UniqueKey};
use crate::queue::policy::Role;
use crate::queue::store::flow_keys::{self as keys, FlowKey};
use crate::queue::store::{FlowRecord, Records, key};
use crate::queue::{Error, Result, runtime, validate};
use itertools::{EitherOrBoth, Itertools};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A row of `flows`, or of `flow_steps`.
pub enum FlowRow {
    Flow(Arc<str>, FlowState),
    Step { flow: Arc<str>, name: Arc<str>, state: StepState },
}

impl Client {
    /// Tells whether it is the first signal of this name for the flow. A later one changes nothing.
    /// It waits for any open transaction that has sent the same.
    pub async fn signal(
        &mut self,
        flow: Arc<str>,
        name: &str,
        result: Option<Arc<str>>,
    ) -> Result<bool> {
        self.require_to_write(Role::Producer)?;
        // Written with its `@` or without, it is the one that `after` names with it.
        let step: Arc<str> = format!("@{}", name.strip_prefix('@').unwrap_or(name)).into();
        validate::signal(&flow, &step, result.as_deref())?;
        self.wait_for_restore().await?;
        let call = self.start_call();
        let is_first = call.client.draft_signal(FlowSignal { flow, step, result }).await?;
        call.finish().await?;
        Ok(is_first)
    }

    async fn draft_signal(&mut self, signal: FlowSignal) -> Result<bool> {
        let (flow, step) = (signal.flow.clone(), signal.step.clone());
        if self.transaction.draft.shadow().signals.contains_key(&(flow.clone(), step.clone())) {
            return Ok(false);
        }
        // No queue's name holds a zero byte, so this is no job's key.
        let key = UniqueKey { queue: QueueName(format!("\0{flow}").into()), key: step.clone() };
        self.reserve_keys(vec![key], false, None).await?;
        let deleted = self.transaction.draft.deletions_from(&flow);
        let Reply::Known(has_come) =
            self.attachment.ask(Command::HasStep { flow, step, deleted }).await?
        else {
            return Err(Error::UNEXPECTED_REPLY);
        };
        if !has_come {
            self.draft(Write::Signal(signal), None, runtime::now())?;
        }
        Ok(!has_come)
    }
}

impl View {
    /// These flows, or all, in order of name. Each is followed by its steps and signals.
    pub fn flows(
        self: &Arc<Self>,
        names: Option<BTreeSet<Arc<str>>>,
    ) -> Result<impl Iterator<Item = Result<FlowRow>> + use<>> {
        let is_wanted = |flow: &str| names.as_ref().is_none_or(|names| names.contains(flow));
        let own = self.own_flow_records(is_wanted)?;
        let prefixes = match names {
            Some(names) => {
                let fitting = names.into_iter().filter(|name| validate::name(name).is_ok());
                fitting.map(|name| keys::flow(&name)).collect()
            }
            None => vec![FlowKey::from_slice(&[key::FLOW])],
        };
        let (view, snapshot) = (self.clone(), self.whole()?.snapshot.clone());
        let stored = prefixes.into_iter().flat_map(move |prefix| snapshot.flow_records(&prefix));
        let all = stored.merge_join_by(own, |stored, own| {
            stored.as_ref().map_or(std::cmp::Ordering::Less, |(key, _)| key.cmp(&own.0))
        });
        let rows = all.map(move |entry| {
            let (key, record) = match entry {
                EitherOrBoth::Left(stored) => view.stored(stored)?,
                EitherOrBoth::Right(own) | EitherOrBoth::Both(_, own) => own,
            };
            Ok(match (view.stored(keys::names(&key))?, record) {
                ((flow, None), FlowRecord::Flow(state)) => Some(FlowRow::Flow(flow, state)),
                ((flow, Some(name)), FlowRecord::Step(state)) => {
                    Some(FlowRow::Step { flow, name, state })
                }
                _ => None,
            })
        });
        Ok(rows.filter_map(Result::transpose))
    }

    /// The records that the transaction's own jobs and signals change. No job is decided before the commit.
    fn own_flow_records(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<BTreeMap<FlowKey, FlowRecord>> {
        let committed = self.whole()?;
        let mut own = BTreeMap::new();
        for (&id, after) in &self.own.jobs {
            let before = self.stored(committed.snapshot.job(id))?;
            let deleted = || {
                let mut job = before.clone().filter(|job| job.finished().is_none())?;
                job.progress.finish(Outcome::Cancelled, runtime::now());
                Some(job)
            };
            let Some(after) = after.as_ref().map(|row| row.job.clone()).or_else(deleted) else {
                continue;
            };
            let Some(member) = after.spec.member.as_ref().filter(|it| is_wanted(&it.flow)) else {
                continue;
            };
            let new_flow = FlowRecord::Flow(FlowState::new(after.spec.created_at));
            let new_step = FlowRecord::Step(StepState::default());
            for (key, new) in [
                (keys::flow(&member.flow), new_flow),
                (keys::step(&member.flow, &member.step), new_step),
            ] {
                let mut record = match own.remove(&key) {
                    Some(record) => record,
                    None => self.stored(committed.snapshot.flow_record(&key))?.unwrap_or(new),
                };
                match &mut record {
                    FlowRecord::Flow(flow) => flow.count(before.as_ref(), &after),
                    FlowRecord::Step(step) => {
                        step.counts.shift(before.as_ref().map(|it| it.standing()), after.standing())
                    }
                    _ => {}
                }
                own.insert(key, record);
            }
        }
        for ((flow, step), result) in
            self.own.signals.iter().filter(|((flow, _), _)| is_wanted(flow))
        {
            let state = StepState { result: result.clone(), ..StepState::default() };
            own.insert(keys::step(flow, step), FlowRecord::Step(state));
        }
        Ok(own)
    }
}
