//! The simple query flow: a string of statements, which commit together.

use super::backend;
use super::connection::Connection;
use super::frontend::Fields;
use super::outbox::Layout;
use crate::postgres::session::{Formats, Step, Tag};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::statement::Plan;
use crate::sql::value::Value;
use std::sync::Arc;

impl Connection {
    pub(super) async fn query(&mut self, body: &[u8]) -> Result<()> {
        let mut fields = Fields(body);
        let sql = fields.string()?;
        fields.end()?;
        self.session.close_prepared("");
        if let Some((plan, values)) = self.session.plan_lifted(sql) {
            return self.run_statement(plan, values, true).await;
        }
        let script = self.link.during(self.session.plan(sql, &[])).await?;
        for (index, plan) in script.iter().enumerate() {
            let plan = self.session.with_columns(plan.clone()?);
            self.run_statement(plan, Arc::default(), index + 1 == script.len()).await?;
            if index % 100 == 99 {
                self.link.during(tokio::task::yield_now()).await;
            }
        }
        if script.is_empty() {
            backend::command_complete(self.link.outbox.tail(), Tag::Empty, 0);
            self.end_implicit().await?;
        }
        Ok(())
    }

    async fn run_statement(
        &mut self,
        plan: Arc<Plan>,
        values: Arc<[Value]>,
        is_last: bool,
    ) -> Result<()> {
        if plan.parameters.len() > values.len() {
            let hint = "Parameters need a prepared statement. In psql, use \\bind.";
            return Err(Refusal::new(
                SqlState::UNDEFINED_PARAMETER,
                "there is no parameter $1",
                hint,
            ));
        }
        self.session.start_statement()?;
        let step = self.link.during(self.session.execute(&plan, values, is_last)).await?;
        self.note_executed(&plan).await?;
        let layout =
            Layout { plan, formats: Formats::default(), settings: self.session.settings().clone() };
        if layout.plan.columns.is_some() {
            backend::row_description(self.link.outbox.tail(), &layout.plan, &layout.formats);
        }
        let mut response = match step {
            Step::Committing(pending) => {
                self.link.outbox.leave_gap(pending, layout, self.request_bytes);
                return self.end_implicit().await;
            }
            Step::Copying { transfer, is_binary, columns } => {
                Box::pin(self.copy(transfer, is_binary, columns)).await?
            }
            Step::Done(response) => response,
        };
        let sent = self.send_rows(&layout, &mut response, usize::MAX).await?;
        // A client takes the last tag to mean that the commit went through.
        if is_last {
            self.end_implicit().await?;
        }
        backend::command_complete(self.link.outbox.tail(), response.tag, sent);
        Ok(())
    }
}
