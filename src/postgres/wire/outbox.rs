//! The bytes for a client, in the order of its requests, with gaps for commits under way.

use super::backend;
use super::inbox::MAX_IDLE_BYTES;
use crate::postgres::session::{Formats, Pending, Response, Row};
use crate::sql::refusal::Result;
use crate::sql::settings::Settings;
use crate::sql::statement::Plan;
use bytes::{Buf, BytesMut};
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll};

/// A client's requests are left unread while it is this far behind in reading, or has this much
/// waiting to commit.
const MAX_UNWRITTEN_BYTES: usize = 256 << 10;
const MAX_COMMITTING: usize = 512;
const MAX_COMMITTING_BYTES: usize = 4 << 20;

/// How a statement's rows are written.
pub struct Layout {
    pub plan: Arc<Plan>,
    pub formats: Formats,
    pub settings: Settings,
}

impl Layout {
    pub fn write_row(&self, out: &mut BytesMut, row: &Row) {
        if let Some(columns) = &self.plan.columns {
            backend::data_row(out, row, columns, &self.formats, &self.settings.style);
        }
    }
}

struct Gap {
    pending: Pending,
    layout: Layout,
    request_bytes: usize,
    /// What goes out after it.
    following: BytesMut,
    /// How much of that comes before ReadyForQuery, and so is dropped if the statement fails.
    skipped_on_error: Option<usize>,
}

#[derive(Default)]
pub struct Outbox {
    /// What can be written now. Notifications join it directly, as they answer no request.
    pub front: BytesMut,
    /// Writing waits for this, so that a whole reply costs one system call.
    pub wants_flush: bool,
    gaps: VecDeque<Gap>,
    /// The requests of the gaps, and what follows all but the last.
    held_bytes: usize,
    /// The most that `front` has held since it was allocated.
    peak_bytes: usize,
}

impl Outbox {
    /// Where the reply to the latest request goes.
    pub fn tail(&mut self) -> &mut BytesMut {
        self.gaps.back_mut().map_or(&mut self.front, |gap| &mut gap.following)
    }

    pub fn flush(&mut self) {
        // Otherwise it is flushed when the gap is filled.
        self.wants_flush |= self.gaps.is_empty();
    }

    pub fn has_gaps(&self) -> bool {
        !self.gaps.is_empty()
    }

    pub fn leave_gap(&mut self, pending: Pending, layout: Layout, request_bytes: usize) {
        self.held_bytes += request_bytes + self.gaps.back().map_or(0, |gap| gap.following.len());
        self.gaps.push_back(Gap {
            pending,
            layout,
            request_bytes,
            following: BytesMut::new(),
            skipped_on_error: None,
        });
    }

    /// To be called just before ReadyForQuery is added.
    pub fn end_request(&mut self) {
        if let Some(gap) = self.gaps.back_mut() {
            gap.skipped_on_error.get_or_insert(gap.following.len());
        }
    }

    pub fn is_front_full(&self) -> bool {
        self.front.len() >= MAX_UNWRITTEN_BYTES
    }

    pub fn is_full(&self) -> bool {
        let last = self.gaps.back();
        // The few messages up to the Sync that a gap counts on must always get through.
        last.is_none_or(|gap| gap.skipped_on_error.is_some())
            && (self.is_front_full()
                || self.gaps.len() >= MAX_COMMITTING
                || self.held_bytes + last.map_or(0, |gap| gap.following.len())
                    >= MAX_COMMITTING_BYTES)
    }

    pub fn is_empty(&self) -> bool {
        self.front.is_empty() && self.gaps.is_empty()
    }

    pub fn poll_first_gap(&mut self, cx: &mut Context) -> Poll<Result<Response>> {
        let closed = self.gaps.front_mut().filter(|gap| gap.skipped_on_error.is_some());
        closed.map_or(Poll::Pending, |gap| gap.pending.as_mut().poll(cx))
    }

    pub fn fill_first_gap(&mut self, result: Result<Response>) {
        let Some(Gap { layout, request_bytes, mut following, skipped_on_error, .. }) =
            self.gaps.pop_front()
        else {
            return;
        };
        self.held_bytes -= request_bytes + if self.gaps.is_empty() { 0 } else { following.len() };
        match result {
            Ok(mut response) => {
                backend::warning(&mut self.front, response.warning.take(), &layout.settings);
                let sent = std::iter::from_fn(|| response.rows.pop())
                    .inspect(|row| layout.write_row(&mut self.front, row))
                    .count();
                backend::command_complete(&mut self.front, response.tag, sent);
            }
            Err(refusal) => {
                backend::error(&mut self.front, &refusal);
                following.advance(skipped_on_error.unwrap_or(0));
            }
        }
        self.front.extend_from_slice(&following);
        self.wants_flush = true;
    }

    /// The memory that it holds.
    pub fn weight_bytes(&self) -> usize {
        let last = self.gaps.back().map_or(0, |gap| gap.following.len());
        self.peak_bytes.max(self.front.len()) + self.held_bytes + last
    }

    /// Lets the memory go, and with it whatever has not been written.
    pub fn clear_front(&mut self) {
        (self.front, self.peak_bytes, self.wants_flush) = Default::default();
    }

    pub fn note_written(&mut self, count: usize) {
        self.peak_bytes = self.peak_bytes.max(self.front.len());
        self.front.advance(count);
        if self.front.is_empty() {
            self.wants_flush = false;
            if self.peak_bytes > 2 * MAX_IDLE_BYTES {
                self.clear_front();
            }
        }
    }
}
