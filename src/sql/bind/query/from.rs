//! FROM: tables, subqueries, functions and the joins between them.

use crate::sql::bind::expression::{boolean, fields_of};
use crate::sql::bind::scope::{self, Origin, Scope, ScopeColumn};
use crate::sql::bind::{Binder, names, refuse_clauses};
use crate::sql::expr::functions::{Body, Function};
use crate::sql::expr::{Expr, Kind};
use crate::sql::plan::{Operation, Relation, Source};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::Type;
use itertools::Itertools;
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, JoinConstraint, JoinOperator, TableFactor,
};

/// The rows of a part of FROM, and the names by which they are read.
pub type FromItem = (Relation, Scope);

impl Binder {
    /// Binds a FROM list, as a cross join. `first` is the target of an UPDATE or DELETE.
    pub(in crate::sql::bind) fn sources(
        &mut self,
        list: &[ast::TableWithJoins],
        first: Option<FromItem>,
    ) -> Result<FromItem> {
        let mut joined = first;
        for item in list {
            let before = joined.as_ref().map(|(_, scope)| scope.clone()).unwrap_or_default();
            let (relation, scope) = self.joins(item, &before)?;
            joined = Some(match joined {
                None => (relation, scope),
                Some((left, _)) => (
                    left.joined(relation, [false, false], None, &self.layout),
                    before.beside(scope)?,
                ),
            });
        }
        Ok(joined.unwrap_or_else(|| (Relation::one_row(), Scope::default())))
    }

    /// `before` is what a lateral item can see, besides those to its left here.
    fn joins(&mut self, item: &ast::TableWithJoins, before: &Scope) -> Result<FromItem> {
        let (mut left, mut scope) = self.table_factor(&item.relation, before)?;
        for join in &item.joins {
            let (keeps, constraint) = join_kind(&join.join_operator)?;
            let visible =
                before.clone().beside(if keeps[1] { Scope::default() } else { scope.clone() })?;
            let (right, right_scope) = self.table_factor(&join.relation, &visible)?;
            let shared = match constraint {
                JoinConstraint::Using(list) => list.iter().map(names::unqualified).collect(),
                JoinConstraint::Natural => {
                    let names = scope.columns.iter().map(|column| column.name.clone());
                    names
                        .filter(|name| {
                            right_scope.columns.iter().any(|column| column.name == *name)
                        })
                        .collect()
                }
                JoinConstraint::None
                    if !matches!(join.join_operator, JoinOperator::CrossJoin(_)) =>
                {
                    return Err(Refusal::new(
                        SqlState::SYNTAX_ERROR,
                        "a JOIN needs a condition",
                        "Add ON or USING, or write CROSS JOIN.",
                    ));
                }
                _ => Vec::new(),
            };
            let mut on;
            (scope, on) = self.merge_scopes(scope, right_scope, &shared, keeps)?;
            if let JoinConstraint::On(condition) = constraint {
                on = self.within(&scope, "JOIN conditions", |binder| {
                    binder.condition(condition, "JOIN/ON")
                })?;
            }
            left = left.joined(right, keeps, Some(&on), &self.layout);
        }
        Ok((left, scope))
    }

    /// The scope of a join on the `shared` columns, and its condition.
    fn merge_scopes(
        &mut self,
        mut left: Scope,
        mut right: Scope,
        shared: &[String],
        keeps: [bool; 2],
    ) -> Result<(Scope, Expr)> {
        let (mut merged, mut conditions) = (Vec::new(), Vec::new());
        for name in shared {
            let mut side = |scope: &mut Scope| {
                let message = format!(
                    "column {} specified in USING clause does not exist on both sides",
                    quoted(name)
                );
                let found = scope::find(&scope.columns, name)?
                    .ok_or_else(|| Refusal::new(SqlState::UNDEFINED_COLUMN, message, "Use ON."))?;
                scope.columns.retain(|column| column.name != *name);
                self.read(&found)
            };
            let sides = vec![side(&mut left)?, side(&mut right)?];
            let mut sides = self.unify(sides, "JOIN/USING")?;
            conditions.push(self.operate(sides[0].clone(), "=", sides[1].clone())?);
            let value = if keeps == [true, true] {
                Expr::new(Kind::Coalesce, sides[0].ty, sides)
            } else {
                sides.remove(usize::from(keeps[1]))
            };
            merged.push(ScopeColumn { name: name.clone(), origin: Origin::Value(value) });
        }
        for (side, is_optional) in [(&mut left, keeps[1]), (&mut right, keeps[0])] {
            for range in &mut side.ranges {
                range.is_optional |= is_optional;
            }
        }
        let mut scope = left.beside(right)?;
        scope.columns.splice(..0, merged);
        Ok((scope, boolean(Kind::And, conditions)))
    }

