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
    leaving: Leaving,
    /// Stays while the frame does.
    result: Option<Value>,
    memory: Memory,
}

/// How rows leave the state.
enum Leaving {
    /// The frame starts with the partition.
    Never,
    /// A cursor follows the frame's start, and takes each row out again.
    Subtracted { start: Box<RowCursor>, entered: i64 },
    /// `max`, or a sum of floats, cannot be undone. So the frame's rows are held, and the state is
    /// built from them again when one leaves.
    Rebuilt { rows: VecDeque<(Place, Row)>, bytes: usize },
}

impl FrameAggregate {
    pub fn new(input: Input) -> Result<Self> {
        let leaving = if !input.frame.slides() {
            Leaving::Never
        } else if State::can_remove(&input.window.call) {
            Leaving::Subtracted { start: input.cursor()?.into(), entered: 0 }
        } else {
            Leaving::Rebuilt { rows: VecDeque::new(), bytes: 0 }
        };
        let (end, memory) = (input.cursor()?, input.runner.memory());
        Ok(Self {
            input,
            end,
            partition: 0,
            state: State::default(),
            leaving,
            result: None,
            memory,
        })
    }

    /// Rows must be asked for in order.
    pub fn at(&mut self, current: &Place) -> Result<Value> {
        if current.partition != self.partition {
            self.start_partition(current)?;
        }
        self.let_rows_enter(current)?;
        self.let_rows_leave(current)?;
        let result = match self.result.take() {
            Some(result) => result,
            None => self.state.result(&self.input.window.call, &self.input.runner)?,
        };
        Ok(self.result.insert(result).clone())
    }

    fn start_partition(&mut self, current: &Place) -> Result<()> {
        self.partition = current.partition;
        self.state = State::default();
        self.result = None;
        self.end.pass(current, |_| false)?;
        match &mut self.leaving {
            Leaving::Never => {}
            Leaving::Subtracted { start, entered } => {
                start.pass(current, |_| false)?;
                *entered = 0;
            }
            Leaving::Rebuilt { rows, bytes } => {
                rows.clear();
                *bytes = 0;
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
            let row = self.end.row(outer)?;
            self.end.advance()?;
            let mut held_bytes = 0;
            match &mut self.leaving {
                Leaving::Never => {}
                Leaving::Subtracted { entered, .. } => *entered += 1,
                Leaving::Rebuilt { .. } if frame.starts_after(&place, current) => continue,
                Leaving::Rebuilt { rows, bytes } => {
                    *bytes += size_of::<Place>() + row_bytes(&row);
                    held_bytes = *bytes;
                    rows.push_back((place, row.clone()));
                }
            }
            self.state.add(&window.call, &runner.context, &row, 1)?;
            self.result = None;
            self.memory.resize(held_bytes + self.state.heap_bytes())?;
        }
        Ok(())
    }

    fn let_rows_leave(&mut self, current: &Place) -> Result<()> {
        let Input { frame, window, runner, outer, .. } = &self.input;
        match &mut self.leaving {
            Leaving::Never => {}
            Leaving::Subtracted { start, entered } => {
                while let Some(place) = start.place()
                    && place.partition == current.partition
                    && place.row < *entered
                    && frame.starts_after(&place, current)
                {
                    self.state.remove(&window.call, &runner.context, &start.row(outer)?)?;
                    self.result = None;
                    start.advance()?;
                }
            }
            Leaving::Rebuilt { rows, bytes } => {
                let before = rows.len();
                while let Some((_, row)) =
                    rows.pop_front_if(|(place, _)| frame.starts_after(place, current))
                {
                    *bytes -= size_of::<Place>() + row_bytes(&row);
                }
                if rows.len() < before {
                    self.state = State::default();
                    self.result = None;
                    for (_, row) in rows {
                        self.state.add(&window.call, &runner.context, row, 1)?;
                    }
                }
            }
        }
        Ok(())
    }
}
