//! Reads a `jsonpath`, such as `$.items[*] ? (@.price > 5).name`.

use super::write_string;
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::text::parse_numeric;
use regex::Regex;
use std::sync::LazyLock;

/// It also bounds the depth of the tree.
const MAX_TOKENS: usize = 1000;

pub struct Path {
    /// Whether a missing key or a wrong shape is an error, and arrays are not opened unasked.
    pub is_strict: bool,
    pub term: Term,
}

/// What gives a sequence of items.
pub enum Term {
    Root,
    /// `@`, the item that a filter tests.
    Current,
    /// The last index of the array that is being subscripted.
    Last,
    Variable(String),
    /// As JSON.
    Literal(String),
    Steps(Box<Term>, Vec<Step>),
    Signed {
        is_negated: bool,
        operand: Box<Term>,
    },
    Arithmetic(Box<Term>, char, Box<Term>),
    Test(Box<Test>),
}

/// What is true, false or unknown.
pub enum Test {
    And(Box<Test>, Box<Test>),
    Or(Box<Test>, Box<Test>),
    Not(Box<Test>),
    IsUnknown(Box<Test>),
    Exists(Term),
    Compare(Term, &'static str, Term),
    StartsWith(Term, Term),
    LikeRegex { subject: Term, pattern: String, flags: String },
}

pub enum Step {
    Key(String),
    AnyKey,
    /// `.**`, with the least and the most levels down.
    Descendants(u32, u32),
    AnyIndex,
    /// Each is an index, or the two ends of a range.
    Indexes(Vec<(Term, Option<Term>)>),
    Filter(Box<Test>),
    Method(Method),
}

#[derive(Clone, Copy)]
pub enum Method {
    Type,
    Size,
    Abs,
    Floor,
    Ceiling,
    Double,
}

pub fn parse(text: &str) -> Result<Path> {
    static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let string = r#"\$?"(?:[^"\\]|\\.)*""#;
        let number = r"[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?";
        Regex::new(&format!(r"(?s){string}|{number}|\$?\w+|[=!<>]=|<>|&&|\|\||\*\*|\S")).ok()
    });
    let found = TOKEN.iter().flat_map(|token| token.find_iter(text));
    let tokens: Vec<&str> = found.map(|token| token.as_str()).take(MAX_TOKENS + 1).collect();
    if tokens.len() > MAX_TOKENS {
        let message = format!("a jsonpath can have at most {MAX_TOKENS} tokens");
        return Err(Refusal::new(SqlState::LIMIT_EXCEEDED, message, "Split it into several."));
    }
    let mut parser = Parser { rest: &tokens, is_in_filter: false, is_in_subscript: false };
    let is_strict = parser.eat_any(&["strict", "lax"]) == Some("strict");
    let term = parser.disjunction()?;
    if parser.rest.is_empty() { Ok(Path { is_strict, term }) } else { Err(parser.stuck()) }
}

struct Parser<'a> {
    rest: &'a [&'a str],
    is_in_filter: bool,
    is_in_subscript: bool,
}

fn syntax_error(message: String) -> Refusal {
    let hint = "Write a path such as '$.user.id' or '$.items[*] ? (@.price > 5)'.";
    Refusal::new(SqlState::SYNTAX_ERROR, message, hint)
}

fn string(token: &str) -> Result<String> {
    serde_json::from_str(token).map_err(|_| {
        let hint = r"Use JSON's escapes, and write a backslash as \\.";
        Refusal::unsupported(format!("the string {token} in a jsonpath"), hint)
    })
}

fn test(test: Test) -> Term {
    Term::Test(Box::new(test))
}

impl<'a> Parser<'a> {
    fn stuck(&self) -> Refusal {
        syntax_error(match self.rest.first() {
            Some(token) => format!("syntax error at or near {} of jsonpath input", quoted(token)),
            None => "syntax error at end of jsonpath input".into(),
        })
    }

