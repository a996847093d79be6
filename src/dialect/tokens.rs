//! Splits a query string into statements, refusing any that would be too costly to parse.

use crate::refusal::{Refusal, Result, SqlState};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

/// Parsing takes a few hundred times the memory of the SQL, apart from its strings.
const MAX_UNQUOTED_BYTES: usize = 2 << 20;
/// The parser builds a chain such as `1+1+...` in a loop, and everything after it recurses.
const MAX_CHAIN_TOKENS: usize = 2000;

/// Each statement's tokens, without white space. Empty statements are left out.
pub fn split_statements(sql: &str) -> Result<Vec<Vec<TokenWithSpan>>> {
    if sql.len() > MAX_UNQUOTED_BYTES && unquoted_bytes(sql) > MAX_UNQUOTED_BYTES {
        return Err(Refusal::too_large(
            "the SQL outside its strings",
            unquoted_bytes(sql),
            MAX_UNQUOTED_BYTES,
        ));
    }
    let tokens =
        Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location().map_err(|error| {
            let hint = "Check the quotes. Inside a string, write a quote twice.";
            Refusal::new(SqlState::SYNTAX_ERROR, error.message.to_lowercase(), hint)
                .at(error.location.line, error.location.column)
        })?;
    let (mut statements, mut statement) = (Vec::new(), Vec::new());
    for token in tokens.into_iter().chain([TokenWithSpan::wrap(Token::SemiColon)]) {
        match &token.token {
            Token::Whitespace(_) => {}
            Token::SemiColon if statement.is_empty() => {}
            Token::SemiColon => {
                check_depth(&statement)?;
                statements.push(std::mem::take(&mut statement));
            }
            // No text holds a zero byte, and an escape must not make one.
            Token::EscapedStringLiteral(text) | Token::UnicodeStringLiteral(text) => {
                crate::value::text::decode(text.as_bytes())?;
                statement.push(token);
            }
            _ => statement.push(token),
        }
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
    let (mut group, mut outer) = (Group::default(), Vec::new());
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
            return Err(too_complex());
        }
    }
    Ok(())
}

pub fn too_complex() -> Refusal {
    let hint = "Nest less deeply, and use IN or = ANY (...) in place of a long chain of OR.";
    Refusal::new(SqlState::STATEMENT_TOO_COMPLEX, "the statement is too complex", hint)
}

/// How much of the text is outside strings, found in one pass that allocates nothing.
fn unquoted_bytes(sql: &str) -> usize {
    let bytes = sql.as_bytes();
    let past = |from: usize, end: &str| {
        sql[from..].find(end).map_or(sql.len(), |at| from + at + end.len())
    };
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || *byte >= 0x80;
    let (mut at, mut quoted) = (0, 0);
    while at < bytes.len() {
        let start = at;
        let word = bytes[at + 1..].iter().take_while(|byte| is_word(byte)).count();
        at = match bytes[at..] {
            [b'e' | b'E', b'\'', ..] => {
                at += 2;
                while at < bytes.len() && (bytes[at] != b'\'' || bytes.get(at + 1) == Some(&b'\''))
                {
                    at += if matches!(bytes[at], b'\\' | b'\'') { 2 } else { 1 };
                }
                (at + 1).min(bytes.len())
            }
            [b'\'', ..] => past(at + 1, "'"),
            [b'$', ..] if bytes.get(at + word + 1) == Some(&b'$') => {
                past(at + word + 2, &sql[at..at + word + 2])
            }
            [b'"', ..] => past(at + 1, "\""),
            [b'-', b'-', ..] => past(at, "\n"),
            [b'/', b'*', ..] => past(at + 2, "*/"),
            _ => {
                at += 1 + if is_word(&bytes[at]) { word } else { 0 };
                continue;
            }
        };
        // Even an empty string is a token.
        quoted += (at - start).saturating_sub(2);
    }
    sql.len() - quoted
}
