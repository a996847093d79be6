//! The statements that are built around a query: cursors, COPY, EXPLAIN, TABLE and TRUNCATE.

use super::cursor::{Cursor, is_word};
use super::{copy_options, lexer, prepared};
use crate::sql::bind;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::statement::{Fetch, OutputColumn, Plan, Statement};
use crate::sql::tables::Table;
use crate::sql::value::Type;
use sqlparser::tokenizer::{Token, TokenWithSpan};
use std::sync::Arc;

/// `None` if the statement is none of these. The outer error is one of syntax.
pub fn parse(cursor: &mut Cursor, declared: &[Type]) -> Result<Option<Result<Plan>>> {
    let commands =
        ["declare", "fetch", "move", "copy", "explain", "table", "truncate", "prepare", "execute"];
    let Some(command) = cursor.eat_one_of(&commands) else { return Ok(None) };
    let bind = |tokens| bind_tokens(tokens, declared);
    Ok(Some(match command {
        "declare" => {
            let (name, is_held) = declaration(cursor)?;
            bind(cursor.rest())?.and_then(|query| {
                wrap(query, None, |query| {
                    Ok(Statement::Declare { name, is_held, query: require_read_only(query)? })
                })
            })
        }
        "prepare" => prepared::prepare(cursor, declared)?,
        "execute" => Ok(prepared::execute(cursor, declared)?),
        "copy" => copy(cursor, declared)?,
        "explain" => explain(cursor, declared)?,
        "table" => bind([lexer::tokenize("SELECT * FROM")?, cursor.rest()].concat())?,
        "truncate" => {
            let mut bound = bind(truncation(cursor)?)?;
            if let Ok(Plan { statement: Statement::Modify(modify), .. }) = &mut bound {
                modify.command = "TRUNCATE TABLE";
            }
            bound
        }
        _ => Ok(Plan::utility(Statement::Fetch(fetch(cursor, command == "move")?), declared)),
    }))
}

pub(super) fn bind_tokens(tokens: Vec<TokenWithSpan>, declared: &[Type]) -> Result<Result<Plan>> {
    let mut cursor = Cursor::new(tokens);
    // sqlparser has no statement `TABLE name`.
    let tokens = if cursor.eat_words("table") {
        [lexer::tokenize("SELECT * FROM")?, cursor.rest()].concat()
    } else {
        cursor.into_tokens()
    };
    Ok(bind::statement(bind::parse(tokens)?, declared))
}

/// The plan of a statement around `inner`, which shares its parameters and its layout.
fn wrap(
    inner: Plan,
    columns: Option<Vec<OutputColumn>>,
    outer: impl FnOnce(Arc<Plan>) -> Result<Statement>,
) -> Result<Plan> {
    let (parameters, layout) = (inner.parameters.clone(), inner.layout.clone());
    Ok(Plan::new(outer(Arc::new(inner))?, parameters, columns, layout))
}

fn require_read_only(plan: Arc<Plan>) -> Result<Arc<Plan>> {
    match &plan.statement {
        Statement::Select(select) if !select.acts() && plan.layout.hoisted.is_empty() => Ok(plan),
        _ => Err(Refusal::unsupported(
            "taking, settling or writing in this statement",
            "Give it a SELECT that only reads.",
        )),
    }
}

/// The cursor's name, and whether it outlives its transaction.
fn declaration(cursor: &mut Cursor) -> Result<(String, bool)> {
    let name = cursor.name()?;
    while cursor.eat_one_of(&["no scroll", "insensitive", "asensitive"]).is_some() {}
    if let Some(kind) = cursor.eat_one_of(&["scroll", "binary"]) {
        return Err(Refusal::unsupported(
            format!("a {kind} cursor"),
            "Declare a plain cursor, and read it forwards.",
        ));
    }
    cursor.expect_word("cursor")?;
    let is_held = cursor.eat_one_of(&["with hold", "without hold"]) == Some("with hold");
    cursor.expect_word("for")?;
    Ok((name, is_held))
}

fn fetch(cursor: &mut Cursor, is_move: bool) -> Result<Fetch> {
    let backwards = || {
        Refusal::unsupported(
            "moving a cursor other than forwards",
            "Use FETCH FORWARD, or declare it again.",
        )
    };
    if cursor.eat_one_of(&["prior", "first", "last", "absolute", "relative", "backward"]).is_some()
        || cursor.eat_token(&Token::Minus)
    {
        return Err(backwards());
    }
    cursor.eat_one_of(&["next", "forward"]);
    let number = |token: &Token| {
        if let Token::Number(digits, _) = token { digits.parse().ok() } else { None }
    };
    let count = if cursor.eat_words("all") { usize::MAX } else { cursor.take(number).unwrap_or(1) };
    cursor.eat_one_of(&["from", "in"]);
    let name = cursor.name()?;
    cursor.end()?;
    if count == 0 { Err(backwards()) } else { Ok(Fetch { name, count, is_move }) }
}

