//! The extended query flow: Parse, Bind, Describe, Execute and Close.

use super::backend;
use super::connection::Connection;
use super::frontend::Fields;
use super::outbox::Layout;
use crate::postgres::session::{Formats, Lifetime, Phase, Portal, PortalState, Step, offload_if};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::statement::{Plan, Statement};
use bytes::Bytes;
use pgwire::messages::extendedquery::{
    BindComplete, CloseComplete, ParseComplete, PortalSuspended,
};
use std::sync::Arc;

/// Checking more JSON than this would hold up the event loop.
const MAX_INLINE_BIND_BYTES: usize = 512 << 10;

impl Connection {
    pub(super) async fn parse(&mut self, body: &[u8]) -> Result<()> {
        let mut fields = Fields(body);
        let (name, sql, declared) = (fields.string()?, fields.string()?, fields.types()?);
        fields.end()?;
        if name.is_empty() {
            self.session.close_prepared(name);
        }
        let script = self.link.during(self.session.plan(sql, &declared)).await?;
        let plan = match &script[..] {
            [] => Arc::new(Plan::utility(Statement::Empty, &declared)),
            [plan] => self.session.with_columns(plan.clone()?),
            _ => {
                let message = "cannot insert multiple commands into a prepared statement";
                return Err(Refusal::new(
                    SqlState::SYNTAX_ERROR,
                    message,
                    "Prepare each one by itself.",
                ));
            }
        };
        drop(script);
        self.session.check_usable(&plan)?;
        self.session.prepare(name, plan)?;
        backend::put(self.link.outbox.tail(), &ParseComplete::new());
        Ok(())
    }

    pub(super) async fn bind(&mut self, body: Bytes) -> Result<()> {
        let mut fields = Fields(&body);
        let (name, statement) = (fields.string()?, fields.string()?);
        let plan = self.session.prepared(statement)?.clone();
        self.session.check_usable(&plan)?;
        let rest = body.slice_ref(fields.0);
        let (style, now) = (self.session.settings().style.clone(), self.session.transaction_time());
        let read = offload_if(rest.len() > MAX_INLINE_BIND_BYTES, move || {
            let mut fields = Fields(&rest);
            let (parameters, formats) =
                (fields.parameters(&plan.parameters, &style, now)?, fields.formats()?);
            fields.end()?;
            if let Some(columns) =
                plan.columns.as_ref().filter(|columns| !formats.fits(columns.len()))
            {
                let (given, count) = (formats.0.len(), columns.len());
                return Err(Refusal::malformed(format!(
                    "bind message has {given} result formats but query has {count} columns"
                )));
            }
            plan.check_formats(|index| formats.is_binary(index))?;
            Ok(Portal {
                plan,
                formats,
                state: PortalState::Bound(parameters.into()),
                lifetime: Lifetime::Transaction,
            })
        });
        let portal = self.link.during(read).await?;
        self.session.open_portal(name, portal)?;
        backend::put(self.link.outbox.tail(), &BindComplete::new());
        Ok(())
    }

    pub(super) fn describe(&mut self, body: &[u8]) -> Result<()> {
        let out = self.link.outbox.tail();
        match target(body, "DESCRIBE")? {
            Target::Statement(name) => {
                let plan = self.session.prepared(name)?;
                backend::parameter_description(out, plan);
                backend::row_description(out, plan, &Formats::default());
            }
            Target::Portal(name) => {
                let portal = self.session.portal(name)?;
                backend::row_description(out, &portal.plan, &portal.formats);
            }
        }
        Ok(())
    }

    pub(super) fn close(&mut self, body: &[u8]) -> Result<()> {
        match target(body, "CLOSE")? {
            Target::Statement(name) => self.session.close_prepared(name),
            // Closing what does not exist is no error.
            Target::Portal(name) => drop(self.session.close_portal(name)),
        }
        backend::put(self.link.outbox.tail(), &CloseComplete::new());
        Ok(())
    }

    pub(super) async fn execute(&mut self, body: &[u8]) -> Result<()> {
        let mut fields = Fields(body);
        let (name, max_rows) = (fields.string()?, fields.int()?);
        fields.end()?;
        let limit = usize::try_from(max_rows).ok().filter(|&limit| limit > 0).unwrap_or(usize::MAX);
        let Portal { plan, formats, state, lifetime } = self.session.close_portal(name)?;
        self.session.check_usable(&plan)?;
        self.session.start_statement()?;
        let step = match state {
            PortalState::Bound(parameters) => {
                // A client can see no reply before it sends Sync or Flush, so waiting costs nothing.
                self.link
                    .until(|link| link.inbox.has_frame() || link.has_input_ended || link.must_close)
                    .await;
                let is_last = self.is_sync_next();
                let step =
                    self.link.during(self.session.execute(&plan, parameters, is_last)).await?;
                self.note_executed(&plan).await?;
                step
            }
            PortalState::Started(response) if plan.columns.is_some() => Step::Done(response),
            PortalState::Started(_) => {
                return Err(Refusal::new(
                    SqlState::WRONG_STATE,
                    "the portal has already run",
                    "Bind the statement again.",
                ));
            }
        };
        let layout = Layout { plan, formats, settings: self.session.settings().clone() };
        let mut response = match step {
            Step::Done(response) => response,
            Step::Copying { transfer, is_binary, columns } => {
                Box::pin(self.copy(transfer, is_binary, columns)).await?
            }
            Step::Committing(pending) if limit < usize::MAX => self.link.during(pending).await?,
            Step::Committing(pending) => {
                self.link.outbox.leave_gap(pending, layout, self.request_bytes);
                return Ok(());
            }
        };
        match self.send_rows(&layout, &mut response, limit).await? {
            sent if sent == limit => backend::put(self.link.outbox.tail(), &PortalSuspended::new()),
            sent => backend::command_complete(self.link.outbox.tail(), response.tag, sent),
        }
        if self.session.phase() == Phase::Idle && lifetime == Lifetime::Transaction {
            return Ok(());
        }
        let Layout { plan, formats, .. } = layout;
        self.session.open_portal(
            name,
            Portal { plan, formats, state: PortalState::Started(response), lifetime },
        )
    }

    /// Whether a Sync has arrived, with nothing before it that could run or fail.
    fn is_sync_next(&self) -> bool {
        let is_harmless = |(tag, body): &(u8, &[u8])| {
            *tag == b'H' || (*tag == b'C' && matches!(target(body, "CLOSE"), Ok(Target::Portal(_))))
        };
        self.link
            .inbox
            .upcoming()
            .take(4)
            .find(|message| !is_harmless(message))
            .is_some_and(|(tag, _)| tag == b'S')
    }
}

enum Target<'a> {
    Statement(&'a str),
    Portal(&'a str),
}

fn target<'a>(body: &'a [u8], message: &str) -> Result<Target<'a>> {
    let mut fields = Fields(body);
    let (kind, name) = (fields.byte()?, fields.string()?);
    fields.end()?;
    match kind {
        b'S' => Ok(Target::Statement(name)),
        b'P' => Ok(Target::Portal(name)),
        _ => Err(Refusal::malformed(format!("invalid {message} message subtype {kind}"))),
    }
}
