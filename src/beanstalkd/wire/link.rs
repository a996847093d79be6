//! Keeps a socket moving in both directions, also while a command waits.
//!
//! A client that *stalls*, in the middle of a large body or with replies unread, holds memory that
//! all share. If that runs short, its body is refused, or its connection is closed.

use super::outbox::Outbox;
use super::{Decoder, Request};
use crate::beanstalkd::Settings;
use crate::net::{PeerWatch, Socket, tcp_of};
use crate::queue::{BufferShare, Client, FREE_BUFFER_BYTES, Interrupt, Mailbox};
use bytes::{Buf, BufMut, BytesMut};
use futures::FutureExt;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::io::{AsyncWrite, AsyncWriteExt, Interest};
use tokio::time::Sleep;
use tokio_util::io::poll_read_buf;

/// How far it reads ahead of the session, unless one body is larger.
const MAX_INPUT_BYTES: usize = FREE_BUFFER_BYTES;
/// Most clients send one short line at a time, and need no more room than this.
const SMALL_READ_BYTES: usize = 1024;
/// The most requests that the session can look ahead at.
const MAX_REQUESTS: usize = 512;
/// A client that moves no byte for this long has stalled.
const STALL: Duration = Duration::from_millis(500);

/// A session's socket, with its buffers and its mailbox.
pub struct Link {
    socket: Socket,
    peer: PeerWatch,
    interrupt: Arc<Interrupt>,
    pub mailbox: Mailbox,
    input: BytesMut,
    input_share: BufferShare,
    /// Whether the last read was a large one.
    is_input_busy: bool,
    decoder: Decoder,
    pub requests: VecDeque<Request>,
    pub outbox: Outbox,
    output_share: BufferShare,
    /// The most that has waited to be written since the buffer was last empty.
    peak_output_bytes: usize,
    /// TLS may hold on to the end of a write until it is flushed.
    is_flushed: bool,
    is_write_blocked: bool,
    /// Runs from the last byte that moved, while the link waits for its client.
    stall: Option<Pin<Box<Sleep>>>,
    /// Whether all that the client will send has been read.
    pub has_input_ended: bool,
    /// Whether the client has closed its half, which may be known before that.
    pub is_half_closed: bool,
    /// Whether a write has failed. What the client has sent still runs.
    pub is_broken: bool,
    /// Whether nothing more may be run, as when the engine has stopped.
    pub must_close: bool,
}

impl Link {
    pub fn new(
        socket: Socket,
        peer: PeerWatch,
        mailbox: Mailbox,
        client: &Client,
        settings: &Settings,
    ) -> Self {
        Self {
            socket,
            peer,
            interrupt: client.interrupt().clone(),
            mailbox,
            input: BytesMut::new(),
            input_share: client.buffer_share(),
            is_input_busy: false,
            decoder: Decoder::new(settings.max_job_bytes),
            requests: VecDeque::new(),
            outbox: Outbox::default(),
            output_share: client.buffer_share(),
            peak_output_bytes: 0,
            is_flushed: true,
            is_write_blocked: false,
            stall: None,
            has_input_ended: false,
            is_half_closed: false,
            is_broken: false,
            must_close: false,
        }
    }

    /// Adds what has arrived to `requests`, if those have all been taken.
    pub fn decode(&mut self) {
        if !self.requests.is_empty() {
            return;
        }
        let awaited_bytes = self.decoder.body_bytes();
        while self.requests.len() < MAX_REQUESTS
            && let Some(request) = self.decoder.decode(&mut self.input)
        {
            self.requests.push_back(request);
        }
        if self.requests.is_empty() && !self.is_input_busy {
            self.requests.shrink_to(16);
        }
        if awaited_bytes > MAX_INPUT_BYTES && !self.requests.is_empty() {
            self.shrink_input();
        }
        if self.input_share.resize(self.decoder.body_bytes()).is_err() {
            self.refuse_body();
        }
    }

    fn shrink_input(&mut self) {
        self.input = BytesMut::from(&self.input[..]);
        self.input_share.shrink_to(0);
    }

    fn refuse_body(&mut self) {
        self.decoder.refuse_body();
        self.requests.extend(self.decoder.decode(&mut self.input));
        self.shrink_input();
    }

