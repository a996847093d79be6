//! What a statement gives back.

use crate::copy::{Decoder, Encoder};
use crate::engine::{Command, Commit, Settlement, Write};
use crate::expr::Row;
use crate::job::Receipt;
use crate::refusal::{Refusal, Result};
use crate::runtime::Client;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use std::collections::VecDeque;

/// A statement that is its own transaction, and waits only for its commit.
pub type Pending = BoxFuture<'static, Result<Outcome>>;

pub enum Step {
    Done(Outcome),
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

pub struct Outcome {
    pub tag: Tag,
    pub rows: Rows,
    pub warning: Option<Refusal>,
}

#[derive(Clone, Copy, Debug)]
pub enum Tag {
    /// The query string held no statement.
    Empty,
    Plain(&'static str),
    Counted(&'static str, usize),
    /// Counts the rows as they are sent.
    Rows(&'static str),
}

impl Tag {
    pub const SELECT: Self = Self::Rows("SELECT");
}

impl Outcome {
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
        Self { more: Some(batches.fuse().boxed()), ..Self::default() }
    }

    /// Ties each row to a taken job, which goes back if its row is dropped unsent.
    pub(super) fn of_taken(self, unsent: Unsent) -> Self {
        Self { unsent: Some(unsent), ..self }
    }

    /// The next row that needs no waiting.
    pub fn pop(&mut self) -> Option<Row> {
        let row = self.ready.pop_front()?;
        self.unsent.as_mut().map(|unsent| unsent.receipts.pop_front());
        Some(row)
    }

    /// Roughly the memory that they hold. Long results are sampled, as this is asked at each fetch.
    pub(super) fn weight_bytes(&self) -> usize {
        const SAMPLED_ROWS: usize = 1024;
        let step = self.ready.len().div_ceil(SAMPLED_ROWS).max(1);
        step * self.ready.iter().step_by(step).map(crate::query::row_bytes).sum::<usize>()
    }

    /// The job of the next row, if these rows are from a take.
    pub(super) fn next_taken(&self) -> Option<Receipt> {
        self.unsent.as_ref()?.receipts.front().copied()
    }

    pub fn is_streamed(&self) -> bool {
        self.more.is_some()
    }

    /// Waits for the next batch, which may be empty. False at the end.
    pub async fn refill(&mut self) -> Result<bool> {
        let Some(more) = &mut self.more else { return Ok(false) };
        let batch = more.try_next().await?;
        Ok(batch.map(|rows| self.ready.extend(rows)).is_some())
    }
}

/// Jobs that their worker has not been told of. Dropping it puts them back, with nothing counted.
pub struct Unsent {
    pub engine: Client,
    pub receipts: VecDeque<Receipt>,
}

impl Drop for Unsent {
    fn drop(&mut self) {
        let writes: Vec<_> = self
            .receipts
            .drain(..)
            .map(|receipt| Write::Settle(receipt, Settlement::Unsent))
            .collect();
        if !writes.is_empty() {
            self.engine.tell(Command::Commit(Commit { writes, ..Commit::default() }));
        }
    }
}
