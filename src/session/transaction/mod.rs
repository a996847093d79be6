//! Transactions: what begins, ends and undoes one. No row is locked, and COMMIT checks instead.

mod commit;
mod savepoint;

pub use commit::stale_warning;

use super::draft::Draft;
use super::{Lifetime, Outcome, Session, State};
use crate::dialect::{Control, TransactionModes};
use crate::engine::{Command, Commit, Loss, Settlement, View, Write};
use crate::job::{JobRow, Receipt, Timestamp};
use crate::policy::{Role, Roles};
use crate::refusal::{Refusal, Result, SqlState};
use crate::runtime;
use crate::runtime::Admission;
use crate::settings::Settings;
use savepoint::Savepoint;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Idle,
    /// From a statement outside BEGIN to the end of its query string, or to Sync.
    Implicit,
    Block,
    /// A statement of the block has failed.
    Failed,
}

#[derive(Default)]
pub struct Transaction {
    pub phase: Phase,
    /// When it began, and the state that it began with.
    start: Option<(Timestamp, State)>,
    /// What COMMIT keeps, once `SET LOCAL` has made that differ from the settings in force.
    pub lasting: Option<Settings>,
    pub draft: Draft,
    /// Taking is not undone: a rollback counts as a loss.
    pub taken: Vec<Receipt>,
    /// How many unique keys the engine has reserved for it.
    pub reserved: usize,
    savepoints: Vec<Savepoint>,
    is_read_only: bool,
    /// COMMIT checks that the user still has them.
    roles_used: Roles,
    pub is_repeatable: bool,
    /// What a repeatable read goes on reading.
    pub view: Option<View>,
    pub has_queried: bool,
}

impl Session {
    pub fn phase(&self) -> Phase {
        self.transaction.phase
    }

    pub fn is_in_block(&self) -> bool {
        matches!(self.phase(), Phase::Block | Phase::Failed)
    }

    /// What `now()` gives. Begins a transaction if none is open.
    pub fn transaction_time(&mut self) -> Timestamp {
        let transaction = &mut self.transaction;
        if transaction.phase == Phase::Idle {
            transaction.phase = Phase::Implicit;
            transaction.is_read_only = self.state.settings.default_read_only;
            transaction.is_repeatable = self.state.settings.default_repeatable_read;
        }
        transaction.start.get_or_insert_with(|| (runtime::now(), self.state.clone())).0
    }

    /// Whether a statement that ends the transaction would be all that there is to it.
    pub(super) fn has_nothing_to_commit(&self) -> bool {
        let Transaction { phase, start, draft, taken, reserved, .. } = &self.transaction;
        *phase == Phase::Implicit
            && draft.is_empty()
            && taken.is_empty()
            && *reserved == 0
            && start.as_ref().is_none_or(|(_, state)| state.is_same(&self.state))
    }

    pub(super) fn check_writable(&mut self, command: &str, role: Role) -> Result<()> {
        self.login.require(role, command)?;
        self.transaction.roles_used = self.transaction.roles_used.with(role, true);
        self.check_read_write(command)
    }

    pub(super) fn check_read_write(&self, command: &str) -> Result<()> {
        if !self.transaction.is_read_only {
            return Ok(());
        }
        let message = format!("cannot execute {command} in a read-only transaction");
        Err(Refusal::new(SqlState::READ_ONLY_TRANSACTION, message, "Use BEGIN READ WRITE."))
    }

    /// To be called for every error that the client is told of.
    pub fn abort(&mut self) {
        if self.is_in_block() {
            self.transaction.phase = Phase::Failed;
            // Rivals need not wait for the ROLLBACK, which will undo at least this much.
            self.release_keys(self.transaction.savepoints.last().map_or(0, |last| last.reserved));
        } else {
            self.rollback();
        }
    }

    /// Commits, unless a block is open. May give a warning.
    pub async fn end_implicit(&mut self) -> Result<Option<Refusal>> {
        if self.phase() == Phase::Implicit { self.commit().await } else { Ok(None) }
    }

