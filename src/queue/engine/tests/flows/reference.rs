//! The contract for one flow in its plainest form: a list of jobs, gone through until nothing changes.

use crate::queue::job::{JobId, RunIf, Standing, Status, is_signal};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug)]
pub struct Job {
    pub step: String,
    pub after: Vec<String>,
    pub run_if: RunIf,
    /// What it waits for while it is pending, and how that must end.
    pub wait: Option<(Vec<String>, RunIf)>,
    pub status: Status,
    pub is_skipped: bool,
    pub is_doomed: bool,
    pub is_deleted: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Flow {
    /// Deleted ones too.
    pub jobs: BTreeMap<JobId, Job>,
    pub signals: BTreeSet<String>,
    decided: BTreeSet<String>,
}

impl Job {
    pub fn new(step: String, after: Vec<String>, run_if: RunIf) -> Self {
        let wait = (!after.is_empty()).then(|| (after.clone(), run_if));
        let status = if wait.is_some() { Status::Pending } else { Status::Ready };
        Self {
            step,
            after,
            run_if,
            wait,
            status,
            is_skipped: false,
            is_doomed: false,
            is_deleted: false,
        }
    }

    pub fn standing(&self) -> Standing {
        match self.status {
            Status::Completed => Standing::Completed,
            Status::Cancelled if self.is_skipped => Standing::Skipped,
            Status::Dead | Status::Cancelled => Standing::Failed,
            _ => Standing::Unfinished,
        }
    }

    pub fn set(&mut self, status: Status) {
        (self.status, self.wait, self.is_skipped, self.is_doomed) = (status, None, false, false);
    }
}

fn steps(names: &[String]) -> impl Iterator<Item = &String> {
    names.iter().filter(|name| !is_signal(name))
}

impl Flow {
    pub fn count(&self, step: &str, standing: Standing) -> u64 {
        self.jobs.values().filter(|job| job.step == step && job.standing() == standing).count()
            as u64
    }

    fn standing(&self, step: &str) -> Option<Standing> {
        let order =
            [Standing::Unfinished, Standing::Failed, Standing::Completed, Standing::Skipped];
        order.into_iter().find(|&standing| self.count(step, standing) > 0)
    }

    pub fn is_too_late_for(&self, step: &str) -> bool {
        self.decided.contains(step) && self.standing(step) != Some(Standing::Unfinished)
    }

    fn awaited_by(&self, step: &str) -> Vec<&String> {
        let waits =
            self.jobs.values().filter(|job| job.step == step).filter_map(|job| job.wait.as_ref());
        waits.flat_map(|(names, _)| steps(names)).collect()
    }

    pub fn lacks_a_step(&self) -> bool {
        self.jobs
            .values()
            .flat_map(|job| self.awaited_by(&job.step))
            .any(|step| self.standing(step).is_none())
    }

    pub fn has_cycle(&self) -> bool {
        self.jobs.values().any(|job| {
            let mut reached: BTreeSet<_> = self.awaited_by(&job.step).into_iter().collect();
            for _ in 0..self.jobs.len() {
                reached.extend(reached.clone().into_iter().flat_map(|step| self.awaited_by(step)));
            }
            reached.contains(&job.step)
        })
    }

    /// Makes a failed job unfinished, and all that its step's failure has cancelled pending.
    pub fn reopen(&mut self, id: JobId, status: Status) {
        let job = self.jobs.get_mut(&id).unwrap();
        let (was_failed, step) = (job.standing() == Standing::Failed, job.step.clone());
        job.set(status);
        job.wait = (status == Status::Pending).then(|| (job.after.clone(), job.run_if));
        let is_victim =
            |job: &Job| was_failed && job.is_doomed && !job.is_deleted && job.after.contains(&step);
        while let Some((&victim, _)) = self.jobs.iter().find(|(_, job)| is_victim(job)) {
            self.reopen(victim, Status::Pending);
        }
    }

    /// Decides every job that can be, and forgets a flow that has no job left.
    pub fn settle(&mut self, keeps_finished: bool) {
        while self.jobs.keys().copied().collect::<Vec<_>>().into_iter().any(|id| self.decide(id)) {}
        let is_gone = |job: &Job| job.is_deleted || (!keeps_finished && job.status != Status::Dead);
        if self.jobs.values().all(|job| job.standing() != Standing::Unfinished) {
            for job in self.jobs.values_mut() {
                job.is_deleted = is_gone(job);
            }
        }
        if !self.jobs.is_empty() && self.jobs.values().all(|job| job.is_deleted) {
            *self = Self::default();
        }
    }

    /// Whether the job has stopped being pending.
    fn decide(&mut self, id: JobId) -> bool {
        let Some((names, run_if)) = self.jobs[&id].wait.clone() else { return false };
        let has = |standing| steps(&names).any(|step| self.standing(step) == Some(standing));
        if has(Standing::Unfinished) {
            return false;
        }
        let (has_failed, has_skipped) = (has(Standing::Failed), has(Standing::Skipped));
        self.decided.extend(steps(&names).cloned());
        let runs = match run_if {
            RunIf::Completed => !has_failed && !has_skipped,
            RunIf::Failed => has_failed,
            RunIf::Finished => true,
        };
        if runs && names.iter().any(|name| is_signal(name) && !self.signals.contains(name)) {
            return false;
        }
        let job = self.jobs.get_mut(&id).unwrap();
        job.set(if runs { Status::Ready } else { Status::Cancelled });
        (job.is_doomed, job.is_skipped) = (!runs && has_failed, !runs && !has_failed);
        true
    }
}
