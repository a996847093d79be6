//! An aggregate over a window's frame, as rows enter and leave it.

use super::aggregate::State;
use super::group::accumulating;
use crate::expr::Row;
use crate::plan::{FrameBound, Window};
use crate::query::bridge::{bytes_at, encode, unpack_onto};
use crate::query::{Memory, Runner};
use crate::refusal::Refusal;
use datafusion::arrow::array::ArrayRef;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Accumulator, WindowFunctionDefinition};
use datafusion::scalar::ScalarValue;
use std::collections::VecDeque;
use std::sync::Arc;

impl Runner {
    pub(super) fn frame_aggregate(
        &self,
        window: &Arc<Window>,
        outer: &Row,
        memory: Arc<Memory>,
    ) -> WindowFunctionDefinition {
        let (runner, window, outer) = (self.clone(), window.clone(), outer.clone());
        WindowFunctionDefinition::AggregateUDF(accumulating(move || {
            let (state, rows, result) = Default::default();
            Box::new(FrameAccumulator {
                runner: runner.clone(),
                window: window.clone(),
                outer: outer.clone(),
                state,
                rows,
                result,
                memory: memory.clone(),
            })
        }))
    }
}

struct FrameAccumulator {
    runner: Runner,
    window: Arc<Window>,
    outer: Row,
    state: State,
    /// The rows of a frame whose start moves. Its state is built again when one leaves.
    rows: VecDeque<Row>,
    /// Kept while the frame stays the same.
    result: Option<ScalarValue>,
    /// DataFusion keeps every result, and a running `array_agg` makes them ever longer.
    memory: Arc<Memory>,
}

impl std::fmt::Debug for FrameAccumulator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.state.fmt(f)
    }
}

impl Accumulator for FrameAccumulator {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> FusionResult<()> {
        for packed in (0..columns[0].len()).filter_map(|index| bytes_at(&columns[0], index)) {
            let mut row = self.outer.clone();
            unpack_onto(packed, &mut row)?;
            self.state.add(&self.window.call, &self.runner.context, &row, 1)?;
            self.rows.extend((self.window.bounds[0] != FrameBound::Preceding(None)).then_some(row));
            self.result = None;
        }
        Ok(())
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> FusionResult<()> {
        self.rows.drain(..columns[0].len().min(self.rows.len()));
        (self.state, self.result) = Default::default();
        Ok(self
            .rows
            .iter()
            .try_for_each(|row| self.state.add(&self.window.call, &self.runner.context, row, 1))?)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> FusionResult<ScalarValue> {
        self.runner.check_alive()?;
        let result = match self.result.take() {
            Some(result) => result,
            None => ScalarValue::LargeBinary(Some(encode(
                &self.state.result(&self.window.call, &self.runner.context)?,
            )?)),
        };
        self.memory.grow(2 * result.size())?;
        Ok(self.result.insert(result).clone())
    }

    fn state(&mut self) -> FusionResult<Vec<ScalarValue>> {
        Err(Refusal::internal("a window's state cannot be spilled").into())
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> FusionResult<()> {
        self.state().map(drop)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.state.bytes
    }
}
