//! One aggregate call's state over one group or frame.

use crate::expr::functions::Body;
use crate::expr::functions::aggregates::Aggregate;
use crate::expr::{Context, Row, eval_all};
use crate::plan::Call;
use crate::query::bridge::{group_key, sort_key};
use crate::query::row_bytes;
use crate::refusal::{Refusal, Result};
use crate::value::{Type, Value};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    count: i64,
    folded: Value,
    /// For a call that needs every row: its sort key and its arguments.
    rows: Vec<(Vec<u8>, Row)>,
    /// The same for `DISTINCT`, under a key that also tells the arguments apart.
    distinct: BTreeMap<Vec<u8>, Row>,
    pub bytes: usize,
}

fn aggregate(call: &Call) -> Result<Aggregate> {
    if let Body::Aggregate(aggregate) = call.function.body {
        Ok(aggregate)
    } else {
        Err(Refusal::internal("not an aggregate"))
    }
}

impl State {
    /// `weight` is how many rows this one stands for. Only a count is given more than 1.
    pub fn add(
        &mut self,
        call: &Call,
        context: &Context,
        row: &[Value],
        weight: i64,
    ) -> Result<()> {
        if !call.filter.as_ref().map_or(Ok(true), |filter| filter.holds(context, row))? {
            return Ok(());
        }
        if matches!(aggregate(call)?, Aggregate::Count | Aggregate::Fold { .. })
            && !call.is_distinct
            && call.order.is_empty()
        {
            let value =
                call.args.first().map_or(Ok(Value::Bool(true)), |arg| arg.eval(context, row))?;
            return self.fold(call, value, weight);
        }
        let (mut key, arguments) =
            (sort_key(&call.order, context, row)?, eval_all(&call.args, context, row)?);
        if call.is_distinct {
            key.extend(group_key(&call.args, context, row)?);
        }
        self.keep(call, key, arguments);
        Ok(())
    }

    fn keep(&mut self, call: &Call, key: Vec<u8>, arguments: Row) {
        let bytes = 2 * size_of::<Row>() + key.capacity() + row_bytes(&arguments);
        if !call.is_distinct {
            self.rows.push((key, arguments));
        } else if self.distinct.insert(key, arguments).is_some() {
            return;
        }
        self.bytes += bytes;
    }

    fn fold(&mut self, call: &Call, value: Value, count: i64) -> Result<()> {
        if value.is_null() {
            return Ok(());
        }
        self.count += count;
        self.folded = match (aggregate(call)?, std::mem::take(&mut self.folded)) {
            (Aggregate::Fold { .. }, Value::Null) => value,
            (Aggregate::Fold { step, .. }, so_far) => step(so_far, value, call.args[0].ty)?,
            _ => Value::Bool(true),
        };
        Ok(())
    }

    /// Joins a state that was spilled.
    pub fn merge(&mut self, call: &Call, other: Self) -> Result<()> {
        other
            .rows
            .into_iter()
            .chain(other.distinct)
            .for_each(|(key, arguments)| self.keep(call, key, arguments));
        self.fold(call, other.folded, other.count)
    }

    pub fn result(&self, call: &Call, context: &Context) -> Result<Value> {
        let sorted =
            self.rows.iter().sorted_by(|a, b| a.0.cmp(&b.0)).map(|(_, arguments)| arguments);
        let mut rows = sorted.chain(self.distinct.values()).peekable();
        let mut whole = Self { count: self.count, folded: self.folded.clone(), ..Self::default() };
        match aggregate(call)? {
            Aggregate::Gather(_) | Aggregate::OrderedSet(_) if rows.peek().is_none() => {
                Ok(Value::Null)
            }
            Aggregate::Gather(gather) | Aggregate::OrderedSet(gather) => gather(
                rows.cloned().collect(),
                &call.args.iter().map(|arg| arg.ty).collect::<Vec<Type>>(),
                context,
            ),
            folding => {
                rows.filter_map(|arguments| arguments.first())
                    .try_for_each(|value| whole.fold(call, value.clone(), 1))?;
                match folding {
                    Aggregate::Fold { .. } if whole.count == 0 => Ok(Value::Null),
                    Aggregate::Fold { finish, .. } => {
                        finish(whole.folded, whole.count, call.returns)
                    }
                    _ => Ok(whole.count.into()),
                }
            }
        }
    }
}