    /// Runs `work`, and the link for as long as `work` waits.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.run(work, false).await
    }

    /// The same, but the client's request is cancelled if it closes its half.
    pub async fn during_wait<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.run(work, true).await
    }

    async fn run<T>(&mut self, work: impl Future<Output = T>, mut may_cancel: bool) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| {
            let result = work.as_mut().poll(cx);
            if result.is_pending() {
                while self.pump(cx) {}
                if may_cancel && (self.is_half_closed || self.is_broken) {
                    may_cancel = false;
                    self.interrupt.cancel();
                }
            }
            result
        })
        .await
    }

    /// Runs the link until anything has moved.
    pub async fn advance(&mut self) {
        poll_fn(|cx| if self.pump(cx) { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// Waits until the client's commits are done.
    pub async fn fill_gaps(&mut self) {
        while self.outbox.has_gaps() {
            self.advance().await;
        }
    }

    /// Sends the last replies, and then lets the mailbox go.
    pub async fn finish(&mut self) {
        self.fill_gaps().await;
        while !self.outbox.front.is_empty() || !self.is_flushed {
            self.advance().await;
        }
        self.mailbox.close().await;
    }

    pub fn close(mut self) {
        // A client that does not read gets no farewell.
        let _ = self.socket.shutdown().now_or_never();
    }

    /// Moves what can be moved. False means that it will wake the task when there is more.
    fn pump(&mut self, cx: &mut Context) -> bool {
        let mut has_moved = false;
        while let Poll::Ready(filled) = self.outbox.poll_fill(cx) {
            if filled.is_err() {
                self.interrupt.end();
            }
            has_moved = true;
        }
        if self.peer.poll_vanished(cx, tcp_of(&self.socket)).is_ready() {
            self.interrupt.end();
        }
        while !self.must_close
            && let Poll::Ready(arrival) = self.mailbox.poll_arrival(cx)
        {
            self.must_close = arrival.is_err();
            has_moved = true;
        }
        has_moved | self.write(cx) | self.flush(cx) | self.read(cx) || self.watch_for_stall(cx)
    }

    fn write(&mut self, cx: &mut Context) -> bool {
        self.is_write_blocked = false;
        let front = &mut self.outbox.front;
        if front.is_empty() {
            return false;
        }
        self.peak_output_bytes = self.peak_output_bytes.max(front.len());
        if !self.is_broken {
            match Pin::new(&mut self.socket).poll_write(cx, front) {
                Poll::Pending => {
                    self.is_write_blocked = true;
                    return false;
                }
                Poll::Ready(Ok(written @ 1..)) => front.advance(written),
                Poll::Ready(_) => self.is_broken = true,
            }
        }
        (self.is_flushed, self.stall) = (false, None);
        if self.is_broken {
            front.clear();
        }
        if front.is_empty() && std::mem::take(&mut self.peak_output_bytes) > FREE_BUFFER_BYTES {
            *front = BytesMut::new();
            self.output_share.shrink_to(0);
        }
        true
    }

    /// A failure shows in the next read or write.
    fn flush(&mut self, cx: &mut Context) -> bool {
        if self.is_flushed {
            return false;
        }
        self.is_flushed = self.is_broken || Pin::new(&mut self.socket).poll_flush(cx).is_ready();
        self.is_write_blocked |= !self.is_flushed;
        self.is_flushed
    }

    fn input_room(&self) -> usize {
        self.decoder.body_bytes().max(MAX_INPUT_BYTES).saturating_sub(self.input.len())
    }

    fn read(&mut self, cx: &mut Context) -> bool {
        let mut room = self.input_room();
        if self.has_input_ended || room == 0 {
            return false;
        }
        if !self.is_input_busy && self.decoder.body_bytes() == 0 {
            room = room.min(SMALL_READ_BYTES);
        }
        self.input.reserve(room);
        let mut space = (&mut self.input).limit(room);
        let Poll::Ready(result) = poll_read_buf(Pin::new(&mut self.socket), cx, &mut space) else {
            return false;
        };
        let count = result.unwrap_or(0);
        self.is_input_busy = count >= SMALL_READ_BYTES;
        if count == 0 {
            (self.has_input_ended, self.is_half_closed) = (true, true);
        }
        if !self.is_write_blocked {
            self.stall = None;
        }
        true
    }

    /// Returns whether the client has been silent for long enough that something may have changed.
    fn watch_for_stall(&mut self, cx: &mut Context) -> bool {
        let has_large_part = self.decoder.body_bytes() > MAX_INPUT_BYTES;
        let is_deaf = self.input_room() == 0 && !self.is_half_closed;
        if !self.is_write_blocked && !has_large_part && !is_deaf {
            self.stall = None;
            return false;
        }
        let output_bytes = self.peak_output_bytes.max(self.outbox.unwritten_bytes());
        // A client that is refused has until the stall to make room.
        let is_over = self.is_write_blocked && self.output_share.resize(output_bytes).is_err();
        let timer = self.stall.get_or_insert_with(|| Box::pin(tokio::time::sleep(STALL)));
        if timer.as_mut().poll(cx).is_pending() {
            return false;
        }
        self.stall = None;
        if self.input_share.is_in_the_way() && self.input_room() > 0 {
            self.refuse_body();
        }
        if is_deaf {
            // With no room to read, this is the only way to see the client leave.
            let ready = tcp_of(&self.socket).ready(Interest::READABLE).now_or_never();
            self.is_half_closed = ready.is_some_and(|it| it.is_ok_and(|it| it.is_read_closed()));
        }
        if is_over {
            let address = self.peer.address;
            tracing::warn!("closing {address}, which reads no replies while memory is short");
            self.interrupt.end();
        }
        self.is_broken |= is_over || (self.is_write_blocked && self.must_close);
        true
    }
}
