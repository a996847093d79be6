//! The functions that read the catalog. In their bodies, `a` is the arguments and `cx` the context.

mod access;
mod definitions;
mod empty;
mod names;
mod server;

use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, Values};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::Value;

pub fn functions() -> impl Iterator<Item = &'static Function> {
    let lists: [&'static [Function]; 6] = [
        access::FUNCTIONS,
        access::PRIVILEGES.as_flattened(),
        definitions::FUNCTIONS,
        empty::FUNCTIONS,
        names::FUNCTIONS,
        server::FUNCTIONS,
    ];
    lists.into_iter().flatten()
}

/// Reads an `oid`, a `regclass` or one of its kin.
fn oid(value: &Value) -> Result<u32> {
    match value {
        Value::Named(oid, _) => Ok(*oid),
        other => u32::try_from(other.int()?).map_err(Refusal::internal),
    }
}

/// The body of a function that asks about something that jobwire does not have.
fn null(_: &[Value], _: &Context) -> Result<Value> {
    Ok(Value::Null)
}

fn rows(values: Vec<Value>) -> Values {
    Box::new(values.into_iter().map(Ok::<Value, Refusal>))
}
