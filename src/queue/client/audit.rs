//! What the audit log is told. Every call that has to be recorded takes a [`Purpose`], and writes its
//! row itself, so no front end can leave one out. No call can change a row, or delete one.

use super::{Login, View};
use crate::queue::engine::{Command, Commit, Write};
use crate::queue::job::{AuditRow, Timestamp};
use crate::queue::policy::Role;
use crate::queue::runtime::{self, Demand, Sender};
use crate::queue::{Error, Result};
use std::sync::Arc;

/// What the user asked for, in the front end's words.
#[derive(Clone, Debug)]
pub struct Purpose {
    pub command: &'static str,
    pub relation: Option<&'static str>,
    /// It must hold no password. Only its start is kept.
    pub statement: Arc<str>,
    /// See [`AuditRow::rest_digest`].
    pub rest_digest: Option<u64>,
}

fn start_of(text: &str) -> Arc<str> {
    text[..text.floor_char_boundary(AuditRow::MAX_STATEMENT_BYTES)].into()
}

impl Login {
    /// The row to commit with a change of this many rows.
    pub(super) fn audit(&self, purpose: &Purpose, rows: usize, is_server_wide: bool) -> Write {
        let row = AuditRow {
            at: runtime::now(),
            user: Some(start_of(&self.user)),
            address: Some(self.address.ip().to_string().into()),
            application: start_of(&self.registration.activity.lock().name),
            command: purpose.command.into(),
            relation: purpose.relation.map(Arc::from),
            statement: start_of(&purpose.statement),
            rest_digest: purpose.rest_digest,
            statements: 1,
            rows: rows as u64,
        };
        Write::Audit { row: row.into(), is_server_wide }
    }

    /// Records what no rollback can undo. The future ends once the row is on disk.
    pub(super) fn audit_at_once(
        &self,
        purpose: &Purpose,
        rows: usize,
        is_server_wide: bool,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        let mut commit = Commit { durable: true, ..Commit::default() };
        if self.queue.is_read_only() {
            tracing::info!(
                "{:?} ran {}, which a read-only server cannot record",
                self.user,
                purpose.command
            );
        } else {
            commit.writes.push(self.audit(purpose, rows, is_server_wide));
        }
        // A full disk is when an admin most needs a backup, or to end a session.
        let counted = if self.is_server_admin { &[] } else { &commit.writes[..] };
        let admission = self.queue.engine.space.admit(Demand::of(counted))?;
        let reply =
            Sender::of_server(&self.queue.engine, self.database_id).ask(Command::Commit(commit));
        Ok(async move {
            let _until_committed = admission;
            reply.await.map(drop)
        })
    }
}

impl View {
    /// The committed rows from a time on, oldest first.
    pub fn audit(
        self: &Arc<Self>,
        from: Timestamp,
    ) -> Result<impl Iterator<Item = Result<AuditRow>> + use<>> {
        if !self.may_audit {
            return Err(Error::Forbidden(Role::Operator));
        }
        let view = self.clone();
        let rows = self.whole()?.snapshot.audit(self.kept_from(from, AuditRow::horizon));
        Ok(rows.map(move |row| view.stored(row)))
    }
}
