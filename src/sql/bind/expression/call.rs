//! Calls of functions and operators. An operator is a function whose name is its symbol.

use crate::sql::bind::scope::{Origin, ScopeColumn};
use crate::sql::bind::{Binder, names};
use crate::sql::catalog;
use crate::sql::expr::functions::{self, Action, Body, Function};
use crate::sql::expr::{Expr, Kind, Slot};
use crate::sql::plan::Purpose;
use crate::sql::refusal::{Refusal, Result, SqlState, did_you_mean};
use crate::sql::value::{Base, Type, Value};
use itertools::Itertools;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};
use std::collections::HashMap;
use std::sync::LazyLock;

static BY_NAME: LazyLock<HashMap<&str, Vec<&Function>>> = LazyLock::new(|| {
    functions::all().chain(catalog::functions()).into_group_map_by(|function| function.name)
});

/// The array functions that do not care where an array counts from, and so can take a vector.
const IGNORING_BOUNDS: &[&str] = &[
    "unnest",
    "_pg_expandarray",
    "array_length",
    "cardinality",
    "array_to_string",
    "@>",
    "<@",
    "&&",
];

/// All the functions of this name.
pub fn overloads(name: &str) -> impl Iterator<Item = &'static Function> + use<> {
    BY_NAME.get(name).into_iter().flatten().copied()
}

/// The columns of a set-returning call, if they have names of their own.
pub fn fields_of(call: &Expr) -> Vec<(&'static str, Type)> {
    let Kind::Call(Function { body: Body::Set { columns, .. }, .. }) = call.kind else {
        return Vec::new();
    };
    let concrete = |ty: Type| if ty.base == Base::Element { call.args[0].ty.element() } else { ty };
    columns.iter().map(|&(name, ty)| (name, concrete(ty))).collect()
}

fn argument_list(call: &ast::Function) -> &[FunctionArg] {
    if let FunctionArguments::List(list) = &call.args { &list.args } else { &[] }
}

pub fn positional(call: &ast::Function) -> Result<Vec<&ast::Expr>> {
    let each = |argument| match argument {
        &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref value)) => Ok(value),
        _ => {
            Err(Refusal::unsupported(format!("the argument {argument} here"), "Give plain values."))
        }
    };
    argument_list(call).iter().map(each).collect()
}

impl Binder {
    /// An action may only be a whole item of the outermost select list, so that it runs once a row.
    pub(in crate::sql::bind) fn function(
        &mut self,
        call: &ast::Function,
        may_act: bool,
    ) -> Result<Expr> {
        self.any_call(call, may_act).map_err(|refusal| names::at_name(refusal, &call.name))
    }

