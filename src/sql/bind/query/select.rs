//! One SELECT, with its clauses in the order in which they act: FROM, WHERE, GROUP BY, HAVING,
//! windows, set-returning functions, DISTINCT and ORDER BY.

use super::{BoundQuery, Output};
use crate::sql::bind::scope::Level;
use crate::sql::bind::{Binder, names, refuse_clauses};
use crate::sql::expr::{Expr, Kind};
use crate::sql::plan::{Grouping, Operation, Relation, SortKey, Window};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use itertools::Itertools;
use sqlparser::ast::{self, Distinct};
use std::sync::Arc;

/// The expressions of a SELECT that see groups, if it has any, and not rows.
pub struct OutputClauses {
    pub outputs: Vec<Output>,
    pub having: Option<Expr>,
    pub order: Vec<SortKey>,
    pub distinct_on: Vec<Expr>,
}

fn bad_reference(message: impl Into<String>) -> Refusal {
    Refusal::new(
        SqlState::INVALID_COLUMN_REFERENCE,
        message,
        "Refer to a column of the select list.",
    )
}

impl Binder {
    /// Also gives the keys that its rows are sorted by.
    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order: &[ast::OrderByExpr],
        may_act: bool,
    ) -> Result<(BoundQuery, Vec<SortKey>)> {
        let is_other_dialect = select.top.is_some()
            || select.qualify.is_some()
            || select.prewhere.is_some()
            || !select.lateral_views.is_empty()
            || !select.sort_by.is_empty()
            || !select.cluster_by.is_empty()
            || !select.distribute_by.is_empty()
            || !select.connect_by.is_empty();
        refuse_clauses(
            &[(select.into.is_some(), "SELECT INTO"), (is_other_dialect, "this clause")],
            "jobwire has a fixed schema, and PostgreSQL's syntax.",
        )?;
        let (mut relation, scope) = self.sources(&select.from, None)?;
        if let Some(condition) = &select.selection {
            let condition =
                self.within(&scope, "WHERE", |binder| binder.condition(condition, "WHERE"))?;
            relation = relation.filtered(&condition, &self.layout);
        }
        self.levels.push(Level { scope, ..Level::default() });
        let mut clauses = self.output_clauses(select, order, may_act)?;
        relation = self.group(relation, select, &mut clauses)?;
        let level = self.levels.pop().unwrap_or_default();

        // Those of one order run side by side, so that they agree on the order of ties.
        let first_alike = |window: &&Window| {
            level.windows.iter().position(|other| {
                other.partition == window.partition && other.order == window.order
            })
        };
        for window in level.windows.iter().sorted_by_cached_key(first_alike) {
            relation = relation.then(Operation::Window(Arc::new(window.clone())));
        }
        if !level.set_functions.is_empty() {
            refuse_clauses(
                &[(!clauses.distinct_on.is_empty(), "DISTINCT ON beside a set-returning function")],
                "Move one of them into a subquery.",
            )?;
            relation =
                relation.then(Operation::Expand { calls: level.set_functions, ordinal: None });
        }
        self.distinct_and_sort(relation, clauses, select.distinct == Some(Distinct::Distinct))
    }

    fn output_clauses(
        &mut self,
        select: &ast::Select,
        order: &[ast::OrderByExpr],
        may_act: bool,
    ) -> Result<OutputClauses> {
        for ast::NamedWindowDefinition(name, definition) in &select.named_window {
            let ast::NamedWindowExpr::WindowSpec(spec) = definition else {
                return Err(Refusal::unsupported("this WINDOW clause", "Put it in brackets."));
            };
            let spec = self.resolve_window(spec.clone())?;
            let name = names::fold(name);
            if self.level().named_windows.iter().any(|(known, _)| *known == name) {
                let message = format!("window {} is already defined", quoted(&name));
                return Err(Refusal::new(
                    SqlState::WINDOWING_ERROR,
                    message,
                    "Rename one of them.",
                ));
            }
            self.level().named_windows.push((name, spec));
        }
        let having = select
            .having
            .as_ref()
            .map(|condition| self.condition(condition, "HAVING"))
            .transpose()?;
        if !self.level().windows.is_empty() {
            return Err(Refusal::new(
                SqlState::WINDOWING_ERROR,
                "window functions are not allowed in HAVING",
                "Use a subquery.",
            ));
        }
        self.level().allows_set_functions = true;
        let outputs = self.outputs(&select.projection, may_act)?;
        let order = self.order(order, &outputs)?;
        let on = if let Some(Distinct::On(on)) = &select.distinct { &on[..] } else { &[] };
        let distinct_on = on
            .iter()
            .map(|expr| {
                self.output_or_expr(expr, &outputs, "DISTINCT ON").and_then(|expr| self.key(expr))
            })
            .collect::<Result<_>>()?;
        Ok(OutputClauses { outputs, having, order, distinct_on })
    }

    pub(super) fn order(
        &mut self,
        order: &[ast::OrderByExpr],
        outputs: &[Output],
    ) -> Result<Vec<SortKey>> {
        order
            .iter()
            .map(|key| {
                self.output_or_expr(&key.expr, outputs, "ORDER BY")
                    .and_then(|expr| self.sort_key(expr, key))
            })
            .collect()
    }

    /// A number or a bare name means a column of the select list.
    pub(super) fn output_or_expr(
        &mut self,
        expr: &ast::Expr,
        outputs: &[Output],
        clause: &str,
    ) -> Result<Expr> {
        let output = match expr {
            ast::Expr::Nested(inner) => return self.output_or_expr(inner, outputs, clause),
            ast::Expr::Value(ast::ValueWithSpan { value, .. })
                if !matches!(value, ast::Value::Placeholder(_)) =>
            {
                let position = value.to_string().parse::<usize>().map_err(|_| {
                    Refusal::new(
                        SqlState::SYNTAX_ERROR,
                        format!("non-integer constant in {clause}"),
                        "Name a column without single quotes.",
                    )
                })?;
                let output = position.checked_sub(1).and_then(|index| outputs.get(index));
                output.ok_or_else(|| {
                    bad_reference(format!("{clause} position {position} is not in select list"))
                })?
            }
            ast::Expr::Identifier(name) => {
                let name = names::fold(name);
                match outputs
                    .iter()
                    .filter(|output| output.name == name)
                    .dedup_by(|a, b| a.expr == b.expr)
                    .at_most_one()
                {
                    Ok(Some(output)) => output,
                    Ok(None) => return self.expr(expr),
                    Err(_) => {
                        return Err(Refusal::new(
                            SqlState::AMBIGUOUS_COLUMN,
                            format!("{clause} {} is ambiguous", quoted(&name)),
                            "Use its position.",
                        ));
                    }
                }
            }
            _ => return self.expr(expr),
        };
        refuse_clauses(
            &[(output.expr.action().is_some(), "sorting or grouping by the result of settling")],
            "Use the job's columns.",
        )?;
        self.copy(&output.expr)
    }

    fn distinct_and_sort(
        &mut self,
        mut relation: Relation,
        clauses: OutputClauses,
        is_distinct: bool,
    ) -> Result<(BoundQuery, Vec<SortKey>)> {
        let OutputClauses { mut outputs, mut order, mut distinct_on, .. } = clauses;
        // An output that is also a key is computed once, so that the key is the value that is
        // shown.
        let mut computed = Vec::new();
        for output in &mut outputs {
            let is_key = is_distinct
                || order.iter().map(|key| &key.expr).chain(&distinct_on).contains(&output.expr);
            if is_key && (is_distinct || !matches!(output.expr.kind, Kind::Column(_))) {
                refuse_clauses(
                    &[(output.expr.action().is_some(), "DISTINCT on the result of settling")],
                    "Use a subquery.",
                )?;
                let value = self.key(output.expr.clone())?;
                let slot = self.slot_for(&value)?;
                output.expr = Expr::column(slot, value.ty);
                for key in order.iter_mut().map(|key| &mut key.expr).chain(&mut distinct_on) {
                    if *key == value {
                        *key = output.expr.clone();
                    }
                }
                computed.push((slot, value));
            }
        }
        if is_distinct {
            if order.iter().any(|key| outputs.iter().all(|output| output.expr != key.expr)) {
                return Err(bad_reference(
                    "for SELECT DISTINCT, ORDER BY expressions must appear in select list",
                ));
            }
            let sets = vec![(0..computed.len()).collect()];
            relation = relation.then(Operation::Group(Arc::new(Grouping {
                keys: computed,
                sets,
                ..Grouping::default()
            })));
        } else if !computed.is_empty() {
            relation = relation.then(Operation::Compute(computed));
        }
        relation = self.sorted(relation, sort_keys_for_distinct_on(&order, &distinct_on)?);
        if !distinct_on.is_empty() {
            relation = relation.then(Operation::Unique(distinct_on));
        }
        Ok((BoundQuery { relation, outputs }, order))
    }
}

/// The keys of ORDER BY, and then any of DISTINCT ON that it lacks. Rows that agree on
/// `distinct_on` must be neighbours, so no other key may come before one of those.
fn sort_keys_for_distinct_on(order: &[SortKey], distinct_on: &[Expr]) -> Result<Vec<SortKey>> {
    let leading = order.iter().take_while(|key| distinct_on.contains(&key.expr)).count();
    let unsorted = distinct_on
        .iter()
        .filter(|on| order[..leading].iter().all(|key| key.expr != **on))
        .collect_vec();
    if leading < order.len() && !unsorted.is_empty() {
        return Err(bad_reference(
            "SELECT DISTINCT ON expressions must match initial ORDER BY expressions",
        ));
    }
    let mut keys = order.to_vec();
    for on in unsorted {
        keys.push(SortKey { expr: on.clone(), is_descending: false, nulls_first: false });
    }
    Ok(keys)
}
