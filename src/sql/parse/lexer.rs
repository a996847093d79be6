//! SQL text to sqlparser's tokens, by PostgreSQL's rules.
//!
//! sqlparser's own tokenizer cannot stop at a limit, refuses escapes such as `E'\xc3\xa9'`, and
//! reads a string that is continued on the next line as an alias.

use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::text;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

/// A syntax tree takes a few hundred bytes for each.
const MAX_TOKENS: usize = 1_000_000;

/// Leaves out white space and comments. A token's column is its position in the whole text.
pub fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>> {
    let mut lexer = Lexer(sql);
    let mut tokens = Vec::new();
    let mut position = 1;
    while !lexer.0.is_empty() {
        let before = lexer.0;
        if let Some(token) = lexer.next().map_err(|refusal| refusal.at(position))? {
            let start = Location::new(1, position);
            tokens.push(TokenWithSpan::new(token, Span::new(start, start)));
        }
        position += before[..before.len() - lexer.0.len()].chars().count() as u64;
        if tokens.len() > MAX_TOKENS {
            let message = format!("a query string can have at most {MAX_TOKENS} tokens");
            return Err(Refusal::new(
                SqlState::LIMIT_EXCEEDED,
                message,
                "Send fewer rows at a time.",
            ));
        }
    }
    Ok(tokens)
}

/// The text that is left.
pub struct Lexer<'a>(pub &'a str);

