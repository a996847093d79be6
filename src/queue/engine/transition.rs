//! A job's move from one state to the next, whoever causes it: a settlement, a timeout, an edit, its
//! flow or a deletion. [`Engine::end`] is the one place where a job ends.

use super::{Change, Engine, Revocation};
use crate::queue::job::{Job, Outcome, Phase, Progress, Retention, Spec, Timestamp};
use crate::queue::store::{Result, Store};

/// What the change leaves of the job, or `None` if it deletes it.
fn after<'a>(before: &'a Job, change: &'a mut Change) -> Option<(&'a Spec, &'a mut Progress)> {
    match change {
        Change::Advance(_, progress) => Some((&before.spec, progress)),
        Change::Edit(job) => Some((&job.spec, &mut job.progress)),
        _ => None,
    }
}

impl<R: Store> Engine<R> {
    /// Counts and applies a [`Change::Advance`], [`Change::Edit`] or [`Change::Delete`] of `before`.
    pub(super) fn transition(
        &mut self,
        now: Timestamp,
        before: &Job,
        mut change: Change,
    ) -> Result<()> {
        let Some((spec, progress)) = after(before, &mut change) else {
            self.count_step(now, before, None)?;
            return self.end(now, before, change);
        };
        let would_wait = matches!(progress.phase, Phase::Waiting { .. } | Phase::Pending { .. });
        if would_wait && spec.expires_at.is_some_and(|at| at <= now) {
            progress.cancel("expired", now);
        }
        self.count_step(now, before, Some(progress))?;
        match progress.phase {
            Phase::Finished { .. } => self.end(now, before, change),
            _ => self.apply(now, change),
        }
    }

    /// The change leaves the job finished, or deletes it. It may have finished before, too.
    ///
    /// Everyone is told before the change is applied, as that may delete the job's long fields.
    fn end(&mut self, now: Timestamp, before: &Job, mut change: Change) -> Result<()> {
        match &change {
            // Its worker has settled it, or has been told that it ran out of time.
            Change::Advance(..) => {}
            Change::Edit(job) if matches!(job.finished(), Some((Outcome::Dead, _))) => {
                self.revoke(before, Revocation::Killed);
            }
            Change::Edit(_) => self.revoke(before, Revocation::Cancelled),
            _ => self.revoke(before, Revocation::Deleted),
        }
        let id = before.id;
        let mut is_kept = false;
        if let Some((spec, progress)) = after(before, &mut change)
            && let Phase::Finished { outcome, .. } = progress.phase
        {
            // An edit of a dead job that has been passed over does not bring it back in the way.
            let may_halt = before.finished().is_none() || progress.retention == Retention::Halting;
            let retention = self.retention_of(spec, outcome, may_halt);
            progress.retention = retention.unwrap_or_default();
            is_kept = retention.is_some();
        }
        if self.is_watched(id, is_kept) {
            let finished = match &change {
                Change::Advance(_, progress) => {
                    Some(Job { progress: progress.clone(), ..before.clone() })
                }
                Change::Edit(job) => Some(job.clone()),
                _ => None,
            };
            self.announce(id, finished, is_kept)?;
        }
        if !is_kept && before.spec.member.is_some() && before.finished().is_none() {
            // A user has deleted it, which its step has to count as a failure.
            let mut progress = before.progress.clone();
            progress.finish(Outcome::Cancelled, now);
            self.apply(now, Change::Advance(id, progress))?;
        }
        self.apply(now, if is_kept { change } else { Change::Delete(id) })
    }
}
