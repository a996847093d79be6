//! PREPARE and EXECUTE, which share their names with the protocol's prepared statements.

use super::cursor::Cursor;
use super::lexer;
use crate::sql::bind;
use crate::sql::expr::Expr;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::statement::{Execute, Plan, Statement};
use crate::sql::value::Type;
use sqlparser::tokenizer::{Token, TokenWithSpan};
use std::sync::Arc;

/// The outer error is one of syntax.
pub fn prepare(cursor: &mut Cursor, declared: &[Type]) -> Result<Result<Plan>> {
    if cursor.eat_words("transaction") {
        return Ok(Err(Refusal::unsupported(
            "two-phase commit",
            "Use an outbox table, relayed with unique_key.",
        )));
    }
    let name = cursor.name()?;
    let types = cursor.bracketed().map(types).transpose()?.unwrap_or_default();
    cursor.expect_word("as")?;
    let tokens = cursor.rest();
    let token_count = tokens.len();
    let sql_bytes = tokens.iter().map(|token| token.token.to_string().len() + 1).sum();
    let plan = super::wrappers::bind_tokens(tokens, &types)?;
    Ok(plan.map(|plan| {
        Plan::utility(
            Statement::Prepare {
                name,
                plan: Arc::new(Plan { sql_bytes, tokens: token_count, ..plan }),
            },
            declared,
        )
    }))
}

pub fn execute(cursor: &mut Cursor, declared: &[Type]) -> Result<Plan> {
    let name = cursor.name()?;
    let arguments = cursor.bracketed().map(values).transpose()?.unwrap_or_default();
    cursor.end()?;
    Ok(Plan::utility(Statement::Execute(Execute { name, arguments }), declared))
}

/// Reads a list of types as the casts `NULL::a, NULL::b`.
fn types(list: Vec<TokenWithSpan>) -> Result<Vec<Type>> {
    let cast = lexer::tokenize("NULL::")?;
    let mut casts = cast.clone();
    let mut depth = 0;
    for token in list {
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        let is_between = depth == 0 && token.token == Token::Comma;
        casts.push(token);
        if is_between {
            casts.extend_from_slice(&cast);
        }
    }
    Ok(values(casts)?.iter().map(|value| value.ty).collect())
}

fn values(list: Vec<TokenWithSpan>) -> Result<Vec<Expr>> {
    let plan = bind::statement(bind::parse([lexer::tokenize("SELECT")?, list].concat())?, &[])?;
    match plan.statement {
        Statement::Select(select)
            if !select.acts()
                && plan.layout.width == 0
                && plan.layout.subqueries.is_empty()
                && plan.parameters.is_empty() =>
        {
            Ok(select.query.outputs)
        }
        _ => Err(Refusal::unsupported(
            "this argument of EXECUTE",
            "Give constants, or expressions of them.",
        )),
    }
}