fn malformed(cause: &str) -> Refusal {
    Refusal::new(
        SqlState::SYNTAX_ERROR,
        cause,
        "Check the quotes. Inside a string, write a quote twice.",
    )
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

impl<'a> Lexer<'a> {
    pub fn take(&mut self, count: usize) -> &'a str {
        let (taken, rest) = self.0.split_at(count);
        self.0 = rest;
        taken
    }

    fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        self.take(self.0.bytes().take_while(|&byte| belongs(byte)).count())
    }

    /// The next word, after any white space.
    pub fn word(&mut self) -> &'a str {
        self.0 = self.0.trim_ascii_start();
        self.take_while(is_word)
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.0.strip_prefix(prefix) else { return false };
        self.0 = rest;
        true
    }

    fn next(&mut self) -> Result<Option<Token>> {
        Ok(Some(match *self.0.as_bytes() {
            [b'-', b'-', ..] => {
                self.take_while(|byte| byte != b'\n' && byte != b'\r');
                return Ok(None);
            }
            [b'/', b'*', ..] => {
                self.comment()?;
                return Ok(None);
            }
            [space, ..] if space.is_ascii_whitespace() => {
                self.take_while(|byte| byte.is_ascii_whitespace());
                return Ok(None);
            }
            [b'\'', ..] => Token::SingleQuotedString(self.quoted("'", false)?),
            [prefix @ (b'e' | b'E' | b'n' | b'N'), b'\'', ..] => {
                self.take(1);
                Token::SingleQuotedString(self.quoted("'", prefix.eq_ignore_ascii_case(&b'e'))?)
            }
            [b'b' | b'B' | b'x' | b'X', b'\'', ..] | [b'u' | b'U', b'&', b'\'' | b'"', ..] => {
                return Err(Refusal::unsupported("this kind of string", "Use '...' or E'...'."));
            }
            [b'"', ..] => Token::make_word(&self.quoted("\"", false)?, Some('"')),
            [b'$', b'0'..=b'9', ..] => {
                Token::Placeholder(format!("{}{}", self.take(1), self.take_while(is_word)))
            }
            [b'$', ..] => Token::SingleQuotedString(self.dollar_quoted()?.into()),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => Token::Number(self.number()?, false),
            [first, ..] if is_word(first) => {
                Token::make_word(self.take_while(|byte| is_word(byte) || byte == b'$'), None)
            }
            // The older way to name an argument.
            [b':', b'=', ..] => {
                self.take(2);
                Token::RArrow
            }
            _ => self.symbol(),
        }))
    }

    fn comment(&mut self) -> Result<()> {
        let mut depth = 0;
        loop {
            if self.skip("/*") {
                depth += 1;
            } else if self.skip("*/") {
                depth -= 1;
            } else {
                let next =
                    self.0.chars().next().ok_or_else(|| malformed("unterminated /* comment"))?;
                self.take(next.len_utf8());
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }

    pub fn quoted(&mut self, quote: &str, has_escapes: bool) -> Result<String> {
        let mut bytes = Vec::new();
        self.skip(quote);
        loop {
            let end = if has_escapes { self.0.find(['\'', '\\']) } else { self.0.find(quote) };
            let end = end.ok_or_else(|| malformed("unterminated quoted string"))?;
            bytes.extend(self.take(end).as_bytes());
            if self.take(1) == "\\" {
                self.escape(&mut bytes)?;
            } else if self.skip(quote) {
                bytes.extend(quote.as_bytes());
            } else if quote != "'" || !self.continues_string() {
                return text::decode(&bytes).map(String::from);
            }
        }
    }

    /// Two strings with a line break between them are one.
    fn continues_string(&mut self) -> bool {
        let mut ahead = Lexer(self.0);
        let continues =
            ahead.take_while(|byte| byte.is_ascii_whitespace()).contains('\n') && ahead.skip("'");
        if continues {
            self.0 = ahead.0;
        }
        continues
    }

    fn digits(&mut self, radix: u32, most: usize) -> Option<u32> {
        let count = self.0.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        u32::from_str_radix(self.take(count), radix).ok()
    }

    /// What follows a backslash.
    fn escape(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if let Some(byte) = self.digits(8, 3) {
            out.push(byte as u8);
            return Ok(());
        }
        let letter =
            self.0.chars().next().ok_or_else(|| malformed("unterminated quoted string"))?;
        self.take(letter.len_utf8());
        let character = match letter {
            'x' if let Some(byte) = self.digits(16, 2) => {
                out.push(byte as u8);
                return Ok(());
            }
            'u' | 'U' => self
                .code_point(if letter == 'u' { 4 } else { 8 })
                .ok_or_else(|| malformed("invalid Unicode escape"))?,
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\u{b}',
            other => other,
        };
        out.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
        Ok(())
    }

    fn code_point(&mut self, length: usize) -> Option<char> {
        let before = self.0.len();
        let first = self.digits(16, length).filter(|_| before - self.0.len() == length)?;
        char::from_u32(first).or_else(|| {
            // Half of a surrogate pair, whose other half must follow.
            if !self.skip("\\u") {
                return None;
            }
            let second = self.digits(16, 4)?;
            char::decode_utf16([u16::try_from(first).ok()?, second as u16]).next()?.ok()
        })
    }

    fn dollar_quoted(&mut self) -> Result<&'a str> {
        let unterminated = || malformed("unterminated dollar-quoted string");
        let tag = format!("{}{}$", self.take(1), self.take_while(is_word));
        if !self.skip("$") {
            return Err(unterminated());
        }
        let (string, rest) = self.0.split_once(&tag).ok_or_else(unterminated)?;
        self.0 = rest;
        Ok(string)
    }

    fn number(&mut self) -> Result<String> {
        let start = self.0;
        let is_digit = |byte: u8| byte.is_ascii_digit() || byte == b'_';
        self.take_while(is_digit);
        if self.skip(".") {
            self.take_while(is_digit);
        }
        if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] =
            self.0.as_bytes()
        {
            self.take(2);
            self.take_while(is_digit);
        }
        if self.0.bytes().next().is_some_and(is_word) {
            let hint = "Put a duration in quotes, as in '5s'.";
            return Err(Refusal::new(
                SqlState::SYNTAX_ERROR,
                "trailing junk after numeric literal",
                hint,
            ));
        }
        Ok(start[..start.len() - self.0.len()].replace('_', ""))
    }

    fn symbol(&mut self) -> Token {
        const MAX_OPERATOR_BYTES: usize = 63;
        let run = self
            .0
            .bytes()
            .take(MAX_OPERATOR_BYTES)
            .take_while(|byte| b"+-*/<>=~!@#%^&|`?".contains(byte))
            .count();
        let comment_start =
            ["--", "/*"].iter().filter_map(|comment| self.0[..run].find(comment)).min();
        let mut operator = &self.0[..comment_start.unwrap_or(run)];
        // In `a=-1`, the sign belongs to the number.
        if !operator.contains(|c| "~!@#%^&|`?".contains(c)) {
            operator = operator.trim_end_matches(['+', '-']);
        }
        match self.take(if self.0.starts_with("::") { 2 } else { operator.len().max(1) }) {
            "," => Token::Comma,
            "(" => Token::LParen,
            ")" => Token::RParen,
            // sqlparser would give these the precedence of a comparison.
            matching if matching.contains('~') => Token::CustomBinaryOperator(matching.into()),
            other => match Tokenizer::new(&PostgreSqlDialect {}, other).tokenize().as_deref() {
                Ok([token]) => token.clone(),
                _ => Token::CustomBinaryOperator(other.into()),
            },
        }
    }
}
