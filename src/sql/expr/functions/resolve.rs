//! How a call picks among the functions of one name, and values agree on a type, as in PostgreSQL.
//!
//! The candidates are the overloads to which every argument can be converted. A list of rules then
//! narrows them: each keeps those for which it holds at the most arguments. A quoted literal has
//! the type `unknown` until then, and converts to anything.
//!
//! For example, `round(1)` fits both `numeric` and `double precision`. It takes the second, which
//! is the preferred type of number.

use super::{Action, Body, Function};
use crate::sql::value::{Base, Coercion, Type};

/// A function, with the types that it has in one call.
pub struct Resolved {
    pub function: &'static Function,
    pub takes: Vec<Type>,
    pub returns: Type,
}

/// The type that all of these convert to by themselves. The error holds two that do not agree.
pub fn common_type(types: impl IntoIterator<Item = Type>) -> Result<Type, (Type, Type)> {
    let converts = |from, to| Coercion::between(from, to) == Some(Coercion::Implicit);
    let mut known = types.into_iter().filter(|&ty| ty != Type::UNKNOWN);
    let first = known.next().unwrap_or(Type::TEXT);
    known.try_fold(first, |common, ty| match (converts(common, ty), converts(ty, common)) {
        (true, false) => Ok(ty),
        (_, true) => Ok(common),
        _ => Err((common, ty)),
    })
}

impl Function {
    /// How freely arguments convert. Actions take what a column would, such as a string for JSON.
    pub fn coercion(&self) -> Coercion {
        if matches!(self.body, Body::Action(_)) { Coercion::Assignment } else { Coercion::Implicit }
    }

    /// The types that the call would have, if this function can take the `given` ones.
    fn fit(&'static self, given: &[Type]) -> Option<Resolved> {
        let fewest = match self.argument_names {
            _ if self.is_variadic => self.takes.len().saturating_sub(1),
            [] => self.takes.len(),
            _ if matches!(self.body, Body::Action(Action::Signal)) => 2,
            _ => usize::from(matches!(self.body, Body::Action(_))),
        };
        if given.len() < fewest || (!self.is_variadic && given.len() > self.takes.len()) {
            return None;
        }
        let declared = self.takes.iter().chain(self.takes.last().into_iter().cycle());
        let pairs: Vec<(Type, Type)> = given.iter().copied().zip(declared.copied()).collect();

        let generic =
            || pairs.iter().filter(|(from, to)| to.base == Base::Element && *from != Type::UNKNOWN);
        // An array stands for the element only where no array of it is called for.
        let has_arrays =
            self.takes.iter().chain([&self.returns]).any(|ty| *ty == Type::ELEMENT.array());
        if has_arrays && generic().any(|(from, to)| from.is_array != to.is_array) {
            return None;
        }
        let element = common_type(
            generic().map(|&(from, to)| if to.is_array { from.element() } else { from }),
        )
        .ok()?;
        let concrete = |ty: Type| {
            if ty.base == Base::Element {
                Type { is_array: ty.is_array || element.is_array, ..element }
            } else {
                ty
            }
        };

        let convert = |&(from, to): &(Type, Type)| match to {
            Type::ANY => Some(if from == Type::UNKNOWN { Type::TEXT } else { from }),
            to => Coercion::between(from, concrete(to))
                .filter(|needed| *needed <= self.coercion())
                .map(|_| concrete(to)),
        };
        Some(Resolved {
            function: self,
            takes: pairs.iter().map(convert).collect::<Option<_>>()?,
            returns: concrete(self.returns),
        })
    }
}

/// The best fits for a call. More than one means that it is ambiguous.
pub fn resolve(
    functions: impl Iterator<Item = &'static Function>,
    given: &[Type],
) -> Vec<Resolved> {
    let mut fits: Vec<_> = functions.filter_map(|function| function.fit(given)).collect();
    // An untyped operand is first taken to be like the other one.
    if let [Type::UNKNOWN, known] | [known, Type::UNKNOWN] = *given
        && let Some(exact) =
            fits.iter().position(|fit| fit.function.is_operator() && fit.takes == [known, known])
    {
        return vec![fits.swap_remove(exact)];
    }
    // Each takes an argument's type, the type that it would be cast to, and the declared one.
    let rules: [fn(Type, Type, Type) -> bool; 6] = [
        // An exact match, and then one that is exact once a polymorphic type is filled in.
        |from, _, declared| from == declared,
        |from, to, _| from == to,
        // Where a cast is needed, one to a preferred type.
        |from, to, _| from != Type::UNKNOWN && (from == to || to.is_preferred()),
        // An untyped literal is a string if it can be, or else of a preferred type.
        |from, _, declared| from == Type::UNKNOWN && declared.is_string(),
        |from, _, declared| from == Type::UNKNOWN && declared.is_preferred(),
        // PostgreSQL has operators on mixed integers. Here the narrowest that holds both stands in.
        |from, to, _| from.is_integer() && to == Type::INT4,
    ];
    if given.iter().all(|ty| ty.is_integer())
        && fits.iter().any(|fit| fit.function.is_operator() && fit.returns.is_integer())
    {
        fits.retain(|fit| fit.returns.is_integer());
    }
    for rule in rules {
        let score = |fit: &Resolved| {
            let declared =
                fit.function.takes.iter().chain(fit.function.takes.last().into_iter().cycle());
            itertools::izip!(given, &fit.takes, declared)
                .filter(|&(&from, &to, &declared)| rule(from, to, declared))
                .count()
        };
        let best = fits.iter().map(score).max();
        fits.retain(|fit| Some(score(fit)) == best);
    }
    fits
}
