//! The hash join, for a build side that is all in memory. Rows come in the probe side's order.

use super::Join;
use crate::sql::exec::Rows;
use crate::sql::exec::encoding::unpack;
use crate::sql::exec::spill::{Memory, Records};
use crate::sql::expr::Row;
use crate::sql::refusal::Result;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use std::hash::BuildHasher;

/// What the table takes for each build row: a bucket and its slack, a link and a flag.
pub const BYTES_PER_ROW: usize = 28;
/// Ends a chain of rows.
const END: usize = usize::MAX;

/// Build rows are known by their place in `build_rows`.
pub struct HashJoin {
    join: Join,
    build_rows: Records,
    hasher: foldhash::fast::RandomState,
    /// The first build row with each key.
    firsts: HashTable<usize>,
    /// For each build row, the next one with the same key.
    links: Vec<usize>,
    is_matched: Vec<bool>,
    probe_rows: std::iter::Fuse<Rows>,
    probe: Option<Probe>,
    probe_key: Vec<u8>,
    /// Once the probe side has ended, the next build row to return if it matched nothing.
    next_leftover: usize,
    _memory: Memory,
}

/// The probe row whose matches are being returned.
struct Probe {
    row: Row,
    next_candidate: usize,
    is_matched: bool,
}

impl HashJoin {
    pub fn new(join: Join, build_rows: Records, memory: Memory, probe_rows: Rows) -> Self {
        let (count, hasher) = (build_rows.len(), foldhash::fast::RandomState::default());
        let key_of = |index: usize| build_rows.get(index).map_or(&[][..], |record| record.key);
        let (mut firsts, mut links) = (HashTable::with_capacity(count), vec![END; count]);
        // Backwards, so that each chain runs in the order of the input.
        for index in (0..count).rev() {
            let key = key_of(index);
            let rehash = |&first: &usize| hasher.hash_one(key_of(first));
            match firsts.entry(hasher.hash_one(key), |&first| key_of(first) == key, rehash) {
                Entry::Occupied(first) => links[index] = std::mem::replace(first.into_mut(), index),
                Entry::Vacant(place) => {
                    place.insert(index);
                }
            }
        }
        Self {
            join,
            build_rows,
            hasher,
            firsts,
            links,
            is_matched: vec![false; count],
            probe_rows: probe_rows.fuse(),
            probe: None,
            probe_key: Vec::new(),
            next_leftover: 0,
            _memory: memory,
        }
    }

    pub fn next(&mut self) -> Result<Option<Row>> {
        loop {
            if let Some(row) = self.next_match()? {
                return Ok(Some(row));
            }
            if let Some(probe) = self.probe.take()
                && !probe.is_matched
                && self.join.probe.keeps_unmatched
            {
                return Ok(Some(probe.row));
            }
            match self.probe_rows.next().transpose()? {
                Some(row) => self.probe = Some(self.look_up(row)?),
                None => return self.next_unmatched_build_row(),
            }
        }
    }

    fn look_up(&mut self, row: Row) -> Result<Probe> {
        self.join.write_key(&self.join.probe, &row, &mut self.probe_key)?;
        let key = &self.probe_key[..];
        let has_key = |&first: &usize| self.build_rows.get(first).is_some_and(|row| row.key == key);
        let first = self.firsts.find(self.hasher.hash_one(key), has_key);
        Ok(Probe { row, next_candidate: first.copied().unwrap_or(END), is_matched: false })
    }

    fn next_match(&mut self) -> Result<Option<Row>> {
        let Some(probe) = &mut self.probe else { return Ok(None) };
        while let Some(candidate) = self.build_rows.get(probe.next_candidate) {
            let index = probe.next_candidate;
            probe.next_candidate = self.links[index];
            if let Some(row) = self.join.pair(&probe.row, candidate)? {
                probe.is_matched = true;
                self.is_matched[index] = true;
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn next_unmatched_build_row(&mut self) -> Result<Option<Row>> {
        while self.join.build.keeps_unmatched
            && let Some(record) = self.build_rows.get(self.next_leftover)
        {
            let is_matched = self.is_matched[self.next_leftover];
            self.next_leftover += 1;
            if !is_matched {
                return unpack(record.value, &self.join.outer).map(Some);
            }
        }
        Ok(None)
    }
}
