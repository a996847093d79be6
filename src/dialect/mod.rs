//! SQL text to typed statements.

mod bind;
mod cache;
mod channel;
mod copy_options;
mod cursor;
mod lexer;
mod statement;
mod tokens;
mod utility;
mod wrappers;

pub use cache::PlanCache;
pub use channel::{Channel, notify_function};
pub use statement::{
    Control, Fetch, Insert, InsertSource, Modify, OutputColumn, Parameter, Pick, Plan, Projection,
    Select, Setting, Statement, Take, TransactionModes,
};

use crate::refusal::Result;
use crate::value::Type;
use cursor::Cursor;
use std::sync::Arc;

/// The statements of one query string. As in PostgreSQL, a syntax error fails them all, and any
/// other fails a statement only when its turn comes.
pub type Script = Arc<[Result<Arc<Plan>>]>;

/// `declared` holds the types that the client gave its parameters, some perhaps unknown.
pub fn plan(sql: &str, declared: &[Type]) -> Result<Script> {
    let mut plans = Vec::new();
    for tokens in tokens::split_statements(sql)? {
        let mut cursor = Cursor::new(tokens);
        if let Some(plan) = wrappers::parse(&mut cursor, declared)? {
            plans.push(plan.map(Arc::new));
            continue;
        }
        let plan = match utility::parse(&mut cursor)? {
            Some(statement) => statement.map(|statement| Plan::utility(statement, declared)),
            None => bind::statement(bind::parse(cursor.into_tokens())?, declared),
        };
        plans.push(plan.map(Arc::new));
    }
    Ok(plans.into())
}
