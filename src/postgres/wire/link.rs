//! Keeps a socket moving in both directions, also while a statement waits.
//!
//! A client that *stalls*, in the middle of a large message or with replies unread, holds memory
//! that all share. If that runs short, its message is refused, or its connection is closed.

use super::inbox::Inbox;
use super::outbox::Outbox;
use super::{Socket, push};
use crate::net::{PeerWatch, tcp_of};
use crate::queue::job::QueueName;
use crate::queue::{BufferShare, Client, Interrupt, Mailbox, Push};
use std::collections::BTreeSet;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::io::AsyncWrite;
use tokio::time::{Instant, Sleep};
use tokio_util::io::poll_read_buf;

const HEARTBEAT_PERIOD: Duration = Duration::from_secs(3);
/// A client that moves no byte for this long has stalled.
const STALL: Duration = Duration::from_millis(500);

/// A session's socket, with its buffers and its mailbox.
pub struct Link {
    socket: Socket,
    /// TLS may hold on to the end of a write until it is flushed.
    is_flushed: bool,
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub mailbox: Mailbox,
    /// Their jobs go out on their own channels.
    pub named_queues: BTreeSet<QueueName>,
    peer: PeerWatch,
    interrupt: Arc<Interrupt>,
    /// Set during a transaction, when drivers do not expect notifications.
    pub holds_notifications: bool,
    heartbeat: Option<Pin<Box<Sleep>>>,
    /// Covers what waits to be written: the outbox, the mailbox and `unsent_rows_bytes`.
    output_share: BufferShare,
    /// The rows that the running statement holds, while it waits for room in the outbox.
    pub unsent_rows_bytes: usize,
    /// Whether the last write found no room in the socket.
    is_write_blocked: bool,
    /// Runs from the last byte that moved, while the link waits for its client.
    stall: Option<Pin<Box<Sleep>>>,
    pub has_input_ended: bool,
    /// Whether a write has failed.
    pub is_broken: bool,
    /// Whether the engine has stopped, or an admin has ended the session.
    pub must_close: bool,
}

impl Link {
    pub fn new(socket: Socket, peer: PeerWatch, mailbox: Mailbox, client: &Client) -> Self {
        Self {
            socket,
            is_flushed: true,
            inbox: Inbox::new(client.buffer_share()),
            outbox: Outbox::default(),
            mailbox,
            named_queues: BTreeSet::new(),
            peer,
            interrupt: client.interrupt().clone(),
            output_share: client.buffer_share(),
            unsent_rows_bytes: 0,
            is_write_blocked: false,
            stall: None,
            holds_notifications: false,
            heartbeat: None,
            has_input_ended: false,
            is_broken: false,
            must_close: false,
        }
    }

    pub fn is_drained(&self) -> bool {
        self.outbox.is_empty() && self.is_flushed
    }

    pub fn set_heartbeats(&mut self, are_wanted: bool) {
        if are_wanted != self.heartbeat.is_some() {
            self.heartbeat = are_wanted.then(|| Box::pin(tokio::time::sleep(HEARTBEAT_PERIOD)));
        }
    }

