//! Runs sqlparser, after cutting off the `FOR TAKE` or `FOR RESULT` clause that it does not know.

use super::respell::respell;
use crate::sql::parse::cursor::{is_word, syntax_error};
use crate::sql::parse::tokens::too_complex;
use crate::sql::refusal::{Refusal, Result};
use sqlparser::ast;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

const MAX_NESTING: usize = 50;

/// Valid in PostgreSQL, so refused as unsupported and not as bad syntax.
const UNKNOWN_TO_THE_PARSER: &[[&str; 2]] = &[
    ["between", "symmetric"],
    ["exclude", "current"],
    ["exclude", "group"],
    ["exclude", "ties"],
    ["exclude", "no"],
    ["rows", "from"],
    ["current", "of"],
    ["by", "distinct"],
    ["search", "depth"],
    ["search", "breadth"],
    ["for", "key"],
    ["overriding", "system"],
    ["overriding", "user"],
    ["both", "from"],
    ["leading", "from"],
    ["trailing", "from"],
    ["variadic", "array"],
    ["(", "variadic"],
    ["unique", "keys"],
    ["format", "json"],
    ["is", "json"],
    ["not", "json"],
    ["at", "local"],
    [")", "cycle"],
    [")", "."],
    ["next", "("],
    ["first", "("],
];

/// A statement's syntax tree, and the clause that was cut off it.
pub struct Parsed {
    pub statement: ast::Statement,
    pub take: Option<TakeClause>,
}

/// A `FOR TAKE` or `FOR RESULT` clause, with its options.
#[derive(Default)]
pub struct TakeClause {
    pub wait: Option<ast::Expr>,
    pub lease: Option<ast::Expr>,
    pub hold: bool,
    /// Whether it is `FOR RESULT`, which takes nothing.
    pub is_result: bool,
    /// The syntax tree does not tell `LIMIT ALL` from no limit.
    pub limit_all: bool,
}

pub fn parse(mut tokens: Vec<TokenWithSpan>) -> Result<Parsed> {
    respell(&mut tokens);
    end_select_list(&mut tokens);
    // No job is referred to by a key, so this lock is the same as the stronger one.
    if let Some(at) =
        find(&tokens, "for", "no").filter(|&at| find(&tokens, "no", "key") == Some(at + 1))
    {
        tokens.drain(at + 1..at + 3);
    }
    let mut take = None;
    let result = find(&tokens, "for", "result");
    if let Some(at) = result.or_else(|| find(&tokens, "for", "take")) {
        let mut clause = tokens.split_off(at).split_off(2);
        // PostgreSQL takes LIMIT on either side of FOR UPDATE.
        let limit = outermost(&clause).find(|&at| is_word(&clause[at], "limit"));
        if let Some(limit) = limit {
            tokens.extend(clause.split_off(limit));
        }
        let limit_all = find(&tokens, "limit", "all").is_some();
        take = Some(TakeClause { limit_all, is_result: result.is_some(), ..take_clause(clause)? });
    }
    Ok(Parsed { statement: run(tokens, |parser| parser.parse_statement())?, take })
}

/// In `INSERT ... SELECT 1 ON CONFLICT`, sqlparser would take `ON` for the name of the column.
fn end_select_list(tokens: &mut Vec<TokenWithSpan>) {
    let Some(on) = find(tokens, "on", "conflict") else { return };
    let clauses = [
        "select", "values", "from", "where", "group", "having", "order", "limit", "offset", "fetch",
    ];
    let starts =
        outermost(&tokens[..on]).filter(|&at| clauses.iter().any(|it| is_word(&tokens[at], it)));
    if starts.last().is_some_and(|at| is_word(&tokens[at], "select")) {
        let span = tokens[on].span;
        let words =
            ["WHERE", "TRUE"].map(|word| TokenWithSpan::new(Token::make_keyword(word), span));
        tokens.splice(on..on, words);
    }
}

/// The positions of the tokens that are in no brackets.
fn outermost(tokens: &[TokenWithSpan]) -> impl Iterator<Item = usize> {
    let mut depth = 0_isize;
    (0..tokens.len()).filter(move |&at| {
        depth += isize::from(tokens[at].token == Token::LParen)
            - isize::from(tokens[at].token == Token::RParen);
        depth == 0
    })
}

