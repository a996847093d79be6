//! The groups that are in memory.

use super::{Group, Grouper};
use crate::sql::exec::spill::Memory;
use crate::sql::expr::Row;
use crate::sql::refusal::Result;
use crate::sql::value::check_row_size;
use indexmap::IndexMap;
use indexmap::map::Entry;

/// What the map and the allocator take for a group, beside its key and values.
const BYTES_PER_GROUP: usize = 128;
/// Growth is counted in steps of this size, as the count is shared with other threads.
const UNCOUNTED_BYTES: usize = 16 << 10;

/// Groups by key, in the order that they first appeared.
#[derive(Default)]
pub struct Table {
    groups: IndexMap<Box<[u8]>, Group, foldhash::fast::RandomState>,
    bytes: usize,
    counted_bytes: usize,
    /// The key being looked up, whose allocation is used again.
    key: Vec<u8>,
}

impl Table {
    /// A grouping set with no keys has its one row even when there is no input.
    pub fn with_totals(grouper: &Grouper) -> Self {
        let mut table = Self::default();
        for (set, keys) in grouper.grouping.sets.iter().enumerate() {
            if keys.is_empty() {
                let key = (set as u16).to_be_bytes();
                table.insert(key.into(), grouper.new_group(set, &grouper.outer));
            }
        }
        table
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    fn insert(&mut self, key: Box<[u8]>, group: Group) -> usize {
        self.bytes += BYTES_PER_GROUP + key.len() + group.heap_bytes();
        self.groups.insert_full(key, group).0
    }

    /// Adds the row to its group in one grouping set.
    pub fn add(&mut self, grouper: &Grouper, set: usize, row: &Row) -> Result<()> {
        let weight = grouper.count_slot.map_or(Ok(1), |slot| row[slot].int())?;
        self.key.clear();
        grouper.write_key(set, row, &mut self.key)?;
        let index = match self.groups.get_index_of(&self.key[..]) {
            Some(index) => index,
            None => self.insert(self.key[..].into(), grouper.new_group(set, row)),
        };
        let states = &mut self.groups[index].states;
        for (state, (_, call)) in states.iter_mut().zip(&grouper.grouping.calls) {
            self.bytes -= state.heap_bytes();
            state.add(call, &grouper.runner.context, row, weight)?;
            self.bytes += state.heap_bytes();
            check_row_size(self.bytes.saturating_sub(self.counted_bytes))?;
        }
        Ok(())
    }

    /// Counts what it has grown by. `false` if it has outgrown its share.
    pub fn fits_in(&mut self, memory: &Memory) -> Result<bool> {
        let grown = self.bytes.saturating_sub(self.counted_bytes);
        if grown < UNCOUNTED_BYTES {
            return Ok(true);
        }
        self.counted_bytes = self.bytes;
        memory.try_grow(grown)
    }

    /// Takes in the groups of rows that came after its own, whose memory is counted already.
    pub fn merge(&mut self, grouper: &Grouper, later: Self) -> Result<()> {
        for (key, group) in later.groups {
            match self.groups.entry(key) {
                Entry::Vacant(entry) => {
                    entry.insert(group);
                }
                Entry::Occupied(entry) => {
                    let pairs = entry.into_mut().states.iter_mut().zip(group.states);
                    for ((state, later), (_, call)) in pairs.zip(&grouper.grouping.calls) {
                        state.merge(call, later)?;
                    }
                }
            }
        }
        Ok(())
    }

    pub fn sort(&mut self) {
        self.groups.sort_unstable_keys();
    }

    pub fn into_groups(self) -> impl Iterator<Item = (Box<[u8]>, Group)> {
        self.groups.into_iter()
    }
}
