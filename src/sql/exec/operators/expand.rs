//! Set-returning functions, such as `unnest` and `generate_series`.
//!
//! Each input row is repeated once for each value of its longest set. Several calls run side by
//! side, and the shorter ones give NULL: sets of `{a, b}` and `{x}` give `(a, x)` and `(b, NULL)`.

use crate::sql::exec::{Rows, Runner};
use crate::sql::expr::functions::{Body, Function, Values};
use crate::sql::expr::{Context, Expr, Kind, Row, Slot, eval_all};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::Value;
use itertools::Itertools;

impl Runner {
    /// Each call comes with the slots of its columns. `ordinal` is for `WITH ORDINALITY`.
    pub(super) fn expand(
        &self,
        rows: Rows,
        calls: Vec<(Vec<Slot>, Expr)>,
        ordinal: Option<Slot>,
    ) -> Rows {
        let context = self.context.clone();
        let expanded = rows.map(move |row| {
            let row = row?;
            let start_set = |(slots, call): &(Vec<Slot>, Expr)| {
                Ok((slots.clone(), start(call, &context, &row)?.fuse()))
            };
            let mut sets = calls.iter().map(start_set).collect::<Result<Vec<_>>>()?;
            let mut next = move |number: i64| {
                let mut row = row.clone();
                let mut has_any = false;
                for (slots, values) in &mut sets {
                    let Some(value) = values.next().transpose()? else { continue };
                    has_any = true;
                    match slots[..] {
                        [slot] => row[slot] = value,
                        // A value of several columns is an array of its fields.
                        _ => {
                            for (&slot, field) in slots.iter().zip(value.array()?) {
                                row[slot] = field.clone();
                            }
                        }
                    }
                }
                if let Some(slot) = ordinal {
                    row[slot] = number.into();
                }
                Ok(has_any.then_some(row))
            };
            Ok::<_, Refusal>((1..).map_while(move |number| next(number).transpose()))
        });
        Box::new(expanded.flatten_ok().map(|row| row?))
    }
}

/// The values of one call. In FROM, a function that returns no set gives one row.
fn start(call: &Expr, context: &Context, row: &Row) -> Result<Values> {
    let Kind::Call(Function { body: Body::Set { code, .. }, .. }) = call.kind else {
        return Ok(Box::new(std::iter::once(call.eval(context, row))));
    };
    let arguments = eval_all(&call.args, context, row)?;
    if arguments.iter().any(Value::is_null) {
        Ok(Box::new(std::iter::empty()))
    } else {
        code(&arguments, context)
    }
}
