//! What cuts a statement short: a cancel request, its timeout, or its client leaving.

use super::Session;
use crate::engine::{Command, Reply};
use crate::refusal::{Refusal, Result, SqlState};
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::sync::Notify;
use tokio::time::Instant;

/// Shared between a session and whoever can interrupt it.
#[derive(Default)]
pub struct Interrupt {
    is_cancelled: AtomicBool,
    is_gone: AtomicBool,
    is_terminated: AtomicBool,
    changed: Notify,
}

impl Interrupt {
    /// Has no effect on a statement that starts later.
    pub fn cancel(&self) {
        self.raise(&self.is_cancelled);
    }

    /// The client has closed its end. What it sent still runs, but it takes no more jobs.
    pub fn hang_up(&self) {
        self.raise(&self.is_gone);
    }

    /// Stops the running statement and every later one.
    pub(super) fn terminate(&self) {
        self.raise(&self.is_terminated);
    }

    pub(super) fn is_terminated(&self) -> bool {
        self.is_terminated.load(Ordering::SeqCst)
    }

    pub(super) fn is_gone(&self) -> bool {
        self.is_gone.load(Ordering::SeqCst)
    }

    async fn gone(&self) {
        self.raised(&self.is_gone).await;
    }

    fn raise(&self, flag: &AtomicBool) {
        flag.store(true, Ordering::SeqCst);
        self.changed.notify_waiters();
    }

    async fn raised(&self, flag: &AtomicBool) {
        loop {
            let changed = self.changed.notified();
            if flag.load(Ordering::SeqCst) {
                return;
            }
            changed.await;
        }
    }
}

/// Never returns for `None`.
pub async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

impl Session {
    /// Forgets earlier cancel requests, and starts the statement's timeout.
    pub fn arm(&mut self) {
        self.interrupt.is_cancelled.store(false, Ordering::SeqCst);
        self.deadline = self
            .settings()
            .statement_timeout
            .and_then(|timeout| Instant::now().checked_add(timeout));
    }

    /// Returns when the running statement has to stop, with the reason.
    pub(super) fn interruption(&self) -> impl Future<Output = Refusal> + Send + use<> {
        let (interrupt, deadline) = (self.interrupt.clone(), self.deadline);
        async move {
            let (cause, hint) = tokio::select! {
                () = interrupt.raised(&interrupt.is_cancelled) => ("user request", "Nothing was changed."),
                () = interrupt.raised(&interrupt.is_terminated) => return Refusal::shutting_down(),
                () = sleep_until(deadline) => ("statement timeout", "Raise statement_timeout, or ask for less."),
            };
            Refusal::new(
                SqlState::QUERY_CANCELED,
                format!("canceling statement due to {cause}"),
                hint,
            )
        }
    }

    /// Sends a command that the engine may keep waiting, and ends the wait at `until`, on an
    /// interruption, or if the client leaves. The engine has the last word, as it may have
    /// answered already. Also gives the interruption, if there was one.
    pub(super) async fn wait_for(
        &mut self,
        command: Command,
        until: Option<Instant>,
    ) -> Result<(Reply, Option<Refusal>)> {
        let mut reply = self.engine.ask(command);
        let interruption = tokio::select! {
            biased;
            reply = &mut reply => return Ok((reply?, None)),
            () = sleep_until(until) => None,
            () = self.interrupt.gone() => None,
            refusal = self.interruption() => Some(refusal),
        };
        self.engine.tell(Command::StopWaiting);
        Ok((reply.await?, interruption))
    }

    /// For work that is safe to abandon.
    pub fn interruptible<T, F: Future<Output = Result<T>>>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let interruption = self.interruption();
        async move {
            tokio::select! {
                biased;
                refusal = interruption => Err(refusal),
                done = work => done,
            }
        }
    }
}
