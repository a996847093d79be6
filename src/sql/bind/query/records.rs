//! `jsonb_to_recordset(...) AS t(a int, b text)` and its kin.

use crate::sql::bind::scope::{Origin, ScopeColumn};
use crate::sql::bind::{Binder, expression, names};
use crate::sql::expr::{Expr, Kind};
use crate::sql::plan::{Operation, Relation};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Coercion, Type, Value};
use sqlparser::ast;

impl Binder {
    /// `None` for any other function.
    pub(super) fn json_to_record(
        &mut self,
        name: &str,
        given: &[ast::FunctionArg],
        alias: &Option<ast::TableAlias>,
    ) -> Result<Option<(Relation, Vec<ScopeColumn>)>> {
        let Some((kind @ ("json" | "jsonb"), shape @ ("record" | "recordset"))) =
            name.split_once("_to_")
        else {
            return Ok(None);
        };
        let untyped = || {
            let message = "a column definition list is required for functions returning \"record\"";
            Refusal::new(SqlState::SYNTAX_ERROR, message, "Write AS t(name text, count integer).")
        };
        let mut arguments = self.arguments(name, given)?;
        arguments.push(Expr::constant(shape == "recordset", Type::BOOL));
        let mut call = self.resolve_call(&format!("{kind}_objects"), arguments)?;
        if shape == "record" {
            // NULL still gives a row.
            let object = Expr::new(
                Kind::Coalesce,
                call.ty,
                [call.args[0].clone(), Expr::constant("{}", call.ty)],
            );
            call.args = [object, call.args[1].clone()].into();
        }
        let slot = self.slot()?;
        let alias = alias.as_ref().filter(|alias| !alias.columns.is_empty()).ok_or_else(untyped)?;
        let mut values = Vec::new();
        let mut columns = Vec::new();
        for column in &alias.columns {
            let name = names::fold(&column.name);
            let data_type = column.data_type.as_ref().ok_or_else(untyped)?;
            let ty = expression::type_name(data_type)?;
            if ty.is_array || data_type.to_string().contains('(') {
                return Err(Refusal::unsupported(
                    format!("a column of type {data_type} here"),
                    "Take it as jsonb or text, and cast that.",
                ));
            }
            let operands =
                || vec![Expr::column(slot, call.ty), Expr::constant(name.as_str(), Type::TEXT)];
            let text = self.call("->>", operands())?;
            let field = if ty.is_json() {
                let is_null = expression::boolean(Kind::IsNull, [text]);
                let null = Expr::constant(Value::Null, call.ty);
                Expr::new(Kind::Case, call.ty, [is_null, null, self.call("->", operands())?])
            } else {
                text
            };
            let own = self.slot()?;
            values.push((own, self.convert(field, ty, Coercion::Explicit)?));
            columns.push(ScopeColumn { name, origin: Origin::Value(Expr::column(own, ty)) });
        }
        let objects = Relation::one_row()
            .then(Operation::Expand { calls: vec![(vec![slot], call)], ordinal: None });
        Ok(Some((objects.then(Operation::Compute(values)), columns)))
    }
}
