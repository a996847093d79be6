//! Reads PostgreSQL's flavour of regular expression into a tree.

use super::class::Class;
use super::compile::Options;
use super::{invalid, unsupported};
use crate::sql::refusal::Result;

const MAX_DEPTH: usize = 30;
/// PostgreSQL's limit for the numbers in `{m,n}`.
const MAX_REPEATS: u32 = 255;

/// A part of a pattern. A literal character is a class of one.
#[derive(PartialEq)]
pub enum Node {
    Class(Class),
    /// In the regex crate's syntax.
    Assertion(&'static str),
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    Capture(Box<Node>),
    Repeat {
        body: Box<Node>,
        min: u32,
        max: Option<u32>,
        /// `None` for `{n}`, which has no preference.
        is_lazy: Option<bool>,
    },
}

/// The `min`, `max` and `is_lazy` of a [`Node::Repeat`].
type Quantifier = (u32, Option<u32>, Option<bool>);

/// A parsed pattern, with the features that decide whether it can be matched exactly.
pub struct Tree {
    pub root: Node,
    /// Whether any part prefers the longest match.
    pub has_greedy: bool,
    /// Whether any part prefers the shortest.
    pub has_lazy: bool,
    pub has_word_boundary: bool,
}

/// What an escape, or an item between brackets, stands for. Only `One` can bound a range.
enum Member {
    One(char),
    Many(Class),
}

struct Parser<'a> {
    rest: &'a str,
    options: Options,
    has_greedy: bool,
    has_lazy: bool,
    has_word_boundary: bool,
}

pub fn parse(pattern: &str, options: Options) -> Result<Tree> {
    let mut parser = Parser {
        rest: pattern,
        options,
        has_greedy: false,
        has_lazy: false,
        has_word_boundary: false,
    };
    parser.leading_options()?;
    let root = if parser.options.is_literal {
        Node::Sequence(parser.rest.chars().map(|c| parser.literal(c)).collect::<Result<_>>()?)
    } else {
        parser.choice(0)?
    };
    let Parser { has_greedy, has_lazy, has_word_boundary, .. } = parser;
    Ok(Tree { root, has_greedy, has_lazy, has_word_boundary })
}

