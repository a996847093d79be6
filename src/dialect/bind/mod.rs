//! Statements on tables: parsed by sqlparser, then bound to columns, functions and types.

mod call;
mod condition;
mod expression;
mod insert;
mod modify;
mod names;
mod projection;
mod select;
mod syntax;
mod take;

pub use syntax::parse;

use super::{OutputColumn, Parameter, Plan, Statement};
use crate::refusal::{Refusal, Result, SqlState};
use crate::value::Type;
use names::Source;
use sqlparser::ast;
use syntax::Parsed;

/// What is learnt while one statement is bound.
struct Binder {
    parameters: Vec<Parameter>,
    /// The table whose columns can be named, if any.
    source: Option<Source>,
    columns: Option<Vec<OutputColumn>>,
}

pub fn statement(parsed: Parsed, declared: &[Type]) -> Result<Plan> {
    let parameters = declared.iter().map(|&ty| Parameter { ty, is_lossy: false }).collect();
    let mut binder = Binder { parameters, source: None, columns: None };
    let statement = match (&parsed.statement, &parsed.take) {
        (ast::Statement::Query(query), Some(clause)) => {
            Statement::Take(binder.take(query, clause)?)
        }
        (ast::Statement::Query(query), None) => Statement::Select(binder.select(query)?),
        (ast::Statement::Insert(insert), None) => Statement::Insert(binder.insert(insert)?),
        (ast::Statement::Update(update), None) => Statement::Modify(binder.update(update)?),
        (ast::Statement::Delete(delete), None) => Statement::Modify(binder.delete(delete)?),
        _ => return Err(Refusal::unsupported("FOR TAKE on this statement", take::HINT)),
    };
    if let Some(index) =
        binder.parameters.iter().position(|parameter| parameter.ty == Type::UNKNOWN)
    {
        return Err(Refusal::new(
            SqlState::INDETERMINATE_DATATYPE,
            format!("could not determine data type of parameter ${}", index + 1),
            "Use every parameter, or give it a type, as in $1::text.",
        ));
    }
    Ok(Plan { statement, parameters: binder.parameters, columns: binder.columns })
}

/// Refuses the first clause that is present, so that none is ever ignored.
fn refuse_clauses(clauses: &[(bool, &str)], hint: &'static str) -> Result<()> {
    let present = clauses.iter().find(|(is_present, _)| *is_present);
    present.map_or(Ok(()), |(_, name)| Err(Refusal::unsupported(name, hint)))
}
