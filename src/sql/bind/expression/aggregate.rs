//! Calls of aggregate and window functions. Each is moved out of its expression into a slot.

use super::window::bad_window;
use crate::sql::bind::scope::Origin;
use crate::sql::bind::{Binder, refuse_clauses};
use crate::sql::expr::functions::aggregates::Aggregate;
use crate::sql::expr::functions::{Body, Function};
use crate::sql::expr::{Expr, Kind, Slots};
use crate::sql::plan::{Call, SortKey, Window};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::Type;
use sqlparser::ast::{self, FunctionArgumentClause, FunctionArguments};

fn misuse(message: String) -> Refusal {
    Refusal::new(SqlState::WRONG_OBJECT_TYPE, message, "Check how PostgreSQL calls this function.")
}

impl Binder {
    pub(super) fn check_aggregate_allowed(&mut self) -> Result<()> {
        let Some(clause) = self.level().no_aggregates_in else { return Ok(()) };
        let message = format!("aggregate functions are not allowed in {clause}");
        Err(Refusal::new(SqlState::GROUPING_ERROR, message, "Use HAVING, or a subquery."))
    }

    pub(super) fn aggregate(
        &mut self,
        name: &str,
        call: &ast::Function,
        given: &[ast::FunctionArg],
    ) -> Result<Expr> {
        let level = self.level();
        let clause = level.no_aggregates_in;
        let allows_set_functions = std::mem::take(&mut level.allows_set_functions);
        let windows_before = level.windows.len();
        match (&call.over, clause) {
            (Some(_), Some(clause)) => {
                return Err(bad_window(format!("window functions are not allowed in {clause}")));
            }
            (Some(_), None) => {}
            (None, _) => self.level().no_aggregates_in = Some("the arguments of an aggregate"),
        }
        let bound = self.aggregate_call(name, call, given)?;
        let ty = bound.returns;
        let slot = self.slot()?;
        let window =
            call.over.as_ref().map(|over| self.window(slot, bound.clone(), over)).transpose()?;
        let own = self.own_slots();
        let level = self.level();
        level.no_aggregates_in = clause;
        level.allows_set_functions = allows_set_functions;
        if level.windows.len() > windows_before {
            return Err(bad_window("window function calls cannot be nested"));
        }
        if let Some(window) = window {
            let same = level
                .windows
                .iter()
                .find(|known| **known == Window { slot: known.slot, ..window.clone() })
                .map(|known| known.slot);
            if same.is_none() {
                level.windows.push(window);
            }
            return Ok(Expr::column(same.unwrap_or(slot), ty));
        }
        if bound.exprs().any(|expr| expr.slots().next().is_some())
            && !bound.exprs().any(|expr| expr.reads_any(&own))
        {
            return Err(Refusal::unsupported(
                "an aggregate of only an outer query's columns",
                "Compute it in the outer query.",
            ));
        }
        self.check_aggregate_allowed()?;
        let level = self.level();
        let is_fixed = !bound.exprs().any(Expr::is_volatile);
        let same = level
            .aggregates
            .iter()
            .find(|(_, known)| is_fixed && *known == bound)
            .map(|&(slot, _)| slot);
        if same.is_none() {
            level.aggregates.push((slot, bound));
        }
        Ok(Expr::column(same.unwrap_or(slot), ty))
    }

    /// The slots of the innermost query's FROM that have been named so far.
    pub(in crate::sql::bind) fn own_slots(&mut self) -> Slots {
        let ranges = self.level().scope.ranges.clone();
        let mut slots = Slots::new();
        for column in ranges.iter().flat_map(|range| &range.columns) {
            match &column.origin {
                Origin::Table { scan, .. } => {
                    slots.extend(self.layout.scans[*scan].columns.iter().map(|&(_, slot)| slot));
                }
                Origin::Value(expr) => slots.extend(expr.slots()),
            }
        }
        slots
    }

