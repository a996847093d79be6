//! A select list or a RETURNING clause, and the names of its columns.

use crate::sql::bind::expression::{trim_function, type_name};
use crate::sql::bind::{Binder, names};
use crate::sql::expr::{Expr, Kind};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::statement::OutputColumn;
use crate::sql::value::{Type, Value};
use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind};

/// PostgreSQL's own limit.
const MAX_COLUMNS: usize = 1664;

/// One column of a select list.
#[derive(Clone)]
pub struct Output {
    pub name: String,
    pub expr: Expr,
}

impl Binder {
    pub(in crate::sql::bind) fn outputs(
        &mut self,
        list: &[SelectItem],
        may_act: bool,
    ) -> Result<Vec<Output>> {
        let mut outputs = Vec::new();
        for item in list {
            let expanded = match item {
                SelectItem::UnnamedExpr(expr) => {
                    let name = column_name(expr).map_or("?column?".into(), |(name, _)| name);
                    outputs.push(self.output(expr, name, may_act)?);
                    Vec::new()
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    outputs.push(self.output(expr, names::fold(alias), may_act)?);
                    Vec::new()
                }
                SelectItem::Wildcard(_) if self.level().scope.ranges.is_empty() => {
                    return Err(Refusal::new(
                        SqlState::SYNTAX_ERROR,
                        "SELECT * with no tables specified is not valid",
                        "Add FROM jobs.",
                    ));
                }
                SelectItem::Wildcard(_) => self.level().scope.columns.clone(),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    _,
                ) if let Some(qualifier) = names::idents(name).last() => {
                    self.range(qualifier)?.columns
                }
                _ => return Err(Refusal::unsupported(item, "Name the columns.")),
            };
            for column in expanded {
                self.count_expanded()?;
                outputs.push(Output { expr: self.read(&column)?, name: column.name });
            }
            if outputs.len() > MAX_COLUMNS {
                let message = format!("target lists can have at most {MAX_COLUMNS} entries");
                return Err(Refusal::new(
                    SqlState::TOO_MANY_COLUMNS,
                    message,
                    "To ack many jobs, use ack_all.",
                ));
            }
        }
        // Two calls of `random()` look alike, and must not be taken for one value. So each volatile
        // output after the first is wrapped in a COALESCE of a different length.
        let volatile = outputs
            .iter_mut()
            .filter(|output| output.expr.is_volatile() && output.expr.action().is_none());
        for (number, output) in volatile.enumerate().skip(1) {
            let padding = vec![Expr::constant(Value::Null, output.expr.ty); number];
            output.expr = Expr::new(
                Kind::Coalesce,
                output.expr.ty,
                [output.expr.clone()].into_iter().chain(padding),
            );
        }
        Ok(outputs)
    }

    fn output(&mut self, expr: &ast::Expr, name: String, may_act: bool) -> Result<Output> {
        let expr = match expr {
            ast::Expr::Function(call) => self.function(call, may_act)?,
            _ => self.expr(expr)?,
        };
        Ok(Output { name, expr })
    }

    fn origin(&self, expr: &Expr) -> Option<(u32, i16)> {
        let slot = expr.slot()?;
        self.layout.scans.iter().find_map(|scan| {
            let (column, _) = scan.columns.iter().find(|&&(_, own)| own == slot)?;
            Some((scan.source.oid(), *column as i16 + 1))
        })
    }

    /// Makes these the statement's result, and gives the values to send.
    pub(in crate::sql::bind) fn set_result(&mut self, outputs: Vec<Output>) -> Result<Vec<Expr>> {
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        for Output { name, expr } in outputs {
            if expr.ty.element() == Type::RECORD {
                return Err(Refusal::unsupported(
                    "a whole row as a result column",
                    "Select its columns, or use to_jsonb.",
                ));
            }
            let expr = self.typed(expr)?;
            columns.push(OutputColumn { name, ty: expr.ty, origin: self.origin(&expr) });
            values.push(self.as_printed(expr));
        }
        self.columns = Some(columns);
        Ok(values)
    }
}

/// The name that PostgreSQL gives a column without an alias, and whether it outlasts a cast.
fn column_name(expr: &ast::Expr) -> Option<(String, bool)> {
    use ast::Expr as Sql;
    let firm = |name: &str| Some((name.into(), true));
    let typed = |data_type| Some((type_name(data_type).ok()?.base.entry().name.into(), false));
    match expr {
        Sql::Identifier(name) => firm(&names::fold(name)),
        Sql::CompoundIdentifier(parts) => firm(&names::fold(parts.last()?)),
        Sql::Function(call) => firm(&names::fold(names::idents(&call.name).last()?)),
        Sql::Nested(inner) | Sql::Collate { expr: inner, .. } => column_name(inner),
        Sql::CompoundFieldAccess { root, access_chain } => match access_chain.first()? {
            ast::AccessExpr::Dot(column) => column_name(column),
            ast::AccessExpr::Subscript(_) => column_name(root),
        },
        Sql::Cast { expr, data_type, .. } => {
            column_name(expr).filter(|(_, is_firm)| *is_firm).or_else(|| typed(data_type))
        }
        Sql::Case { else_result, .. } => else_result
            .as_deref()
            .and_then(column_name)
            .filter(|(_, is_firm)| *is_firm)
            .or(Some(("case".into(), false))),
        Sql::Subquery(query) => firm(&first_name(&query.body).unwrap_or("?column?".into())),
        Sql::TypedString(literal) => typed(&literal.data_type),
        Sql::Interval(_) => Some(("interval".into(), false)),
        Sql::Array(_) => firm("array"),
        Sql::Exists { negated: false, .. } => firm("exists"),
        Sql::Extract { .. } => firm("extract"),
        Sql::BinaryOp { op: ast::BinaryOperator::Overlaps, .. } => firm("overlaps"),
        Sql::AtTimeZone { .. } => firm("timezone"),
        Sql::Ceil { .. } => firm("ceil"),
        Sql::Floor { .. } => firm("floor"),
        Sql::Position { .. } => firm("position"),
        Sql::Substring { shorthand, .. } => firm(if *shorthand { "substr" } else { "substring" }),
        Sql::Trim { trim_where, .. } => firm(trim_function(*trim_where)),
        _ => None,
    }
}

fn first_name(body: &ast::SetExpr) -> Option<String> {
    match body {
        ast::SetExpr::Query(query) => first_name(&query.body),
        ast::SetExpr::SetOperation { left, .. } => first_name(left),
        ast::SetExpr::Values(_) => Some("column1".into()),
        _ => match (body.as_select()?.projection.first()?, &body.as_select()?.from[..]) {
            (SelectItem::UnnamedExpr(expr), _) => Some(column_name(expr)?.0),
            (SelectItem::ExprWithAlias { alias, .. }, _) => Some(names::fold(alias)),
            (
                _,
                [
                    ast::TableWithJoins {
                        relation: ast::TableFactor::Derived { subquery, alias, .. },
                        ..
                    },
                ],
            ) => {
                let renamed = alias.as_ref().and_then(|alias| alias.columns.first());
                renamed
                    .map(|column| names::fold(&column.name))
                    .or_else(|| first_name(&subquery.body))
            }
            _ => None,
        },
    }
}
