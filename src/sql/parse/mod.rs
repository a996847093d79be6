//! From a query string to its plans.
//!
//! `lexer` makes tokens, and `tokens` splits them into statements. Each then goes one of three
//! ways:
//!
//! - A *utility* statement, such as `SET`, `BEGIN` or `GRANT`, has no expressions. It is read here,
//!   a token at a time, with a `Cursor`.
//! - A *wrapper*, such as `EXPLAIN` or `COPY`, is read here up to the query inside it.
//! - SELECT, INSERT, UPDATE and DELETE go to `bind`.
//!
//! A `Result<Result<_>>` keeps two kinds of error apart. The outer one, such as bad syntax, fails
//! the whole string before anything runs. The inner one fails only its statement, when its turn
//! comes.
//!
//! `PlanCache` keeps plans by their text. Some drivers write values into the text, which then never
//! repeats. So `template` *lifts* such string literals out, and leaves parameters in their place.

mod accounts;
mod cache;
mod channel;
mod copy_options;
pub(super) mod cursor;
mod databases;
mod lexer;
mod prepared;
mod template;
pub(super) mod tokens;
mod utility;
mod wrappers;

pub use accounts::{AccountChange, AccountVerb};
pub use cache::PlanCache;
pub use channel::{Channel, notify_function};
pub use databases::DatabaseChange;

use crate::sql::bind;
use crate::sql::refusal::Result;
use crate::sql::statement::{Plan, Statement};
use crate::sql::value::Type;
use cursor::Cursor;
use sha2::{Digest, Sha256};
use sqlparser::tokenizer::{Token, TokenWithSpan};
use std::sync::Arc;
use tokens::Piece;

/// The statements of one query string. As in PostgreSQL, a syntax error fails them all, and any
/// other fails a statement only when its turn comes.
pub type Script = Arc<[Result<Arc<Plan>>]>;

/// PostgreSQL's `track_activity_query_size`.
const MAX_SHOWN_BYTES: usize = 1024;

/// `declared` holds the types that the client gave its parameters, some perhaps unknown.
/// Also tells whether the text may hold a password, and so must not be kept.
pub fn plan(sql: &str, declared: &[Type]) -> Result<(Script, bool)> {
    let statements = tokens::split_statements(sql)?;
    let is_secret = statements.iter().any(|piece| may_hold_password(&piece.tokens));
    let shown = start_of(if is_secret { "<may hold a password>" } else { sql });
    let plans = statements.into_iter().map(|Piece { text, tokens }| {
        let masked = may_hold_password(&tokens).then(|| without_strings(&tokens));
        let (text, rest_digest) = cut(masked.as_deref().unwrap_or(text));
        let (token_count, databases) = (tokens.len(), databases::named_in(&tokens));
        let plan = statement(Cursor::new(tokens), declared)?;
        Ok(plan.map(|mut plan| {
            if let Statement::Prepare { plan: inner, .. } = &mut plan.statement
                && let Some(inner) = Arc::get_mut(inner)
            {
                (inner.text, inner.rest_digest) = (text.clone(), rest_digest);
            }
            Arc::new(Plan {
                shown: shown.clone(),
                text,
                rest_digest,
                databases,
                sql_bytes: sql.len(),
                tokens: token_count,
                ..plan
            })
        }))
    });
    Ok((plans.collect::<Result<_>>()?, is_secret))
}

fn start_of(text: &str) -> Arc<str> {
    text[..text.floor_char_boundary(MAX_SHOWN_BYTES)].into()
}

/// The text's start, and a digest of any rest.
fn cut(text: &str) -> (Arc<str>, Option<u64>) {
    let start = start_of(text);
    let rest = Some(&text[start.len()..]).filter(|rest| !rest.is_empty());
    let digest = rest.and_then(|rest| Sha256::digest(rest).first_chunk().copied());
    (start, digest.map(u64::from_be_bytes))
}

/// The statement with its strings hidden, and without its comments.
fn without_strings(tokens: &[TokenWithSpan]) -> String {
    let mut text = String::new();
    for TokenWithSpan { token, .. } in tokens {
        let is_attached = matches!(token, Token::Comma | Token::RParen) || text.ends_with('(');
        if !text.is_empty() && !is_attached {
            text.push(' ');
        }
        match token {
            Token::SingleQuotedString(_) => text.push_str("'********'"),
            other => text.push_str(&other.to_string()),
        }
    }
    text
}

/// It errs towards yes, as a mistyped `CREATE USER` can have its password anywhere.
fn may_hold_password(tokens: &[TokenWithSpan]) -> bool {
    ["create", "alter", "do"].iter().any(|word| cursor::is_word(&tokens[0], word))
        || tokens.windows(2).any(|pair| {
            cursor::is_word(&pair[0], "password")
                && matches!(pair[1].token, Token::SingleQuotedString(_))
        })
}

/// The outer error is one of syntax.
fn statement(mut cursor: Cursor, declared: &[Type]) -> Result<Result<Plan>> {
    if let Some(plan) = wrappers::parse(&mut cursor, declared)? {
        return Ok(plan);
    }
    Ok(match utility::parse(&mut cursor)? {
        Some(statement) => statement.map(|statement| Plan::utility(statement, declared)),
        None => bind::statement(bind::parse(cursor.into_tokens())?, declared),
    })
}
