//! Deciding the pending jobs of one group, by how their steps have ended.

use crate::queue::engine::index::Group;
use crate::queue::engine::{Change, Engine};
use crate::queue::job::{Phase, Standing, Timestamp, Verdict, Wait, is_signal};
use crate::queue::store::{FlowChange, Result, Store};

/// What the jobs of a group do next.
enum Decision {
    AwaitSteps,
    AwaitSignals,
    /// A step has failed, and a revival that is under way may reopen it.
    AwaitRevival,
    Run,
    /// With the reason that people are shown.
    Cancel(Verdict, String),
}

impl<R: Store> Engine<R> {
    /// Gives `false` if the budget has run out first.
    pub(super) fn decide_group(
        &mut self,
        now: Timestamp,
        group: Group,
        budget: &mut usize,
    ) -> Result<bool> {
        let Some(first) = self.db.index.waits.first_job(group) else { return Ok(true) };
        let first = self.stored(first)?;
        let Some(wait) = first.wait() else { unreachable!("a job in a group is not pending") };
        let decision = self.decision(now, wait, budget)?;
        match decision {
            Decision::AwaitSteps if !wait.is_for_signals => return Ok(true),
            Decision::AwaitSignals if wait.is_for_signals => return Ok(true),
            Decision::AwaitRevival => {
                self.db.index.waits.defer(group);
                return Ok(true);
            }
            _ => {}
        }
        while let Some(id) = self.db.index.waits.first_job(group) {
            let job = self.stored(id)?;
            let mut progress = job.progress.clone();
            match (&decision, &mut progress.phase) {
                (Decision::Run, _) => {
                    progress.phase = Phase::WAITING;
                    progress.run_at = progress.run_at.max(now);
                }
                (Decision::Cancel(verdict, reason), _) => {
                    progress.cancel(reason, now);
                    progress.verdict = Some(*verdict);
                }
                (_, Phase::Pending { is_for_signals, .. }) => *is_for_signals = !*is_for_signals,
                _ => unreachable!("a job in a group is not pending"),
            }
            self.transition(now, &job, Change::Advance(id, progress))?;
            self.unsealed_background += 1;
            // One job is always decided, however long its list is.
            *budget = budget.saturating_sub(1);
            if *budget == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn decision(&mut self, now: Timestamp, wait: Wait, budget: &mut usize) -> Result<Decision> {
        let flow = &wait.member.flow;
        let (mut worst, mut undecided) = (None, Vec::new());
        // Steps tend to finish in the order that they are listed, so the last tells soonest.
        for name in wait.names.iter().rev().filter(|name| !is_signal(name)) {
            *budget = budget.saturating_sub(1);
            let step = self.db.records.step(flow, name)?;
            // Only a salvage can have lost a step.
            match step.as_ref().map_or(Standing::Failed, |step| step.counts.standing()) {
                Standing::Unfinished => return Ok(Decision::AwaitSteps),
                Standing::Completed => {}
                Standing::Skipped if matches!(worst, Some((Standing::Failed, _))) => {}
                standing => worst = Some((standing, name)),
            }
            if step.is_some_and(|step| !step.has_decided) {
                undecided.push(name.clone());
            }
        }
        if matches!(worst, Some((Standing::Failed, _))) && self.db.records.chores.is_reviving(flow)
        {
            return Ok(Decision::AwaitRevival);
        }
        for step in undecided {
            self.apply(now, Change::Flow(flow.clone(), FlowChange::Decided(step)))?;
        }
        if let Some(verdict) = wait.run_if.verdict(worst.map_or(Standing::Completed, |it| it.0)) {
            let reason = match worst {
                Some((Standing::Failed, step)) => format!("step \"{step}\" failed"),
                Some((_, step)) => format!("skipped: step \"{step}\" was skipped"),
                None => "skipped: no step failed".into(),
            };
            return Ok(Decision::Cancel(verdict, reason));
        }
        for name in wait.names.iter().rev().filter(|name| is_signal(name)) {
            *budget = budget.saturating_sub(1);
            if self.db.records.step(flow, name)?.is_none() {
                return Ok(Decision::AwaitSignals);
            }
        }
        Ok(Decision::Run)
    }
}
