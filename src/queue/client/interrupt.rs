//! What cuts a request short: a cancel, its timeout, or the end of its client.
//!
//! A *request* is one thing that the front end's own client has asked for, which may take several
//! calls to the queue.

use super::Client;
use crate::queue::engine::{Command, Reply};
use crate::queue::{Error, Result};
use futures::task::AtomicWaker;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Context;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::Instant;

/// Shared between a client and whoever can interrupt it.
#[derive(Default)]
pub struct Interrupt {
    is_cancelled: AtomicBool,
    is_gone: AtomicBool,
    is_ended: AtomicBool,
    changed: Notify,
    /// Whoever waits on the client's mailbox, and must hear of its end.
    mailbox_reader: AtomicWaker,
}

impl Interrupt {
    /// Has no effect on a request that starts later.
    pub fn cancel(&self) {
        self.raise(&self.is_cancelled);
    }

    /// The other end has closed. What it sent still runs, but it takes no more jobs.
    pub fn hang_up(&self) {
        self.raise(&self.is_gone);
    }

    /// Stops the running request and every later one, and closes the mailbox.
    pub fn end(&self) {
        self.raise(&self.is_ended);
        self.mailbox_reader.wake();
    }

    pub(super) fn is_gone(&self) -> bool {
        self.is_gone.load(SeqCst)
    }

    /// If it has not, the task is woken when it does.
    pub(super) fn has_ended(&self, cx: &Context<'_>) -> bool {
        self.mailbox_reader.register(cx.waker());
        self.is_ended.load(SeqCst)
    }

    fn raise(&self, flag: &AtomicBool) {
        flag.store(true, SeqCst);
        self.changed.notify_waiters();
    }

    async fn raised(&self, flag: &AtomicBool) {
        loop {
            let changed = self.changed.notified();
            if flag.load(SeqCst) {
                return;
            }
            changed.await;
        }
    }
}

/// Never returns for `None`.
async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

impl Client {
    pub fn interrupt(&self) -> &Arc<Interrupt> {
        &self.registration.interrupt
    }

    /// Forgets earlier cancels, and starts the request's timeout. Fails if the client has been ended.
    pub fn start_request(&mut self, timeout: Option<Duration>) -> Result<()> {
        self.interrupt().is_cancelled.store(false, SeqCst);
        self.deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        if self.interrupt().is_ended.load(SeqCst) { Err(Error::Stopped) } else { Ok(()) }
    }

    /// Runs work that is safe to abandon, until the request has to stop.
    pub fn interruptible<T, E: From<Error>, F: Future<Output = std::result::Result<T, E>>>(
        &self,
        work: F,
    ) -> impl Future<Output = F::Output> + use<T, E, F> {
        let interruption = self.interruption();
        async move {
            tokio::select! {
                biased;
                cause = interruption => Err(cause.into()),
                done = work => done,
            }
        }
    }

    /// Returns when the request has to stop, with the reason.
    fn interruption(&self) -> impl Future<Output = Error> + Send + use<> {
        let (interrupt, deadline) = (self.interrupt().clone(), self.deadline);
        async move {
            tokio::select! {
                () = interrupt.raised(&interrupt.is_cancelled) => Error::Cancelled,
                () = interrupt.raised(&interrupt.is_ended) => Error::Stopped,
                () = sleep_until(deadline) => Error::TimedOut,
            }
        }
    }

    /// Sends a command that the engine may keep waiting, and ends the wait at `until`, on an
    /// interruption, or if the client leaves. The engine has the last word, as it may have
    /// answered already. Also gives the interruption, if there was one.
    pub(super) async fn wait_for(
        &self,
        command: Command,
        until: Option<Instant>,
    ) -> Result<(Reply, Option<Error>)> {
        let (mut reply, interrupt) = (self.engine.ask(command), self.interrupt());
        let interruption = tokio::select! {
            biased;
            reply = &mut reply => return Ok((reply?, None)),
            () = sleep_until(until) => None,
            () = interrupt.raised(&interrupt.is_gone) => None,
            cause = self.interruption() => Some(cause),
        };
        self.engine.tell(Command::StopWaiting);
        Ok((reply.await?, interruption))
    }
}
