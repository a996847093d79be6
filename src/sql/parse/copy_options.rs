//! The options of COPY, in the old syntax and the parenthesised one.

use super::cursor::Cursor;
use crate::sql::copy::{Columns, Format, Header, Options};
use crate::sql::refusal::{Refusal, Result, SqlState, did_you_mean, quoted};
use itertools::Itertools;
use sqlparser::tokenizer::Token;

const CSV_ONLY: [&str; 5] = ["quote", "escape", "force_quote", "force_null", "force_not_null"];
const GENERAL: [&str; 6] = ["format", "delimiter", "null", "header", "freeze", "encoding"];
/// Valid in PostgreSQL, so refused as unsupported and not as bad syntax.
const UNSUPPORTED: [&str; 4] = ["default", "on_error", "reject_limit", "log_verbosity"];

enum Argument {
    Absent,
    Text(String),
    Columns(Columns),
}

type Given = Vec<(String, Argument)>;

/// Reads from just after STDIN or STDOUT to the end of the statement.
pub fn parse(cursor: &mut Cursor) -> Result<Options> {
    let mut given = Given::new();
    if cursor.eat_one_of(&["using delimiters", "delimiters"]).is_some() {
        given.push(("delimiter".into(), string(cursor)?));
    }
    cursor.eat_words("with");
    if cursor.eat_token(&Token::LParen) {
        parenthesised(cursor, &mut given)?;
    } else {
        old(cursor, &mut given)?;
    }
    if cursor.eat_words("where") {
        return Err(Refusal::unsupported("COPY with WHERE", "Send only the rows that are wanted."));
    }
    cursor.end()?;
    interpret(&given)
}

fn parenthesised(cursor: &mut Cursor, given: &mut Given) -> Result<()> {
    loop {
        let name = cursor.name()?;
        let argument = if matches!(cursor.peek(), Some(Token::Comma | Token::RParen)) {
            Argument::Absent
        } else if cursor.eat_token(&Token::Mul) {
            Argument::Columns(Columns::All)
        } else if cursor.eat_token(&Token::LParen) {
            let names = names(cursor)?;
            close(cursor)?;
            names
        } else {
            let constant = cursor.take(|token| match token {
                Token::SingleQuotedString(text) | Token::Number(text, _) => Some(text.clone()),
                _ => None,
            });
            let value = constant.or_else(|| cursor.name().ok());
            Argument::Text(value.ok_or_else(|| cursor.expected("a value, as in DELIMITER ';'"))?)
        };
        given.push((name, argument));
        if !cursor.eat_token(&Token::Comma) {
            return close(cursor);
        }
    }
}

fn close(cursor: &mut Cursor) -> Result<()> {
    if cursor.eat_token(&Token::RParen) { Ok(()) } else { Err(cursor.expected("a comma or )")) }
}

fn old(cursor: &mut Cursor, given: &mut Given) -> Result<()> {
    #[rustfmt::skip]
    const WORDS: &[&str] = &[
        "binary", "csv", "header", "freeze", "delimiter", "null", "quote", "escape", "encoding",
        "force quote", "force not null", "force null",
    ];
    while let Some(word) = cursor.eat_one_of(WORDS) {
        let (name, argument) = match word {
            "binary" | "csv" => ("format", Argument::Text(word.into())),
            "header" | "freeze" => (word, Argument::Absent),
            _ if !word.starts_with("force") => (word, string(cursor)?),
            _ if cursor.eat_token(&Token::Mul) => (word, Argument::Columns(Columns::All)),
            _ => (word, names(cursor)?),
        };
        given.push((name.replace(' ', "_"), argument));
    }
    Ok(())
}

fn string(cursor: &mut Cursor) -> Result<Argument> {
    cursor.eat_words("as");
    cursor.string().map(Argument::Text).ok_or_else(|| cursor.expected("a quoted string"))
}

fn names(cursor: &mut Cursor) -> Result<Argument> {
    let mut names: Vec<String> = Vec::new();
    while names.is_empty() || cursor.eat_token(&Token::Comma) {
        names.push(match cursor.string() {
            Some(name) => name,
            None => cursor.name()?,
        });
    }
    if let Some(twice) = names.iter().duplicates().next() {
        let message = format!("column {} specified more than once", quoted(twice));
        return Err(Refusal::new(SqlState::DUPLICATE_COLUMN, message, "Name each column once."));
    }
    Ok(Argument::Columns(Columns::Named(names)))
}

fn interpret(given: &Given) -> Result<Options> {
    if let Some(twice) = given.iter().map(|(name, _)| name).duplicates().next() {
        let hint = format!("Give {} once.", quoted(twice));
        return Err(Refusal::new(SqlState::SYNTAX_ERROR, "conflicting or redundant options", hint));
    }
    let find = |wanted: &str| given.iter().find(|option| option.0 == wanted).map(|it| &it.1);
    let format = match find("format").map(|argument| argument.text("format")).transpose()? {
        None | Some("text") => Format::Text,
        Some("csv") => Format::Csv,
        Some("binary") => Format::Binary,
        Some(other) => {
            let message = format!("COPY format {} not recognized", quoted(other));
            return Err(invalid(message, "The formats are text, csv and binary."));
        }
    };
    let mut options = Options::new(format);
    for (name, argument) in given {
        apply(&mut options, name, argument)?;
    }
    if find("escape").is_none() {
        options.escape = options.quote;
    }
    check(&options)?;
    Ok(options)
}

