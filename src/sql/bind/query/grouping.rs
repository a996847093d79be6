//! GROUP BY: its keys and sets, and the check that later clauses read only what a group has.
//!
//! The select list, HAVING and ORDER BY are first bound as if there were no groups. `regroup` then
//! replaces each part that equals a key with that key's slot. A column of the input that is left
//! over is an error, unless its table's primary key is in every grouping set.

use super::Output;
use super::select::OutputClauses;
use crate::sql::bind::{Binder, names, refuse_clauses, scope};
use crate::sql::expr::{Expr, Kind, Slots};
use crate::sql::plan::{Grouping, Operation, Relation, Source};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Type, Value};
use itertools::Itertools;
use sqlparser::ast;
use std::sync::Arc;

/// PostgreSQL's own limit.
const MAX_GROUPING_SETS: usize = 4096;

/// Each set lists its keys by their places in `Grouping::keys`.
type GroupingSets = Vec<Vec<usize>>;

fn aggregate_as_key() -> Refusal {
    Refusal::new(
        SqlState::GROUPING_ERROR,
        "aggregate functions are not allowed in GROUP BY",
        "Group by the other columns.",
    )
}

/// A constant is read from its key's slot only where it is a whole output.
fn read_constant_keys(outputs: &mut [Output], grouping: &Grouping) {
    for output in outputs {
        if matches!(output.expr.kind, Kind::Constant(_))
            && let Some((slot, key)) =
                grouping.keys.iter().find(|(_, key)| key.kind == output.expr.kind)
        {
            output.expr = Expr::column(*slot, key.ty);
        }
    }
}

/// The keys that one item of GROUP BY lists.
fn keys_of(item: &ast::Expr) -> Vec<&ast::Expr> {
    match item {
        ast::Expr::GroupingSets(lists) | ast::Expr::Rollup(lists) | ast::Expr::Cube(lists) => {
            lists.iter().flatten().flat_map(keys_of).collect()
        }
        ast::Expr::Tuple(keys) => keys.iter().flat_map(keys_of).collect(),
        ast::Expr::Nested(inner) => keys_of(inner),
        key => vec![key],
    }
}

/// Whether a key gives the number or name of an output that equals an earlier one. PostgreSQL makes
/// two keys of them, of which a set can leave out one. Here equal expressions are one key.
fn names_repeat(key: &ast::Expr, outputs: &[Output]) -> bool {
    let place = match key {
        ast::Expr::Value(literal) if let ast::Value::Number(digits, _) = &literal.value => {
            digits.parse::<usize>().ok().and_then(|number| number.checked_sub(1))
        }
        ast::Expr::Identifier(name) => {
            outputs.iter().position(|output| output.name == names::fold(name))
        }
        _ => None,
    };
    let Some((named, earlier)) = place.and_then(|place| outputs.get(..=place)?.split_last()) else {
        return false;
    };
    earlier.iter().any(|output| output.expr == named.expr)
}

impl Binder {
    /// Puts the grouping and HAVING on top of `input`, if the query has groups at all.
    pub(super) fn group(
        &mut self,
        input: Relation,
        select: &ast::Select,
        clauses: &mut OutputClauses,
    ) -> Result<Relation> {
        let ast::GroupByExpr::Expressions(items, modifiers) = &select.group_by else {
            return Err(Refusal::unsupported("GROUP BY ALL", "Name the columns."));
        };
        refuse_clauses(
            &[(!modifiers.is_empty(), "this form of GROUP BY")],
            "Use ROLLUP (...) or CUBE (...).",
        )?;
        let mut grouping = Grouping {
            calls: std::mem::take(&mut self.level().aggregates),
            sets: vec![Vec::new()],
            ..Grouping::default()
        };
        let mut asks_grouping = false;
        self.change_clauses(clauses, |_, expr| {
            asks_grouping |= expr.parts().any(|part| part.kind == Kind::Grouping);
            Ok(())
        })?;
        if items.is_empty()
            && grouping.calls.is_empty()
            && clauses.having.is_none()
            && !asks_grouping
        {
            return Ok(input);
        }
        self.level().no_aggregates_in = Some("GROUP BY");
        self.add_grouping_sets(items, &clauses.outputs, &mut grouping)?;
        let mut keys = items.iter().flat_map(keys_of);
        refuse_clauses(
            &[(
                grouping.sets.len() > 1 && keys.any(|key| names_repeat(key, &clauses.outputs)),
                "a grouping set over an output that repeats another",
            )],
            "Select it once, and repeat it in an outer query.",
        )?;
        read_constant_keys(&mut clauses.outputs, &grouping);
        let input = self.expand_keys(input, &grouping)?;
        let rows = input.writes(&self.layout);
        self.change_clauses(clauses, |binder, expr| {
            *expr = binder.regroup(expr, &mut grouping, &rows)?;
            Ok(())
        })?;
        self.use_counters(&input, &grouping)?;

        let grouped = input.then(Operation::Group(Arc::new(grouping)));
        Ok(match clauses.having.take() {
            Some(having) => grouped.then(Operation::Filter(having.conjuncts())),
            None => grouped,
        })
    }

