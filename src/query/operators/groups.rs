//! The groups of one GROUP BY, as rows are added to them.

use super::aggregate::State;
use crate::expr::{Expr, Row, Slot};
use crate::plan::Grouping;
use crate::query::{Memory, Rows, Runner, row_bytes};
use crate::refusal::Result;
use crate::value::Value;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Most reports have few groups. The first of them are summed in place, which spares their rows
/// the trip into DataFusion, and only the rest go there and can spill.
const MAX_DIRECT_GROUPS: usize = 1024;

pub struct Grouper {
    pub runner: Runner,
    pub grouping: Arc<Grouping>,
    pub outer: Row,
    pub count_slot: Option<Slot>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Group {
    /// Empty until the first row comes.
    pub keys: Row,
    states: Vec<State>,
}

impl Group {
    pub fn bytes(&self) -> usize {
        row_bytes(&self.keys) + self.state_bytes()
    }

    fn state_bytes(&self) -> usize {
        self.states.iter().map(|state| size_of::<State>() + state.bytes).sum()
    }
}

impl Grouper {
    pub fn new_group(&self, set: usize, row: Option<&Row>) -> Group {
        let key = |(place, (slot, _)): (usize, &(Slot, Expr))| match row {
            Some(row) if self.grouping.sets[set].contains(&place) => row[*slot].clone(),
            _ => Value::Null,
        };
        let keys = self
            .grouping
            .keys
            .iter()
            .enumerate()
            .map(key)
            .chain([Value::Int(set as i64 + 1)])
            .collect();
        Group { keys, states: vec![State::default(); self.grouping.calls.len()] }
    }

    pub fn write_key(&self, set: usize, row: &Row, out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        out.extend((set as u16).to_be_bytes());
        let keys = self.grouping.sets[set].iter().map(|&place| &self.grouping.keys[place]);
        keys.into_iter().try_for_each(|(slot, expr)| row[*slot].write_key(expr.ty, out))
    }

    pub fn add(&self, group: &mut Group, row: &Row) -> Result<()> {
        let weight = self.count_slot.map_or(Ok(1), |slot| row[slot].int())?;
        let mut states = group.states.iter_mut().zip(&self.grouping.calls);
        states.try_for_each(|(state, (_, call))| state.add(call, &self.runner.context, row, weight))
    }

    pub fn merge(&self, group: &mut Group, other: Group) -> Result<()> {
        if group.keys.is_empty() {
            *group = other;
            return Ok(());
        }
        let mut states = group.states.iter_mut().zip(other.states).zip(&self.grouping.calls);
        states.try_for_each(|((state, other), (_, call))| state.merge(call, other))
    }

    pub fn finish(&self, group: &Group) -> Result<Row> {
        let mut row = self.outer.clone();
        let slots = self.grouping.keys.iter().map(|&(slot, _)| slot).chain(self.grouping.set_slot);
        slots.zip(&group.keys).for_each(|(slot, value)| row[slot] = value.clone());
        for (state, (slot, call)) in group.states.iter().zip(&self.grouping.calls) {
            row[*slot] = state.result(call, &self.runner.context)?;
        }
        Ok(row)
    }
}

#[derive(Default)]
pub struct Direct {
    places: FxHashMap<Vec<u8>, usize>,
    pub groups: Vec<Group>,
}

impl Direct {
    /// An empty set has its one row even when there is no input.
    pub fn new(grouper: &Grouper) -> Self {
        let mut direct = Self::default();
        for (set, _) in grouper.grouping.sets.iter().enumerate().filter(|(_, keys)| keys.is_empty())
        {
            direct.places.insert((set as u16).to_be_bytes().into(), direct.groups.len());
            direct.groups.push(grouper.new_group(set, None));
        }
        direct
    }

    /// `None` if the rows have too many groups.
    pub fn sum(grouper: &Grouper, rows: Rows, memory: Memory) -> Result<Option<(Self, Memory)>> {
        let (mut direct, mut key) = (Self::default(), Vec::new());
        for row in rows {
            let row = row?;
            for set in 0..grouper.grouping.sets.len() {
                grouper.write_key(set, &row, &mut key)?;
                match direct.add(grouper, set, &key, &row)? {
                    Some(0) => {}
                    Some(grown) => memory.grow(grown)?,
                    None => return Ok(None),
                }
            }
        }
        Ok(Some((direct, memory)))
    }

    pub fn merge(&mut self, grouper: &Grouper, other: Self) -> Result<()> {
        let keys = other.places.into_iter().sorted_by_key(|(_, place)| *place);
        for ((key, _), group) in keys.zip(other.groups) {
            let place = *self.places.entry(key).or_insert(self.groups.len());
            self.groups.resize_with(self.groups.len().max(place + 1), Group::default);
            grouper.merge(&mut self.groups[place], group)?;
        }
        Ok(())
    }

    /// Gives the memory that it took, or `None` if the row's group is not one of these.
    pub fn add(
        &mut self,
        grouper: &Grouper,
        set: usize,
        key: &[u8],
        row: &Row,
    ) -> Result<Option<usize>> {
        let (place, added) = match self.places.get(key) {
            Some(&place) => (place, 0),
            None if self.groups.len() >= MAX_DIRECT_GROUPS => return Ok(None),
            None => {
                let group = grouper.new_group(set, Some(row));
                let (place, added) = (self.groups.len(), group.bytes());
                self.places.insert(key.into(), place);
                self.groups.push(group);
                (place, added)
            }
        };
        let group = &mut self.groups[place];
        let before = group.state_bytes();
        grouper.add(group, row)?;
        Ok(Some(added + group.state_bytes() - before))
    }
}