    fn take(&mut self, is_wanted: impl Fn(&str) -> bool) -> Option<&'a str> {
        let (token, rest) = self.rest.split_first().filter(|(token, _)| is_wanted(token))?;
        self.rest = rest;
        Some(token)
    }

    fn eat(&mut self, word: &str) -> bool {
        self.take(|token| token.eq_ignore_ascii_case(word)).is_some()
    }

    fn eat_any(&mut self, words: &[&'static str]) -> Option<&'static str> {
        words.iter().copied().find(|word| self.eat(word))
    }

    fn expect(&mut self, word: &str) -> Result<()> {
        if self.eat(word) { Ok(()) } else { Err(self.stuck()) }
    }

    fn quoted(&mut self) -> Option<Result<String>> {
        self.take(|token| token.len() > 1 && token.starts_with('"')).map(string)
    }

    fn as_test(&self, term: Term) -> Result<Box<Test>> {
        if let Term::Test(test) = term { Ok(test) } else { Err(self.stuck()) }
    }

    fn as_operand(&self, term: Term) -> Result<Term> {
        if let Term::Test(_) = term { Err(self.stuck()) } else { Ok(term) }
    }

    fn bracketed(&mut self) -> Result<Term> {
        self.expect("(")?;
        let inner = self.disjunction()?;
        self.expect(")").map(|()| inner)
    }

    #[recursive::recursive]
    fn disjunction(&mut self) -> Result<Term> {
        let mut left = self.conjunction()?;
        while self.eat("||") {
            let right = self.conjunction()?;
            left = test(Test::Or(self.as_test(left)?, self.as_test(right)?));
        }
        Ok(left)
    }

    fn conjunction(&mut self) -> Result<Term> {
        let mut left = self.comparison()?;
        while self.eat("&&") {
            let right = self.comparison()?;
            left = test(Test::And(self.as_test(left)?, self.as_test(right)?));
        }
        Ok(left)
    }

    fn comparison(&mut self) -> Result<Term> {
        if self.eat("!") {
            let inner = self.primary()?;
            return Ok(test(Test::Not(self.as_test(inner)?)));
        }
        let left = self.sum()?;
        if let Some(symbol) = self.eat_any(&["==", "!=", "<>", "<", "<=", ">", ">="]) {
            let right = self.sum()?;
            Ok(test(Test::Compare(self.as_operand(left)?, symbol, self.as_operand(right)?)))
        } else if self.eat("is") {
            self.expect("unknown")?;
            Ok(test(Test::IsUnknown(self.as_test(left)?)))
        } else if self.eat("starts") {
            self.expect("with")?;
            Ok(test(Test::StartsWith(left, self.primary()?)))
        } else if self.eat("like_regex") {
            let pattern = self.quoted().ok_or_else(|| self.stuck())??;
            let flags = if self.eat("flag") {
                self.quoted().ok_or_else(|| self.stuck())??
            } else {
                String::new()
            };
            if !flags.chars().all(|flag| "ismq".contains(flag)) {
                return Err(Refusal::unsupported(
                    format!("the flag {}", quoted(&flags)),
                    "Use i, s, m or q.",
                ));
            }
            Ok(test(Test::LikeRegex { subject: left, pattern, flags }))
        } else {
            Ok(left)
        }
    }

    fn sum(&mut self) -> Result<Term> {
        self.chain(&["+", "-"], |parser| parser.chain(&["*", "/", "%"], Self::signed))
    }

    fn chain(
        &mut self,
        symbols: &[&'static str],
        operand: fn(&mut Self) -> Result<Term>,
    ) -> Result<Term> {
        let mut left = operand(self)?;
        while let Some(symbol) = self.eat_any(symbols).and_then(|symbol| symbol.chars().next()) {
            let right = operand(self)?;
            left = Term::Arithmetic(
                self.as_operand(left)?.into(),
                symbol,
                self.as_operand(right)?.into(),
            );
        }
        Ok(left)
    }

    #[recursive::recursive]
    fn signed(&mut self) -> Result<Term> {
        if let Some(sign) = self.eat_any(&["+", "-"]) {
            return Ok(Term::Signed { is_negated: sign == "-", operand: self.signed()?.into() });
        }
        let (first, mut steps) = (self.primary()?, Vec::new());
        while let Some(step) = self.step()? {
            steps.push(step);
        }
        Ok(if steps.is_empty() { first } else { Term::Steps(first.into(), steps) })
    }

    fn primary(&mut self) -> Result<Term> {
        let is_number =
            |token: &str| token.trim_start_matches('.').starts_with(|c: char| c.is_ascii_digit());
        Ok(if self.eat("$") {
            Term::Root
        } else if self.is_in_filter && self.eat("@") {
            Term::Current
        } else if self.is_in_subscript && self.eat("last") {
            Term::Last
        } else if self.eat("exists") {
            test(Test::Exists(self.bracketed()?))
        } else if let Some(token) = self.take(|token| token.starts_with('$')) {
            Term::Variable(if token.ends_with('"') {
                string(&token[1..])?
            } else {
                token[1..].into()
            })
        } else if let Some(word) = self.take(|token| ["true", "false", "null"].contains(&token)) {
            Term::Literal(word.into())
        } else if let Some(digits) = self.take(is_number) {
            Term::Literal(parse_numeric(digits)?.numeric()?.to_plain_string())
        } else if let Some(text) = self.quoted() {
            let mut json = String::new();
            write_string(&text?, &mut json);
            Term::Literal(json)
        } else {
            self.bracketed()?
        })
    }

    fn step(&mut self) -> Result<Option<Step>> {
        Ok(Some(match self.eat_any(&[".", "[", "?"]) {
            None => return Ok(None),
            Some(".") => self.member()?,
            Some("[") => {
                let outer = std::mem::replace(&mut self.is_in_subscript, true);
                let step = if self.eat("*") { Step::AnyIndex } else { self.indexes()? };
                self.is_in_subscript = outer;
                self.expect("]").map(|()| step)?
            }
            Some(_) => {
                let outer = std::mem::replace(&mut self.is_in_filter, true);
                let inner = self.bracketed()?;
                self.is_in_filter = outer;
                Step::Filter(self.as_test(inner)?)
            }
        }))
    }

    fn indexes(&mut self) -> Result<Step> {
        let mut ranges = Vec::new();
        while ranges.is_empty() || self.eat(",") {
            let from = self.sum()?;
            ranges.push((from, if self.eat("to") { Some(self.sum()?) } else { None }));
        }
        Ok(Step::Indexes(ranges))
    }

    /// What follows a dot.
    fn member(&mut self) -> Result<Step> {
        if self.eat("*") {
            return Ok(Step::AnyKey);
        }
        if self.eat("**") {
            return self.levels();
        }
        if let Some(key) = self.quoted() {
            return key.map(Step::Key);
        }
        let name = self.take(|token| token.starts_with(|c: char| c.is_alphabetic() || c == '_'));
        let name = name.ok_or_else(|| self.stuck())?;
        if !self.eat("(") {
            return Ok(Step::Key(name.into()));
        }
        let method = match name.to_ascii_lowercase().as_str() {
            "type" => Method::Type,
            "size" => Method::Size,
            "abs" => Method::Abs,
            "floor" => Method::Floor,
            "ceiling" => Method::Ceiling,
            "double" => Method::Double,
            _ => {
                let hint = "Take the value out, and cast it in SQL.";
                return Err(Refusal::unsupported(format!("the jsonpath method {name}()"), hint));
            }
        };
        self.expect(")").map(|()| Step::Method(method))
    }

    fn levels(&mut self) -> Result<Step> {
        if !self.eat("{") {
            return Ok(Step::Descendants(0, u32::MAX));
        }
        if self.eat("last") {
            return Err(Refusal::unsupported("**{last}", "Use **, and filter on type()."));
        }
        let least = self.level()?;
        let most = if self.eat("to") { self.level()? } else { least };
        self.expect("}").map(|()| Step::Descendants(least, most))
    }

    fn level(&mut self) -> Result<u32> {
        if self.eat("last") {
            return Ok(u32::MAX);
        }
        let digits = self.take(|token| token.parse::<u32>().is_ok());
        digits.and_then(|digits| digits.parse().ok()).ok_or_else(|| self.stuck())
    }
}
