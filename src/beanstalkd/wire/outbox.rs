//! The bytes for a client, in the order of its requests, with gaps for commits under way.

use crate::queue::Result;
use bytes::BytesMut;
use futures::FutureExt;
use futures::future::BoxFuture;
use std::collections::VecDeque;
use std::task::{Context, Poll};

/// A client's requests are left unread while it is this far behind in reading, or has this much
/// waiting to commit.
const MAX_UNWRITTEN_BYTES: usize = 128 << 10;
const MAX_COMMITTING: usize = 512;
const MAX_COMMITTING_BYTES: usize = 4 << 20;

struct Gap {
    /// It fails if the connection has to close without them.
    replies: BoxFuture<'static, Result<BytesMut>>,
    request_bytes: usize,
    /// What goes out after it.
    following: BytesMut,
}

#[derive(Default)]
pub struct Outbox {
    /// What can be written now.
    pub front: BytesMut,
    gaps: VecDeque<Gap>,
    committing_bytes: usize,
    /// What follows all gaps but the last.
    enclosed_bytes: usize,
}

impl Outbox {
    /// Where the reply to the latest request goes.
    pub fn tail(&mut self) -> &mut BytesMut {
        self.gaps.back_mut().map_or(&mut self.front, |gap| &mut gap.following)
    }

    pub fn leave_gap(
        &mut self,
        request_bytes: usize,
        replies: impl Future<Output = Result<BytesMut>> + Send + 'static,
    ) {
        self.committing_bytes += request_bytes;
        self.enclosed_bytes += self.gaps.back().map_or(0, |gap| gap.following.len());
        let following = BytesMut::new();
        self.gaps.push_back(Gap { replies: replies.boxed(), request_bytes, following });
    }

    pub fn has_gaps(&self) -> bool {
        !self.gaps.is_empty()
    }

    pub fn unwritten_bytes(&self) -> usize {
        let last = self.gaps.back().map_or(0, |gap| gap.following.len());
        self.front.len() + self.enclosed_bytes + last
    }

    pub fn is_full(&self) -> bool {
        self.unwritten_bytes() >= MAX_UNWRITTEN_BYTES
            || self.gaps.len() >= MAX_COMMITTING
            || self.committing_bytes >= MAX_COMMITTING_BYTES
    }

    /// Fills the first gap. After a failure all later replies are dropped, as they would be taken
    /// for this one.
    pub fn poll_fill(&mut self, cx: &mut Context) -> Poll<Result<()>> {
        let Some(gap) = self.gaps.front_mut() else { return Poll::Pending };
        let replies = std::task::ready!(gap.replies.poll_unpin(cx)).inspect_err(|_| {
            *self = Self { front: std::mem::take(&mut self.front), ..Self::default() };
        })?;
        if let Some(Gap { request_bytes, following, .. }) = self.gaps.pop_front() {
            self.committing_bytes -= request_bytes;
            self.enclosed_bytes -= if self.has_gaps() { following.len() } else { 0 };
            self.front.extend_from_slice(&replies);
            self.front.extend_from_slice(&following);
        }
        Poll::Ready(Ok(()))
    }
}
