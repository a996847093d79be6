//! Joins: by hash where the condition has an equality, and otherwise pair by pair.

use crate::expr::{Expr, Row, Slots};
use crate::plan::{Operation, Relation, Source};
use crate::query::bridge::{self, BYTES, Operator, bytes_at, column, pack, unpack_onto};
use crate::query::{Rows, Runner};
use crate::refusal::{Refusal, Result};
use datafusion::arrow::array::BooleanArray;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use itertools::Itertools;
use std::sync::Arc;

impl Runner {
    pub(super) fn join(
        &self,
        join: &Relation,
        keeps: [bool; 2],
        outer: &Row,
        needed: &Slots,
    ) -> Result<Rows> {
        if join.is_lateral(self.layout()) {
            return self.join_laterally(join, keeps[0], outer, needed);
        }
        let (keys, rest) = join.join_keys(self.layout());
        // DataFusion holds its first input in memory.
        let held =
            usize::from(self.size_class(&join.inputs[1]) <= self.size_class(&join.inputs[0]));
        let input = |side: usize| {
            let keys = keys.iter().map(|pair| pair[side].clone()).collect();
            self.keyed(self.run(&join.inputs[side], outer, needed)?, keys, needed.clone())
        };
        let kind = match [keeps[held], keeps[1 - held]] {
            [false, false] => JoinType::Inner,
            [true, false] => JoinType::Left,
            [false, true] => JoinType::Right,
            [true, true] => JoinType::Full,
        };
        // With no keys, every row has the same empty one, and so meets every other.
        let operator: Operator = Arc::new(HashJoinExec::try_new(
            input(held)?,
            input(1 - held)?,
            vec![(column(0), column(0))],
            (!rest.is_empty()).then(|| self.pair_filter(rest, outer)),
            &kind,
            Some(vec![1, 3]),
            PartitionMode::CollectLeft,
            NullEquality::NullEqualsNothing,
            false,
        )?);
        self.unpacked(&operator, &[0, 1], outer)
    }

    /// A guess at how many rows it has, good only for comparing.
    fn size_class(&self, relation: &Relation) -> u8 {
        match &relation.operation {
            Operation::Scan { index, filters } => match &self.layout().scans[*index] {
                scan if scan.has_jobs() => 6 - filters.len().min(3) as u8,
                scan if matches!(scan.source, Source::Queue(_)) => 4,
                _ => 1,
            },
            Operation::Limit { .. } => 1,
            Operation::Group(_) => 2,
            _ => relation.inputs.iter().map(|input| self.size_class(input)).max().unwrap_or(0),
        }
    }

    /// A row with a NULL among its keys gets none, and matches nothing.
    fn keyed(&self, rows: Rows, keys: Vec<Expr>, needed: Slots) -> Result<Operator> {
        let context = self.context.clone();
        bridge::input(rows.map(move |row| {
            let (row, mut key, mut has_null) = (row?, Vec::new(), false);
            for expr in &keys {
                let value = expr.eval(&context, &row)?;
                has_null |= value.is_null();
                value.write_key(expr.ty, &mut key)?;
            }
            Ok([(!has_null).then_some(key), Some(pack(&row, &needed)?)])
        }))
    }

    fn pair_filter(&self, conditions: Vec<Expr>, outer: &Row) -> JoinFilter {
        let (runner, outer) = (self.clone(), outer.clone());
        let test = move |halves: &[ColumnarValue]| {
            runner.check_alive()?;
            let halves = ColumnarValue::values_to_arrays(halves)?;
            let holds = |index| {
                let mut row = outer.clone();
                halves
                    .iter()
                    .filter_map(|half| bytes_at(half, index))
                    .try_for_each(|bytes| unpack_onto(bytes, &mut row))?;
                runner.all_hold(&conditions, &row).map(Some)
            };
            Ok(ColumnarValue::Array(Arc::new(
                (0..halves[0].len()).map(holds).collect::<Result<BooleanArray>>()?,
            )))
        };
        let function = create_udf(
            "on",
            vec![BYTES; 2],
            DataType::Boolean,
            Volatility::Volatile,
            Arc::new(test),
        );
        let result = Arc::new(Field::new("on", DataType::Boolean, false));
        let call = ScalarFunctionExpr::new(
            "on",
            Arc::new(function),
            vec![column(0), column(1)],
            result,
            Arc::default(),
        );
        let halves = [JoinSide::Left, JoinSide::Right].map(|side| ColumnIndex { index: 1, side });
        JoinFilter::new(Arc::new(call), halves.into(), bridge::schema([BYTES; 2]))
    }

    fn join_laterally(
        &self,
        join: &Relation,
        keeps_left: bool,
        outer: &Row,
        needed: &Slots,
    ) -> Result<Rows> {
        let (runner, right, on) = (
            self.clone(),
            join.inputs[1].clone(),
            join.operation.exprs().into_iter().cloned().collect_vec(),
        );
        let mut needed = needed.clone();
        needed.extend(right.outer_columns(&[], self.layout()).iter().filter_map(Expr::slot));
        let pairs = self.run(&join.inputs[0], outer, &needed)?.map(move |left| {
            let left = left?;
            let mut matches =
                runner.filter(runner.run(&right, &left, &needed)?, on.clone()).peekable();
            let alone = (keeps_left && matches.peek().is_none()).then_some(Ok(left));
            Ok::<_, Refusal>(matches.chain(alone))
        });
        Ok(Box::new(pairs.flatten_ok().map(|row| row?)))
    }
}