    /// Runs `work`, and the link for as long as `work` waits.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| {
            let result = work.as_mut().poll(cx);
            if result.is_pending() {
                self.listen(cx);
                while self.pump(cx) {}
                // A client that says goodbye behind a waiting take may wait for us to close.
                if self.inbox.upcoming().take(4).any(|(tag, _)| tag == b'X') {
                    self.interrupt.hang_up();
                }
            }
            result
        })
        .await
    }

    /// Runs the link until `is_done`.
    pub async fn until(&mut self, is_done: impl Fn(&Self) -> bool) {
        poll_fn(|cx| {
            if !is_done(self) {
                self.listen(cx);
            }
            while !is_done(self) {
                if !self.pump(cx) {
                    return Poll::Pending;
                }
            }
            Poll::Ready(())
        })
        .await;
    }

    /// Takes in what other tasks have sent. Once for each wake is enough, as more brings another.
    fn listen(&mut self, cx: &mut Context) {
        if self.peer.poll_vanished(cx, tcp_of(&self.socket)).is_ready() {
            self.interrupt.end();
        }
        while !self.must_close
            && let Poll::Ready(arrival) = self.mailbox.poll_arrival(cx)
        {
            self.must_close = arrival.is_err();
        }
    }

    /// Moves what can be moved. False means that it will wake the task when there is more.
    fn pump(&mut self, cx: &mut Context) -> bool {
        let mut has_moved = false;
        while let Poll::Ready(result) = self.outbox.poll_first_gap(cx) {
            self.deliver_arrived();
            self.outbox.fill_first_gap(result);
            has_moved = true;
        }
        while !self.outbox.is_front_full() && self.deliver_one() {}
        self.beat(cx);
        has_moved | self.write(cx) | self.flush(cx) | self.read(cx) || self.watch_for_stall(cx)
    }

    fn count_output(&mut self) -> crate::queue::Result<()> {
        let waiting = self.unsent_rows_bytes + self.mailbox.weight_bytes();
        self.output_share.resize(self.outbox.weight_bytes() + waiting)
    }

    /// Returns whether it has taken memory back from the client.
    fn watch_for_stall(&mut self, cx: &mut Context) -> bool {
        if !self.is_write_blocked && !self.inbox.has_large_part() {
            self.stall = None;
            return false;
        }
        if self.stall.is_none() && self.is_write_blocked {
            // A client that is refused has until the stall to make room.
            let _ = self.count_output();
        }
        let timer = self.stall.get_or_insert_with(|| Box::pin(tokio::time::sleep(STALL)));
        if timer.as_mut().poll(cx).is_pending() {
            return false;
        }
        self.stall = None;
        if self.inbox.is_in_the_way() {
            self.inbox.refuse_part();
        }
        if self.is_write_blocked && self.count_output().is_err() {
            let address = self.peer.address;
            tracing::warn!("closing {address}, which reads no replies while memory is short");
            (self.is_broken, self.must_close) = (true, true);
            self.interrupt.end();
        }
        true
    }

    /// Puts all that the queue has pushed so far ahead of whatever is written next.
    pub fn deliver_arrived(&mut self) {
        self.mailbox.collect();
        while self.deliver_one() {}
    }

    fn deliver_one(&mut self) -> bool {
        if self.holds_notifications || self.has_input_ended {
            return false;
        }
        let out = &mut self.outbox.front;
        match self.mailbox.pop() {
            Some(Push::Job(job)) => {
                push::job(out, &job, self.named_queues.contains(&job.spec.queue))
            }
            Some(Push::Revoked(receipt, why)) => push::revoked(out, receipt, why),
            None => return false,
        }
        self.outbox.wants_flush = true;
        true
    }

    fn beat(&mut self, cx: &mut Context) {
        if let Some(timer) = &mut self.heartbeat
            && !self.holds_notifications
            && !self.outbox.wants_flush
            && timer.as_mut().poll(cx).is_ready()
        {
            push::heartbeat(&mut self.outbox.front);
            self.outbox.wants_flush = true;
        }
    }

    fn write(&mut self, cx: &mut Context) -> bool {
        self.is_write_blocked = false;
        if self.is_broken {
            let had_any = !self.outbox.front.is_empty();
            self.outbox.clear_front();
            return had_any;
        }
        let front = &self.outbox.front;
        if front.is_empty() || !(self.outbox.wants_flush || self.outbox.is_front_full()) {
            self.outbox.wants_flush = false;
            return false;
        }
        let Poll::Ready(result) = Pin::new(&mut self.socket).poll_write(cx, front) else {
            self.is_write_blocked = true;
            return false;
        };
        let written = result.ok().filter(|&count| count > 0);
        self.outbox.note_written(written.unwrap_or(front.len()));
        self.is_flushed = false;
        self.stall = None;
        // An empty buffer is kept for the next reply, unless others need the memory.
        if self.outbox.front.is_empty()
            && (self.output_share.resize(self.outbox.weight_bytes()).is_err()
                || self.output_share.is_in_the_way())
        {
            self.outbox.clear_front();
            self.output_share.shrink_to(0);
        }
        if written.is_none() {
            self.is_broken = true;
            self.interrupt.hang_up();
        }
        if let Some(timer) = &mut self.heartbeat {
            timer.as_mut().reset(Instant::now() + HEARTBEAT_PERIOD);
        }
        true
    }

    /// A failure shows in the next read or write.
    fn flush(&mut self, cx: &mut Context) -> bool {
        let has_flushed = !self.is_flushed && Pin::new(&mut self.socket).poll_flush(cx).is_ready();
        self.is_flushed |= has_flushed;
        has_flushed
    }

    fn read(&mut self, cx: &mut Context) -> bool {
        let Some(space) = self.inbox.space().filter(|_| !self.has_input_ended) else {
            return false;
        };
        let Poll::Ready(result) = poll_read_buf(Pin::new(&mut self.socket), cx, space) else {
            return false;
        };
        self.inbox.discard();
        if !self.is_write_blocked {
            self.stall = None;
        }
        if !result.is_ok_and(|count| count > 0) {
            self.has_input_ended = true;
            self.interrupt.hang_up();
        }
        true
    }
}
