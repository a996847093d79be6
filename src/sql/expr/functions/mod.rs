//! The functions and operators, each declared once with its types and its code.
//!
//! Each file or folder has a table of declarations, `FUNCTIONS`, and [`all`] joins them. Overloads
//! are separate entries under one name, and `resolve` picks among them when a statement is bound.
//! An entry reads as name, argument types, result type and code:
//!
//! ```text
//! strict("to_hex", &[Type::INT8], TEXT, |a, _| Ok(format!("{:x}", a[0].int()?).into()))
//! ```
//!
//! Throughout, `a` is the arguments and `cx` the [`Context`]. The binder has cast the arguments to
//! the declared types, so the code may index them and take them as those types. Code whose result
//! can far outgrow its input calls [`check_size`].

mod absent;
mod actions;
pub mod aggregates;
mod array;
mod datetime;
mod formatting;
mod json;
mod math;
mod pattern;
mod resolve;
mod size;
mod statistics;
mod system;
mod text;

pub use crate::sql::value::check_size;
pub use absent::is_only_in_postgres;
pub use actions::{Action, FUNCTIONS as ACTIONS, Verb};
pub use json::contains;
pub use pattern::for_whole_texts;
pub use resolve::{common_type, resolve};

use super::Context;
use crate::sql::refusal::Result;
use crate::sql::value::{Type, Value};

/// One overload of a function or an operator.
///
/// In `takes` and `returns`, [`Type::ELEMENT`] and its array stand for one type that the call's
/// arguments have in common. [`Type::ANY`] takes an argument of any type, as it is.
#[derive(Debug)]
pub struct Function {
    /// An operator is named by its symbol.
    pub name: &'static str,
    pub takes: &'static [Type],
    /// Whether the last of `takes` can come any number of times, or not at all.
    pub is_variadic: bool,
    /// Whether it can give another value each time.
    pub is_volatile: bool,
    /// The names of the arguments, if they can be given by name. All but the first are then optional.
    pub argument_names: &'static [&'static str],
    pub returns: Type,
    pub body: Body,
    /// What `\df+` says of it. Only jobwire's own functions have one.
    pub comment: &'static str,
}

/// Two calls are the same only if they are of the same declaration.
impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

/// The code of a [`Body::Strict`].
pub type Code = fn(&[Value], &Context) -> Result<Value>;
/// The code of a [`Body::Binary`].
pub type BinaryCode = fn(&Value, &Value) -> Result<Value>;
/// The code of a [`Body::Typed`].
pub type TypedCode = fn(&[Value], &[Type], &Context) -> Result<Value>;
/// The rows of a set-returning function.
pub type Values = Box<dyn Iterator<Item = Result<Value>> + Send>;
/// The code of a [`Body::Set`].
pub type SetCode = fn(&[Value], &Context) -> Result<Values>;

/// How a function is called, and its code.
#[derive(Clone, Copy, Debug)]
pub enum Body {
    /// Gives NULL, without being called, if any argument is NULL.
    Strict(Code),
    /// The same, for an operator that scans apply to every job. It borrows its operands, as the
    /// threads of a scan would contend for the reference count of a constant.
    Binary(BinaryCode),
    /// Is called with NULLs too, and with the type of each argument.
    Typed(TypedCode),
    /// Gives a row for each value, and none if any argument is NULL. With more than one of
    /// `columns`, each value is an array of the row's fields. With none, it is of type `returns`.
    Set {
        columns: &'static [(&'static str, Type)],
        code: SetCode,
    },
    Aggregate(aggregates::Aggregate),
    Window(aggregates::WindowFunction),
    /// Changes something, so the session carries it out.
    Action(Action),
}

/// Declares a function with any body. Those below are short for the usual ones.
pub const fn function(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    body: Body,
) -> Function {
    Function {
        name,
        takes,
        is_variadic: false,
        is_volatile: false,
        argument_names: &[],
        returns,
        body,
        comment: "",
    }
}

pub const fn strict(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    code: Code,
) -> Function {
    function(name, takes, returns, Body::Strict(code))
}

pub const fn binary(
    name: &'static str,
    takes: &'static [Type; 2],
    returns: Type,
    code: BinaryCode,
) -> Function {
    function(name, takes, returns, Body::Binary(code))
}

pub const fn typed(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    code: TypedCode,
) -> Function {
    function(name, takes, returns, Body::Typed(code))
}

pub const fn set(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    code: SetCode,
) -> Function {
    function(name, takes, returns, Body::Set { columns: &[], code })
}

/// A set-returning function whose columns have names of their own.
pub const fn table(
    name: &'static str,
    takes: &'static [Type],
    columns: &'static [(&'static str, Type)],
    code: SetCode,
) -> Function {
    function(
        name,
        takes,
        if columns.len() == 1 { columns[0].1 } else { Type::RECORD },
        Body::Set { columns, code },
    )
}

impl Function {
    pub const fn variadic(mut self) -> Self {
        self.is_variadic = true;
        self
    }

    /// Lets arguments be given by name. Those left out are not passed, or are NULL.
    pub const fn named(mut self, argument_names: &'static [&'static str]) -> Self {
        self.argument_names = argument_names;
        self
    }

    pub const fn volatile(mut self) -> Self {
        self.is_volatile = true;
        self
    }

    pub fn is_operator(&self) -> bool {
        !self.name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
    }
}

/// Every function declared here. The catalog declares its own apart.
pub fn all() -> impl Iterator<Item = &'static Function> {
    let lists = [
        actions::FUNCTIONS,
        aggregates::FUNCTIONS,
        array::FUNCTIONS,
        formatting::FUNCTIONS,
        pattern::FUNCTIONS,
        size::FUNCTIONS,
        system::FUNCTIONS,
    ];
    let folders = [datetime::FUNCTIONS, json::FUNCTIONS, math::FUNCTIONS, text::FUNCTIONS];
    folders.into_iter().flatten().copied().chain(lists).flatten()
}
