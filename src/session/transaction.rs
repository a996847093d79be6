//! Transactions: what begins, ends and undoes one. No row is locked, and COMMIT checks instead.

use super::draft::{Draft, Mark};
use super::{Lifetime, Outcome, Progress, Session, State, unexpected_reply};
use crate::dialect::{Control, TransactionModes};
use crate::engine::{Command, Commit, Conflict, Reply, Settlement, View, Write};
use crate::job::{JobRow, Receipt, Timestamp};
use crate::policy::{Role, Roles};
use crate::refusal::{Refusal, Result, SqlState, quoted};
use crate::runtime;
use crate::settings::Settings;
use itertools::Itertools;

const MAX_SAVEPOINTS: usize = 100_000;
const JOBS_PER_PIN: usize = 2000;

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

struct Savepoint {
    name: String,
    state: State,
    lasting: Option<Settings>,
    draft: Mark,
    taken: usize,
    reserved: usize,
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

    async fn commit(&mut self) -> Result<Option<Refusal>> {
        self.portals.retain(|_, portal| portal.lifetime != Lifetime::Transaction);
        let has_writes = !self.transaction.draft.is_empty() || !self.transaction.taken.is_empty();
        let saved = if has_writes { self.save_draft().await } else { Ok(None) };
        if saved.is_err() {
            self.rollback();
            return saved;
        }
        self.portals.retain(|_, portal| {
            portal.lifetime = Lifetime::Session;
            true
        });
        self.release_keys(0);
        self.share.shrink_to(0);
        if let Some(settings) = std::mem::take(&mut self.transaction).lasting {
            self.state.settings = settings;
        }
        saved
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

    /// A full disk takes no new jobs. It takes all else, so that the queue can drain.
    pub(super) fn check_space(&self, writes: &[Write]) -> Result<()> {
        let new_jobs = writes.iter().filter(|write| matches!(write, Write::Insert(_)));
        new_jobs
            .map(Write::weight_bytes)
            .sum1()
            .map_or(Ok(()), |bytes| self.engine.engine.space.admit(bytes))
    }

    pub(super) fn release_keys(&mut self, kept: usize) {
        if self.transaction.reserved > kept {
            self.transaction.reserved = kept;
            self.engine.tell(Command::ReleaseKeys(kept));
        }
    }

    /// Has the engine read a large commit's jobs in parts, between which it serves other clients.
    pub(super) async fn pin(&mut self, writes: &[Write]) -> Result<()> {
        for part in writes.chunks(JOBS_PER_PIN).skip(1) {
            let old = part.iter().filter(|write| !matches!(write, Write::Insert(_)));
            let ids = old.filter_map(Write::job_id).collect_vec();
            if !ids.is_empty() {
                self.engine.ask(Command::Pin(ids)).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn save_draft(&mut self) -> Result<Option<Refusal>> {
        self.refresh_login();
        let mut used =
            Role::ALL.into_iter().filter(|&role| self.transaction.roles_used.is_granted(role));
        used.try_for_each(|role| self.login.require(role, "COMMIT"))?;
        let draft = std::mem::take(&mut self.transaction.draft);
        let stale = draft.stale;
        let mut commit = draft.into_commit(self.settings().synchronous_commit);
        if let Some(receipt) = stale.filter(|_| commit.writes.iter().any(Write::changes_rows)) {
            return Err(conflict(&Conflict::Stale(receipt)));
        }
        self.check_space(&commit.writes)?;
        let settlements = commit.writes.iter().filter(|write| !write.changes_rows()).count();
        commit.writes.extend(
            self.transaction
                .taken
                .iter()
                .map(|&receipt| Write::Settle(receipt, Settlement::Confirm)),
        );
        self.pin(&commit.writes).await?;
        let reply = self.engine.ask(Command::Commit(commit));
        // A rival that gets a key now sees this commit, and can share its sync.
        self.release_keys(0);
        match reply.await? {
            Reply::Committed { settled, .. } => Ok(stale_warning(&settled[..settlements])),
            Reply::Conflict(cause) => Err(conflict(&cause)),
            _ => Err(unexpected_reply()),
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
        let lose = |receipt| Write::Settle(receipt, Settlement::Lose("the take was rolled back"));
        let writes: Vec<_> = self.transaction.taken.drain(from..).map(lose).collect();
        if !writes.is_empty() {
            self.engine.tell(Command::Commit(Commit { writes, ..Commit::default() }));
        }
    }

    fn savepoint(&mut self, name: &str) -> Result<()> {
        self.no_block("SAVEPOINT").map_or(Ok(()), Err)?;
        let Transaction { lasting, draft, taken, reserved, savepoints, .. } = &mut self.transaction;
        if savepoints.len() == MAX_SAVEPOINTS {
            let message = format!("a transaction can have at most {MAX_SAVEPOINTS} savepoints");
            return Err(Refusal::new(
                SqlState::LIMIT_EXCEEDED,
                message,
                "RELEASE those that are no longer needed.",
            ));
        }
        let (state, lasting) = (self.state.clone(), lasting.clone());
        savepoints.push(Savepoint {
            name: name.into(),
            state,
            lasting,
            draft: draft.mark(),
            taken: taken.len(),
            reserved: *reserved,
        });
        Ok(())
    }

    fn find_savepoint(&self, name: &str) -> Result<usize> {
        self.no_block("a savepoint").map_or(Ok(()), Err)?;
        self.transaction.savepoints.iter().rposition(|savepoint| savepoint.name == name).ok_or_else(
            || {
                let message = format!("savepoint {} does not exist", quoted(name));
                Refusal::new(SqlState::INVALID_SAVEPOINT, message, "Make it with SAVEPOINT first.")
            },
        )
    }

    fn rollback_to(&mut self, name: &str) -> Result<()> {
        let index = self.find_savepoint(name)?;
        let transaction = &mut self.transaction;
        transaction.savepoints.truncate(index + 1);
        let savepoint = &transaction.savepoints[index];
        transaction.phase = Phase::Block;
        transaction.lasting = savepoint.lasting.clone();
        transaction.draft.rewind(savepoint.draft.clone());
        self.state = savepoint.state.clone();
        let (taken, reserved) = (savepoint.taken, savepoint.reserved);
        let undone = &self.transaction.taken[taken..];
        self.portals.retain(|_, portal| match &portal.progress {
            Progress::Started(outcome) => {
                outcome.rows.next_taken().is_none_or(|next| !undone.contains(&next))
            }
            Progress::Bound(_) => true,
        });
        self.lose_taken(taken);
        self.release_keys(reserved);
        self.share.shrink_to(self.transaction.draft.bytes());
        Ok(())
    }
}

fn conflict(cause: &Conflict) -> Refusal {
    let Conflict::Stale(receipt) = cause else { return Refusal::concurrent_update() };
    Refusal::new(
        SqlState::SERIALIZATION_FAILURE,
        format!("could not serialize access due to the stale receipt {receipt}"),
        "Nothing was saved. The job is no longer this worker's, so leave it.",
    )
}

pub fn stale_warning(settled: &[bool]) -> Option<Refusal> {
    let stale = settled.iter().filter(|&&was_good| !was_good).count();
    let message = || match (stale, settled.len()) {
        (1, 1) => "the receipt is stale, and changed nothing".into(),
        (1, all) => format!("1 of {all} receipts is stale, and changed nothing"),
        (stale, all) => format!("{stale} of {all} receipts are stale, and changed nothing"),
    };
    let hint = "A receipt goes stale when its job is settled, stopped or delivered again.";
    (stale > 0).then(|| Refusal::new(SqlState::WARNING, message(), hint))
}
