//! One aggregate call's state over one group or frame.
//!
//! A plain `count` or `sum` folds each row in as it comes. A call with `DISTINCT` or `ORDER BY`,
//! or one such as `array_agg`, *keeps* each row's arguments, and reads them in order at the end.

use crate::sql::exec::encoding::{decode, encode, write_sort_key};
use crate::sql::exec::spill::{Memory, Record, Records};
use crate::sql::exec::{Runner, row_bytes};
use crate::sql::expr::functions::Body;
use crate::sql::expr::functions::aggregates::{Aggregate, Arguments};
use crate::sql::expr::{Context, Expr, Row, eval_all};
use crate::sql::plan::Call;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::{Type, Value};
use bigdecimal::BigDecimal;
use serde::{Deserialize, Serialize};

/// What a set costs for each key, beside its bytes.
const BYTES_PER_DISTINCT_KEY: usize = 48;

/// All that a call knows of the rows that were added.
#[derive(Default)]
pub struct State {
    pub summary: Summary,
    kept: Option<Box<Kept>>,
}

/// The part of a state that does not grow with the rows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Summary {
    /// The values that were folded in, or for an ordered set, that were kept.
    count: i64,
    /// The fold so far, or for an ordered set, the argument before `WITHIN GROUP`.
    value: Value,
}

/// Each row's arguments, under its sort key. For `DISTINCT`, the key tells the arguments apart too.
#[derive(Default)]
struct Kept {
    records: Records,
    distinct_keys: foldhash::HashSet<Box<[u8]>>,
    distinct_bytes: usize,
    /// The key and value of the row being added, whose allocation is used again.
    scratch: Vec<u8>,
}

#[inline]
fn aggregate(call: &Call) -> Result<Aggregate> {
    match call.function.body {
        Body::Aggregate(aggregate) => Ok(aggregate),
        _ => Err(Refusal::internal("not an aggregate")),
    }
}

impl State {
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        let kept = self.kept.as_ref().map_or(0, |kept| {
            size_of::<Kept>()
                + kept.records.held_bytes()
                + kept.distinct_bytes
                + kept.scratch.capacity()
        });
        kept + self.summary.value.weight_bytes()
    }

    /// `weight` is how many rows this one stands for. Only a count is given more than 1.
    pub fn add(&mut self, call: &Call, context: &Context, row: &Row, weight: i64) -> Result<()> {
        if let Some(filter) = &call.filter
            && !filter.holds(context, row)?
        {
            return Ok(());
        }
        let aggregate = aggregate(call)?;
        let is_fold = matches!(aggregate, Aggregate::Count | Aggregate::Fold { .. });
        if is_fold && !call.is_distinct && call.order.is_empty() {
            let value = match call.args.first() {
                Some(argument) => argument.eval(context, row)?,
                None => Value::Bool(true),
            };
            return self.summary.fold(call, value, weight);
        }
        let arguments = eval_all(&call.args, context, row)?;
        let to_keep = match (aggregate, &arguments[..]) {
            (_, [Value::Null, ..]) if is_fold => return Ok(()),
            (Aggregate::Count, _) => &[],
            (Aggregate::OrderedSet(_), [direct @ .., ordered]) => {
                if let [direct] = direct
                    && self.summary.count == 0
                {
                    self.summary.value = direct.clone();
                }
                if ordered.is_null() {
                    return Ok(());
                }
                self.summary.count += 1;
                std::slice::from_ref(ordered)
            }
            (_, all) => all,
        };
        let kept = self.kept.get_or_insert_default();
        let mut bytes = std::mem::take(&mut kept.scratch);
        bytes.clear();
        write_sort_key(&call.order, context, row, &mut bytes)?;
        if call.is_distinct {
            for (value, argument) in arguments.iter().zip(&call.args) {
                value.write_key(argument.ty, &mut bytes)?;
            }
        }
        let key_len = bytes.len();
        encode(&to_keep, &mut bytes)?;
        let (key, value) = bytes.split_at(key_len);
        kept.push(call, Record { key, value })?;
        kept.scratch = bytes;
        Ok(())
    }

    /// Whether [`Self::remove`] gives exactly the state that the other rows alone would.
    pub fn can_remove(call: &Call) -> bool {
        let is_exact = match call.function.name {
            "count" => true,
            "sum" | "avg" => call.args[0].ty.is_integer(),
            _ => false,
        };
        is_exact && !call.is_distinct && !call.exprs().any(Expr::is_volatile)
    }

    /// Undoes the adding of a row.
    pub fn remove(&mut self, call: &Call, context: &Context, row: &Row) -> Result<()> {
        let mut alone = Self::default();
        alone.add(call, context, row, 1)?;
        let Summary { count, value } = alone.summary;
        let opposite = match value {
            Value::Int(i64::MIN) => (-BigDecimal::from(i64::MIN)).into(),
            Value::Int(number) => Value::Int(-number),
            other => other,
        };
        self.summary.fold(call, opposite, -count)
    }

    /// Takes in the state of rows that came after its own.
    pub fn merge(&mut self, call: &Call, later: Self) -> Result<()> {
        self.summary.merge(call, later.summary)?;
        match (&mut self.kept, later.kept) {
            (Some(kept), Some(later)) => {
                for record in later.records.iter() {
                    kept.push(call, record)?;
                }
            }
            (kept @ None, later) => *kept = later,
            (Some(_), None) => {}
        }
        Ok(())
    }

    /// The kept rows, in the order that the call reads them.
    pub fn sorted_rows(&mut self, call: &Call) -> impl Iterator<Item = Record<'_>> {
        if let Some(kept) = &mut self.kept
            && (call.is_distinct || !call.order.is_empty())
        {
            kept.records.sort();
        }
        self.kept.iter().flat_map(|kept| kept.records.iter())
    }

    pub fn result(&mut self, call: &Call, runner: &Runner) -> Result<Value> {
        let summary = self.summary.clone();
        let mut rows = self.sorted_rows(call).map(|mut record| decode(&mut record.value));
        summary.result(call, runner, &mut rows)
    }
}

