//! Splits a query string into statements, refusing any that would be too costly to parse.

use super::cursor::is_word;
use crate::sql::refusal::{Refusal, Result, SqlState};
use itertools::Itertools;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

/// The parser builds a chain such as `1+1+...` in a loop, and everything after it recurses.
const MAX_CHAIN_TOKENS: usize = 2000;

/// One statement of a query string.
pub struct Piece<'a> {
    pub text: &'a str,
    /// Without white space or comments.
    pub tokens: Vec<TokenWithSpan>,
}

/// Empty statements are left out.
pub fn split_statements(sql: &str) -> Result<Vec<Piece<'_>>> {
    // A token's column counts characters from 1, and they are asked for in order.
    let (mut offsets, mut passed) = (sql.char_indices(), 0);
    let mut offset_of = |token: &TokenWithSpan| {
        let column = token.span.start.column as usize;
        let skipped = column - 1 - std::mem::replace(&mut passed, column);
        offsets.nth(skipped).map_or(sql.len(), |(offset, _)| offset)
    };
    let mut all = super::lexer::tokenize(sql)?.into_iter().peekable();
    let mut pieces = Vec::new();
    while all.peek().is_some() {
        let mut tokens = all.peeking_take_while(|it| it.token != Token::SemiColon).collect_vec();
        let end = all.next();
        let Some(start) = tokens.first().map(&mut offset_of) else { continue };
        let text = sql[start..end.as_ref().map_or(sql.len(), &mut offset_of)].trim_ascii_end();
        cast_precise_intervals(&mut tokens);
        check_depth(&tokens)?;
        pieces.push(Piece { text, tokens });
    }
    Ok(pieces)
}

/// Rewrites `interval(1) '1.55 s'` as `'1.55 s'::interval(1)`. The parser would drop its precision.
fn cast_precise_intervals(tokens: &mut Vec<TokenWithSpan>) {
    const LENGTH: usize = 5;
    let is_literal = |window: &[TokenWithSpan]| {
        is_word(&window[0], "interval")
            && matches!(
                [&window[1].token, &window[3].token, &window[4].token],
                [Token::LParen, Token::RParen, Token::SingleQuotedString(_)]
            )
    };
    if !tokens.windows(LENGTH).any(is_literal) {
        return;
    }
    for token in std::mem::take(tokens) {
        tokens.push(token);
        if let Some(start) = tokens.len().checked_sub(LENGTH)
            && is_literal(&tokens[start..])
        {
            tokens[start..].rotate_right(1);
            tokens.insert(start + 1, TokenWithSpan::new(Token::DoubleColon, tokens[start].span));
        }
    }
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
