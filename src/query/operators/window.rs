//! Window functions. DataFusion sorts the rows, finds each one's frame, and ranks them.

use super::aggregate::State;
use crate::expr::functions::Body;
use crate::expr::{Expr, Row, Slots};
use crate::plan::{FrameBound, FrameUnits, SortKey, Window};
use crate::query::bridge::{
    self, BYTES, Operator, bytes_at, column, decode, encode, group_key, pack, sort_key, unpack_onto,
};
use crate::query::{Memory, Rows, Runner};
use crate::refusal::{Refusal, Result, SqlState};
use crate::value::{Value, Zone};
use datafusion::arrow::array::{AsArray, Int64Array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, UInt64Type};
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::{
    ColumnarValue, Volatility, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition, create_udf,
};
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr, ScalarFunctionExpr};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{WindowAggExec, create_window_expr};
use datafusion::scalar::ScalarValue;
use std::sync::Arc;

const PARTITION: usize = 0;
const ORDER: usize = 1;
const ARGUMENT: usize = 2;
/// It starts with the row's number, so that rows which tie keep their order.
const ROW: usize = 3;
const RESULT: usize = 4;

impl Runner {
    pub(super) fn window(
        &self,
        rows: Rows,
        window: &Arc<Window>,
        outer: &Row,
        needed: &Slots,
    ) -> Result<Rows> {
        let is_aggregate = matches!(window.call.function.body, Body::Aggregate(_));
        let is_measured = window.units == FrameUnits::Range
            && window.bounds.iter().any(|bound| offset_of(bound).is_some());
        let memory = Arc::new(self.memory());
        let input = self.window_input(
            rows,
            window.clone(),
            is_aggregate,
            is_measured,
            needed.clone(),
            memory.clone(),
        )?;
        let schema = input.schema();
        let order = match &window.order[..] {
            [key] if is_measured => measured_order(key),
            _ => PhysicalSortExpr::new_default(column(ORDER)),
        };
        let sorted = Arc::new(SortExec::new(
            [
                PhysicalSortExpr::new_default(column(PARTITION)),
                order.clone(),
                PhysicalSortExpr::new_default(column(ROW)),
            ]
            .into(),
            input,
        ));

        let (function, arguments) = match is_aggregate {
            true => (self.frame_aggregate(window, outer, memory.clone()), vec![column(ARGUMENT)]),
            false => self.built_in(window, outer)?,
        };
        let frame = Arc::new(self.frame(window, outer)?);
        let call = create_window_expr(
            &function,
            "result".into(),
            &arguments,
            &[column(PARTITION)],
            &[order],
            frame,
            schema,
            false,
            false,
            None,
        )?;
        let operator: Operator = Arc::new(WindowAggExec::try_new(vec![call], sorted, false)?);

        let (window, outer, context) = (window.clone(), outer.clone(), self.context.clone());
        self.output(&operator, move |columns, index| {
            let _held_until_the_last_row = &memory;
            let (mut row, result) = (outer.clone(), &columns[RESULT]);
            let packed =
                bytes_at(&columns[ROW], index).and_then(|cell| cell.get(size_of::<u64>()..));
            unpack_onto(packed.unwrap_or_default(), &mut row)?;
            row[window.slot] = match (result.data_type(), bytes_at(result, index)) {
                (DataType::UInt64, _) => {
                    result.as_primitive::<UInt64Type>().value(index).cast_signed().into()
                }
                (DataType::Float64, _) => result.as_primitive::<Float64Type>().value(index).into(),
                (_, Some(bytes)) => decode(bytes)?,
                // The frame is empty, or `lag` has reached past the partition and takes its default.
                _ if is_aggregate => State::default().result(&window.call, &context)?,
                _ => window
                    .call
                    .args
                    .get(2)
                    .map_or(Ok(Value::Null), |default| default.eval(&context, &row))?,
            };
            Ok(row)
        })
    }

    /// DataFusion holds all the rows at once without counting them, so they are counted here.
    fn window_input(
        &self,
        rows: Rows,
        window: Arc<Window>,
        is_aggregate: bool,
        is_measured: bool,
        needed: Slots,
        memory: Arc<Memory>,
    ) -> Result<Operator> {
        let context = self.context.clone();
        let read: Slots = window.call.exprs().flat_map(Expr::slots).collect();
        bridge::input(rows.zip(0_u64..).map(move |(row, number)| {
            let row = row?;
            let order = match &window.order[..] {
                [key] if is_measured => encode(&key.expr.eval(&context, &row)?)?,
                keys => sort_key(keys, &context, &row)?,
            };
            let argument = match window.call.args.first() {
                Some(value) if !is_aggregate => encode(&value.eval(&context, &row)?)?,
                _ => pack(&row, &read)?,
            };
            let cells = [
                group_key(&window.partition, &context, &row)?,
                order,
                argument,
                [&number.to_be_bytes()[..], &pack(&row, &needed)?].concat(),
            ];
            memory.grow(cells.iter().map(|cell| 2 * (cell.len() + 8)).sum())?;
            Ok(cells.map(Some))
        }))
    }

