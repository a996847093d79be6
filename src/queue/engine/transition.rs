//! A job's move from one state to the next, whoever causes it: a settlement, a timeout, an edit or a
//! deletion. [`Engine::end`] is the one place where a job ends.

use super::{Change, Engine, Revocation};
use crate::queue::job::{Job, Outcome, Phase, Progress, Spec, Timestamp};
use crate::queue::store::{Records, Result};
use std::sync::Arc;

/// What the change leaves of the job, or `None` if it deletes it.
fn after<'a>(before: &'a Job, change: &'a Change) -> Option<(&'a Arc<Spec>, &'a Progress)> {
    match change {
        Change::Advance(_, progress) => Some((&before.spec, progress)),
        Change::Edit(job) => Some((&job.spec, &job.progress)),
        _ => None,
    }
}

impl<R: Records> Engine<R> {
    /// Counts and applies a [`Change::Advance`], [`Change::Edit`] or [`Change::Delete`] of `before`.
    pub(super) fn transition(
        &mut self,
        now: Timestamp,
        before: &Job,
        change: Change,
    ) -> Result<()> {
        let progress = after(before, &change).map(|(_, progress)| progress);
        self.count_step(now, before, progress)?;
        match progress.map(|progress| &progress.phase) {
            Some(Phase::Waiting { .. } | Phase::InFlight(_)) => self.apply(now, change),
            Some(Phase::Finished { .. }) | None => self.end(now, before, change),
        }
    }

    /// The change leaves the job finished, or deletes it. It may have finished before, too.
    ///
    /// Everyone is told before the change is applied, as that may delete the job's long fields.
    fn end(&mut self, now: Timestamp, before: &Job, change: Change) -> Result<()> {
        match &change {
            // Its worker has settled it, or has been told that it ran out of time.
            Change::Advance(..) => {}
            Change::Edit(job) if matches!(job.finished(), Some((Outcome::Dead, _))) => {
                self.revoke(before, Revocation::Killed);
            }
            Change::Edit(_) => self.revoke(before, Revocation::Cancelled),
            _ => self.revoke(before, Revocation::Deleted),
        }
        let (id, after) = (before.id, after(before, &change));
        let is_kept = after.is_some_and(|(spec, progress)| self.is_kept(&spec.queue, progress));
        if self.watchers.is_watched(id, is_kept) {
            let finished = after.map(|(spec, progress)| Job {
                id,
                spec: spec.clone(),
                progress: progress.clone(),
            });
            self.announce(id, finished, is_kept)?;
        }
        self.apply(now, if is_kept { change } else { Change::Delete(id) })
    }
}
