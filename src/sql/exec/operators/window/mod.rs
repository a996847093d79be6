//! Window functions.
//!
//! The rows are sorted by partition and order, and then read by a few cursors at once: one at the
//! current row, and others at the ends of its frame or its partition. As the current row moves on,
//! all of these only move forwards. So the rows can stay on disk, however large a partition is.
//! Only some aggregates hold the rows of a frame: see `aggregate`.

mod aggregate;
mod cursor;
mod frame;

use crate::sql::exec::spill::Sorted;
use crate::sql::exec::{Rows, Runner, rows_from};
use crate::sql::expr::functions::Body;
use crate::sql::expr::functions::aggregates::WindowFunction;
use crate::sql::expr::{Row, Slots};
use crate::sql::plan::Window;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::Value;
use aggregate::FrameAggregate;
use cursor::{Place, RowCursor};
use frame::Frame;
use std::sync::Arc;

/// Gives the call's value for each row in turn, with that row's place.
type Evaluator = Box<dyn FnMut(&Place, &Row) -> Result<Value> + Send>;

/// One call's sorted rows, and what it takes to read them.
#[derive(Clone)]
struct Input {
    runner: Runner,
    window: Arc<Window>,
    outer: Row,
    sorted: Sorted,
    frame: Frame,
}

impl Runner {
    pub(super) fn window(
        &self,
        rows: Rows,
        window: &Arc<Window>,
        outer: &Row,
        needed: &Slots,
    ) -> Result<Rows> {
        let frame = Frame::new(window, &self.context, outer)?;
        let sorted = cursor::sort(self, rows, window, frame.is_measured(), needed)?;
        let input = Input {
            runner: self.clone(),
            window: window.clone(),
            outer: outer.clone(),
            sorted,
            frame,
        };
        let (mut current, mut evaluate) = (input.cursor()?, input.evaluator()?);
        Ok(rows_from(move || {
            let Some(place) = current.place() else { return Ok(None) };
            let mut row = current.row(&input.outer)?;
            row[input.window.slot] = evaluate(&place, &row)?;
            current.advance()?;
            Ok(Some(row))
        }))
    }
}

impl Input {
    fn cursor(&self) -> Result<RowCursor> {
        RowCursor::new(&self.sorted, self.runner.clone())
    }

    fn evaluator(&self) -> Result<Evaluator> {
        use WindowFunction::{
            CumeDist, DenseRank, FirstValue, Lag, LastValue, Lead, NthValue, Ntile, PercentRank,
            Rank, RowNumber,
        };
        let Body::Window(function) = self.window.call.function.body else {
            let mut aggregate = FrameAggregate::new(self.clone())?;
            return Ok(Box::new(move |place, _| aggregate.at(place)));
        };
        let Some(count) = self.count_argument(function)? else {
            return Ok(Box::new(|_, _| Ok(Value::Null)));
        };
        match function {
            RowNumber => Ok(Box::new(|place, _| Ok((place.row + 1).into()))),
            Rank => Ok(Box::new(|place, _| Ok((place.first_peer + 1).into()))),
            DenseRank => Ok(Box::new(|place, _| Ok((place.peer_group + 1).into()))),
            PercentRank => self.with_partition_size(|place, size| {
                Ok((place.first_peer as f64 / (size - 1).max(1) as f64).into())
            }),
            CumeDist => {
                let mut peers_end = self.cursor()?;
                self.with_partition_size(move |place, size| {
                    let end =
                        peers_end.pass(place, |other| other.peer_group <= place.peer_group)?;
                    Ok((end as f64 / size as f64).into())
                })
            }
            Ntile => self
                .with_partition_size(move |place, size| Ok(ntile(place.row, size, count).into())),
            Lag => self.value_at(move |place| Ok(Some(place.row - count))),
            Lead => self.value_at(move |place| Ok(Some(place.row + count))),
            FirstValue | NthValue | LastValue => {
                let (frame, mut start, mut end) = (self.frame, self.cursor()?, self.cursor()?);
                self.value_at(move |place| {
                    let first = start.pass(place, |other| frame.starts_after(other, place))?;
                    let end = end.pass(place, |other| frame.reaches(other, place))?;
                    let wanted = if function == LastValue { end - 1 } else { first + count - 1 };
                    Ok((first..end).contains(&wanted).then_some(wanted))
                })
            }
        }
    }

    /// The `n` of `ntile(n)`, `lag(x, n)`, `lead(x, n)` or `nth_value(x, n)`, or else 1.
    /// `None` if it is NULL.
    fn count_argument(&self, function: WindowFunction) -> Result<Option<i64>> {
        let call = &self.window.call;
        let place = if function == WindowFunction::Ntile { 0 } else { 1 };
        let Some(argument) = call.args.get(place) else { return Ok(Some(1)) };
        let Value::Int(count) = argument.eval(&self.runner.context, &self.outer)? else {
            return Ok(None);
        };
        let state = match function {
            WindowFunction::Ntile if count <= 0 => SqlState("22014"),
            WindowFunction::NthValue if count <= 0 => SqlState("22016"),
            _ => return Ok(Some(count)),
        };
        let message = format!("argument of {} must be greater than zero", call.function.name);
        Err(Refusal::new(state, message, "Give 1 or more."))
    }

    fn with_partition_size(
        &self,
        mut evaluate: impl FnMut(&Place, i64) -> Result<Value> + Send + 'static,
    ) -> Result<Evaluator> {
        let mut partition_end = self.cursor()?;
        Ok(Box::new(move |place, _| evaluate(place, partition_end.pass(place, |_| true)?)))
    }

    /// The first argument's value in the row of the partition that `choose` names, which must never
    /// move back. Where there is no such row, it is the third argument, or NULL.
    fn value_at(
        &self,
        mut choose: impl FnMut(&Place) -> Result<Option<i64>> + Send + 'static,
    ) -> Result<Evaluator> {
        let (input, mut target) = (self.clone(), self.cursor()?);
        Ok(Box::new(move |place, row| {
            let (arguments, context) = (&input.window.call.args, &input.runner.context);
            if let Some(wanted) = choose(place)? {
                target.pass(place, |other| other.row < wanted)?;
                let is_there =
                    |other: Place| (other.partition, other.row) == (place.partition, wanted);
                if target.place().is_some_and(is_there) {
                    return arguments[0].eval(context, &target.row(&input.outer)?);
                }
            }
            arguments.get(2).map_or(Ok(Value::Null), |default| default.eval(context, row))
        }))
    }
}

/// The bucket of a row, from 1. Of 10 rows in 4 buckets, the first two have 3 rows and the rest 2.
fn ntile(row: i64, rows: i64, buckets: i64) -> i64 {
    let (size, larger_buckets) = (rows / buckets, rows % buckets);
    let rows_in_larger = larger_buckets * (size + 1);
    if row < rows_in_larger {
        row / (size + 1) + 1
    } else {
        larger_buckets + (row - rows_in_larger) / size + 1
    }
}