    /// Each item stands for a list of sets, and the whole clause for their cross product.
    fn add_grouping_sets(
        &mut self,
        items: &[ast::Expr],
        outputs: &[Output],
        grouping: &mut Grouping,
    ) -> Result<()> {
        for item in items {
            let sets = self.grouping_item(item, outputs, grouping)?;
            if sets.len() * grouping.sets.len() > MAX_GROUPING_SETS {
                return Err(Refusal::new(
                    SqlState::STATEMENT_TOO_COMPLEX,
                    "too many grouping sets present",
                    "Use fewer columns in CUBE.",
                ));
            }
            grouping.sets = grouping
                .sets
                .iter()
                .cartesian_product(&sets)
                .map(|(a, b)| a.iter().chain(b).copied().unique().collect())
                .collect();
        }

        Ok(())
    }

    /// A set-returning function that is a key runs before the grouping.
    fn expand_keys(&mut self, mut input: Relation, grouping: &Grouping) -> Result<Relation> {
        let read: Slots = grouping.keys.iter().flat_map(|(_, key)| key.slots()).collect();
        let is_key =
            |(slots, _): &mut (Vec<usize>, Expr)| slots.iter().any(|slot| read.contains(slot));
        let calls = self.level().set_functions.extract_if(.., is_key).collect_vec();
        let aggregated: Slots = grouping.calls.iter().map(|&(slot, _)| slot).collect();
        if calls.iter().any(|(_, call)| call.reads_any(&aggregated)) {
            return Err(aggregate_as_key());
        }
        if !calls.is_empty() {
            input = input.then(Operation::Expand { calls, ordinal: None });
        }
        Ok(input)
    }

    /// Shows `change` each expression that is evaluated after the grouping.
    fn change_clauses(
        &mut self,
        clauses: &mut OutputClauses,
        mut change: impl FnMut(&mut Self, &mut Expr) -> Result<()>,
    ) -> Result<()> {
        let mut windows = std::mem::take(&mut self.level().windows);
        let mut set_functions = std::mem::take(&mut self.level().set_functions);
        let in_windows = windows.iter_mut().flat_map(|window| {
            let keys = window.order.iter_mut().map(|key| &mut key.expr);
            window
                .call
                .args
                .iter_mut()
                .chain(&mut window.call.filter)
                .chain(&mut window.partition)
                .chain(keys)
        });
        let exprs = clauses
            .outputs
            .iter_mut()
            .map(|output| &mut output.expr)
            .chain(&mut clauses.having)
            .chain(&mut clauses.distinct_on);
        for expr in exprs
            .chain(clauses.order.iter_mut().map(|key| &mut key.expr))
            .chain(in_windows)
            .chain(set_functions.iter_mut().map(|(_, call)| call))
        {
            change(self, expr)?;
        }
        self.level().windows = windows;
        self.level().set_functions = set_functions;
        Ok(())
    }

    fn grouping_item(
        &mut self,
        item: &ast::Expr,
        outputs: &[Output],
        grouping: &mut Grouping,
    ) -> Result<GroupingSets> {
        let mut places = |lists: &[Vec<ast::Expr>]| -> Result<GroupingSets> {
            lists
                .iter()
                .map(|list| list.iter().map(|key| self.group_key(key, outputs, grouping)).collect())
                .collect()
        };
        Ok(match item {
            ast::Expr::GroupingSets(lists) => places(lists)?,
            ast::Expr::Rollup(lists) => {
                let units = places(lists)?;
                (0..=units.len()).rev().map(|count| units[..count].concat()).collect()
            }
            ast::Expr::Cube(lists) => places(lists)?
                .into_iter()
                .powerset()
                .take(MAX_GROUPING_SETS + 1)
                .map(|units| units.concat())
                .collect(),
            ast::Expr::Tuple(keys) => places(std::slice::from_ref(keys))?,
            key => places(&[vec![key.clone()]])?,
        })
    }

    /// Here a bare name means a table's column before it means an output.
    fn group_key(
        &mut self,
        key: &ast::Expr,
        outputs: &[Output],
        grouping: &mut Grouping,
    ) -> Result<usize> {
        let key = match key {
            ast::Expr::Nested(inner) => return self.group_key(inner, outputs, grouping),
            ast::Expr::Identifier(name)
                if scope::find(&self.level().scope.columns, &names::fold(name))?.is_some() =>
            {
                self.expr(key)?
            }
            _ => self.output_or_expr(key, outputs, "GROUP BY")?,
        };
        let mut computed_later: Slots = grouping.calls.iter().map(|&(slot, _)| slot).collect();
        computed_later.extend(self.level().windows.iter().map(|window| window.slot));
        if key.reads_any(&computed_later) {
            return Err(aggregate_as_key());
        }
        let key = self.key(key)?;
        if let Some(place) = grouping.keys.iter().position(|(_, known)| *known == key) {
            return Ok(place);
        }
        // A plain column keeps its slot, where a subquery can still find it.
        grouping.keys.push((self.slot_for(&key)?, key));
        Ok(grouping.keys.len() - 1)
    }