    fn built_in(
        &self,
        window: &Window,
        outer: &Row,
    ) -> Result<(WindowFunctionDefinition, Vec<Arc<dyn PhysicalExpr>>)> {
        let name = window.call.function.name;
        let function =
            all_default_window_functions().into_iter().find(|function| function.name() == name);
        let mut arguments = Vec::new();
        for (place, argument) in window.call.args.iter().enumerate().take(2) {
            arguments.push(match (name, place) {
                ("ntile", _) | (_, 1) => match argument.eval(&self.context, outer)? {
                    Value::Int(number) if number > 0 || matches!(name, "lag" | "lead") => {
                        lit(number)
                    }
                    Value::Null => {
                        return Err(Refusal::unsupported(
                            format!("NULL as the count of {name}"),
                            "Give a number.",
                        ));
                    }
                    _ => {
                        let state = SqlState(if name == "ntile" { "22014" } else { "22016" });
                        return Err(Refusal::new(
                            state,
                            format!("argument of {name} must be greater than zero"),
                            "Give 1 or more.",
                        ));
                    }
                },
                _ => column(ARGUMENT),
            });
        }
        Ok((
            WindowFunctionDefinition::WindowUDF(function.ok_or_else(|| Refusal::internal(name))?),
            arguments,
        ))
    }

    fn frame(&self, window: &Window, outer: &Row) -> Result<WindowFrame> {
        let offset = |bound: &FrameBound| {
            let amount = match offset_of(bound)
                .map(|offset| offset.eval(&self.context, outer))
                .transpose()?
            {
                None => return Ok(ScalarValue::UInt64(None)),
                Some(Value::Int(amount)) => amount,
                Some(Value::Interval(span))
                    if span.months == 0
                        && (span.days == 0 || self.context.settings.zone == Zone::UTC) =>
                {
                    i64::try_from(span.total_micros()).unwrap_or(i64::MAX)
                }
                Some(Value::Null) => {
                    return Err(Refusal::new(
                        SqlState::NULL_NOT_ALLOWED,
                        "frame offset must not be null",
                        "Give a number.",
                    ));
                }
                Some(_) => {
                    return Err(Refusal::unsupported(
                        "a frame of calendar days or months",
                        "Give it in hours.",
                    ));
                }
            };
            match u64::try_from(amount) {
                Ok(_) if window.units == FrameUnits::Range => Ok(amount.into()),
                Ok(count) => Ok(count.into()),
                Err(_) => Err(Refusal::new(
                    SqlState("22013"),
                    "frame offset must not be negative",
                    "Give 0 or more.",
                )),
            }
        };
        let bound = |bound: &FrameBound| {
            offset(bound).map(|offset| match bound {
                FrameBound::Preceding(_) => WindowFrameBound::Preceding(offset),
                FrameBound::CurrentRow => WindowFrameBound::CurrentRow,
                FrameBound::Following(_) => WindowFrameBound::Following(offset),
            })
        };
        let units = match window.units {
            FrameUnits::Rows => WindowFrameUnits::Rows,
            FrameUnits::Range => WindowFrameUnits::Range,
            FrameUnits::Groups => WindowFrameUnits::Groups,
        };
        let (start, end) = (bound(&window.bounds[0])?, bound(&window.bounds[1])?);
        // DataFusion panics on some of these.
        if let (WindowFrameBound::Following(far), WindowFrameBound::Following(near))
        | (WindowFrameBound::Preceding(near), WindowFrameBound::Preceding(far)) = (&start, &end)
            && !near.is_null()
            && far > near
        {
            return Err(Refusal::unsupported("a frame that is always empty", "Swap its bounds."));
        }
        Ok(WindowFrame::new_bounds(units, start, end))
    }
}

fn offset_of(bound: &FrameBound) -> Option<&Expr> {
    if let FrameBound::Preceding(offset) | FrameBound::Following(offset) = bound {
        offset.as_ref()
    } else {
        None
    }
}

/// A frame that is measured along its sort key needs that key as a number.
fn measured_order(key: &SortKey) -> PhysicalSortExpr {
    let as_numbers = |arguments: &[ColumnarValue]| {
        let values = ColumnarValue::values_to_arrays(arguments)?.remove(0);
        let number = |index| match decode(bytes_at(&values, index).unwrap_or_default())? {
            Value::Int(number) | Value::Time(crate::job::Timestamp(number)) => Ok(Some(number)),
            _ => Ok(None),
        };
        Ok(ColumnarValue::Array(Arc::new(
            (0..values.len()).map(number).collect::<Result<Int64Array>>()?,
        )))
    };
    let function = create_udf(
        "measure",
        vec![BYTES],
        DataType::Int64,
        Volatility::Immutable,
        Arc::new(as_numbers),
    );
    let result = Arc::new(Field::new("measure", DataType::Int64, true));
    let call = ScalarFunctionExpr::new(
        "measure",
        Arc::new(function),
        vec![column(ORDER)],
        result,
        Arc::default(),
    );
    PhysicalSortExpr::new(
        Arc::new(call),
        SortOptions { descending: key.is_descending, nulls_first: key.nulls_first },
    )
}