fn explain(cursor: &mut Cursor, declared: &[Type]) -> Result<Result<Plan>> {
    let (is_analyzed, is_json) = explain_options(cursor)?;
    let column = OutputColumn::new("QUERY PLAN", if is_json { Type::JSON } else { Type::TEXT });
    let inner = if cursor.eat_words("execute") {
        Ok(prepared::execute(cursor, declared)?)
    } else {
        bind_tokens(cursor.rest(), declared)?
    };
    Ok(inner.and_then(|inner| {
        wrap(inner, Some(vec![column]), |plan| {
            // ANALYZE runs the statement.
            let plan = if is_analyzed { require_read_only(plan)? } else { plan };
            Ok(Statement::Explain { is_analyzed, is_json, plan })
        })
    }))
}

/// Whether it is to run the query, and whether to answer in JSON.
fn explain_options(cursor: &mut Cursor) -> Result<(bool, bool)> {
    let is_query = |token: &TokenWithSpan| {
        token.token == Token::LParen
            || ["select", "with", "values"].iter().any(|word| is_word(token, word))
    };
    if cursor.ahead(1).is_some_and(is_query) || !cursor.eat_token(&Token::LParen) {
        let is_analyzed = cursor.eat_one_of(&["analyze", "analyse"]).is_some();
        cursor.eat_words("verbose");
        return Ok((is_analyzed, false));
    }
    let (mut is_analyzed, mut is_json) = (false, false);
    while !cursor.eat_token(&Token::RParen) {
        let (option, value) = (cursor.name()?, cursor.name().unwrap_or("on".into()));
        match option.as_str() {
            "analyze" | "analyse" => {
                is_analyzed = crate::sql::value::text::parse_bool(&value) == Some(true)
            }
            "format" if value == "json" => is_json = true,
            "format" if value != "text" => {
                return Err(Refusal::unsupported(
                    format!("EXPLAIN in {value}"),
                    "Use FORMAT TEXT or JSON.",
                ));
            }
            _ => {}
        }
        cursor.eat_token(&Token::Comma);
    }
    Ok((is_analyzed, is_json))
}

/// The DELETE that does the same.
fn truncation(cursor: &mut Cursor) -> Result<Vec<TokenWithSpan>> {
    cursor.eat_words("table");
    cursor.eat_words("only");
    let name = table_name(cursor)?;
    if cursor.eat_one_of(&["restart identity", "continue identity"]) == Some("restart identity") {
        return Err(Refusal::unsupported(
            "RESTART IDENTITY",
            "An id is never used twice. Leave the clause out.",
        ));
    }
    cursor.eat_one_of(&["cascade", "restrict"]);
    cursor.end()?;
    lexer::tokenize(&format!("DELETE FROM {}", bind::table(&name)?.writable()?.name()))
}

fn table_name(cursor: &mut Cursor) -> Result<Vec<String>> {
    let mut parts = vec![cursor.name()?];
    while cursor.eat_token(&Token::Period) {
        parts.push(cursor.name()?);
    }
    Ok(parts)
}

fn copy(cursor: &mut Cursor, declared: &[Type]) -> Result<Result<Plan>> {
    let query = match cursor.bracketed() {
        Some(query) => query,
        None => {
            let start = cursor.rest();
            let name = table_name(cursor)?;
            let name_tokens = start[..name.len() * 2 - 1].to_vec();
            let list = cursor.bracketed();
            if cursor.eat_words("from") {
                expect_stdio(cursor)?;
                let options = copy_options::parse(cursor)?;
                cursor.end()?;
                let columns = bind::table(&name)
                    .and_then(|source| source.writable())
                    .and_then(check_copyable)
                    .and_then(|()| list.map(copied_columns).transpose());
                return Ok(columns
                    .map(|columns| Plan::utility(Statement::CopyIn { columns, options }, &[])));
            }
            [
                lexer::tokenize("SELECT")?,
                match list {
                    Some(list) => list,
                    None => lexer::tokenize("*")?,
                },
                lexer::tokenize("FROM")?,
                name_tokens,
            ]
            .concat()
        }
    };
    if !cursor.eat_words("to") {
        return Err(cursor.expected("FROM or TO"));
    }
    expect_stdio(cursor)?;
    let options = copy_options::parse(cursor)?;
    cursor.end()?;
    Ok(bind_tokens(query, declared)?.and_then(|query| {
        wrap(query, None, |query| {
            Ok(Statement::CopyOut { query: require_read_only(query)?, options })
        })
    }))
}

/// PostgreSQL takes either word in either direction.
fn expect_stdio(cursor: &mut Cursor) -> Result<()> {
    if cursor.eat_words("stdin") || cursor.eat_words("stdout") {
        return Ok(());
    }
    Err(match cursor.peek() {
        None => cursor.expected("STDIN or STDOUT"),
        Some(_) => Refusal::unsupported(
            "COPY with a file or a program on the server",
            "Use STDIN or STDOUT. psql's \\copy reads and writes your own files.",
        ),
    })
}

fn check_copyable(table: Table) -> Result<()> {
    if table != Table::Jobs {
        return Err(Refusal::unsupported(format!("COPY into {}", table.name()), "Use INSERT."));
    }
    Ok(())
}

fn copied_columns(list: Vec<TokenWithSpan>) -> Result<Vec<usize>> {
    let mut cursor = Cursor::new(list);
    let mut columns = Vec::new();
    while columns.is_empty() || cursor.eat_token(&Token::Comma) {
        columns.push(bind::target_column(Table::Jobs, &cursor.name()?)?);
    }
    cursor.end()?;
    bind::check_each_once(Table::Jobs, &columns)?;
    Ok(columns)
}
