//! The OVER clause: a window's partitions, order and frame.

use crate::sql::bind::{Binder, names, refuse_clauses};
use crate::sql::expr::functions::Body;
use crate::sql::plan::{Call, FrameBound, FrameUnits, SortKey, Window};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::{Coercion, Type};
use sqlparser::ast::{self, WindowFrameBound};

pub fn bad_window(message: impl Into<String>) -> Refusal {
    Refusal::new(
        SqlState::WINDOWING_ERROR,
        message,
        "Compute the window in a subquery's select list, over a frame that runs forwards.",
    )
}

impl Binder {
    pub(super) fn window(
        &mut self,
        slot: usize,
        call: Call,
        over: &ast::WindowType,
    ) -> Result<Window> {
        let spec = match over {
            ast::WindowType::WindowSpec(spec) => self.resolve_window(spec.clone())?,
            ast::WindowType::NamedWindow(name) => self.named_window(name)?,
        };
        let partition = spec
            .partition_by
            .iter()
            .map(|expr| self.expr(expr).and_then(|expr| self.key(expr)))
            .collect::<Result<_>>()?;
        let order = self.sort_keys(&spec.order_by)?;
        let (units, bounds) = match &spec.window_frame {
            None => (FrameUnits::Range, [FrameBound::Preceding(None), FrameBound::CurrentRow]),
            Some(frame) => {
                let units = match frame.units {
                    ast::WindowFrameUnits::Rows => FrameUnits::Rows,
                    ast::WindowFrameUnits::Range => FrameUnits::Range,
                    ast::WindowFrameUnits::Groups => FrameUnits::Groups,
                };
                let end = frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
                let start = self.frame_bound(&frame.start_bound, units, &order)?;
                (units, [start, self.frame_bound(end, units, &order)?])
            }
        };
        use FrameBound::{CurrentRow, Following, Preceding};
        if matches!(
            bounds,
            [Following(None), _]
                | [_, Preceding(None)]
                | [CurrentRow, Preceding(_)]
                | [Following(_), Preceding(_) | CurrentRow]
        ) {
            return Err(bad_window("the frame ends before it starts"));
        }
        let counted = call
            .args
            .get(usize::from(call.function.name != "ntile"))
            .filter(|_| matches!(call.function.body, Body::Window(_)));
        refuse_clauses(
            &[(
                counted.is_some_and(|count| count.slots().next().is_some()),
                "a window function's count that differs by row",
            )],
            "Use a constant.",
        )?;
        Ok(Window { slot, call, partition, order, units, bounds })
    }

    fn frame_bound(
        &mut self,
        bound: &WindowFrameBound,
        units: FrameUnits,
        order: &[SortKey],
    ) -> Result<FrameBound> {
        let mut offset = |given: &Option<Box<ast::Expr>>| {
            let Some(given) = given else { return Ok(None) };
            let ty = match (units, order) {
                (FrameUnits::Rows | FrameUnits::Groups, _) => Type::INT8,
                (_, [key]) if key.expr.ty.is_integer() => Type::INT8,
                (_, [key]) if key.expr.ty.time_rank().is_some() => Type::INTERVAL,
                (_, [key]) => {
                    return Err(Refusal::unsupported(
                        format!("RANGE with an offset over {}", key.expr.ty),
                        "Order by an integer or a time.",
                    ));
                }
                _ => {
                    return Err(bad_window(
                        "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column",
                    ));
                }
            };
            let offset = self.expr(given)?;
            refuse_clauses(
                &[(offset.slots().next().is_some(), "a frame offset that differs by row")],
                "Use a constant.",
            )?;
            self.convert(offset, ty, Coercion::Implicit).map(Some)
        };
        Ok(match bound {
            WindowFrameBound::CurrentRow => FrameBound::CurrentRow,
            WindowFrameBound::Preceding(given) => FrameBound::Preceding(offset(given)?),
            WindowFrameBound::Following(given) => FrameBound::Following(offset(given)?),
        })
    }

    fn named_window(&mut self, name: &ast::Ident) -> Result<ast::WindowSpec> {
        let name = names::fold(name);
        let found = self
            .level()
            .named_windows
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, spec)| spec.clone());
        found.ok_or_else(|| {
            Refusal::new(
                SqlState::UNDEFINED_OBJECT,
                format!("window {} does not exist", quoted(&name)),
                "Define it in WINDOW.",
            )
        })
    }

    /// With what it takes from the window that it names.
    pub(in crate::sql::bind) fn resolve_window(
        &mut self,
        spec: ast::WindowSpec,
    ) -> Result<ast::WindowSpec> {
        let Some(name) = &spec.window_name else { return Ok(spec) };
        let base = self.named_window(name)?;
        if !spec.partition_by.is_empty()
            || base.window_frame.is_some()
            || (!spec.order_by.is_empty() && !base.order_by.is_empty())
        {
            return Err(bad_window("cannot override a clause of another window"));
        }
        Ok(ast::WindowSpec {
            window_name: None,
            partition_by: base.partition_by,
            order_by: [base.order_by, spec.order_by].concat(),
            ..spec
        })
    }
}