fn find(tokens: &[TokenWithSpan], first: &str, second: &str) -> Option<usize> {
    outermost(tokens).find(|&at| {
        is_word(&tokens[at], first) && tokens.get(at + 1).is_some_and(|next| is_word(next, second))
    })
}

fn take_clause(mut tokens: Vec<TokenWithSpan>) -> Result<TakeClause> {
    let misplaced = |token: Option<&TokenWithSpan>| {
        syntax_error(token, "Write FOR TAKE [WAIT duration] [LEASE duration | HOLD].".into())
    };
    let is_option = |token| ["wait", "lease", "hold"].iter().any(|word| is_word(token, word));
    let starts: Vec<_> = outermost(&tokens).filter(|&at| is_option(&tokens[at])).collect();
    let mut clause = TakeClause::default();
    for start in starts.into_iter().rev() {
        let duration = tokens.split_off(start + 1);
        let option = tokens.pop();
        let is = |word| option.as_ref().is_some_and(|option| is_word(option, word));
        let has_lease_or_hold = clause.hold || clause.lease.is_some();
        if is("wait") && clause.wait.is_none() {
            clause.wait = Some(run(duration, |parser| parser.parse_expr())?);
        } else if is("lease") && !has_lease_or_hold {
            clause.lease = Some(run(duration, |parser| parser.parse_expr())?);
        } else if is("hold") && !has_lease_or_hold && duration.is_empty() {
            clause.hold = true;
        } else {
            return Err(misplaced(option.as_ref()));
        }
    }
    if tokens.is_empty() { Ok(clause) } else { Err(misplaced(tokens.first())) }
}

/// Parses all of `tokens` as one thing.
fn run<T>(
    tokens: Vec<TokenWithSpan>,
    parse: impl FnOnce(&mut Parser) -> std::result::Result<T, ParserError>,
) -> Result<T> {
    let mut parser = Parser::new(&PostgreSqlDialect {})
        .with_recursion_limit(MAX_NESTING)
        .with_tokens_with_locations(tokens);
    match parse(&mut parser) {
        Ok(parsed) if parser.peek_token_ref().token == Token::EOF => Ok(parsed),
        Ok(_) => Err(syntax_error(
            Some(parser.peek_token_ref()),
            "Expected the end of the statement.".into(),
        )),
        Err(ParserError::RecursionLimitExceeded) => {
            Err(too_complex(MAX_NESTING, "levels of nesting"))
        }
        Err(ParserError::ParserError(text) | ParserError::TokenizerError(text)) => {
            Err(explain(&parser, &text))
        }
    }
}

/// sqlparser's errors are text: `Expected: X, found: Y at Line: 1, Column: 8`.
fn explain(parser: &Parser, text: &str) -> Refusal {
    let mut tokens =
        (0..).map(|at| parser.token_at(at)).take_while(|token| token.token != Token::EOF);
    let words: Vec<_> = tokens.clone().collect();
    let comes = |[first, second]: &&[&str; 2]| {
        let is =
            |token: &TokenWithSpan, text: &str| token.token.to_string().eq_ignore_ascii_case(text);
        // One that ends in a sign is common in valid SQL too, so it counts only where parsing
        // stopped.
        let is_words = [first, second].iter().all(|part| part.starts_with(char::is_alphabetic));
        let near = parser.index().saturating_sub(4)..words.len().min(parser.index() + 3);
        let tokens = if is_words { &words[..] } else { words.get(near).unwrap_or_default() };
        tokens.windows(2).any(|pair| is(pair[0], first) && is(pair[1], second))
    };
    if let Some(form) = UNKNOWN_TO_THE_PARSER.iter().find(comes) {
        return Refusal::unsupported(
            form.join(" ").to_uppercase(),
            "Write the same with plainer SQL.",
        );
    }
    if text.starts_with("Expected: =, found: [") {
        return Refusal::unsupported("assigning to a subscript", "Use jsonb_set.");
    }
    let place = text.rfind(" at Line: ").map(|at| &text[at..]);
    let token = place.and_then(|place| tokens.find(|token| token.span.start.to_string() == place));
    let cause =
        text.split(", found: ").next().unwrap_or(text).trim_end_matches(place.unwrap_or_default());
    syntax_error(
        token,
        format!(
            "{}.",
            cause[..cause.floor_char_boundary(200)].replacen("Expected:", "Expected", 1)
        ),
    )
}
