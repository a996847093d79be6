//! Binds calls of functions and operators.

use super::{Binder, names, refuse_clauses};
use crate::expr::functions::{self, Action, Body, Function};
use crate::expr::{Expr, Kind};
use crate::refusal::{Refusal, Result, SqlState, did_you_mean};
use crate::value::{Type, Value};
use itertools::Itertools;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

impl Binder {
    /// An action may only be a whole item of a select list, so that it runs once for each row.
    pub(super) fn function(&mut self, call: &ast::Function, may_act: bool) -> Result<Expr> {
        let name = names::unqualified(&call.name, &["pg_catalog", "public"]);
        let is_aggregate =
            call.over.is_some() || call.filter.is_some() || !call.within_group.is_empty();
        let given = match &call.args {
            FunctionArguments::List(list)
                if list.clauses.is_empty() && list.duplicate_treatment.is_none() =>
            {
                Some(&list.args[..])
            }
            FunctionArguments::None => Some(&[][..]),
            _ => None,
        };
        let is_action =
            functions::named(&name).any(|function| matches!(function.body, Body::Action(_)));
        let clauses = [
            (is_aggregate || given.is_none(), "an aggregate or window function"),
            (is_action && !may_act, &format!("{name}() in this place")),
        ];
        refuse_clauses(&clauses, "Call it as an item of a select list: SELECT ack($1).")?;
        let arguments = self.arguments(&name, given.unwrap_or_default())?;
        let located = |refusal| {
            names::idents(&call.name)
                .iter()
                .fold(refusal, |refusal, ident| names::at(refusal, ident))
        };
        self.call(&name, arguments).map_err(located)
    }

    /// In the function's order, with NULL for those that names skip over.
    fn arguments(&mut self, function: &str, given: &[FunctionArg]) -> Result<Vec<Expr>> {
        let known =
            functions::named(function).next().map_or(&[][..], |function| function.argument_names);
        let mut arguments = Vec::new();
        for argument in given {
            let (place, value) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                    (Some(arguments.len()), value)
                }
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
                | FunctionArg::ExprNamed {
                    name: ast::Expr::Identifier(name),
                    arg: FunctionArgExpr::Expr(value),
                    ..
                } => (known.iter().position(|known| *known == names::fold(name)), value),
                _ => {
                    return Err(Refusal::unsupported(
                        format!("{function}({argument})"),
                        "Read the rows, and count them in the client.",
                    ));
                }
            };
            let place = place.filter(|&place| arguments.get(place).is_none_or(Option::is_none));
            let place = place.ok_or_else(|| {
                no_such(function, &format!("{function}({})", given.iter().join(", ")))
            })?;
            arguments.resize(arguments.len().max(place + 1), None);
            arguments[place] = Some(self.expr(value)?);
        }
        Ok(arguments
            .into_iter()
            .map(|given| given.unwrap_or(Expr::constant(Value::Null, Type::UNKNOWN)))
            .collect())
    }

    pub(super) fn call(&mut self, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty).collect();
        let signature = || format!("{name}({})", types.iter().join(", "));
        let function = match functions::resolve(name, &types)[..] {
            [function] => function,
            [] => return Err(no_such(name, &signature())),
            _ => {
                let message = format!("function {} is not unique", signature());
                return Err(Refusal::new(
                    SqlState::AMBIGUOUS_FUNCTION,
                    message,
                    "Add casts to the arguments.",
                ));
            }
        };
        self.mark_error_texts(function, &arguments);
        let converted = arguments
            .into_iter()
            .zip(function.takes)
            .map(|(argument, &ty)| self.convert(argument, ty, function.coercion()));
        Ok(Expr {
            ty: function.returns,
            kind: Kind::Call(function, converted.collect::<Result<_>>()?),
        })
    }

    fn mark_error_texts(&mut self, function: &Function, arguments: &[Expr]) {
        let reports_failure = matches!(function.body, Body::Action(Action::Notify))
            && matches!(&arguments[0].kind, Kind::Constant(Value::Text(channel)) if ["fail", "bury"].contains(&&**channel));
        for (place, mut argument) in arguments.iter().enumerate() {
            while let Kind::Cast(inner) = &argument.kind {
                argument = inner;
            }
            if let Kind::Parameter(index) = argument.kind
                && (reports_failure
                    || matches!(function.argument_names.get(place), Some(&"error" | &"backtrace")))
            {
                self.parameters[index].is_lossy = true;
            }
        }
    }
}

fn no_such(name: &str, signature: &str) -> Refusal {
    let describe = |function: &Function| {
        let name = |place| {
            function.argument_names.get(place).map_or(String::new(), |name| format!("{name} "))
        };
        let mut arguments =
            function.takes.iter().enumerate().map(|(place, ty)| format!("{}{ty}", name(place)));
        format!("{}({})", function.name, arguments.join(", "))
    };
    let hint = match functions::named(name).map(describe).join(" and ") {
        forms if forms.is_empty() => {
            did_you_mean(name, functions::all().map(|function| function.name))
                .unwrap_or_else(|| "docs/sql.md lists the functions.".into())
        }
        forms => format!("There is {forms}."),
    };
    Refusal::new(SqlState::UNDEFINED_FUNCTION, format!("function {signature} does not exist"), hint)
}
