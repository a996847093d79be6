//! The limits on how long a statement, a transaction and a pause may last.
//!
//! A statement that runs out of time fails. The other limits end the session, as in PostgreSQL.

use super::Session;
use crate::queue::deadline_after;
use crate::sql::refusal::{Refusal, Result, SqlState};
use tokio::time::Instant;

/// A limit that ends the session.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    Transaction,
    IdleInTransaction,
    IdleSession,
}

impl Limit {
    fn refusal(self) -> Refusal {
        let (state, what, hint) = match self {
            Self::Transaction => (
                SqlState::TRANSACTION_TIMEOUT,
                "transaction",
                "Nothing was saved. Commit sooner, or raise transaction_timeout.",
            ),
            Self::IdleInTransaction => (
                SqlState::IDLE_IN_TRANSACTION_TIMEOUT,
                "idle-in-transaction",
                "Nothing was saved. Commit sooner, or raise idle_in_transaction_session_timeout.",
            ),
            Self::IdleSession => (
                SqlState::IDLE_SESSION_TIMEOUT,
                "idle-session",
                "Connect again, or raise idle_session_timeout.",
            ),
        };
        Refusal::new(state, format!("terminating connection due to {what} timeout"), hint)
    }
}

impl Session {
    /// Forgets earlier cancel requests, and starts the statement's limits.
    pub fn start_statement(&mut self) -> Result<()> {
        self.check_transaction_deadline()?;
        self.review_transaction_deadline();
        let settings = &self.state.settings;
        let left = self.transaction.deadline.map(|at| at.duration_since(Instant::now()));
        let timeout = settings.statement_timeout.into_iter().chain(left).min();
        self.client.set_lock_timeout(settings.lock_timeout);
        Ok(self.client.start_request(timeout)?)
    }

    /// Gives the refusal that ends the session, if its transaction has run out of time.
    pub fn check_transaction_deadline(&self) -> Result<()> {
        match self.transaction.deadline {
            Some(at) if at <= Instant::now() => Err(Limit::Transaction.refusal()),
            _ => Ok(()),
        }
    }

    /// A limit that is set inside a transaction runs from then.
    fn review_transaction_deadline(&mut self) {
        let timeout = self.state.settings.transaction_timeout;
        let running = self.transaction.deadline.filter(|_| timeout.is_some());
        self.transaction.deadline = running.or_else(|| deadline_after(timeout));
    }

    pub fn has_idle_limit(&self) -> bool {
        self.idle_deadline.is_some()
    }

    /// Starts the limit for a session that waits for its client, afresh.
    pub fn start_idling(&mut self) {
        let settings = &self.state.settings;
        if self.is_in_block() {
            let at = deadline_after(settings.idle_in_transaction_timeout);
            self.idle_deadline = at.map(|at| (at, Limit::IdleInTransaction));
            self.review_transaction_deadline();
        } else {
            let at = deadline_after(settings.idle_session_timeout);
            self.idle_deadline = at.map(|at| (at, Limit::IdleSession));
            self.transaction.deadline = None;
        }
    }

    /// To be called for each message from the client.
    pub fn stop_idling(&mut self) {
        self.idle_deadline = None;
    }

    /// Returns when a session that waits for its client has to end, with the reason.
    pub fn timed_out(&self) -> impl Future<Output = Refusal> + use<> {
        let transaction = self.transaction.deadline.map(|at| (at, Limit::Transaction));
        let first = transaction.into_iter().chain(self.idle_deadline).min_by_key(|&(at, _)| at);
        async move {
            let Some((at, limit)) = first else { return std::future::pending().await };
            // Boxed, so that sessions without a limit do not carry a timer.
            Box::pin(tokio::time::sleep_until(at)).await;
            limit.refusal()
        }
    }
}
