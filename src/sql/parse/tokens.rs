//! Splits a query string into statements, refusing any that would be too costly to parse.

use crate::sql::refusal::{Refusal, Result, SqlState};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

/// The parser builds a chain such as `1+1+...` in a loop, and everything after it recurses.
const MAX_CHAIN_TOKENS: usize = 2000;

/// Each statement's tokens, without white space. Empty statements are left out.
pub fn split_statements(sql: &str) -> Result<Vec<Vec<TokenWithSpan>>> {
    let mut statements = vec![Vec::new()];
    for token in super::lexer::tokenize(sql)? {
        match statements.last_mut() {
            Some(statement) if token.token != Token::SemiColon => statement.push(token),
            _ => statements.push(Vec::new()),
        }
    }
    statements.retain(|statement| !statement.is_empty());
    for statement in &statements {
        check_depth(statement)?;
    }
    Ok(statements)
}

/// Bounds the depth of the syntax tree from above, without building it.
fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    /// What is between a pair of brackets.
    #[derive(Default)]
    struct Group {
        /// Tokens since the last comma.
        run: usize,
        /// Set operations and joins, whose chains go on across commas.
        links: usize,
        deepest_inside: usize,
        depth: usize,
    }
    let mut group = Group::default();
    let mut outer = Vec::new();
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket => outer.push(std::mem::take(&mut group)),
            Token::RParen | Token::RBracket => {
                let inside = std::mem::replace(&mut group, outer.pop().unwrap_or_default());
                group.deepest_inside = group.deepest_inside.max(inside.depth);
                group.run += 1;
            }
            Token::Comma => (group.run, group.deepest_inside) = (0, 0),
            Token::Word(word)
                if matches!(
                    word.keyword,
                    Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::JOIN
                ) =>
            {
                (group.run, group.links) = (0, group.links + 8);
            }
            _ => group.run += 1,
        }
        group.depth = group.depth.max(group.run + group.links + group.deepest_inside);
        if group.depth + outer.len() > MAX_CHAIN_TOKENS {
            return Err(too_complex(MAX_CHAIN_TOKENS, "tokens in one chain"));
        }
    }
    Ok(())
}

pub fn too_complex(limit: usize, unit: &str) -> Refusal {
    let hint = "Nest less deeply, and use IN or = ANY (...) in place of a long chain of OR.";
    Refusal::new(
        SqlState::STATEMENT_TOO_COMPLEX,
        format!("the statement is too complex: the limit is {limit} {unit}"),
        hint,
    )
}
