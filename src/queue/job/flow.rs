//! Flows: jobs that wait for other jobs.
//!
//! A *flow* is one run of a workflow, and a *step* is the jobs of a flow that share a name. A job can
//! wait for steps, and for *signals*, whose names start with `@`. It is *pending* until all its steps
//! have finished, and is then *decided*: it runs, or it is cancelled.

use super::{Job, Outcome, Phase, Timestamp};
use std::sync::Arc;

/// The steps and signals that a job waits for.
pub type Awaited = Arc<[Arc<str>]>;

/// A job's place in its flow, which never changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub flow: Arc<str>,
    pub step: Arc<str>,
    pub after: Option<Awaited>,
}

/// How a job's steps must have ended for it to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RunIf {
    #[default]
    Completed,
    Failed,
    Finished,
}

/// Why a pending job was cancelled instead of run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It did not have to run.
    Skipped,
    /// A step before it failed. It counts as failed too, and is pending again if that one is revived.
    Doomed,
}

/// Where a job, a step or a flow stands, for those who wait for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Unfinished,
    Completed,
    Failed,
    Skipped,
}

/// All the jobs that a step or a flow has ever had, by their standing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub unfinished: u64,
    pub completed: u64,
    pub failed: u64,
    pub skipped: u64,
}

/// What is stored of a step or a signal. It lasts as long as its flow.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepState {
    pub counts: Counts,
    /// Whether its end has decided a job, so that it is too late to add to it.
    pub has_decided: bool,
    /// A signal's.
    pub result: Option<Arc<str>>,
}

/// What is stored of a flow. It lasts as long as any of its jobs.
#[derive(Clone, Debug, PartialEq)]
pub struct FlowState {
    pub counts: Counts,
    pub created_at: Timestamp,
    /// When a job of it last finished, or before it has had one, when it last got a signal.
    pub last_event_at: Timestamp,
    /// Its jobs that have not been deleted.
    pub stored: u64,
    /// Those of them whose retention waits for its end.
    pub held: u64,
}

/// What a pending job waits for, and what it does then.
#[derive(Clone, Copy, PartialEq)]
pub struct Wait<'a> {
    pub member: &'a Member,
    pub names: &'a Awaited,
    pub run_if: RunIf,
    /// Whether it is going to run, and lacks only signals.
    pub is_for_signals: bool,
}

pub fn is_signal(name: &str) -> bool {
    name.starts_with('@')
}

impl RunIf {
    pub const ALL: [Self; 3] = [Self::Completed, Self::Failed, Self::Finished];

    pub fn name(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Finished => "finished",
        }
    }

    /// `None` if the job runs. `worst` is failed if any of its steps is, and else skipped if any is.
    pub fn verdict(self, worst: Standing) -> Option<Verdict> {
        match (self, worst) {
            (Self::Finished, _)
            | (Self::Completed, Standing::Completed)
            | (Self::Failed, Standing::Failed) => None,
            (Self::Completed, Standing::Failed) => Some(Verdict::Doomed),
            _ => Some(Verdict::Skipped),
        }
    }
}

impl Standing {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unfinished => "unfinished",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }
}

impl Counts {
    fn of(&mut self, standing: Standing) -> &mut u64 {
        match standing {
            Standing::Unfinished => &mut self.unfinished,
            Standing::Completed => &mut self.completed,
            Standing::Failed => &mut self.failed,
            Standing::Skipped => &mut self.skipped,
        }
    }

    /// Moves one job. `None` is a job that is new.
    pub fn shift(&mut self, from: Option<Standing>, to: Standing) {
        if let Some(count) = from.map(|from| self.of(from)) {
            *count = count.saturating_sub(1);
        }
        *self.of(to) += 1;
    }

    pub fn total(self) -> u64 {
        self.unfinished + self.completed + self.failed + self.skipped
    }

    /// A signal has no jobs, and has completed.
    pub fn standing(self) -> Standing {
        match self {
            Self { unfinished: 1.., .. } => Standing::Unfinished,
            Self { failed: 1.., .. } => Standing::Failed,
            Self { completed: 0, skipped: 1.., .. } => Standing::Skipped,
            _ => Standing::Completed,
        }
    }
}

impl FlowState {
    pub fn new(created_at: Timestamp) -> Self {
        Self {
            counts: Counts::default(),
            created_at,
            last_event_at: created_at,
            stored: 0,
            held: 0,
        }
    }

    /// Follows one job of it from `before`, which is `None` if the job is new.
    pub fn count(&mut self, before: Option<&Job>, after: &Job) {
        if self.counts.total() == 0 {
            self.last_event_at = Timestamp::NEGATIVE_INFINITY;
        }
        self.counts.shift(before.map(Job::standing), after.standing());
        self.created_at = self.created_at.min(after.spec.created_at);
        if let Some((_, at)) = after.finished() {
            self.last_event_at = self.last_event_at.max(at);
        }
    }

    pub fn finished_at(&self) -> Option<Timestamp> {
        (self.counts.unfinished == 0 && self.counts.total() > 0).then_some(self.last_event_at)
    }

    /// Whether its last job has been deleted, so that only its steps are left to drop.
    pub fn is_emptied(&self) -> bool {
        self.stored == 0 && self.counts.total() > 0
    }
}

impl Phase {
    /// `yielded_for` is what a job that has run waits for. `names` are those, or else its `after`.
    pub fn pending(names: &Awaited, yielded_for: Option<Awaited>) -> Self {
        Self::Pending { is_for_signals: names.iter().all(|name| is_signal(name)), yielded_for }
    }
}

impl Job {
    pub fn standing(&self) -> Standing {
        match (self.finished(), self.progress.verdict) {
            (None, _) => Standing::Unfinished,
            (Some((Outcome::Completed, _)), _) => Standing::Completed,
            (_, Some(Verdict::Skipped)) => Standing::Skipped,
            _ => Standing::Failed,
        }
    }

    /// `None` unless it is pending.
    pub fn wait(&self) -> Option<Wait<'_>> {
        let Phase::Pending { is_for_signals, yielded_for } = &self.progress.phase else {
            return None;
        };
        let member = self.spec.member.as_deref()?;
        let (names, run_if) = match yielded_for {
            Some(names) => (names, RunIf::Finished),
            None => (member.after.as_ref()?, self.spec.run_if),
        };
        Some(Wait { member, names, run_if, is_for_signals: *is_for_signals })
    }
}
