//! Binds a select list or a RETURNING clause, and names its columns.

use super::expression::data_type_of;
use super::{Binder, names};
use crate::dialect::{OutputColumn, Projection};
use crate::refusal::{Refusal, Result, SqlState};
use crate::value::{Coercion, Type};
use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind};

/// PostgreSQL's own limit.
const MAX_COLUMNS: usize = 1664;

impl Binder {
    pub(super) fn projection(&mut self, list: &[SelectItem]) -> Result<Projection> {
        let mut named = Vec::new();
        for item in list {
            let source = match item {
                SelectItem::UnnamedExpr(expr) => {
                    named.push((
                        column_name(expr).unwrap_or_else(|| "?column?".into()),
                        self.item(expr)?,
                    ));
                    None
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    named.push((names::fold(alias), self.item(expr)?));
                    None
                }
                SelectItem::Wildcard(_) => Some(self.source.as_mut().ok_or_else(|| {
                    Refusal::new(
                        SqlState::SYNTAX_ERROR,
                        "SELECT * with no tables specified is not valid",
                        "Add FROM jobs.",
                    )
                })?),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    _,
                ) if let Some(qualifier) = names::idents(name).last() => {
                    Some(self.qualified(qualifier)?)
                }
                _ => return Err(Refusal::unsupported(item, "Name the columns.")),
            };
            if let Some(source) = source {
                named.extend(
                    (0..source.columns.len())
                        .map(|column| (source.columns[column].name.into(), source.read(column))),
                );
            }
            if named.len() > MAX_COLUMNS {
                let message = format!("target lists can have at most {MAX_COLUMNS} entries");
                return Err(Refusal::new(
                    SqlState::TOO_MANY_COLUMNS,
                    message,
                    "To ack many jobs, use ack_all.",
                ));
            }
        }
        let (columns, items) = named
            .into_iter()
            .map(|(name, item)| (OutputColumn { name, ty: item.ty }, item))
            .unzip();
        self.columns = Some(columns);
        let inputs = self.source.as_mut().map(|source| std::mem::take(&mut source.inputs));
        Ok(Projection { inputs: inputs.unwrap_or_default(), items })
    }

    pub(super) fn returning(&mut self, list: Option<&[SelectItem]>) -> Result<Option<Projection>> {
        let projection = list.map(|list| self.projection(list)).transpose()?;
        if projection.as_ref().is_some_and(Projection::acts) {
            return Err(Refusal::unsupported(
                "settling in RETURNING",
                "Settle in a statement of its own.",
            ));
        }
        Ok(projection)
    }

    fn item(&mut self, expr: &ast::Expr) -> Result<crate::expr::Expr> {
        let item = match expr {
            ast::Expr::Function(call) => self.function(call, true)?,
            other => self.expr(other)?,
        };
        if item.ty == Type::UNKNOWN {
            self.convert(item, Type::TEXT, Coercion::Implicit)
        } else {
            Ok(item)
        }
    }
}

/// The name that PostgreSQL gives a column without an alias.
fn column_name(expr: &ast::Expr) -> Option<String> {
    let type_name = |data_type| Some(data_type_of(data_type).ok()?.base.entry().name.into());
    match expr {
        ast::Expr::Identifier(name) => Some(names::fold(name)),
        ast::Expr::CompoundIdentifier(parts) => parts.last().map(names::fold),
        ast::Expr::Function(call) => names::idents(&call.name).last().map(|name| names::fold(name)),
        ast::Expr::Nested(inner) => column_name(inner),
        ast::Expr::Cast { expr, data_type, .. } => {
            column_name(expr).or_else(|| type_name(data_type))
        }
        ast::Expr::TypedString(typed) => type_name(&typed.data_type),
        ast::Expr::Interval(_) => Some("interval".into()),
        ast::Expr::Array(_) => Some("array".into()),
        _ => None,
    }
}