    fn aggregate_call(
        &mut self,
        name: &str,
        call: &ast::Function,
        given: &[ast::FunctionArg],
    ) -> Result<Call> {
        let (is_distinct, order) = distinct_and_order(call)?;
        // A row is never NULL, so `count(DISTINCT (a, b))` counts a constant that its fields tell
        // apart.
        let fields =
            match given {
                [
                    ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(ast::Expr::Tuple(fields))),
                ] if name == "count" => &fields[..],
                _ => &[],
            };
        let mut arguments = if fields.is_empty() {
            self.arguments(name, given)?
        } else {
            vec![Expr::constant(true, Type::BOOL)]
        };
        let fields = fields
            .iter()
            .map(|field| self.expr(field).and_then(|field| self.key(field)))
            .collect::<Result<Vec<_>>>()?;
        let order = self.sort_keys(order)?;
        if !call.within_group.is_empty() {
            arguments.extend(order.iter().map(|key| key.expr.clone()));
        }
        let Expr { kind: Kind::Call(function), ty, args } = self.resolve_call(name, arguments)?
        else {
            return Err(Refusal::internal("a call was bound as something else"));
        };
        check_call_clauses(name, call, function, &args, is_distinct, &order)?;
        let filter =
            call.filter.as_ref().map(|filter| self.condition(filter, "FILTER")).transpose()?;
        refuse_clauses(
            &[(
                matches!(function.body, Body::Window(_)) && filter.is_some(),
                "FILTER on a window function",
            )],
            "Use it on an aggregate.",
        )?;
        Ok(Call {
            function,
            returns: ty,
            args: [&args, &fields[..]].concat(),
            is_distinct,
            order,
            filter,
        })
    }

    pub(super) fn sort_keys(&mut self, order: &[ast::OrderByExpr]) -> Result<Vec<SortKey>> {
        order
            .iter()
            .map(|key| self.expr(&key.expr).and_then(|expr| self.sort_key(expr, key)))
            .collect()
    }

    pub(in crate::sql::bind) fn sort_key(
        &mut self,
        expr: Expr,
        key: &ast::OrderByExpr,
    ) -> Result<SortKey> {
        refuse_clauses(
            &[(matches!(key.options.sort, Some(ast::OrderBySort::Using(_))), "ORDER BY ... USING")],
            "Use ASC or DESC.",
        )?;
        let is_descending = key.options.sort == Some(ast::OrderBySort::Desc);
        Ok(SortKey {
            expr: self.key(expr)?,
            is_descending,
            nulls_first: key.options.nulls_first.unwrap_or(is_descending),
        })
    }

    /// A value that rows are sorted or told apart by.
    pub(in crate::sql::bind) fn key(&mut self, expr: Expr) -> Result<Expr> {
        super::comparison_type([expr.ty], "=")?;
        self.typed(expr)
    }
}

/// Whether the call says DISTINCT, and the keys of its ORDER BY or WITHIN GROUP.
fn distinct_and_order(call: &ast::Function) -> Result<(bool, &[ast::OrderByExpr])> {
    let FunctionArguments::List(list) = &call.args else { return Ok((false, &[][..])) };
    let order = match &list.clauses[..] {
        [] => &call.within_group[..],
        [FunctionArgumentClause::OrderBy(order)] if call.within_group.is_empty() => &order[..],
        _ => {
            return Err(Refusal::unsupported(
                "this clause in a call",
                "Use ORDER BY, FILTER or WITHIN GROUP.",
            ));
        }
    };
    Ok((list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct), order))
}

/// Refuses a WITHIN GROUP, DISTINCT, ORDER BY or OVER that does not fit the function or the others.
fn check_call_clauses(
    name: &str,
    call: &ast::Function,
    function: &Function,
    args: &[Expr],
    is_distinct: bool,
    order: &[SortKey],
) -> Result<()> {
    let has_within_group = !call.within_group.is_empty();
    let is_ordered_set = matches!(function.body, Body::Aggregate(Aggregate::OrderedSet(_)));
    if is_ordered_set != has_within_group {
        return Err(misuse(format!("WITHIN GROUP does not fit {name}")));
    }
    if is_distinct && has_within_group {
        let message = "cannot use DISTINCT with WITHIN GROUP";
        return Err(Refusal::new(SqlState::SYNTAX_ERROR, message, "Use DISTINCT in a subquery."));
    }
    if matches!(function.body, Body::Window(_)) && call.over.is_none() {
        return Err(misuse(format!("window function {name} requires an OVER clause")));
    }
    let is_argument = |key: &SortKey| {
        args.iter().any(|arg| {
            let is_relabelled = arg.kind == Kind::Normalize
                || (arg.kind == Kind::Cast
                    && arg.args[0].ty == Type::VARCHAR
                    && arg.ty == Type::TEXT);
            *arg == key.expr || (is_relabelled && arg.args[0] == key.expr)
        })
    };
    if is_distinct && !order.iter().all(is_argument) {
        let message =
            "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list";
        return Err(Refusal::new(
            SqlState::INVALID_COLUMN_REFERENCE,
            message,
            "Order by the argument itself.",
        ));
    }
    if is_distinct || ["min", "max"].contains(&name) {
        super::comparison_type(args.first().map(|arg| arg.ty), "<")?;
    }
    let is_windowed = call.over.is_some();
    let clauses = [
        (call.null_treatment.is_some(), "IGNORE NULLS"),
        (
            is_windowed && (is_distinct || !order.is_empty()),
            "DISTINCT or ORDER BY in a window function",
        ),
    ];
    refuse_clauses(&clauses, "Use a subquery.")
}
