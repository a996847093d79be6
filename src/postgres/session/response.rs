//! What a statement gives back.

use crate::queue::Unsent;
use crate::queue::job::Receipt;
use crate::sql::copy::{Decoder, Encoder};
use crate::sql::expr::Row;
use crate::sql::refusal::{Refusal, Result};
use futures::TryStreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use std::collections::VecDeque;

/// A statement that is its own transaction, and waits only for its commit.
pub type Pending = BoxFuture<'static, Result<Response>>;

/// How far a statement has got when the session lets go of it.
pub enum Step {
    Done(Response),
    /// The session is free for the next statement, which lets one connection fill a batch.
    Committing(Pending),
    Copying {
        transfer: Transfer,
        is_binary: bool,
        columns: usize,
    },
}

/// A COPY, which the connection carries on.
pub enum Transfer {
    In(Box<Decoder>),
    Out(Box<Encoder>, Rows),
    /// Out, and already encoded.
    Bytes(BoxStream<'static, Result<Vec<Vec<u8>>>>),
}

/// A statement's rows, and what the client is told after them.
pub struct Response {
    pub tag: Tag,
    pub rows: Rows,
    pub warning: Option<Refusal>,
}

/// The words of CommandComplete, as in `INSERT 0 3`.
#[derive(Clone, Copy, Debug)]
pub enum Tag {
    /// The query string held no statement.
    Empty,
    Plain(&'static str),
    Counted(&'static str, usize),
    /// Counts the rows as they are sent.
    Rows(&'static str),
}

impl Step {
    /// Waits for a commit that is under way.
    pub(super) async fn finish(self) -> Result<Response> {
        match self {
            Self::Done(response) => Ok(response),
            Self::Committing(pending) => pending.await,
            Self::Copying { .. } => Err(Refusal::internal("a COPY was left to finish by itself")),
        }
    }
}

impl Tag {
    pub const SELECT: Self = Self::Rows("SELECT");
}

impl Response {
    pub fn new(tag: Tag, rows: impl Into<Rows>) -> Self {
        Self { tag, rows: rows.into(), warning: None }
    }

    pub fn plain(tag: &'static str) -> Self {
        Self::new(Tag::Plain(tag), Vec::new())
    }
}

/// The rows not yet sent.
#[derive(Default)]
pub struct Rows {
    ready: VecDeque<Row>,
    more: Option<BoxStream<'static, Result<Vec<Row>>>>,
    unsent: Option<Unsent>,
}

impl From<Vec<Row>> for Rows {
    fn from(rows: Vec<Row>) -> Self {
        Self { ready: rows.into(), ..Self::default() }
    }
}

impl Rows {
    pub fn streamed(batches: BoxStream<'static, Result<Vec<Row>>>) -> Self {
        Self { more: Some(batches), ..Self::default() }
    }

    /// Ties each row to a taken job, which goes back if its row is dropped unsent.
    pub(super) fn of_taken(self, unsent: Unsent) -> Self {
        Self { unsent: Some(unsent), ..self }
    }

    /// The next row that needs no waiting.
    pub fn pop(&mut self) -> Option<Row> {
        let row = self.ready.pop_front()?;
        if let Some(unsent) = &mut self.unsent {
            unsent.note_sent();
        }
        Some(row)
    }

    /// Roughly the memory that they hold. Long results are sampled, as this is asked at each fetch.
    pub fn weight_bytes(&self) -> usize {
        const SAMPLED_ROWS: usize = 1024;
        let step = self.ready.len().div_ceil(SAMPLED_ROWS).max(1);
        step * self.ready.iter().step_by(step).map(crate::sql::exec::row_bytes).sum::<usize>()
    }

    /// The job of the next row, if these rows are from a take.
    pub(super) fn next_taken(&self) -> Option<Receipt> {
        self.unsent.as_ref()?.first()
    }

    pub fn is_streamed(&self) -> bool {
        self.more.is_some()
    }

    /// Waits for the next batch, which may be empty. False at the end.
    pub async fn refill(&mut self) -> Result<bool> {
        let Some(more) = &mut self.more else { return Ok(false) };
        let Some(batch) = more.try_next().await? else {
            self.more = None;
            return Ok(false);
        };
        self.ready.extend(batch);
        Ok(true)
    }
}
