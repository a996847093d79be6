//! The work on a flow that follows a revival, or its end. Each is done in slices, and goes on from
//! the key at which the last slice stopped.

use crate::queue::engine::unique::RESERVED_KEY_DELAY;
use crate::queue::engine::{Change, Engine};
use crate::queue::job::{Blob, JobId, Phase, Retention, Timestamp};
use crate::queue::store::flow_keys::{self as keys, FlowKey, Link};
use crate::queue::store::{FlowChange, Records, Result, Store};
use std::sync::Arc;

impl<R: Store> Engine<R> {
    /// Does a slice of the chore, if it still exists and is due.
    pub(super) fn do_chore(
        &mut self,
        now: Timestamp,
        chore: &FlowKey,
        budget: &mut usize,
    ) -> Result<()> {
        *budget = budget.saturating_sub(1);
        if self.db.records.chores.get(chore).is_none_or(|(due, _)| *due > now) {
            return Ok(());
        }
        let (flow, revived_step) = keys::names(chore)?;
        let is_empty = self.db.records.flow(&flow)?.is_none_or(|state| state.stored == 0);
        if let Some(step) = revived_step {
            let prefix = keys::links(&flow, Link::Doomed, Some(&step));
            let (links, is_last) = self.next_slice(now, chore, &prefix, budget)?;
            for link in links {
                if !self.make_pending_again(now, keys::linked_job(&link)?)? {
                    self.db.records.chores.set(
                        chore,
                        Some(now.after(RESERVED_KEY_DELAY)),
                        Some(link),
                    );
                    return Ok(());
                }
            }
            if is_last {
                self.apply(now, Change::Flow(flow, FlowChange::Revived(step)))?;
            }
        } else if is_empty {
            self.drop_flow(now, &flow, budget)?;
        } else {
            self.release_held(now, chore, &flow, budget)?;
        }
        Ok(())
    }

    /// The chore's next keys, and whether they are its last. It goes behind the other chores.
    fn next_slice(
        &mut self,
        now: Timestamp,
        chore: &FlowKey,
        prefix: &FlowKey,
        budget: &mut usize,
    ) -> Result<(Vec<FlowKey>, bool)> {
        let resume_at = self.db.records.chores.get(chore).and_then(|(_, at)| at.as_ref());
        let first = resume_at.filter(|at| at.starts_with(prefix)).unwrap_or(prefix);
        let limit = (*budget).max(1);
        let found =
            self.db.records.flow_keys(prefix, first).take(limit).collect::<Result<Vec<_>>>()?;
        self.db.records.chores.set(
            chore,
            Some(now),
            found.last().map(|last| keys::next_after(last)),
        );
        *budget = budget.saturating_sub(found.len());
        let is_last = found.len() < limit;
        Ok((found, is_last))
    }

    /// A job that cannot be pending stays cancelled, and says why. Gives `false` if it has to wait
    /// for a transaction that has reserved its unique key.
    fn make_pending_again(&mut self, now: Timestamp, id: JobId) -> Result<bool> {
        let job = self.stored(id)?;
        let (Some(member), Some(names)) = (&job.spec.member, job.spec.after()) else {
            return Ok(true);
        };
        let key = job.spec.key().filter(|_| job.claim().is_none());
        let obstacle = match key {
            Some(key) if self.db.reservations.is_reserved(&key) => return Ok(false),
            Some(key) if !self.holders(now, &key)?.is_empty() => {
                Some("another job holds its unique key")
            }
            _ if self.db.index.waits.would_close_cycle(member, names) => {
                Some("it would wait for itself")
            }
            _ => None,
        };
        let mut progress = job.progress.clone();
        self.unsealed_background += 1;
        if let Some(obstacle) = obstacle {
            progress.verdict = None;
            progress.last_error = Some(Blob::Inline(format!("not revived: {obstacle}").into()));
            self.apply(now, Change::Advance(id, progress))?;
        } else {
            progress.reopen(Phase::pending(names, None));
            progress.last_error = None;
            self.transition(now, &job, Change::Advance(id, progress))?;
        }
        Ok(true)
    }

    /// Starts the retention of the jobs that were held for the flow's end.
    fn release_held(
        &mut self,
        now: Timestamp,
        chore: &FlowKey,
        flow: &str,
        budget: &mut usize,
    ) -> Result<()> {
        if self.db.records.chores.is_reviving(flow) {
            // The end of the revival sets it again, if the flow is then still finished.
            self.db.records.chores.set(chore, None, None);
            return Ok(());
        }
        let (links, is_last) =
            self.next_slice(now, chore, &keys::links(flow, Link::Member, None), budget)?;
        if is_last {
            // Its last held job removes it from the store too.
            self.db.records.chores.set(chore, None, None);
        }
        for link in links {
            let job = self.stored(keys::linked_job(&link)?)?;
            if job.progress.retention == Retention::AfterFlow {
                self.retire(now, &job)?;
                self.unsealed_background += 1;
            }
        }
        Ok(())
    }

    /// Frees the name of a flow that has no job, once its steps are gone.
    fn drop_flow(&mut self, now: Timestamp, flow: &Arc<str>, budget: &mut usize) -> Result<()> {
        let (found, is_last) =
            self.next_slice(now, &keys::chore(flow, None), &keys::flow(flow), budget)?;
        for key in found {
            if let (_, Some(step)) = keys::names(&key)? {
                self.apply(now, Change::Flow(flow.clone(), FlowChange::DropStep(step)))?;
                self.unsealed_background += 1;
            }
        }
        if is_last {
            self.apply(now, Change::Flow(flow.clone(), FlowChange::Drop))?;
        }
        Ok(())
    }

    /// Whether nothing is left of the flow but what is due to be dropped.
    pub(super) fn is_to_be_dropped(&mut self, now: Timestamp, flow: &str) -> Result<bool> {
        let chores = &self.db.records.chores;
        let is_due = chores.first().is_some()
            && chores.get(&keys::chore(flow, None)).is_some_and(|(due, _)| *due <= now);
        Ok(is_due && self.db.records.flow(flow)?.is_some_and(|state| state.stored == 0))
    }

    /// To be called before a job or a signal is added, so that it joins nothing of an earlier flow.
    pub(in crate::queue::engine) fn finish_dropping(
        &mut self,
        now: Timestamp,
        flow: &Arc<str>,
    ) -> Result<()> {
        if self.is_to_be_dropped(now, flow)? {
            let mut no_limit = usize::MAX;
            self.drop_flow(now, flow, &mut no_limit)?;
        }
        Ok(())
    }
}