    pub(in crate::sql::bind) fn table_factor(
        &mut self,
        factor: &TableFactor,
        before: &Scope,
    ) -> Result<FromItem> {
        self.count_relation()?;
        let volatile_reads = self.volatile_reads;
        let function =
            |binder: &mut Self, name: String, calls: Vec<&[FunctionArg]>, alias, is_numbered| {
                binder.within(before, "functions in FROM", |binder| {
                    binder.function_table(&name, &calls, alias, is_numbered)
                })
            };
        let mut system_columns = Vec::new();
        let (name, (relation, columns), alias) = match factor {
            TableFactor::Table { name, alias, args: None, sample: None, with_hints, .. }
                if with_hints.is_empty() =>
            {
                check_untyped(alias.as_ref())?;
                let last =
                    names::idents(name).last().map(|last| names::fold(last)).unwrap_or_default();
                let table = match self.cte(name)? {
                    Some(cte) => cte,
                    None => self.stored_table(name, &mut system_columns)?,
                };
                (last, table, alias)
            }
            TableFactor::Table {
                name,
                alias,
                args: Some(ast::TableFunctionArgs { args, .. }),
                with_ordinality,
                ..
            }
            | TableFactor::Function { name, args, alias, with_ordinality, .. } => {
                let name = names::unqualified(name);
                let calls =
                    if name == "unnest" { args.chunks(1).collect() } else { vec![&args[..]] };
                let own_name = name.trim_start_matches("pgmq.").to_owned();
                (own_name, function(self, name, calls, alias, *with_ordinality)?, alias)
            }
            TableFactor::UNNEST {
                alias, array_exprs, with_offset: false, with_ordinality, ..
            } => {
                let args = array_exprs
                    .iter()
                    .map(|array| FunctionArg::Unnamed(FunctionArgExpr::Expr(array.clone())))
                    .collect_vec();
                let calls = args.chunks(1).collect();
                let table = function(self, "unnest".into(), calls, alias, *with_ordinality)?;
                ("unnest".into(), table, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, sample: None } => {
                check_untyped(alias.as_ref())?;
                let visible = if *lateral { before.clone() } else { Scope::default() };
                let bound =
                    self.within(&visible, "FROM", |binder| binder.query(subquery, false))?;
                (String::new(), self.materialize(bound)?, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                match (self.joins(table_with_joins, before)?, alias) {
                    (source, None) => return Ok(source),
                    ((relation, scope), _) => (String::new(), (relation, scope.columns), alias),
                }
            }
            _ => {
                return Err(Refusal::unsupported(
                    format!("{} in FROM", quoted(&factor.to_string())),
                    "Use tables, subqueries and functions.",
                ));
            }
        };
        let (name, columns) = match alias {
            Some(alias) => (names::fold(&alias.name), renamed(columns, alias)?),
            None => (name, columns),
        };
        let mut scope = Scope::of(name, columns);
        scope.ranges[0].system_columns = system_columns;
        scope.ranges[0].is_value = matches!(
            factor,
            TableFactor::Table { args: Some(_), .. }
                | TableFactor::Function { .. }
                | TableFactor::UNNEST { .. }
        );
        self.check_runs_once(volatile_reads, &relation, &[])?;
        Ok((relation, scope))
    }

    fn stored_table(
        &mut self,
        name: &ast::ObjectName,
        system_columns: &mut Vec<ScopeColumn>,
    ) -> Result<(Relation, Vec<ScopeColumn>)> {
        let source = names::source(name)?;
        let (index, mut columns) = self.scan(source);
        match source {
            Source::Catalog(table) => *system_columns = columns.split_off(table.columns.len()),
            // ORMs limit an UPDATE or a DELETE through `ctid`, for which the key will do.
            Source::Queue(table) if table.is_writable() => {
                system_columns.push(ScopeColumn { name: "ctid".into(), ..columns[0].clone() });
            }
            Source::Queue(_) => {}
        }
        Ok((Relation::leaf(Operation::Scan { index, filters: Vec::new() }), columns))
    }

    fn function_table(
        &mut self,
        name: &str,
        given: &[&[FunctionArg]],
        alias: &Option<ast::TableAlias>,
        is_numbered: bool,
    ) -> Result<(Relation, Vec<ScopeColumn>)> {
        if let ([arguments], false) = (given, is_numbered)
            && let Some(records) = self.json_to_record(name, arguments, alias)?
        {
            return Ok(records);
        }
        check_untyped(alias.as_ref())?;
        let (mut calls, mut columns) = (Vec::new(), Vec::new());
        let mut add = |binder: &mut Self, name: &str, ty| {
            let slot = binder.slot()?;
            columns.push(ScopeColumn {
                name: name.into(),
                origin: Origin::Value(Expr::column(slot, ty)),
            });
            Ok(slot)
        };
        for arguments in given {
            let (name, call) = match name.strip_prefix("pgmq.") {
                Some(name) => (name, self.pgmq_table(name, arguments)?),
                None => {
                    let arguments = self.arguments(name, arguments)?;
                    (name, self.resolve_call(name, arguments)?)
                }
            };
            let own_name = alias
                .as_ref()
                .filter(|_| given.len() == 1)
                .map_or(name.into(), |alias| names::fold(&alias.name));
            let slots = match call.kind {
                _ if let fields @ [_, ..] = &fields_of(&call)[..] => {
                    fields.iter().map(|&(name, ty)| add(self, name, ty)).collect::<Result<_>>()?
                }
                Kind::Call(Function {
                    body: Body::Set { .. } | Body::Strict(_) | Body::Binary(_) | Body::Typed(_),
                    ..
                }) => vec![add(self, &own_name, call.ty)?],
                _ => {
                    return Err(Refusal::unsupported(
                        format!("{name} in FROM"),
                        "Call it in the select list.",
                    ));
                }
            };
            calls.push((slots, call));
        }
        let ordinal = is_numbered.then(|| add(self, "ordinality", Type::INT8)).transpose()?;
        Ok((Relation::one_row().then(Operation::Expand { calls, ordinal }), columns))
    }
}

/// Whether the left and the right side keep their unmatched rows, and what the join is on.
fn join_kind(operator: &JoinOperator) -> Result<([bool; 2], &JoinConstraint)> {
    match operator {
        JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => {
            Ok(([false, false], on))
        }
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => Ok(([true, false], on)),
        JoinOperator::Right(on) | JoinOperator::RightOuter(on) => Ok(([false, true], on)),
        JoinOperator::FullOuter(on) => Ok(([true, true], on)),
        _ => {
            Err(Refusal::unsupported("this kind of join", "Use INNER, LEFT, RIGHT, FULL or CROSS."))
        }
    }
}

/// Gives the first columns the names that the alias lists, as in `t(a, b)`.
pub fn renamed(mut columns: Vec<ScopeColumn>, alias: &ast::TableAlias) -> Result<Vec<ScopeColumn>> {
    if alias.columns.len() > columns.len() {
        let message = format!(
            "table {} has {} columns available but {} columns specified",
            quoted(&alias.name.value),
            columns.len(),
            alias.columns.len()
        );
        return Err(Refusal::new(SqlState::INVALID_COLUMN_REFERENCE, message, "Give fewer names."));
    }
    for (column, new) in columns.iter_mut().zip(&alias.columns) {
        column.name = names::fold(&new.name);
    }
    Ok(columns)
}

fn check_untyped(alias: Option<&ast::TableAlias>) -> Result<()> {
    let is_typed =
        alias.iter().flat_map(|alias| &alias.columns).any(|column| column.data_type.is_some());
    refuse_clauses(&[(is_typed, "a list of column definitions here")], "Use jsonb_to_recordset.")
}
