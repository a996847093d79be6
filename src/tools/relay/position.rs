//! The relay's bookmark: which rows of the outbox were the last to become jobs.

use super::batch::Entry;
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use roaring::RoaringTreemap;
use std::io;

/// Stored bookmarks outlive upgrades, so their form is fixed.
#[derive(Debug, PartialEq)]
pub struct Position {
    /// The other three fields, with spaces between them and the ids in base64.
    pub text: String,
    /// Counts batches, so that no position comes twice.
    batches: u64,
    /// When the latest of the rows was added, in microseconds since 1970. An id comes again if the
    /// table is made anew or PostgreSQL loses its last commits, but then on a later row.
    pub added_by: i64,
    ids: RoaringTreemap,
}

#[derive(Debug, thiserror::Error)]
#[error("the relay's row of `bookmarks` was changed by something else; delete it to start afresh")]
pub struct Unreadable;

impl Position {
    /// Where a new outbox starts.
    pub fn first() -> io::Result<Self> {
        Self::new(0, &[])
    }

    pub fn next(&self, rows: &[Entry]) -> io::Result<Self> {
        Self::new(self.batches.wrapping_add(1), rows)
    }

    fn new(batches: u64, rows: &[Entry]) -> io::Result<Self> {
        let added_by = rows.iter().map(|row| row.added_at).max().unwrap_or_default();
        let mut ids: RoaringTreemap = rows.iter().map(|row| row.id.cast_unsigned()).collect();
        ids.optimize();
        let mut bytes = Vec::new();
        ids.serialize_into(&mut bytes)?;
        let text = format!("{batches} {added_by} {}", BASE64_STANDARD.encode(bytes));
        Ok(Self { text, batches, added_by, ids })
    }

    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        let parse = || {
            let (batches, added_by, ids) = text.split(' ').collect_tuple()?;
            let (batches, added_by) = (batches.parse().ok()?, added_by.parse().ok()?);
            let ids = BASE64_STANDARD.decode(ids).ok()?;
            let ids = RoaringTreemap::deserialize_from(ids.as_slice()).ok()?;
            Some(Self { text: text.into(), batches, added_by, ids })
        };
        parse().ok_or(Unreadable)
    }

    pub fn ids(&self) -> Vec<i64> {
        self.ids.iter().map(u64::cast_signed).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_is_read_as_it_was_written() {
        let ids = (1..=5_000).chain((70_000..90_000).step_by(2)).chain([1 << 40, -3]);
        let rows = ids.map(|id| Entry { id, txid: 1, flow: None, added_at: id, size: 0 });
        let position = Position::first().unwrap().next(&rows.collect_vec()).unwrap();
        let read = Position::parse(&position.text).unwrap();
        assert_eq!(read, position);
        assert_eq!((read.batches, read.added_by, read.ids().len()), (1, 1 << 40, 15_002));
        assert!(Position::parse("1 2 three").is_err());
    }
}
