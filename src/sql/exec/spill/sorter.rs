//! The external merge sort.

use super::file::RunReader;
use super::{Memory, Record, Records, Runs, SpillDir};
use crate::sql::refusal::Result;
use itertools::Either;
use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

/// How much of a run is read at a time: the most, unless many runs must share little memory.
const MIN_READ_BYTES: usize = 4 << 10;
const MAX_READ_BYTES: usize = 64 << 10;
/// A sort with a small limit gathers this many records between prunings.
const MIN_RECORDS_TO_PRUNE: usize = 1024;

/// Takes records in any order, and spills them when its memory is full.
pub struct Sorter {
    records: Records,
    memory: Memory,
    runs: Runs,
    /// How many of the first records are wanted.
    limit: usize,
    /// `limit` records with this key or a lower one have been seen.
    cutoff: Option<Vec<u8>>,
}

impl Sorter {
    pub fn new(memory: Memory, dir: SpillDir) -> Self {
        let (records, runs) = (Records::default(), Runs::new(dir));
        Self { records, memory, runs, limit: usize::MAX, cutoff: None }
    }

    /// Only the first `limit` records will be read, so those after them may be dropped.
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Whether a record with this key could be within the limit.
    pub fn wants(&self, key: &[u8]) -> bool {
        self.cutoff.as_deref().is_none_or(|cutoff| key < cutoff)
    }

    pub fn push(&mut self, record: Record<'_>) -> Result<()> {
        if self.records.len() >= self.limit.saturating_mul(2).max(MIN_RECORDS_TO_PRUNE) {
            self.sort_and_prune()?;
        }
        if !self.memory.try_grow(record.held_bytes())? {
            self.make_room()?;
            self.memory.grow(record.held_bytes())?;
        }
        self.records.push(record)
    }

    fn sort_and_prune(&mut self) -> Result<()> {
        self.records.sort();
        if self.records.len() > self.limit {
            self.records.truncate(self.limit);
            self.cutoff = self.records.iter().next_back().map(|record| record.key.to_vec());
            self.memory.resize(self.records.held_bytes())?;
        }
        Ok(())
    }

    fn make_room(&mut self) -> Result<()> {
        let before = self.records.held_bytes();
        self.sort_and_prune()?;
        if self.records.held_bytes() <= before / 2 {
            return Ok(());
        }
        for record in std::mem::take(&mut self.records).iter() {
            self.runs.push(record)?;
        }
        self.memory.release();
        self.runs.finish_run()
    }

    /// The records as they were pushed, if all are in memory and `more_bytes` for each fit too.
    /// Otherwise the sorter itself.
    pub fn try_into_records(self, more_bytes: usize) -> Result<Either<(Records, Memory), Self>> {
        if self.runs.is_empty() && self.memory.try_grow(self.records.len() * more_bytes)? {
            return Ok(Either::Left((self.records, self.memory)));
        }
        Ok(Either::Right(self))
    }

    pub fn finish(mut self) -> Sorted {
        self.records.sort();
        Sorted(Arc::new(Parts { runs: self.runs, last: self.records, memory: self.memory }))
    }
}

/// Sorted records, which any number of cursors can read.
#[derive(Clone)]
pub struct Sorted(Arc<Parts>);

struct Parts {
    runs: Runs,
    /// The records that came after the last run, which stay in memory.
    last: Records,
    memory: Memory,
}

impl Sorted {
    /// For an operator that has written its own runs.
    pub fn from_runs(runs: Runs, memory: Memory) -> Self {
        Self(Arc::new(Parts { runs, last: Records::default(), memory }))
    }

    /// A cursor on the first record.
    pub fn cursor(&self) -> Result<Cursor> {
        let Parts { runs, memory, .. } = &*self.0;
        // A window reads with four cursors at once.
        let share = memory.free_bytes() / 8 / runs.len().max(1);
        let readers = runs.readers(share.clamp(MIN_READ_BYTES, MAX_READ_BYTES));
        let (mut heads, memory) = (BinaryHeap::new(), memory.sibling());
        for (run, mut reader) in readers.into_iter().enumerate() {
            if reader.advance()? {
                memory.grow(reader.buffer_bytes())?;
                heads.push(Head { run, reader });
            }
        }
        let mut cursor =
            Cursor { sorted: self.clone(), heads, next_held: 0, is_on_disk: false, memory };
        cursor.choose();
        Ok(cursor)
    }
}

/// A place among sorted records, which only moves forwards.
pub struct Cursor {
    sorted: Sorted,
    /// The runs that have records left. The one with the least is on top.
    heads: BinaryHeap<Head>,
    /// The first unread record of those in memory.
    next_held: usize,
    /// Whether the current record is that of the top run.
    is_on_disk: bool,
    /// That of the runs' buffers.
    memory: Memory,
}

impl Cursor {
    /// `None` past the last.
    pub fn record(&self) -> Option<Record<'_>> {
        if self.is_on_disk {
            self.heads.peek().map(|head| head.reader.record())
        } else {
            self.sorted.0.last.get(self.next_held)
        }
    }

    pub fn advance(&mut self) -> Result<()> {
        if !self.is_on_disk {
            self.next_held += 1;
        } else if let Some(mut head) = self.heads.peek_mut() {
            let before = head.reader.buffer_bytes();
            let has_more = head.reader.advance();
            if !matches!(has_more, Ok(true)) {
                PeekMut::pop(head);
                self.memory.shrink(before);
            } else if head.reader.buffer_bytes() > before {
                self.memory.grow(head.reader.buffer_bytes() - before)?;
            }
            has_more?;
        }
        self.choose();
        Ok(())
    }

    /// The records in memory are the newest, so a run wins a tie.
    fn choose(&mut self) {
        self.is_on_disk = self.heads.peek().is_some_and(|head| {
            let held = self.sorted.0.last.get(self.next_held);
            held.is_none_or(|held| head.reader.record().key <= held.key)
        });
    }
}

/// A run at its first unread record.
struct Head {
    run: usize,
    reader: RunReader,
}

/// Reversed, as a heap gives its greatest. Of equal keys, the earlier run's is first.
impl Ord for Head {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.reader.record().key, other.run).cmp(&(self.reader.record().key, self.run))
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}
