//! DECLARE, FETCH and MOVE. A cursor is a portal, under the same names.

use super::Run;
use crate::dialect::{Fetch, Plan, Statement};
use crate::query::row_bytes;
use crate::refusal::{Refusal, Result, SqlState};
use crate::session::portal::Lifetime;
use crate::session::{Formats, Outcome, Portal, Progress, Session, Tag, budget};
use std::sync::Arc;

impl Session {
    pub(super) async fn declare(
        &mut self,
        run: &Run,
        name: &str,
        is_held: bool,
        query: &Arc<Plan>,
    ) -> Result<Outcome> {
        if !is_held && run.is_alone {
            let message = "DECLARE CURSOR can only be used in transaction blocks";
            return Err(Refusal::new(
                SqlState::NO_ACTIVE_TRANSACTION,
                message,
                "Send BEGIN first, or declare it WITH HOLD.",
            ));
        }
        let progress =
            Progress::Started(Outcome::new(Tag::SELECT, self.rows_of(run, query).await?));
        let lifetime = if is_held { Lifetime::SessionIfCommitted } else { Lifetime::Transaction };
        self.open_portal(
            name,
            Portal { plan: query.clone(), formats: Formats::default(), progress, lifetime },
        )?;
        Ok(Outcome::plain("DECLARE CURSOR"))
    }

    /// Gives a FETCH the columns of its cursor, and an EXECUTE those of its statement.
    pub fn completed(&self, plan: Arc<Plan>) -> Arc<Plan> {
        match &plan.statement {
            Statement::Fetch(fetch)
                if let (false, Ok(cursor)) = (fetch.is_move, self.portal(&fetch.name)) =>
            {
                Arc::new(Plan {
                    columns: cursor.plan.columns.clone(),
                    shown: plan.shown.clone(),
                    ..Plan::utility(Statement::Fetch(fetch.clone()), &[])
                })
            }
            Statement::Execute(call) if let Ok(prepared) = self.prepared(&call.name) => {
                Arc::new(Plan {
                    columns: prepared.columns.clone(),
                    shown: plan.shown.clone(),
                    ..Plan::utility(Statement::Execute(call.clone()), &[])
                })
            }
            _ => plan,
        }
    }

    pub(super) async fn fetch(&mut self, run: &Run, fetch: &Fetch) -> Result<Outcome> {
        let mut cursor = self.close_portal(&fetch.name)?;
        if let Progress::Bound(parameters) = &cursor.progress
            && matches!(&cursor.plan.statement, Statement::Select(select) if !select.acts())
        {
            let mut bound = run.clone();
            bound.context.parameters = parameters.clone();
            let rows = self.rows_of(&bound, &cursor.plan).await?;
            cursor.progress = Progress::Started(Outcome::new(Tag::SELECT, rows));
        }
        let fits = fetch.is_move || run.plan.column_types().eq(cursor.plan.column_types());
        let Progress::Started(Outcome { rows: source, .. }) = &mut cursor.progress else {
            return Err(Refusal::unsupported(
                "FETCH from a portal that changes jobs and has not run",
                "Send Execute.",
            ));
        };
        if !fits {
            return Err(Refusal::unsupported(
                "a FETCH whose cursor has changed its columns",
                "Prepare the FETCH again.",
            ));
        }
        let outcome = if fetch.count == usize::MAX && !fetch.is_move {
            Outcome::new(Tag::Rows("FETCH"), std::mem::take(source))
        } else {
            let (mut rows, mut count, mut bytes) = (Vec::new(), 0, 0);
            while count < fetch.count {
                match source.pop() {
                    Some(row) => {
                        count += 1;
                        bytes += if fetch.is_move { 0 } else { row_bytes(&row) };
                        budget::check_size(bytes).map_err(|_| {
                            Refusal::too_large("one FETCH", bytes, budget::MAX_TRANSACTION_BYTES)
                        })?;
                        rows.extend((!fetch.is_move).then_some(row));
                    }
                    None if self.interruptible(source.refill()).await? => {}
                    None => break,
                }
            }
            Outcome::new(
                if fetch.is_move { Tag::Counted("MOVE", count) } else { Tag::Rows("FETCH") },
                rows,
            )
        };
        self.open_portal(&fetch.name, cursor).map(|()| outcome)
    }
}
