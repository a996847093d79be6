//! The SQL standard's `JSON_OBJECT(key VALUE value, ...)` and `JSON_ARRAY(value, ...)`.

use super::type_name;
use crate::sql::bind::Binder;
use crate::sql::expr::Expr;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::{Coercion, Type};
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArgOperator, FunctionArgumentClause,
    FunctionArgumentList, JsonNullClause,
};

impl Binder {
    pub(super) fn json_constructor(
        &mut self,
        name: &str,
        list: &FunctionArgumentList,
    ) -> Result<Expr> {
        let is_object = name == "json_object";
        let refused = || {
            let hint = "Write JSON_OBJECT('a' VALUE 1 RETURNING jsonb), or use jsonb_build_object.";
            Refusal::unsupported(format!("this form of {name}"), hint)
        };
        let (mut keeps_nulls, mut returns) = (is_object, Type::JSON);
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::JsonNullClause(nulls) => {
                    keeps_nulls = *nulls == JsonNullClause::NullOnNull;
                }
                FunctionArgumentClause::JsonReturningClause(clause) => {
                    returns = type_name(&clause.data_type)?;
                }
                _ => return Err(refused()),
            }
        }
        if ![Type::JSON, Type::JSONB, Type::TEXT].contains(&returns) {
            return Err(refused());
        }
        let mut parts: Vec<&ast::Expr> = Vec::new();
        for argument in &list.args {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) if !is_object => {
                    parts.push(value)
                }
                FunctionArg::ExprNamed {
                    name: key,
                    arg: FunctionArgExpr::Expr(value),
                    operator: FunctionArgOperator::Value | FunctionArgOperator::Colon,
                } if is_object => parts.extend([key, value]),
                _ => return Err(refused()),
            }
        }
        let builder = match (is_object, keeps_nulls) {
            (true, true) => "json_build_object",
            (true, false) => "json_build_object_strict",
            (false, true) => "json_build_array",
            (false, false) => "json_build_array_strict",
        };
        let arguments = self.exprs(parts)?;
        let built = self.call(builder, arguments)?;
        self.convert(built, returns, Coercion::Explicit)
    }
}
