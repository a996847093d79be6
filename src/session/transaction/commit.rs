//! Hands a transaction's writes to the engine.

use crate::engine::{Command, Conflict, Reply, Settlement, Write};
use crate::policy::Role;
use crate::refusal::{Refusal, Result, SqlState};
use crate::session::{Lifetime, Session, unexpected_reply};
use itertools::Itertools;

const JOBS_PER_PIN: usize = 2000;

impl Session {
    pub(super) async fn commit(&mut self) -> Result<Option<Refusal>> {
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

    /// Has the engine read a large commit's jobs in parts, between which it serves other clients.
    pub(in crate::session) async fn pin(&mut self, writes: &[Write]) -> Result<()> {
        for part in writes.chunks(JOBS_PER_PIN).skip(1) {
            let old = part.iter().filter(|write| !matches!(write, Write::Insert(_)));
            let ids = old.filter_map(Write::job_id).collect_vec();
            if !ids.is_empty() {
                self.engine.ask(Command::Pin(ids)).await?;
            }
        }
        Ok(())
    }

    pub(in crate::session) async fn save_draft(&mut self) -> Result<Option<Refusal>> {
        self.refresh_login();
        let mut used =
            Role::ALL.into_iter().filter(|&role| self.transaction.roles_used.is_granted(role));
        used.try_for_each(|role| self.login.require(role, "COMMIT"))?;
        let draft = std::mem::take(&mut self.transaction.draft);
        let (stale, deleted_errors) = (draft.stale, draft.deleted_errors());
        let mut commit = draft.into_commit(self.settings().synchronous_commit);
        if let Some(receipt) = stale.filter(|_| commit.changes_rows()) {
            return Err(conflict(&Conflict::Stale(receipt)));
        }
        let _admission = self.admit(&commit.writes, deleted_errors)?;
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
