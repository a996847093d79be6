//! GROUP BY, with grouping sets.

use super::aggregate::State;
use crate::expr::{Expr, Row, Slot, Slots};
use crate::plan::{Grouping, Operation, Relation};
use crate::query::bridge::{
    self, BYTES, Operator, bytes_at, column, decode, encode, pack, unpack_onto,
};
use crate::query::{Rows, Runner, row_bytes};
use crate::refusal::Result;
use crate::value::Value;
use datafusion::arrow::array::ArrayRef;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::scalar::ScalarValue;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;

/// Most reports have few groups. The first of them are summed in place, which spares their rows
/// the trip into DataFusion, and only the rest go there and can spill.
const MAX_DIRECT_GROUPS: usize = 1024;

struct Grouper {
    runner: Runner,
    grouping: Arc<Grouping>,
    outer: Row,
    count_slot: Option<Slot>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Group {
    set: usize,
    /// Empty until the first row comes.
    keys: Row,
    states: Vec<State>,
}

impl Group {
    fn bytes(&self) -> usize {
        row_bytes(&self.keys)
            + self.states.iter().map(|state| size_of::<State>() + state.bytes).sum::<usize>()
    }
}

impl Grouper {
    fn new_group(&self, set: usize, row: Option<&Row>) -> Group {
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
        Group { set, keys, states: vec![State::default(); self.grouping.calls.len()] }
    }

    fn write_key(&self, set: usize, row: &Row, out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        out.extend((set as u16).to_be_bytes());
        let keys = self.grouping.sets[set].iter().map(|&place| &self.grouping.keys[place]);
        keys.into_iter().try_for_each(|(slot, expr)| row[*slot].write_key(expr.ty, out))
    }

    fn add(&self, group: &mut Group, row: &Row) -> Result<()> {
        let weight = self.count_slot.map_or(Ok(1), |slot| row[slot].int())?;
        let mut states = group.states.iter_mut().zip(&self.grouping.calls);
        states.try_for_each(|(state, (_, call))| state.add(call, &self.runner.context, row, weight))
    }

    fn finish(&self, group: &Group) -> Result<Row> {
        let mut row = self.outer.clone();
        let slots = self.grouping.keys.iter().map(|&(slot, _)| slot).chain(self.grouping.set_slot);
        slots.zip(&group.keys).for_each(|(slot, value)| row[slot] = value.clone());
        for (state, (slot, call)) in group.states.iter().zip(&self.grouping.calls) {
            row[*slot] = state.result(call, &self.runner.context)?;
        }
        Ok(row)
    }
}

impl Runner {
    pub(super) fn group(
        &self,
        input: &Relation,
        grouping: &Arc<Grouping>,
        outer: &Row,
    ) -> Result<Rows> {
        let count_slot = input.as_scan().and_then(|index| self.layout().scans[index].count_slot);
        let grouper = Arc::new(Grouper {
            runner: self.clone(),
            grouping: grouping.clone(),
            outer: outer.clone(),
            count_slot,
        });
        let calls = grouping.calls.iter().flat_map(|(_, call)| call.exprs()).flat_map(Expr::slots);
        let needed: Slots =
            calls.chain(grouping.keys.iter().map(|&(slot, _)| slot)).chain(count_slot).collect();
        let computed =
            grouping.keys.iter().filter(|(slot, key)| key.slot() != Some(*slot)).cloned().collect();
        let mut rows =
            self.run(&input.clone().then(Operation::Compute(computed)), outer, &needed)?.fuse();

        let (mut direct, memory) = (Direct::default(), self.memory());
        // An empty set has its one row even when there is no input.
        for set in (0..grouping.sets.len()).filter(|&set| grouping.sets[set].is_empty()) {
            direct.places.insert((set as u16).to_be_bytes().into(), direct.groups.len());
            direct.groups.push(grouper.new_group(set, None));
        }
        let direct = Arc::new(std::sync::Mutex::new(direct));
        let (summing, summed) = (grouper.clone(), direct.clone());
        let (mut key, mut overflow) = (Vec::new(), Vec::new());
        let mut next_overflow = move || {
            let mut direct = summed.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
            while overflow.is_empty()
                && let Some(row) = rows.next().transpose()?
            {
                for set in 0..summing.grouping.sets.len() {
                    summing.write_key(set, &row, &mut key)?;
                    match direct.add(&summing, set, &key, &row)? {
                        Some(0) => {}
                        Some(grown) => memory.grow(grown)?,
                        None => overflow.push([
                            Some(key.clone()),
                            Some([&key[..2], &pack(&row, &needed)?].concat()),
                        ]),
                    }
                }
            }
            Ok(overflow.pop())
        };
        let spilled: Rows = match next_overflow()? {
            None => Box::new(std::iter::empty()),
            Some(first) => {
                let rest = std::iter::from_fn(move || next_overflow().transpose());
                self.group_in_datafusion(
                    bridge::input(std::iter::once(Ok(first)).chain(rest))?,
                    &grouper,
                )?
            }
        };
        // By then, DataFusion has drawn all the input.
        let groups = std::iter::once_with(move || {
            std::mem::take(
                &mut direct.lock().unwrap_or_else(std::sync::PoisonError::into_inner).groups,
            )
        });
        Ok(Box::new(spilled.chain(groups.flatten().map(move |group| grouper.finish(&group)))))
    }

