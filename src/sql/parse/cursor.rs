//! Reads a statement's tokens one by one, for the statements that need no expression parser.
//!
//! An `eat_` method passes what it is given if that comes next, and otherwise does not move.

use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use sqlparser::tokenizer::{Token, TokenWithSpan};

/// A statement's tokens, and how far they have been read.
pub struct Cursor {
    tokens: Vec<TokenWithSpan>,
    at: usize,
}

/// Whether it is this word, in any case and without quotes.
pub fn is_word(token: &TokenWithSpan, expected: &str) -> bool {
    matches!(&token.token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
}

/// `token` is `None` at the end of the statement.
pub fn syntax_error(token: Option<&TokenWithSpan>, hint: String) -> Refusal {
    match token.filter(|token| token.token != Token::EOF) {
        None => Refusal::new(SqlState::SYNTAX_ERROR, "syntax error at end of input", hint),
        Some(TokenWithSpan { token, span }) => {
            let message = match token {
                // It may be a password. The position shows the client which it is.
                Token::SingleQuotedString(_) => "syntax error at or near a string".into(),
                _ => format!("syntax error at or near {}", quoted(&token.to_string())),
            };
            Refusal::new(SqlState::SYNTAX_ERROR, message, hint).at(span.start.column)
        }
    }
}

impl Cursor {
    pub fn new(tokens: Vec<TokenWithSpan>) -> Self {
        Self { tokens, at: 0 }
    }

    pub fn into_tokens(self) -> Vec<TokenWithSpan> {
        self.tokens
    }

    pub fn rest(&self) -> Vec<TokenWithSpan> {
        self.tokens[self.at..].to_vec()
    }

    pub fn ahead(&self, count: usize) -> Option<&TokenWithSpan> {
        self.tokens.get(self.at + count)
    }

    /// Passes a pair of brackets, and gives what is between them.
    pub fn bracketed(&mut self) -> Option<Vec<TokenWithSpan>> {
        let mut depth = 0;
        let length = self.tokens[self.at..].iter().position(|token| {
            depth +=
                i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
            depth <= 0
        });
        let length = length.filter(|&length| length > 0)?;
        self.at += length + 1;
        Some(self.tokens[self.at - length..self.at - 1].to_vec())
    }

    pub fn peek(&self) -> Option<&Token> {
        self.tokens.get(self.at).map(|token| &token.token)
    }

    /// Passes these words, given with spaces between, if they all come next.
    pub fn eat_words(&mut self, words: &str) -> bool {
        let mut at = self.at;
        for word in words.split(' ') {
            if !self.tokens.get(at).is_some_and(|token| is_word(token, word)) {
                return false;
            }
            at += 1;
        }
        self.at = at;
        true
    }

    /// Passes this keyword, which must come next.
    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_words(word) { Ok(()) } else { Err(self.expected(&word.to_uppercase())) }
    }

    /// Passes the first of `choices` that comes next.
    pub fn eat_one_of(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.eat_words(words))
    }

    pub fn eat_token(&mut self, expected: &Token) -> bool {
        self.take(|token| (token == expected).then_some(())).is_some()
    }

    pub fn take<T>(&mut self, read: impl FnOnce(&Token) -> Option<T>) -> Option<T> {
        let value = read(self.peek()?)?;
        self.at += 1;
        Some(value)
    }

    /// In lower case, unless it is quoted.
    pub fn name(&mut self) -> Result<String> {
        let name = self.take(|token| match token {
            Token::Word(word) if word.quote_style.is_some() => Some(word.value.clone()),
            Token::Word(word) => Some(word.value.to_ascii_lowercase()),
            _ => None,
        });
        name.ok_or_else(|| self.expected("a name"))
    }

    pub fn string(&mut self) -> Option<String> {
        self.take(|token| match token {
            Token::SingleQuotedString(text) => Some(text.clone()),
            _ => None,
        })
    }

    pub fn end(&self) -> Result<()> {
        if self.peek().is_some() {
            return Err(self.expected("the end of the statement"));
        }
        Ok(())
    }

    pub fn expected(&self, what: &str) -> Refusal {
        self.error(format!("Expected {what}."))
    }

    pub fn error(&self, hint: impl Into<String>) -> Refusal {
        syntax_error(self.tokens.get(self.at), hint.into())
    }
}