fn apply(options: &mut Options, name: &str, argument: &Argument) -> Result<()> {
    match name {
        "format" => {}
        "delimiter" | "null" if options.is_binary() => {
            let message = format!("cannot specify {} in BINARY mode", name.to_uppercase());
            return Err(Refusal::new(SqlState::SYNTAX_ERROR, message, "Leave the option out."));
        }
        _ if CSV_ONLY.contains(&name) && options.format != Format::Csv => {
            let message = format!("COPY {} available only in CSV mode", name.replace('_', " "));
            return Err(impossible(message, "Give FORMAT csv, or leave the option out."));
        }
        "delimiter" => options.delimiter = argument.byte(name)?,
        "quote" => options.quote = argument.byte(name)?,
        "escape" => options.escape = argument.byte(name)?,
        "null" => options.null = argument.text(name)?.into(),
        "force_quote" => options.force_quote = argument.columns(name)?,
        "force_null" => options.force_null = argument.columns(name)?,
        "force_not_null" => options.force_not_null = argument.columns(name)?,
        "header" if argument.is("match") => options.header = Header::Match,
        "header" => {
            options.header = if argument.flag(name)? { Header::Present } else { Header::Absent };
        }
        // It spares PostgreSQL a later vacuum, and there is none to spare here.
        "freeze" => {
            argument.flag(name)?;
        }
        "encoding" => {
            let encoding = argument.text(name)?;
            let plain = encoding.to_ascii_lowercase().replace(['-', '_'], "");
            if plain != "utf8" && plain != "unicode" {
                let what = format!("encoding {}", quoted(encoding));
                return Err(Refusal::unsupported(what, "Convert the data to UTF-8."));
            }
        }
        "on_error" if argument.is("stop") => {}
        _ if UNSUPPORTED.contains(&name) => {
            let hint = "Leave it out. COPY loads every row or none, and NULL means the default.";
            return Err(Refusal::unsupported(format!("COPY option {}", name.to_uppercase()), hint));
        }
        _ => {
            let known = || GENERAL.into_iter().chain(CSV_ONLY);
            let hint = did_you_mean(name, known())
                .unwrap_or_else(|| format!("The options are {}.", known().join(", ")));
            let message = format!("option {} not recognized", quoted(name));
            return Err(Refusal::new(SqlState::SYNTAX_ERROR, message, hint));
        }
    }
    Ok(())
}

/// Refuses options under which data could be read in two ways.
fn check(options: &Options) -> Result<()> {
    let is_csv = options.format == Format::Csv;
    let null = options.null.as_bytes();
    let delimiter = options.delimiter;
    let other = "Choose another character.";
    let is_break = |byte: &u8| matches!(*byte, b'\n' | b'\r');
    Err(if options.is_binary() && options.header != Header::Absent {
        impossible("cannot specify HEADER in BINARY mode", "Leave the option out.")
    } else if is_break(&delimiter) || is_break(&options.quote) {
        invalid("COPY delimiter and quote cannot be newline or carriage return", other)
    } else if null.iter().any(is_break) {
        invalid("COPY null representation cannot use newline or carriage return", other)
    } else if !is_csv && matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9') {
        invalid(format!("COPY delimiter cannot be \"{}\"", char::from(delimiter)), other)
    } else if is_csv && delimiter == options.quote {
        invalid("COPY delimiter and quote must be different", other)
    } else if null.contains(&delimiter) {
        impossible("COPY delimiter must not appear in the NULL specification", other)
    } else if is_csv && null.contains(&options.quote) {
        impossible("CSV quote character must not appear in the NULL specification", other)
    } else {
        return Ok(());
    })
}

fn invalid(message: impl Into<String>, hint: &'static str) -> Refusal {
    Refusal::new(SqlState::INVALID_PARAMETER, message, hint)
}

fn impossible(message: impl Into<String>, hint: &'static str) -> Refusal {
    Refusal::new(SqlState::FEATURE_NOT_SUPPORTED, message, hint)
}

impl Argument {
    fn is(&self, word: &str) -> bool {
        matches!(self, Self::Text(text) if text.eq_ignore_ascii_case(word))
    }

    fn text(&self, name: &str) -> Result<&str> {
        let Self::Text(text) = self else {
            let message = format!("{name} requires a parameter");
            return Err(Refusal::new(SqlState::SYNTAX_ERROR, message, "Give it a quoted string."));
        };
        Ok(text.as_str())
    }

    fn byte(&self, name: &str) -> Result<u8> {
        match self.text(name)?.as_bytes() {
            &[byte] => Ok(byte),
            _ => Err(impossible(
                format!("COPY {name} must be a single one-byte character"),
                "Give one ASCII character. A tab is written E'\\t'.",
            )),
        }
    }

    fn flag(&self, name: &str) -> Result<bool> {
        if matches!(self, Self::Absent) || self.is("true") || self.is("on") || self.is("1") {
            return Ok(true);
        }
        if self.is("false") || self.is("off") || self.is("0") {
            return Ok(false);
        }
        let message = format!("{name} requires a Boolean value");
        Err(Refusal::new(SqlState::SYNTAX_ERROR, message, "Give true or false."))
    }

    fn columns(&self, name: &str) -> Result<Columns> {
        match self {
            Self::Columns(columns) => Ok(columns.clone()),
            _ => Err(invalid(
                format!("argument to option \"{name}\" must be a list of column names"),
                "Put the names in parentheses, or give * for all.",
            )),
        }
    }
}