    fn group_in_datafusion(&self, input: Operator, grouper: &Arc<Grouper>) -> Result<Rows> {
        let (schema, shared) = (input.schema(), grouper.clone());
        let function = accumulating(move || {
            Box::new(GroupAccumulator { grouper: shared.clone(), group: Group::default() })
        });
        let call = AggregateExprBuilder::new(function, vec![column(1)])
            .schema(schema.clone())
            .alias("group")
            .build()?;
        let by_key = PhysicalGroupBy::new_single(vec![(column(0), "key".into())]);
        let operator: Operator = Arc::new(AggregateExec::try_new(
            AggregateMode::Single,
            by_key,
            vec![Arc::new(call)],
            vec![None],
            input,
            schema,
        )?);
        self.output(&operator, |columns, index| {
            decode(bytes_at(&columns[1], index).unwrap_or_default())
        })
    }
}

#[derive(Default)]
struct Direct {
    places: HashMap<Vec<u8>, usize>,
    groups: Vec<Group>,
}

impl Direct {
    /// Gives the memory that it took, or `None` if the row's group is not one of these.
    fn add(
        &mut self,
        grouper: &Grouper,
        set: usize,
        key: &[u8],
        row: &Row,
    ) -> Result<Option<usize>> {
        let (place, before) = match self.places.get(key) {
            Some(&place) => (place, self.groups[place].bytes()),
            None if self.groups.len() >= MAX_DIRECT_GROUPS => return Ok(None),
            None => {
                self.places.insert(key.into(), self.groups.len());
                self.groups.push(grouper.new_group(set, Some(row)));
                (self.groups.len() - 1, 0)
            }
        };
        grouper.add(&mut self.groups[place], row)?;
        Ok(Some(self.groups[place].bytes() - before))
    }
}

/// An aggregate function from bytes to bytes.
pub(super) fn accumulating(
    start: impl Fn() -> Box<dyn Accumulator> + Send + Sync + 'static,
) -> Arc<AggregateUDF> {
    Arc::new(create_udaf(
        "aggregate",
        vec![BYTES],
        Arc::new(BYTES),
        Volatility::Volatile,
        Arc::new(move |_| Ok(start())),
        Arc::new(vec![BYTES]),
    ))
}

struct GroupAccumulator {
    grouper: Arc<Grouper>,
    group: Group,
}

impl std::fmt::Debug for GroupAccumulator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.group.fmt(f)
    }
}

impl Accumulator for GroupAccumulator {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> FusionResult<()> {
        for (set, packed) in (0..columns[0].len())
            .filter_map(|index| bytes_at(&columns[0], index)?.split_first_chunk())
        {
            let mut row = self.grouper.outer.clone();
            unpack_onto(packed, &mut row)?;
            if self.group.keys.is_empty() {
                self.group = self.grouper.new_group(u16::from_be_bytes(*set).into(), Some(&row));
            }
            self.grouper.add(&mut self.group, &row)?;
        }
        Ok(())
    }

    fn merge_batch(&mut self, columns: &[ArrayRef]) -> FusionResult<()> {
        for bytes in (0..columns[0].len()).filter_map(|index| bytes_at(&columns[0], index)) {
            let other: Group = decode(bytes)?;
            if self.group.keys.is_empty() {
                self.group = other;
                continue;
            }
            for ((state, other), (_, call)) in
                self.group.states.iter_mut().zip(other.states).zip(&self.grouper.grouping.calls)
            {
                state.merge(call, other)?;
            }
        }
        Ok(())
    }

    fn state(&mut self) -> FusionResult<Vec<ScalarValue>> {
        self.grouper.runner.check_alive()?;
        Ok(vec![ScalarValue::LargeBinary(Some(encode(&self.group)?))])
    }

    fn evaluate(&mut self) -> FusionResult<ScalarValue> {
        self.grouper.runner.check_alive()?;
        Ok(ScalarValue::LargeBinary(Some(encode(&self.grouper.finish(&self.group)?)?)))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.group.bytes()
    }
}
