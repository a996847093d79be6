//! An aggregate over a window's frame, as rows enter and leave it.

use super::Input;
use super::cursor::{Place, RowCursor};
use crate::sql::exec::operators::aggregate::State;
use crate::sql::exec::row_bytes;
use crate::sql::exec::spill::Memory;
use crate::sql::expr::Row;
use crate::sql::refusal::Result;
use crate::sql::value::Value;
use std::collections::VecDeque;

/// The state of one call over the frame of the row that was last asked for.
pub struct FrameAggregate {
    input: Input,
    /// At the first row that has not entered a frame.
    end: RowCursor,
    partition: u64,
    state: State,
    /// The rows of a frame that slides. The state is built from them again when one leaves, since
    /// `max`, or a sum of floats, cannot be undone.
    rows: VecDeque<(Place, Row)>,
    rows_bytes: usize,
    /// Stays while the frame does.
    result: Option<Value>,
    memory: Memory,
}

impl FrameAggregate {
    pub fn new(input: Input) -> Result<Self> {
        Ok(Self {
            end: input.cursor()?,
            partition: 0,
            state: State::default(),
            rows: VecDeque::new(),
            rows_bytes: 0,
            result: None,
            memory: input.runner.memory(),
            input,
        })
    }

    /// Rows must be asked for in order.
    pub fn at(&mut self, current: &Place) -> Result<Value> {
        if current.partition != self.partition {
            self.partition = current.partition;
            (self.state, self.result, self.rows_bytes) = Default::default();
            self.rows.clear();
            self.end.pass(current, |_| false)?;
        }
        self.let_rows_leave(current)?;
        self.let_rows_enter(current)?;
        let result = match self.result.take() {
            Some(result) => result,
            None => self.state.result(&self.input.window.call, &self.input.runner)?,
        };
        Ok(self.result.insert(result).clone())
    }

    fn let_rows_leave(&mut self, current: &Place) -> Result<()> {
        let Input { frame, window, runner, .. } = &self.input;
        let before = self.rows.len();
        while let Some((_, row)) =
            self.rows.pop_front_if(|(place, _)| frame.starts_after(place, current))
        {
            self.rows_bytes -= held_bytes(&row);
        }
        if self.rows.len() < before {
            (self.state, self.result) = Default::default();
            for (_, row) in &self.rows {
                self.state.add(&window.call, &runner.context, row, 1)?;
            }
        }
        Ok(())
    }

    fn let_rows_enter(&mut self, current: &Place) -> Result<()> {
        let Input { frame, window, runner, outer, .. } = &self.input;
        while let Some(place) = self.end.place()
            && place.partition == current.partition
            && frame.reaches(&place, current)
        {
            if !frame.starts_after(&place, current) {
                let row = self.end.row(outer)?;
                self.state.add(&window.call, &runner.context, &row, 1)?;
                self.result = None;
                if frame.slides() {
                    self.rows_bytes += held_bytes(&row);
                    self.rows.push_back((place, row));
                }
                self.memory.resize(self.rows_bytes + self.state.heap_bytes())?;
            }
            self.end.advance()?;
        }
        Ok(())
    }
}

fn held_bytes(row: &Row) -> usize {
    size_of::<Place>() + row_bytes(row)
}
