//! Settling: a worker ends or extends its deliveries, by their receipts.

use super::Client;
use crate::queue::engine::{Command, Conflict, Reply, Settlement, Write};
use crate::queue::job::{JobRow, Receipt};
use crate::queue::policy::Role;
use crate::queue::{Error, Result, runtime, validate};
use futures::future::{Either, ready};
use rustc_hash::FxHashMap;

type Settlements = Vec<(Receipt, Settlement)>;

fn is_touch(how: &Settlement) -> bool {
    matches!(how, Settlement::Touch { .. })
}

impl Client {
    /// The future tells, for each in turn, whether its receipt was good. A stale one changes nothing.
    ///
    /// Outside a transaction they commit together, and the client is free for more calls while the
    /// future waits. Inside one the future is ready, and the commit checks the receipts again.
    pub async fn settle(
        &mut self,
        mut settlements: Settlements,
    ) -> Result<impl Future<Output = Result<Vec<bool>>> + use<>> {
        self.require_to_write(Role::Worker)?;
        for (_, how) in &mut settlements {
            validate::settlement(how)?;
        }
        self.wait_for_restore().await?;
        if !self.is_in_transaction() {
            return Ok(Either::Left(self.settle_at_once(settlements)?));
        }
        let call = self.start_call();
        let settled = Box::pin(call.client.settle_in_transaction(settlements)).await?;
        call.keep();
        Ok(Either::Right(ready(Ok(settled))))
    }

    /// The jobs that were pushed to the client, or that it holds without a lease.
    pub async fn holdings(&mut self) -> Result<Vec<Receipt>> {
        self.require(Role::Worker)?;
        match self.attachment.ask(Command::Holdings).await? {
            Reply::Receipts(receipts) => Ok(receipts),
            _ => Err(Error::UNEXPECTED_REPLY),
        }
    }

    /// For a connection that a pool hands on: each job that it holds without a lease counts as lost.
    pub async fn lose_held(&mut self) -> Result<()> {
        self.attachment.ask(Command::LoseHeld).await.map(drop)
    }

    fn settle_at_once(
        &self,
        settlements: Settlements,
    ) -> Result<impl Future<Output = Result<Vec<bool>>> + use<>> {
        let writes = settlements.into_iter().map(|(receipt, how)| Write::Settle(receipt, how));
        let (reply, guard) = self.commit_at_once(writes.collect())?;
        Ok(async move {
            let _until_committed = guard;
            match reply.await? {
                Reply::Committed { settled, .. } => Ok(settled),
                Reply::Conflict(Conflict::Flow(fault)) => Err(Error::Flow(fault)),
                _ => Err(Error::UNEXPECTED_REPLY),
            }
        })
    }

    async fn settle_in_transaction(&mut self, settlements: Settlements) -> Result<Vec<bool>> {
        let (latest, touched) = self.touch_and_read(&settlements).await?;
        let latest: FxHashMap<_, _> = latest.iter().map(|row| (row.job.id, row)).collect();
        let (epoch, now) = (self.queue.engine.epoch, runtime::now());
        let (mut touched, mut settled) = (touched.into_iter(), Vec::new());
        for (receipt, how) in settlements {
            if is_touch(&how) {
                settled.extend(touched.next());
                continue;
            }
            let fits = |row: &&JobRow| how.fits(&row.job, receipt, epoch);
            let (draft, committed) =
                (&mut self.transaction.draft, latest.get(&receipt.id).copied());
            let seen = draft.shadow().jobs.get(&receipt.id).map_or(committed, Option::as_ref);
            let seen = seen.filter(fits).cloned();
            settled.push(seen.is_some());
            if seen.is_some() {
                self.draft(Write::Settle(receipt, how), seen, now)?;
            } else if committed.filter(fits).is_none() {
                // A receipt that only this transaction has used up is no sign of a rival.
                draft.stale.get_or_insert(receipt);
            }
        }
        Ok(settled)
    }

    /// Commits the touches, as a long transaction could not otherwise keep its job. Gives the jobs
    /// of all the settlements as they then are, and which touches were good.
    async fn touch_and_read(
        &mut self,
        settlements: &Settlements,
    ) -> Result<(Vec<JobRow>, Vec<bool>)> {
        let ids: Vec<_> = settlements.iter().map(|(receipt, _)| receipt.id).collect();
        let before = self.read_latest(ids.clone(), Vec::new()).await?;
        let touches: Settlements =
            settlements.iter().filter(|(_, how)| is_touch(how)).cloned().collect();
        if touches.is_empty() {
            return Ok((before, Vec::new()));
        }
        let touched = self.settle_at_once(touches)?.await?;
        let after = self.read_latest(ids, Vec::new()).await?;
        for (before, after) in before.iter().zip(&after) {
            let revision = before.job.progress.revision;
            let is_only_touched = before.job.receipt() == after.job.receipt()
                && before.job.spec == after.job.spec
                && after.job.progress.revision <= revision + 1;
            if is_only_touched {
                self.note_own_change(revision, after.clone());
            }
        }
        Ok((after, touched))
    }
}
