//! Calls of PGMQ's functions, whose overloads differ in the names of their parameters too.

use crate::sql::bind::{Binder, names};
use crate::sql::expr::{Expr, Kind};
use crate::sql::pgmq::{self, CALL, ROUTINES, Returns, Routine, VALUES};
use crate::sql::refusal::{Refusal, Result, SqlState, did_you_mean};
use crate::sql::value::{Coercion, Type};
use itertools::Itertools;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

/// An argument, with its name if it was given by one.
type Given = (Option<String>, Expr);

/// For each of the routine's parameters, the argument that it gets. `None` if the call does not fit.
fn fit(routine: &Routine, given: &[Given]) -> Option<Vec<Option<usize>>> {
    let mut places = vec![None; routine.takes.len()];
    for (index, (name, value)) in given.iter().enumerate() {
        let place = match name {
            Some(name) => routine.takes.iter().position(|(known, ..)| known == name)?,
            None => index,
        };
        let converts =
            Coercion::between(value.ty, routine.takes.get(place)?.1) == Some(Coercion::Implicit);
        if !converts || places[place].replace(index).is_some() {
            return None;
        }
    }
    let mut pairs = places.iter().zip(routine.takes);
    pairs.all(|(place, (.., default))| place.is_some() || default.is_some()).then_some(places)
}

fn no_such(name: &str, signature: &str) -> Refusal {
    let describe = |routine: &Routine| {
        let mut parameters = routine.takes.iter().map(|(name, ty, _)| format!("{name} {ty}"));
        format!("pgmq.{name}({})", parameters.join(", "))
    };
    let forms = ROUTINES.iter().filter(|routine| routine.name == name).map(describe).join(", ");
    let hint = if forms.is_empty() {
        did_you_mean(name, ROUTINES.iter().map(|routine| routine.name))
            .unwrap_or_else(|| "docs/pgmq.md lists the functions.".into())
    } else {
        format!("Cast the arguments to fit one of {forms}.")
    };
    Refusal::new(SqlState::UNDEFINED_FUNCTION, format!("{signature} does not exist"), hint)
}

impl Binder {
    /// A call in an expression. `name` is without its schema.
    pub(super) fn pgmq_expr(
        &mut self,
        name: &str,
        given: &[FunctionArg],
        may_act: bool,
    ) -> Result<Expr> {
        let (routine, call) = self.pgmq_call(name, given)?;
        if may_act && matches!(routine.returns, Returns::One(_)) {
            return Ok(call);
        }
        if !self.level().scope.ranges.is_empty() {
            return Err(for_each_row(name));
        }
        let rows = self.hoist(routine, call)?;
        let value = self.place_set_function(name, rows)?;
        // As a whole item, a row is shown as PostgreSQL shows one.
        match self.records.last().filter(|(record, _)| may_act && *record == value).cloned() {
            Some((_, columns)) => {
                let mut fields = Vec::new();
                for column in &columns {
                    let field = self.read(column)?;
                    fields.push(self.as_printed(field));
                }
                self.call("row_of", fields)
            }
            None => Ok(value),
        }
    }

    /// A call in FROM. Gives a set-returning call that reads its rows.
    pub(in crate::sql::bind) fn pgmq_table(
        &mut self,
        name: &str,
        given: &[FunctionArg],
    ) -> Result<Expr> {
        let (routine, call) = self.pgmq_call(name, given)?;
        self.hoist(routine, call)
    }

    fn hoist(&mut self, routine: &Routine, call: Expr) -> Result<Expr> {
        if call.slots().next().is_some() {
            return Err(for_each_row(routine.name));
        }
        let number = Expr::constant(self.layout.hoisted.len() as i64, Type::INT4);
        let (reader, ty) = match routine.returns {
            Returns::Rows(reader) => (reader, Type::RECORD),
            _ => (&VALUES, call.ty),
        };
        self.layout.hoisted.push(call);
        self.volatile_calls += 1;
        Ok(Expr::new(Kind::Call(reader), ty, [number]))
    }

    fn pgmq_call(&mut self, name: &str, given: &[FunctionArg]) -> Result<(&'static Routine, Expr)> {
        if let Some(refusal) =
            pgmq::lacks(name).filter(|_| ROUTINES.iter().all(|it| it.name != name))
        {
            return Err(refusal);
        }
        let given: Vec<Given> = given.iter().map(|it| self.given(it)).try_collect()?;
        if !given.is_sorted_by_key(|(name, _)| name.is_some()) {
            let message = "positional argument cannot follow named argument";
            return Err(Refusal::new(SqlState::SYNTAX_ERROR, message, "Name it too."));
        }
        let shown = |(name, value): &Given| match name {
            Some(name) => format!("{name} => {}", value.ty),
            None => value.ty.to_string(),
        };
        let signature = format!("function pgmq.{name}({})", given.iter().map(shown).join(", "));
        let overloads = ROUTINES.iter().enumerate().filter(|(_, routine)| routine.name == name);
        let fits = overloads
            .filter_map(|(number, routine)| Some((number, routine, fit(routine, &given)?)));
        let (number, routine, places) = match fits.at_most_one() {
            Ok(found) => found.ok_or_else(|| no_such(name, &signature))?,
            Err(_) => {
                let (message, hint) =
                    (format!("{signature} is not unique"), "Add casts to the arguments.");
                return Err(Refusal::new(SqlState::AMBIGUOUS_FUNCTION, message, hint));
            }
        };
        let mut arguments = vec![Expr::constant(number as i64, Type::INT4)];
        for (place, &(_, ty, default)) in places.into_iter().zip(routine.takes) {
            let value =
                place.map_or(Expr::constant(default, Type::UNKNOWN), |at| given[at].1.clone());
            arguments.push(self.convert(value, ty, Coercion::Implicit)?);
        }
        let ty = if let Returns::One(ty) = routine.returns { ty } else { Type::INT8 };
        Ok((routine, Expr::new(Kind::Call(&CALL), ty, arguments)))
    }

    fn given(&mut self, argument: &FunctionArg) -> Result<Given> {
        match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok((None, self.expr(value)?)),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
            | FunctionArg::ExprNamed {
                name: ast::Expr::Identifier(name),
                arg: FunctionArgExpr::Expr(value),
                ..
            } => Ok((Some(names::fold(name)), self.expr(value)?)),
            _ => Err(Refusal::unsupported(
                format!("the argument {argument} here"),
                "Give plain values.",
            )),
        }
    }
}

fn for_each_row(name: &str) -> Refusal {
    let hint =
        "Only a function that gives one value can, as a whole item of the outermost select list.";
    Refusal::unsupported(format!("calling pgmq.{name} for each row in this place"), hint)
}
