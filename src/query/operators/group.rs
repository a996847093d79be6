//! GROUP BY, with grouping sets.

use super::groups::{Direct, Group, Grouper};
use crate::expr::{Expr, Row, Slots};
use crate::plan::{Grouping, Operation, Relation};
use crate::query::bridge::{
    self, BYTES, Operator, bytes_at, column, decode, encode, pack, unpack_onto,
};
use crate::query::{Rows, Runner};
use crate::refusal::Result;
use datafusion::arrow::array::ArrayRef;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::scalar::ScalarValue;
use std::sync::Arc;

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
        let keyed = input.clone().then(Operation::Compute(computed));
        let (mut direct, memory) = (Direct::new(&grouper), self.memory());

        let sum_part = |runner: &Self| {
            Direct::sum(&grouper, runner.run(&keyed, outer, &needed)?, runner.memory())
        };
        if let Some(parts) = self.in_parts(input, sum_part)? {
            for (part, part_memory) in parts {
                let bytes = part_memory.0.free();
                direct.merge(&grouper, part).and_then(|()| memory.grow(bytes))?;
            }
            let groups = direct.groups.into_iter().map(move |group| grouper.finish(&group));
            return Ok(Box::new(groups.collect::<Vec<_>>().into_iter()));
        }

        let mut rows = self.run(&keyed, outer, &needed)?.fuse();
        let direct = Arc::new(parking_lot::Mutex::new(direct));
        let (summing, summed) = (grouper.clone(), direct.clone());
        let (mut key, mut overflow) = (Vec::new(), Vec::new());
        let mut next_overflow = move || {
            let mut direct = summed.lock();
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
        let groups = std::iter::once_with(move || std::mem::take(&mut direct.lock().groups));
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
            self.grouper.merge(&mut self.group, decode(bytes)?)?;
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
