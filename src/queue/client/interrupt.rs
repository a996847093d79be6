//! What cuts a request short: a cancel, its timeout, or the end of its client.
//!
//! A *request* is one thing that the front end's own client has asked for, which may take several
//! calls to the queue.

use super::{Attachment, Client, in_background};
use crate::queue::engine::{Command, Reply, Settlement};
use crate::queue::job::Job;
use crate::queue::runtime::PendingReply;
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

    /// For slow work that cannot await. `deadline` is from [`Client::deadline`].
    pub fn check(&self, deadline: Option<Instant>) -> Result<()> {
        if self.is_ended() {
            Err(Error::Stopped)
        } else if self.is_cancelled.load(SeqCst) {
            Err(Error::Cancelled)
        } else if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            Err(Error::TimedOut)
        } else {
            Ok(())
        }
    }

    pub fn is_gone(&self) -> bool {
        self.is_gone.load(SeqCst)
    }

    pub(super) fn is_ended(&self) -> bool {
        self.is_ended.load(SeqCst)
    }

    pub(super) fn wake_at_end(&self, cx: &Context<'_>) {
        self.mailbox_reader.register(cx.waker());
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

/// When a limit that starts now runs out. One too long to represent is no limit.
pub fn deadline_after(timeout: Option<Duration>) -> Option<Instant> {
    timeout.and_then(|timeout| Instant::now().checked_add(timeout))
}

/// Never returns for `None`.
pub(super) async fn sleep_until(deadline: Option<Instant>) {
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
        self.deadline = deadline_after(timeout);
        if self.interrupt().is_ended() { Err(Error::Stopped) } else { Ok(()) }
    }

    /// When the current request times out.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Limits each wait for another client's unique key or edit.
    pub fn set_lock_timeout(&mut self, timeout: Option<Duration>) {
        self.lock_timeout = timeout;
    }

    /// When a wait for another client that starts now must end.
    pub(super) fn lock_deadline(&self) -> Option<Instant> {
        deadline_after(self.lock_timeout)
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
        let mut wait =
            Wait { attachment: &self.attachment, reply: Some(self.attachment.ask(command)) };
        let interrupt = self.interrupt();
        let interruption = tokio::select! {
            biased;
            reply = wait.reply() => return Ok((reply?, None)),
            () = sleep_until(until) => None,
            () = interrupt.raised(&interrupt.is_gone) => None,
            cause = self.interruption() => Some(cause),
        };
        self.attachment.tell(Command::StopWaiting);
        Ok((wait.reply().await?, interruption))
    }
}

/// A command that the engine may keep waiting. If the caller drops it, as `select!` does, the wait
/// ends and any jobs that it was given go back.
struct Wait<'a> {
    attachment: &'a Arc<Attachment>,
    /// `None` once it has come.
    reply: Option<PendingReply>,
}

impl Wait<'_> {
    async fn reply(&mut self) -> Result<Reply> {
        let reply = self.reply.as_mut().ok_or(Error::UNEXPECTED_REPLY)?.await;
        self.reply = None;
        reply
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let Some(reply) = self.reply.take() else { return };
        let attachment = self.attachment.clone();
        attachment.tell(Command::StopWaiting);
        in_background(async move {
            if let Ok(Reply::Taken(jobs)) = reply.await {
                attachment.settle_all(jobs.iter().filter_map(Job::receipt), &Settlement::Unsent);
            }
        });
    }
}