impl Kept {
    fn push(&mut self, call: &Call, record: Record<'_>) -> Result<()> {
        if call.is_distinct {
            if self.distinct_keys.contains(record.key) {
                return Ok(());
            }
            self.distinct_keys.insert(record.key.into());
            self.distinct_bytes += record.key.len() + BYTES_PER_DISTINCT_KEY;
        }
        self.records.push(record)
    }
}

impl Summary {
    #[inline]
    fn fold(&mut self, call: &Call, value: Value, count: i64) -> Result<()> {
        if value.is_null() {
            return Ok(());
        }
        self.count += count;
        self.value = match (aggregate(call)?, std::mem::take(&mut self.value)) {
            (Aggregate::Fold { step, .. }, so_far) if !so_far.is_null() => {
                step(so_far, value, call.args[0].ty)?
            }
            (Aggregate::Fold { .. }, _) => value,
            _ => Value::Bool(true),
        };
        Ok(())
    }

    /// Takes in the summary of rows that came after its own.
    pub fn merge(&mut self, call: &Call, later: Self) -> Result<()> {
        if !matches!(aggregate(call)?, Aggregate::OrderedSet(_)) {
            return self.fold(call, later.value, later.count);
        }
        if self.value.is_null() {
            self.value = later.value;
        }
        self.count += later.count;
        Ok(())
    }

    /// `kept` has the arguments of the rows that the call kept, in order and without repeats.
    pub fn result(mut self, call: &Call, runner: &Runner, kept: Arguments<'_>) -> Result<Value> {
        let mut kept = kept.map(|row| runner.check_alive().and(row)).peekable();
        let types = || call.args.iter().map(|argument| argument.ty).collect::<Vec<Type>>();
        match aggregate(call)? {
            Aggregate::Count => {
                for row in kept {
                    row?;
                    self.count += 1;
                }
                Ok(self.count.into())
            }
            Aggregate::Fold { finish, .. } => {
                for row in kept {
                    self.fold(call, first(row?), 1)?;
                }
                if self.count == 0 {
                    return Ok(Value::Null);
                }
                finish(self.value, self.count, call.returns)
            }
            Aggregate::OrderedSet(pick) => {
                let ty = call.order.first().map_or(call.returns, |key| key.expr.ty);
                pick(&self.value, self.count as usize, &mut kept.map(|row| row.map(first)), ty)
            }
            Aggregate::Statistic(_) | Aggregate::Collect(_) if kept.peek().is_none() => {
                Ok(Value::Null)
            }
            Aggregate::Statistic(compute) => compute(&mut kept),
            Aggregate::Collect(build) => {
                let memory = runner.memory();
                build(&mut kept.map(|row| counted(row?, &memory)), &types(), &runner.context)
            }
        }
    }
}

fn first(arguments: Row) -> Value {
    arguments.into_iter().next().unwrap_or_default()
}

/// A value that holds all its rows cannot spill, so it must fit.
fn counted(arguments: Row, memory: &Memory) -> Result<Row> {
    memory.grow(row_bytes(&arguments) - size_of::<Row>())?;
    Ok(arguments)
}
