//! The changes that can be made to a job with a button.

use crate::tools::web::database::literal;
use crate::tools::web::link::Params;
use crate::tools::web::problem::{Problem, Result};

/// Each with its number of seconds.
pub const DELAYS: [(&str, u32); 5] = [
    ("1 minute", 60),
    ("10 minutes", 600),
    ("1 hour", 3600),
    ("6 hours", 21_600),
    ("1 day", 86_400),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Retry,
    /// Whatever it waits for.
    Run,
    Reschedule,
    Cancel,
    Delete,
}

impl Action {
    pub const ALL: [Self; 5] =
        [Self::Retry, Self::Run, Self::Reschedule, Self::Cancel, Self::Delete];
    pub const FOR_MANY: [Self; 4] = [Self::Retry, Self::Reschedule, Self::Cancel, Self::Delete];

    pub fn named(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|action| action.name() == name);
        found.ok_or_else(|| Problem::missing("there is no such action", "Start again from Jobs."))
    }

    pub fn name(self) -> &'static str {
        self.words().0
    }

    pub fn label(self) -> &'static str {
        self.words().1
    }

    pub fn past_tense(self) -> &'static str {
        self.words().2
    }

    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Retry => ("retry", "Retry", "Retried"),
            Self::Run => ("run", "Run", "Made ready"),
            Self::Reschedule => ("reschedule", "Reschedule", "Rescheduled"),
            Self::Cancel => ("cancel", "Cancel", "Cancelled"),
            Self::Delete => ("delete", "Delete", "Deleted"),
        }
    }

    /// Which jobs it is for, and what it does to them.
    pub fn about(self) -> &'static str {
        match self {
            Self::Retry => {
                "Retrying, dead and cancelled jobs go back in line, and the last two get their attempts back. \
                 Expired jobs are left out, and so are those that still had a step to wait for. Those come back \
                 by themselves if it was a failure of that step that cancelled them."
            }
            Self::Run => {
                "It goes in line now, without waiting for its time, its steps or its signals."
            }
            Self::Reschedule => {
                "Jobs that wait get a new time. Those in flight or finished are left out."
            }
            Self::Cancel => {
                "Unfinished jobs end as cancelled, and a dead job stops halting its strand. In a flow, this \
                 counts as a failure of the step."
            }
            Self::Delete => "They go for good, with their errors and results.",
        }
    }

    /// The condition for the jobs that it applies to. It is empty if that is all.
    pub fn condition(self) -> &'static str {
        match self {
            // A job comes back as ready, so one that still had something to wait for would run ahead of
            // it. What a yield waited for is not in the row.
            Self::Retry => {
                "status IN ('retrying', 'dead', 'cancelled') AND coalesce(expires_at > now(), true)
  AND CASE WHEN status <> 'cancelled' OR flow IS NULL THEN true WHEN stage > 0 THEN false
    WHEN deliveries > 0 OR coalesce(cardinality(after), 0) = 0 THEN true
    ELSE run_if <> 'failed' AND after <@ ARRAY(SELECT step FROM flow_steps AS done WHERE done.flow = jobs.flow AND done.status = 'completed') END"
            }
            Self::Run => {
                "status IN ('scheduled', 'pending', 'cancelled') AND coalesce(expires_at > now(), true)"
            }
            Self::Reschedule => "status IN ('scheduled', 'ready', 'retrying', 'pending')",
            Self::Cancel => {
                "status NOT IN ('completed', 'cancelled') AND (status <> 'dead' OR id IN (SELECT job_id FROM halted_strands))"
            }
            Self::Delete => "",
        }
    }

    /// The statement, up to its `WHERE`.
    pub fn statement(self, form: &Params) -> String {
        let seconds = form.text("seconds").parse::<u32>().unwrap_or(0);
        let change = match (self, form.filled("at")) {
            (Self::Retry, _) if seconds > 0 => {
                format!("status = 'ready', run_at = now() + random() * interval '{seconds} s'")
            }
            (Self::Retry | Self::Run, _) => "status = 'ready', run_at = now()".into(),
            (Self::Reschedule, Some(at)) => format!("run_at = {}", literal(at)),
            (Self::Reschedule, None) => format!("run_at = now() + interval '{seconds} s'"),
            (Self::Cancel, _) => "status = 'cancelled'".into(),
            (Self::Delete, _) => return "DELETE FROM jobs".into(),
        };
        format!("UPDATE jobs SET {change}")
    }
}