    /// Makes an expression read a group's keys, where it read the `rows`.
    #[recursive::recursive]
    fn regroup(&mut self, expr: &Expr, grouping: &mut Grouping, rows: &Slots) -> Result<Expr> {
        if let Some((slot, _)) = grouping
            .keys
            .iter()
            .find(|(_, key)| key == expr && !matches!(key.kind, Kind::Constant(_)))
        {
            return Ok(Expr::column(*slot, expr.ty));
        }
        match expr.kind {
            Kind::Grouping => self.grouping_bits(expr, grouping),
            Kind::Column(slot) if rows.contains(&slot) => {
                self.add_dependent_key(expr, slot, grouping)?;
                Ok(expr.clone())
            }
            _ => Ok(Expr {
                args: expr
                    .args
                    .iter()
                    .map(|arg| self.regroup(arg, grouping, rows))
                    .collect::<Result<_>>()?,
                ..expr.clone()
            }),
        }
    }

    /// Grouping by a table's primary key groups by all its columns.
    fn add_dependent_key(&self, column: &Expr, slot: usize, grouping: &mut Grouping) -> Result<()> {
        let scan = self.layout.scans.iter().find(|scan| scan.column_in(slot).is_some());
        let is_id = |place: &usize| {
            scan.is_some_and(|scan| {
                matches!(scan.source, Source::Queue(table) if table.is_writable())
                    && scan.columns.contains(&(0, grouping.keys[*place].0))
            })
        };
        if !grouping.sets.iter().all(|set| set.iter().any(is_id)) {
            let name = scan
                .and_then(|scan| scan.column_in(slot))
                .map_or("a column".into(), |name| format!("column \"{name}\""));
            let message = format!(
                "{name} must appear in the GROUP BY clause or be used in an aggregate function"
            );
            return Err(Refusal::new(
                SqlState::GROUPING_ERROR,
                message,
                "Add it to GROUP BY, or wrap it in min or max.",
            ));
        }
        for set in &mut grouping.sets {
            set.push(grouping.keys.len());
        }
        grouping.keys.push((slot, column.clone()));
        Ok(())
    }

    /// `GROUPING(...)` is a look-up by the number of the row's set.
    fn grouping_bits(&mut self, call: &Expr, grouping: &mut Grouping) -> Result<Expr> {
        let places: Option<Vec<_>> = call
            .args
            .iter()
            .map(|arg| grouping.keys.iter().position(|(_, key)| key == arg))
            .collect();
        let places = places.filter(|places| places.len() < 32).ok_or_else(|| {
            Refusal::new(
                SqlState::GROUPING_ERROR,
                "arguments to GROUPING must be grouping expressions",
                "Give it keys of GROUP BY.",
            )
        })?;
        let bits = |set: &Vec<usize>| {
            Value::Int(
                places.iter().fold(0, |bits, place| bits << 1 | i64::from(!set.contains(place))),
            )
        };
        let table =
            Expr::constant(grouping.sets.iter().map(bits).collect_vec(), Type::INT4.array());
        let slot = match grouping.set_slot {
            Some(slot) => slot,
            None => self.slot()?,
        };
        grouping.set_slot = Some(slot);
        Ok(Expr::new(Kind::Subscript, Type::INT4, [table, Expr::column(slot, Type::INT4)]))
    }

    /// Counting jobs by queue and status needs none of their records.
    fn use_counters(&mut self, input: &Relation, grouping: &Grouping) -> Result<()> {
        let Some(index) = input.as_scan() else { return Ok(()) };
        let scan = &self.layout.scans[index];
        let is_counted =
            |&(_, slot): &(usize, usize)| matches!(scan.column_in(slot), Some("queue" | "status"));
        let conditions = || input.operations().flat_map(Operation::exprs);
        let per_row = grouping
            .keys
            .iter()
            .map(|(_, key)| key)
            .chain(grouping.calls.iter().flat_map(|(_, call)| call.exprs()));
        if scan.has_jobs()
            && !scan.is_sampled
            && scan.columns.iter().all(is_counted)
            && grouping
                .calls
                .iter()
                .all(|(_, call)| call.function.name == "count" && call.order.is_empty())
            && !conditions().chain(per_row).any(Expr::is_volatile)
            && self
                .level()
                .scope
                .ranges
                .iter()
                .flat_map(|range| &range.columns)
                .all(|column| matches!(column.origin, scope::Origin::Table { .. }))
        {
            self.layout.scans[index].count_slot = Some(self.slot()?);
        }
        Ok(())
    }
}