impl Parser<'_> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn take(&mut self, prefix: &str) -> bool {
        let Some(after) = self.rest.strip_prefix(prefix) else { return false };
        self.rest = after;
        true
    }

    /// Gives `None` for fewer than `fewest` digits.
    fn number(&mut self, radix: u32, fewest: usize, most: usize) -> Option<u32> {
        let length = self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let (digits, after) = self.rest.split_at(length);
        self.rest = after;
        (length >= fewest).then(|| u32::from_str_radix(digits, radix).unwrap_or(u32::MAX))
    }

    fn is_before(&self, prefix: &str, test: fn(char) -> bool) -> bool {
        self.rest.strip_prefix(prefix).is_some_and(|after| after.starts_with(test))
    }

    fn leading_options(&mut self) -> Result<()> {
        if self.options.is_literal {
            return Ok(());
        }
        if self.take("***=") {
            self.options.is_literal = true;
            return Ok(());
        }
        self.take("***:");
        if self.is_before("(?", char::is_alphabetic) {
            self.take("(?");
            while !self.take(")") {
                let letter = self.next().unwrap_or(')');
                if !self.options.set(letter)? {
                    return Err(invalid("invalid embedded option"));
                }
            }
        }
        Ok(())
    }

    fn literal(&self, c: char) -> Result<Node> {
        Class::range(c, c, self.options.ignores_case).map(Node::Class)
    }

    /// Reads up to the end of the pattern, or past the parenthesis that ends the group.
    fn choice(&mut self, depth: usize) -> Result<Node> {
        if depth > MAX_DEPTH {
            return Err(unsupported("such deep nesting"));
        }
        let (mut branches, mut parts) = (Vec::new(), Vec::new());
        loop {
            if let Some(assertion) = self.assertion() {
                parts.push(Node::Assertion(assertion));
                continue;
            }
            if self.quantifier()?.is_some() {
                return Err(invalid("quantifier operand invalid"));
            }
            match self.next() {
                None if depth == 0 => break,
                Some(')') if depth > 0 => break,
                None | Some(')') => return Err(invalid("parentheses () not balanced")),
                Some('|') => branches.push(Node::Sequence(std::mem::take(&mut parts))),
                Some(c) => {
                    let atom = self.atom(c, depth)?;
                    parts.push(match self.quantifier()? {
                        Some((min, max, is_lazy)) => {
                            Node::Repeat { body: Box::new(atom), min, max, is_lazy }
                        }
                        None => atom,
                    });
                }
            }
        }
        if branches.is_empty() {
            return Ok(Node::Sequence(parts));
        }
        self.has_greedy = true;
        branches.push(Node::Sequence(parts));
        Ok(Node::Choice(branches))
    }

    fn assertion(&mut self) -> Option<&'static str> {
        let (start, end) =
            if self.options.anchors_at_lines { ("(?m:^)", "(?m:$)") } else { ("^", "$") };
        let forms = [
            ("^", start),
            ("$", end),
            (r"\A", "^"),
            (r"\Z", "$"),
            (r"\y", r"\b"),
            (r"\Y", r"\B"),
            (r"\m", r"\b{start}"),
            (r"\M", r"\b{end}"),
            ("[[:<:]]", r"\b{start}"),
            ("[[:>:]]", r"\b{end}"),
        ];
        let (_, assertion) = forms.into_iter().find(|(written, _)| self.take(written))?;
        self.has_word_boundary |= assertion.starts_with('\\');
        Some(assertion)
    }

    /// If one comes next.
    fn quantifier(&mut self) -> Result<Option<Quantifier>> {
        let mut has_preference = true;
        let (min, max) = if self.take("*") {
            (0, None)
        } else if self.take("+") {
            (1, None)
        } else if self.take("?") {
            (0, Some(1))
        } else if self.is_before("{", |c| c.is_ascii_digit()) {
            self.take("{");
            let min = self.number(10, 1, usize::MAX).unwrap_or(0);
            has_preference = self.take(",");
            let max = if has_preference { self.number(10, 1, usize::MAX) } else { Some(min) };
            if !self.take("}") || !(min..=MAX_REPEATS).contains(&max.unwrap_or(min)) {
                return Err(invalid("invalid repetition count(s)"));
            }
            (min, max)
        } else {
            return Ok(None);
        };
        let is_lazy = self.take("?");
        self.has_lazy |= has_preference && is_lazy;
        self.has_greedy |= has_preference && !is_lazy;
        Ok(Some((min, max, has_preference.then_some(is_lazy))))
    }

    fn atom(&mut self, first: char, depth: usize) -> Result<Node> {
        match first {
            '(' if self.take("?:") => self.choice(depth + 1),
            '(' if self.take("?#") => Err(unsupported("a comment")),
            '(' if ["?=", "?!", "?<=", "?<!"].into_iter().any(|kind| self.take(kind)) => {
                Err(unsupported("looking ahead or behind"))
            }
            '(' => Ok(Node::Capture(Box::new(self.choice(depth + 1)?))),
            '[' => self.bracket().map(Node::Class),
            '.' if self.options.stops_at_lines => {
                Ok(Node::Class(Class::range('\n', '\n', false)?.negated()))
            }
            '.' => Class::range('\0', char::MAX, false).map(Node::Class),
            '\\' => match self.escape()? {
                Member::One(c) => self.literal(c),
                Member::Many(class) => Ok(Node::Class(class)),
            },
            _ => self.literal(first),
        }
    }

    fn escape(&mut self) -> Result<Member> {
        let letter = self.next().ok_or_else(|| invalid("invalid escape \\ sequence"))?;
        let code = match letter {
            'd' | 's' | 'w' | 'D' | 'S' | 'W' => {
                let name = match letter {
                    'd' | 'D' => "digit",
                    's' | 'S' => "space",
                    _ => "word",
                };
                let class = Class::named(name, false)?;
                return Ok(Member::Many(if letter.is_uppercase() {
                    class.negated()
                } else {
                    class
                }));
            }
            '0'..='9' => return Err(unsupported("a back-reference or an octal escape")),
            'a' => Some(7),
            'b' => Some(8),
            't' => Some(9),
            'n' => Some(10),
            'v' => Some(11),
            'f' => Some(12),
            'r' => Some(13),
            'e' => Some(27),
            'B' => Some(u32::from('\\')),
            'c' => self.next().map(|c| u32::from(c) & 0x1f),
            'x' => self.number(16, 1, 255),
            'u' => self.number(16, 4, 4),
            'U' => self.number(16, 8, 8),
            _ if letter.is_ascii_alphabetic() => None,
            _ if letter.is_alphanumeric() => {
                return Err(unsupported("an escaped letter beyond ASCII"));
            }
            _ => Some(u32::from(letter)),
        };
        let code = code.ok_or_else(|| invalid("invalid escape \\ sequence"))?;
        char::from_u32(code)
            .map(Member::One)
            .ok_or_else(|| unsupported("a code that is no character"))
    }

    fn bracket(&mut self) -> Result<Class> {
        let is_negated = self.take("^");
        let mut class = Class::default();
        let is_in_range = |parser: &Self| parser.is_before("-", |c| c != ']');
        // A `]` that comes first is a member.
        while class.members.is_empty() || !self.take("]") {
            if !class.members.is_empty() && is_in_range(self) {
                return Err(invalid("invalid character range"));
            }
            class.add(&match self.member()? {
                Member::One(first) if is_in_range(self) => {
                    self.take("-");
                    let Member::One(last) = self.member()? else {
                        return Err(invalid("invalid character range"));
                    };
                    Class::range(first, last, self.options.ignores_case)?
                }
                Member::One(c) => Class::range(c, c, self.options.ignores_case)?,
                Member::Many(members) => members,
            });
        }
        if is_negated && self.options.stops_at_lines {
            class.add_range('\n', '\n');
        }
        Ok(if is_negated { class.negated() } else { class })
    }

    fn member(&mut self) -> Result<Member> {
        let unclosed = || invalid("brackets [] not balanced");
        match self.next().ok_or_else(unclosed)? {
            '\\' => self.escape(),
            '[' if self.take(":") => {
                let (name, after) = self.rest.split_once(":]").ok_or_else(unclosed)?;
                self.rest = after;
                Class::named(name, self.options.ignores_case).map(Member::Many)
            }
            '[' if self.rest.starts_with(['.', '=']) => Err(unsupported("a collating element")),
            c => Ok(Member::One(c)),
        }
    }
}