    fn any_call(&mut self, call: &ast::Function, may_act: bool) -> Result<Expr> {
        let name = names::unqualified(&call.name);
        let body = overloads(&name).next().map(|function| function.body);
        let is_plain = call.over.is_none()
            && call.filter.is_none()
            && call.within_group.is_empty()
            && !matches!(&call.args, FunctionArguments::List(list) if !list.clauses.is_empty() || list.duplicate_treatment.is_some());
        // It is held only as text, so nothing but array_agg may compute with it.
        let is_row = |call: &ast::Function| names::unqualified(&call.name) == "row";
        let gathers_rows = name == "array_agg"
            && matches!(argument_list(call), [FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Function(inner)))] if is_row(inner));
        self.allows_row |= may_act && (is_row(call) || gathers_rows);
        match (body, &call.args) {
            _ if is_plain && let Some(name) = name.strip_prefix("pgmq.") => {
                self.pgmq_expr(name, argument_list(call), may_act)
            }
            (_, FunctionArguments::List(list)) if name == "json_object" || name == "json_array" => {
                self.json_constructor(&name, list)
            }
            (_, FunctionArguments::Subquery(query)) if name == "array" => {
                self.subquery(query, Purpose::Array)
            }
            (Some(Body::Aggregate(_) | Body::Window(_)), _) => {
                self.aggregate(&name, call, argument_list(call))
            }
            (Some(_), _) if !is_plain => Err(Refusal::new(
                SqlState::WRONG_OBJECT_TYPE,
                format!("{name} is not an aggregate or window function"),
                "Call it with arguments alone.",
            )),
            (Some(Body::Action(_)), _) if !may_act => Err(Refusal::unsupported(
                format!("{name}() in this place"),
                format!("Call it as an item of the outermost select list: SELECT {name}(...)."),
            )),
            _ if let Some(expr) = self.conditional(&name, call)? => Ok(expr),
            _ => {
                let arguments = self.arguments(&name, argument_list(call))?;
                self.call(&name, arguments)
            }
        }
    }

    /// In the function's order. One that names skip over is NULL for an action, and otherwise 0.
    pub(in crate::sql::bind) fn arguments(
        &mut self,
        function: &str,
        given: &[FunctionArg],
    ) -> Result<Vec<Expr>> {
        let declared = overloads(function).next();
        let known = declared.map_or(&[][..], |function| function.argument_names);
        let mut arguments = Vec::new();
        for argument in given {
            let (place, value) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                    (Some(arguments.len()), self.expr(value)?)
                }
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
                | FunctionArg::ExprNamed {
                    name: ast::Expr::Identifier(name),
                    arg: FunctionArgExpr::Expr(value),
                    ..
                } => {
                    (known.iter().position(|known| *known == names::fold(name)), self.expr(value)?)
                }
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table))
                    if let Some(table) = names::idents(table).last() =>
                {
                    (Some(arguments.len()), self.whole_row(&self.range(table)?)?)
                }
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if function == "count" => continue,
                _ => (None, Expr::constant(Value::Null, Type::UNKNOWN)),
            };
            let place = place.filter(|&place| arguments.get(place).is_none_or(Option::is_none));
            let place = place.ok_or_else(|| {
                no_such(function, &format!("function {function}({})", given.iter().join(", ")))
            })?;
            arguments.resize(arguments.len().max(place + 1), None);
            arguments[place] = Some(value);
        }
        let is_action = declared.is_some_and(|function| matches!(function.body, Body::Action(_)));
        let skipped = Expr::constant((!is_action).then_some("0"), Type::UNKNOWN);
        Ok(arguments.into_iter().map(|given| given.unwrap_or_else(|| skipped.clone())).collect())
    }

    /// A set-returning function is moved out of the expression, which reads its result from slots.
    pub(in crate::sql::bind) fn call(&mut self, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        let call = self.resolve_call(name, arguments)?;
        self.place_set_function(name, call)
    }

    pub(super) fn place_set_function(&mut self, name: &str, call: Expr) -> Result<Expr> {
        let Kind::Call(Function { body: Body::Set { .. }, .. }) = call.kind else {
            return Ok(call);
        };
        let level = self.level();
        if !level.allows_set_functions
            || call
                .slots()
                .any(|read| level.set_functions.iter().any(|(slots, _)| slots.contains(&read)))
        {
            return Err(Refusal::unsupported(
                format!("the set-returning function {name} in this place"),
                "Move it to FROM.",
            ));
        }
        let (ty, fields) = (call.ty, fields_of(&call));
        let slots = match level.set_functions.iter().find(|(_, known)| *known == call) {
            Some((slots, _)) => slots.clone(),
            None => {
                let slots =
                    (0..fields.len().max(1)).map(|_| self.slot()).collect::<Result<Vec<_>>>()?;
                self.level().set_functions.push((slots.clone(), call));
                slots
            }
        };
        if ty != Type::RECORD {
            return Ok(Expr::column(slots[0], ty));
        }
        let named = |((name, ty), slot): ((&str, Type), Slot)| ScopeColumn {
            name: name.into(),
            origin: Origin::Value(Expr::column(slot, ty)),
        };
        let columns = fields.into_iter().zip(slots).map(named).collect_vec();
        let record = self.record_of(&columns)?;
        self.records.push((record.clone(), columns));
        Ok(record)
    }

    /// Chooses the overload, and converts the arguments for it. The call is left in place, whatever
    /// its kind.
    pub(in crate::sql::bind) fn resolve_call(
        &mut self,
        name: &str,
        arguments: Vec<Expr>,
    ) -> Result<Expr> {
        if name == "array_position"
            && arguments.first().is_some_and(|it| it.ty.vector_array().is_some())
        {
            let arrays =
                arguments.into_iter().map(|it| self.as_array(it)).collect::<Result<_>>()?;
            let from_one = self.resolve_call(name, arrays)?;
            return self.resolve_call("-", vec![from_one, Expr::constant(1, Type::INT4)]);
        }
        let arguments = if IGNORING_BOUNDS.contains(&name) {
            arguments.into_iter().map(|argument| self.as_array(argument)).collect::<Result<_>>()?
        } else {
            arguments
        };
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty).collect();
        let signature = || match &types[..] {
            [left, right] if !name.starts_with(char::is_alphabetic) => {
                format!("operator {left} {name} {right}")
            }
            _ => format!("function {name}({})", types.iter().join(", ")),
        };
        let resolved = functions::resolve(overloads(name), &types)
            .into_iter()
            .at_most_one()
            .map_err(|_| {
                Refusal::new(
                    SqlState::AMBIGUOUS_FUNCTION,
                    format!("{} is not unique", signature()),
                    "Add casts to the arguments.",
                )
            })?;
        let resolved = resolved.ok_or_else(|| no_such(name, &signature()))?;
        let function = resolved.function;
        self.mark_error_texts(function, &arguments);
        let mut converted = Vec::new();
        for (place, (argument, ty)) in arguments.into_iter().zip(resolved.takes).enumerate() {
            let argument = self.convert(argument, ty, function.coercion())?;
            let prints_it = function.takes.get(place).or(function.takes.last()) == Some(&Type::ANY)
                && name != "count";
            converted.push(if prints_it { self.as_printed(argument) } else { argument });
        }
        self.volatile_calls += usize::from(function.is_volatile);
        Ok(Expr::new(Kind::Call(function), resolved.returns, converted))
    }

    /// Marks the parameters that carry a failure's text, so that bad bytes cannot lose the report.
    fn mark_error_texts(&mut self, function: &Function, arguments: &[Expr]) {
        let reports_failure = matches!(function.body, Body::Action(Action::Notify))
            && matches!(&arguments[0].kind, Kind::Constant(Value::Text(channel)) if ["fail", "bury"].contains(&&**channel));
        for (place, mut argument) in arguments.iter().enumerate() {
            while argument.kind == Kind::Cast {
                argument = &argument.args[0];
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
    if functions::is_only_in_postgres(name, overloads(name).next().is_some(), signature) {
        return Refusal::unsupported(
            format!("the {signature}"),
            "docs/queries.md lists the functions.",
        );
    }
    let describe = |function: &Function| {
        let name = |place| {
            function.argument_names.get(place).map_or(String::new(), |name| format!("{name} "))
        };
        let mut arguments =
            function.takes.iter().enumerate().map(|(place, ty)| format!("{}{ty}", name(place)));
        format!("{}({})", function.name, arguments.join(", "))
    };
    let hint = match overloads(name).take(6).map(describe).join(", ") {
        forms if forms.is_empty() => did_you_mean(name, BY_NAME.keys().copied().sorted())
            .unwrap_or_else(|| "docs/queries.md lists the functions.".into()),
        forms => format!("Cast the arguments to fit a form such as {forms}."),
    };
    Refusal::new(SqlState::UNDEFINED_FUNCTION, format!("{signature} does not exist"), hint)
}