    pub(super) async fn control(&mut self, control: &Control) -> Result<Outcome> {
        let (tag, warning) = match control {
            Control::Begin { modes, tag } => {
                let warning = self.is_in_block().then(|| {
                    let message = "there is already a transaction in progress";
                    Refusal::new(SqlState::ACTIVE_TRANSACTION, message, "Use SAVEPOINT to nest.")
                });
                self.set_modes(*modes)?;
                self.transaction.phase = Phase::Block;
                (*tag, warning)
            }
            Control::SetModes(modes) => {
                ("SET", self.set_modes(*modes).map(|()| self.no_block("SET TRANSACTION"))?)
            }
            Control::Commit if self.phase() != Phase::Failed => {
                let warning = self.no_block("COMMIT");
                ("COMMIT", self.commit().await?.or(warning))
            }
            Control::Commit | Control::Rollback => {
                let warning = self.no_block("ROLLBACK");
                self.rollback();
                ("ROLLBACK", warning)
            }
            Control::Savepoint(name) => ("SAVEPOINT", self.savepoint(name).map(|()| None)?),
            Control::Release(name) => {
                let index = self.find_savepoint(name)?;
                self.transaction.savepoints.truncate(index);
                ("RELEASE", None)
            }
            Control::RollbackTo(name) => ("ROLLBACK", self.rollback_to(name).map(|()| None)?),
        };
        Ok(Outcome { warning, ..Outcome::plain(tag) })
    }

    fn no_block(&self, command: &str) -> Option<Refusal> {
        let message = match command {
            "COMMIT" | "ROLLBACK" => "there is no transaction in progress".into(),
            _ => format!("{command} can only be used in transaction blocks"),
        };
        (!self.is_in_block())
            .then(|| Refusal::new(SqlState::NO_ACTIVE_TRANSACTION, message, "Send BEGIN first."))
    }

    fn set_modes(&mut self, modes: TransactionModes) -> Result<()> {
        if let Some(level) = modes.isolation {
            let mut checked = Settings::default();
            checked.set("default_transaction_isolation", level)?;
            if self.transaction.has_queried
                && checked.default_repeatable_read != self.transaction.is_repeatable
            {
                let message = "SET TRANSACTION ISOLATION LEVEL must be called before any query";
                return Err(Refusal::new(
                    SqlState::ACTIVE_TRANSACTION,
                    message,
                    "Give the level with BEGIN.",
                ));
            }
            self.transaction.is_repeatable = checked.default_repeatable_read;
            self.make_local().record("transaction_isolation", level.into());
        }
        if let Some(is_read_only) = modes.read_only {
            self.transaction.is_read_only = is_read_only;
            self.make_local()
                .record("transaction_read_only", if is_read_only { "on" } else { "off" }.into());
        }
        Ok(())
    }

    /// The settings, for a change that ends with the transaction.
    pub(super) fn make_local(&mut self) -> &mut Settings {
        self.transaction.lasting.get_or_insert_with(|| self.state.settings.clone());
        &mut self.state.settings
    }

    /// Adds a write to the draft. `seen` is the job that it acts on, if that exists already.
    pub(super) fn write(
        &mut self,
        write: Write,
        seen: Option<JobRow>,
        now: Timestamp,
    ) -> Result<()> {
        self.transaction.draft.push(write, seen, now, self.engine.engine.epoch);
        self.hold(0)
    }

    /// Makes room for writes that a statement has gathered, beside those in the draft.
    pub(super) fn hold(&mut self, gathered_bytes: usize) -> Result<()> {
        self.share.grow_to(self.transaction.draft.bytes() + gathered_bytes)
    }

    pub(super) fn admit(&self, writes: &[Write], deleted_errors: u64) -> Result<Admission> {
        self.engine.engine.space.admit(writes, deleted_errors)
    }

    pub(super) fn release_keys(&mut self, kept: usize) {
        if self.transaction.reserved > kept {
            self.transaction.reserved = kept;
            self.engine.tell(Command::ReleaseKeys(kept));
        }
    }

    fn rollback(&mut self) {
        self.portals.retain(|_, portal| portal.lifetime == Lifetime::Session);
        self.lose_taken(0);
        self.release_keys(0);
        self.share.shrink_to(0);
        if let Some((_, state)) = std::mem::take(&mut self.transaction).start {
            self.state = state;
        }
    }

    fn lose_taken(&mut self, from: usize) {
        let lose = |receipt| Write::Settle(receipt, Settlement::Lose(Loss::Rollback));
        let writes: Vec<_> = self.transaction.taken.drain(from..).map(lose).collect();
        if !writes.is_empty() {
            self.engine.tell(Command::Commit(Commit { writes, ..Commit::default() }));
        }
    }
}
