//! Transaction blocks and named savepoints.
//!
//! The queue's client keeps the writes. This keeps the rest of what a rollback undoes: settings,
//! channels and portals. Portals are closed first, so that jobs which they never sent go back as
//! unsent, and are not counted as lost.

use super::run::stale_warning;
use super::{Lifetime, PortalState, Response, Session, State};
use crate::queue;
use crate::queue::job::Timestamp;
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::settings::Settings;
use crate::sql::statement::{Control, Plan, Statement, TransactionModes};
use tokio::time::Instant;

const MAX_SAVEPOINTS: usize = 100_000;

/// Where a session is in a transaction.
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
pub(super) struct Transaction {
    phase: Phase,
    /// When it began, and the state that it began with.
    start: Option<(Timestamp, State)>,
    /// When `transaction_timeout` ends the session.
    pub deadline: Option<Instant>,
    /// What COMMIT keeps, once `SET LOCAL` has made that differ from the settings in force.
    pub lasting: Option<Settings>,
    savepoints: Vec<Savepoint>,
}

struct Savepoint {
    name: String,
    state: State,
    lasting: Option<Settings>,
    writes: queue::Savepoint,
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
        if self.transaction.phase == Phase::Idle {
            self.transaction.phase = Phase::Implicit;
            self.client.set_read_only(self.state.settings.default_read_only);
            self.client.set_repeatable(self.state.settings.default_repeatable_read);
        }
        self.transaction.start.get_or_insert_with(|| (queue::now(), self.state.clone())).0
    }

    /// A failed block runs only what ends it or undoes the failure.
    pub fn check_usable(&self, plan: &Plan) -> Result<()> {
        match plan.statement {
            Statement::Empty
            | Statement::Control(Control::Commit | Control::Rollback | Control::RollbackTo(_)) => {
                Ok(())
            }
            _ if self.phase() != Phase::Failed => Ok(()),
            _ => Err(Refusal::new(
                SqlState::FAILED_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block",
                "Send ROLLBACK.",
            )),
        }
    }

    /// To be called for every error that the client is told of.
    pub fn abort(&mut self) {
        if self.is_in_block() {
            self.transaction.phase = Phase::Failed;
            let last = self.transaction.savepoints.last();
            self.client.release_keys_since(last.map(|savepoint| &savepoint.writes));
        } else {
            self.rollback();
        }
    }

    /// Commits, unless a block is open. May give a warning.
    pub async fn end_implicit(&mut self) -> Result<Option<Refusal>> {
        if self.phase() == Phase::Implicit { self.commit().await } else { Ok(None) }
    }

    /// Whether a statement that ends the transaction would be all that there is to it.
    pub(super) fn has_nothing_to_commit(&self) -> bool {
        let Transaction { phase, start, .. } = &self.transaction;
        *phase == Phase::Implicit
            && self.client.has_nothing_to_commit()
            && start.as_ref().is_none_or(|(_, state)| state.is_same(&self.state))
    }

    /// The settings, for a change that ends with the transaction.
    pub(super) fn local_settings(&mut self) -> &mut Settings {
        self.transaction.lasting.get_or_insert_with(|| self.state.settings.clone());
        &mut self.state.settings
    }

    pub(super) async fn control(&mut self, control: &Control) -> Result<Response> {
        let mut warning = None;
        let tag = match control {
            Control::Begin { modes, tag } => {
                if self.is_in_block() {
                    let message = "there is already a transaction in progress";
                    let hint = "Use SAVEPOINT to nest.";
                    warning = Some(Refusal::new(SqlState::ACTIVE_TRANSACTION, message, hint));
                }
                self.set_modes(*modes)?;
                self.transaction.phase = Phase::Block;
                tag
            }
            Control::SetModes(modes) => {
                self.set_modes(*modes)?;
                warning = self.require_block("SET TRANSACTION").err();
                "SET"
            }
            Control::Commit if self.phase() != Phase::Failed => {
                let outside_block = self.require_block("COMMIT").err();
                warning = self.commit().await?.or(outside_block);
                "COMMIT"
            }
            Control::Commit | Control::Rollback => {
                warning = self.require_block("ROLLBACK").err();
                self.rollback();
                "ROLLBACK"
            }
            Control::Savepoint(name) => {
                self.add_savepoint(name)?;
                "SAVEPOINT"
            }
            Control::Release(name) => {
                let index = self.find_savepoint(name)?;
                self.transaction.savepoints.truncate(index);
                "RELEASE"
            }
            Control::RollbackTo(name) => {
                self.rollback_to(name)?;
                "ROLLBACK"
            }
        };
        Ok(Response { warning, ..Response::plain(tag) })
    }

    fn require_block(&self, command: &str) -> Result<()> {
        let message = match command {
            _ if self.is_in_block() => return Ok(()),
            "COMMIT" | "ROLLBACK" => "there is no transaction in progress".into(),
            _ => format!("{command} can only be used in transaction blocks"),
        };
        Err(Refusal::new(SqlState::NO_ACTIVE_TRANSACTION, message, "Send BEGIN first."))
    }

    fn set_modes(&mut self, modes: TransactionModes) -> Result<()> {
        if let Some(level) = modes.isolation {
            if level == "serializable" {
                let hint = "Use REPEATABLE READ, which gives the transaction one snapshot.";
                return Err(Refusal::unsupported("the isolation level SERIALIZABLE", hint));
            }
            let mut checked = Settings::default();
            checked.set("default_transaction_isolation", level)?;
            if !self.client.set_repeatable(checked.default_repeatable_read) {
                let message = "SET TRANSACTION ISOLATION LEVEL must be called before any query";
                let hint = "Give the level with BEGIN.";
                return Err(Refusal::new(SqlState::ACTIVE_TRANSACTION, message, hint));
            }
            self.local_settings().record("transaction_isolation", level.into());
        }
        if let Some(is_read_only) = modes.read_only {
            self.client.set_read_only(is_read_only);
            let shown = if is_read_only { "on" } else { "off" };
            self.local_settings().record("transaction_read_only", shown.into());
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<Option<Refusal>> {
        self.portals.retain(|_, portal| portal.lifetime != Lifetime::Transaction);
        self.client.set_durable(self.state.settings.synchronous_commit);
        let settled = match self.client.commit().await {
            Ok(settled) => settled,
            Err(error) => {
                self.rollback();
                return Err(Refusal::during("COMMIT")(error));
            }
        };
        self.portals.retain(|_, portal| {
            portal.lifetime = Lifetime::Session;
            true
        });
        if let Some(settings) = std::mem::take(&mut self.transaction).lasting {
            self.state.settings = settings;
        }
        Ok(stale_warning(&settled))
    }

    fn rollback(&mut self) {
        self.portals.retain(|_, portal| portal.lifetime == Lifetime::Session);
        self.client.rollback();
        if let Some((_, state)) = std::mem::take(&mut self.transaction).start {
            self.state = state;
        }
    }

    fn add_savepoint(&mut self, name: &str) -> Result<()> {
        self.require_block("SAVEPOINT")?;
        if self.transaction.savepoints.len() == MAX_SAVEPOINTS {
            let message = format!("a transaction can have at most {MAX_SAVEPOINTS} savepoints");
            let hint = "RELEASE those that are no longer needed.";
            return Err(Refusal::new(SqlState::LIMIT_EXCEEDED, message, hint));
        }
        self.transaction.savepoints.push(Savepoint {
            name: name.into(),
            state: self.state.clone(),
            lasting: self.transaction.lasting.clone(),
            writes: self.client.savepoint(),
        });
        Ok(())
    }

    fn find_savepoint(&self, name: &str) -> Result<usize> {
        self.require_block("a savepoint")?;
        let index = self.transaction.savepoints.iter().rposition(|it| it.name == name);
        index.ok_or_else(|| {
            let message = format!("savepoint {} does not exist", quoted(name));
            Refusal::new(SqlState::INVALID_SAVEPOINT, message, "Make it with SAVEPOINT first.")
        })
    }

    fn rollback_to(&mut self, name: &str) -> Result<()> {
        let index = self.find_savepoint(name)?;
        let transaction = &mut self.transaction;
        transaction.savepoints.truncate(index + 1);
        let savepoint = &transaction.savepoints[index];
        transaction.phase = Phase::Block;
        transaction.lasting = savepoint.lasting.clone();
        self.state = savepoint.state.clone();
        let undone = self.client.taken_since(&savepoint.writes);
        self.portals.retain(|_, portal| match &portal.state {
            PortalState::Started(response) => {
                response.rows.next_taken().is_none_or(|next| !undone.contains(&next))
            }
            PortalState::Bound(_) => true,
        });
        self.client.rollback_to(&savepoint.writes);
        Ok(())
    }
}
