//! Rewrites the spellings of PostgreSQL's that sqlparser lacks as ones that it reads the same.

use crate::sql::parse::cursor::is_word;
use sqlparser::tokenizer::{Token, TokenWithSpan};

const SET_OPERATORS: &[&str] = &["union", "intersect", "except"];
/// The words after which an expression begins.
const BEFORE_OPERAND: &[&str] =
    &["select", "where", "and", "or", "not", "when", "then", "else", "by", "having", "returning"];

fn is_any(token: Option<&TokenWithSpan>, words: &[&str]) -> bool {
    token.is_some_and(|token| words.iter().any(|word| is_word(token, word)))
}

fn is_tilde(token: &Token) -> bool {
    matches!(token, Token::CustomBinaryOperator(symbol) if symbol == "~")
}

pub fn respell(tokens: &mut Vec<TokenWithSpan>) {
    let is_rare = |token: &TokenWithSpan| {
        is_tilde(&token.token) || is_any(Some(token), &["isnull", "only", "preceding", "following"])
    };
    if tokens.iter().any(is_rare) {
        respell_words(tokens);
    }
    if tokens.iter().any(|token| is_any(Some(token), SET_OPERATORS)) {
        open_set_operations(tokens);
    }
}

fn respell_words(tokens: &mut Vec<TokenWithSpan>) {
    let mut rest = std::mem::take(tokens).into_iter().peekable();
    while let Some(token) = rest.next() {
        let (last, span) = (tokens.last(), token.span);
        let beside = |token| TokenWithSpan::new(token, span);
        let is_cast = rest.peek().is_some_and(|next| next.token == Token::DoubleColon);
        match token.token {
            _ if is_word(&token, "isnull") && !is_any(last, &["as"]) => {
                tokens.extend(["IS", "NULL"].map(Token::make_keyword).map(beside));
            }
            _ if is_word(&token, "only") && is_any(last, &["from", "join", "update", "using"]) => {}
            // In a frame's bound, a string would be read as an interval, and end before its cast.
            Token::SingleQuotedString(_)
                if is_cast && is_any(last, &["range", "rows", "groups", "between", "and"]) =>
            {
                tokens.extend([beside(Token::LParen), token, beside(Token::RParen)]);
            }
            ref tilde if is_tilde(tilde) && last.is_some_and(is_before_operand) => {
                tokens.push(beside(Token::Tilde));
            }
            _ => tokens.push(token),
        }
    }
}

fn is_before_operand(token: &TokenWithSpan) -> bool {
    match token.token {
        Token::Word(_) => is_any(Some(token), BEFORE_OPERAND),
        Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => false,
        Token::RParen | Token::RBracket => false,
        _ => true,
    }
}

/// In an expression, `((SELECT 1) UNION ...)` is taken for a query only if it starts with the word.
fn open_set_operations(tokens: &mut Vec<TokenWithSpan>) {
    const TAKES_QUERY: &[&str] = &["as", "materialized", "from", "join", "lateral", "in", "exists"];
    const NEEDS_BRACKETS: &[&str] = &["order", "limit", "offset", "fetch", "with"];
    // Each is where a bracket opened, and whether the query directly in it needs the bracket.
    let mut open: Vec<(usize, bool)> = Vec::new();
    let (mut dropped, mut wrapped) = (Vec::new(), Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        if token.token == Token::LParen {
            open.push((at, false));
        } else if token.token != Token::RParen {
            if let Some((_, needs_brackets)) = open.last_mut() {
                *needs_brackets |=
                    is_any(Some(token), NEEDS_BRACKETS) || is_any(Some(token), SET_OPERATORS);
            }
        } else if let Some((start @ 2.., needs_brackets)) = open.pop()
            && is_any(tokens.get(at + 1), SET_OPERATORS)
            && tokens[start - 1].token == Token::LParen
            && !is_any(tokens.get(start - 2), TAKES_QUERY)
        {
            if needs_brackets || !is_any(tokens.get(start + 1), &["select"]) {
                wrapped.push(start);
            } else {
                dropped.extend([start, at]);
            }
        }
    }
    dropped.sort_unstable();
    wrapped.sort_unstable();
    for (at, token) in std::mem::take(tokens).into_iter().enumerate() {
        if wrapped.binary_search(&at).is_ok() {
            let words = [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")];
            tokens.extend(words.map(|word| TokenWithSpan::new(word, token.span)));
        }
        if dropped.binary_search(&at).is_err() {
            tokens.push(token);
        }
    }
}
