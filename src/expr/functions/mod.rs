//! The functions and operators, and how a call picks among those of one name.

mod actions;
mod datetime;
mod system;

pub use actions::{Action, Verb};

use super::Context;
use crate::refusal::Result;
use crate::value::{Coercion, Type, Value};

#[derive(Debug)]
pub struct Function {
    /// An operator is named by its symbol.
    pub name: &'static str,
    pub takes: &'static [Type],
    /// The names of the arguments, if they can be given by name. All but the first are then optional.
    pub argument_names: &'static [&'static str],
    pub returns: Type,
    pub body: Body,
}

type Code = fn(&[Value], &Context) -> Result<Value>;

#[derive(Clone, Copy, Debug)]
pub enum Body {
    /// Gives NULL, without being called, if any argument is NULL.
    Strict(Code),
    /// Changes something, so the session carries it out.
    Action(Action),
}

const fn strict(name: &'static str, takes: &'static [Type], returns: Type, code: Code) -> Function {
    Function { name, takes, argument_names: &[], returns, body: Body::Strict(code) }
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    [actions::FUNCTIONS, datetime::FUNCTIONS, system::FUNCTIONS].into_iter().flatten()
}

pub fn named(name: &str) -> impl Iterator<Item = &'static Function> {
    all().filter(move |function| function.name == name)
}

impl Function {
    pub fn is_operator(&self) -> bool {
        !self.name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
    }

    /// How freely arguments convert. Actions take what a column would, such as a string for JSON.
    pub fn coercion(&self) -> Coercion {
        if matches!(self.body, Body::Action(_)) { Coercion::Assignment } else { Coercion::Implicit }
    }

    fn accepts(&self, given: &[Type]) -> bool {
        let fewest = if self.argument_names.is_empty() { self.takes.len() } else { 1 };
        let converts =
            |(&from, &to)| Coercion::between(from, to).is_some_and(|c| c <= self.coercion());
        (fewest..=self.takes.len()).contains(&given.len())
            && given.iter().zip(self.takes).all(converts)
    }
}

/// The best fits for a call, by PostgreSQL's rules. More than one means that it is ambiguous.
pub fn resolve(name: &str, given: &[Type]) -> Vec<&'static Function> {
    let mut candidates: Vec<_> = named(name).filter(|function| function.accepts(given)).collect();
    // An untyped operand is first taken to be like the other one.
    if let [Type::UNKNOWN, known] | [known, Type::UNKNOWN] = *given
        && let Some(exact) =
            candidates.iter().find(|f| f.is_operator() && f.takes == [known, known])
    {
        return vec![exact];
    }
    let rules: [fn(Type, Type) -> bool; 4] = [
        |from, to| from == to,
        |from, to| from != Type::UNKNOWN && (from == to || to.is_preferred()),
        |from, to| from == Type::UNKNOWN && to.is_string(),
        |from, to| from == Type::UNKNOWN && to.is_preferred(),
    ];
    for rule in rules {
        let score =
            |f: &Function| given.iter().zip(f.takes).filter(|&(&from, &to)| rule(from, to)).count();
        let best = candidates.iter().map(|function| score(function)).max();
        candidates.retain(|function| Some(score(function)) == best);
    }
    candidates
}
