//! A select list that changes things: `ack` and its kin, `pg_notify` and `set_config`.

use super::Run;
use super::settlements::{self, Settlements};
use crate::dialect::notify_function;
use crate::engine::{Command, Reply, Settlement, Write};
use crate::expr::Expr;
use crate::expr::functions::{Action, Body, Verb};
use crate::policy::Role;
use crate::refusal::Result;
use crate::session::transaction::stale_warning;
use crate::session::{Outcome, Row, Session, Step, Tag, unexpected_reply};
use crate::value::Value;
use std::ops::Range;
use std::time::Duration;

/// A statement's rows, with gaps where the outcome of settling goes.
struct Unsettled {
    rows: Vec<Row>,
    gaps: Vec<Gap>,
}

struct Gap {
    row: usize,
    column: usize,
    settlements: Range<usize>,
    action: Action,
}

impl Unsettled {
    fn fill(mut self, settled: &[bool], tag: Tag) -> Outcome {
        let mut notified = Vec::new();
        for Gap { row, column, settlements, action } in self.gaps {
            let settled = &settled[settlements];
            self.rows[row][column] = match action {
                Action::Settle(_) => settled.first().copied().into(),
                Action::Notify => {
                    notified.extend(settled);
                    "".into()
                }
                _ => Value::Int(settled.iter().filter(|&&was_good| was_good).count() as i64),
            };
        }
        Outcome { warning: stale_warning(&notified), ..Outcome::new(tag, self.rows) }
    }
}

impl Session {
    /// Carries out the actions among `outputs`, whose arguments are in their places in `rows`.
    /// All that it settles commits together.
    pub(super) async fn act(
        &mut self,
        run: &Run,
        outputs: &[Expr],
        rows: Vec<Row>,
        tag: Tag,
    ) -> Result<Step> {
        if outputs
            .iter()
            .filter_map(Expr::action)
            .any(|action| !matches!(action, Action::SetConfig | Action::LastId))
        {
            self.login.require(Role::Worker, "settling")?;
        }
        let (mut unsettled, mut settlements) =
            (Unsettled { rows, gaps: Vec::new() }, Settlements::new());
        for (row, values) in unsettled.rows.iter_mut().enumerate() {
            for (column, output) in outputs.iter().enumerate() {
                let Some(action) = output.action() else { continue };
                let arguments = std::mem::take(&mut values[column]);
                match action {
                    Action::SetConfig => values[column] = self.set_config(arguments.array()?)?,
                    Action::LastId => values[column] = Box::pin(self.last_id()).await?,
                    _ => {
                        let first = settlements.len();
                        self.gather(run, action, arguments.array()?, &mut settlements).await?;
                        let settlements = first..settlements.len();
                        unsettled.gaps.push(Gap { row, column, settlements, action });
                    }
                }
            }
        }
        if settlements.is_empty() {
            return Ok(Step::Done(unsettled.fill(&[], tag)));
        }
        self.check_writable("settling", Role::Worker)?;
        self.indexed().await?;
        if run.is_alone && self.has_nothing_to_commit() {
            let settled = self.settle_now(settlements)?;
            return Ok(Step::Committing(Box::pin(async move {
                Ok(unsettled.fill(&settled.await?, tag))
            })));
        }
        let settled = Box::pin(self.settle_in_transaction(settlements)).await?;
        Ok(Step::Done(unsettled.fill(&settled, tag)))
    }

    async fn gather(
        &mut self,
        run: &Run,
        action: Action,
        arguments: &[Value],
        out: &mut Settlements,
    ) -> Result<()> {
        match action {
            Action::Settle(verb) => settlements::of_call(verb, arguments, out),
            Action::AckAll => {
                let receipts = arguments[0].non_null().map_or(Ok(&[][..]), Value::array)?;
                receipts
                    .chunks(1)
                    .try_for_each(|receipt| settlements::of_call(Verb::Ack, receipt, out))
            }
            Action::Notify => {
                let text = |index: usize| {
                    arguments[index]
                        .non_null()
                        .map_or(Ok(""), |value| value.text().map(|text| &**text))
                };
                let function = notify_function(text(0)?)?;
                match function.body {
                    Body::Action(Action::Settle(verb)) => {
                        settlements::of_payload(verb, function, text(1)?, &run.context, out)
                    }
                    _ => Box::pin(self.gather_holdings(out)).await,
                }
            }
            Action::ReleaseAll => Box::pin(self.gather_holdings(out)).await,
            Action::SetConfig | Action::LastId => Ok(()),
        }
    }

    async fn gather_holdings(&mut self, out: &mut Settlements) -> Result<()> {
        self.rest().await?;
        let Reply::Receipts(held) = self.engine.ask(Command::Holdings).await? else {
            return Err(unexpected_reply());
        };
        out.extend(
            held.into_iter()
                .map(|receipt| (receipt, Settlement::Release { delay: Duration::ZERO })),
        );
        Ok(())
    }

    fn settle_now(
        &self,
        settlements: Settlements,
    ) -> Result<impl Future<Output = Result<Vec<bool>>> + use<>> {
        let reply = self.commit_now(
            settlements.into_iter().map(|(receipt, how)| Write::Settle(receipt, how)).collect(),
        )?;
        Ok(async move { Ok(reply.await?.1) })
    }

    /// Tells which receipts are good now. COMMIT checks them again.
    async fn settle_in_transaction(&mut self, settlements: Settlements) -> Result<Vec<bool>> {
        // A touch acts at once, or a long transaction could not keep its job.
        let is_touch = |how: &Settlement| matches!(how, Settlement::Touch { .. });
        let touches: Settlements =
            settlements.iter().filter(|(_, how)| is_touch(how)).cloned().collect();
        let ids: Vec<_> = settlements.iter().map(|(receipt, _)| receipt.id).collect();
        let mut latest = self.latest(ids.clone(), Vec::new()).await?;
        let mut touched = Vec::new().into_iter();
        if !touches.is_empty() {
            touched = self.settle_now(touches)?.await?.into_iter();
            let before = std::mem::replace(&mut latest, self.latest(ids, Vec::new()).await?);
            for (before, after) in before.iter().zip(&latest) {
                let revision = before.job.progress.revision;
                if before.job.receipt() == after.job.receipt()
                    && before.job.spec == after.job.spec
                    && after.job.progress.revision <= revision + 1
                {
                    self.note_own_change(revision, after.clone());
                }
            }
        }
        let latest: rustc_hash::FxHashMap<_, _> =
            latest.iter().map(|row| (row.job.id, row)).collect();
        let (epoch, now) = (self.engine.engine.epoch, crate::runtime::now());
        let mut settled = Vec::with_capacity(settlements.len());
        for (receipt, how) in settlements {
            let (draft, committed) =
                (&mut self.transaction.draft, latest.get(&receipt.id).copied());
            let seen = draft.shadow().jobs.get(&receipt.id).map_or(committed, Option::as_ref);
            let fits = |row: &&crate::job::JobRow| how.fits(&row.job, receipt, epoch);
            match seen.filter(fits).cloned() {
                _ if is_touch(&how) => settled.extend(touched.next()),
                Some(row) => settled
                    .push(self.write(Write::Settle(receipt, how), Some(row), now).map(|()| true)?),
                None => {
                    // One that only this transaction has used up is no sign of a rival.
                    draft.stale =
                        draft.stale.or(committed.filter(fits).is_none().then_some(receipt));
                    settled.push(false);
                }
            }
        }
        Ok(settled)
    }
}
