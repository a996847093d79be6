//! CREATE DATABASE and DROP DATABASE, and the databases that other statements name.

use super::cursor::Cursor;
use crate::sql::bind;
use crate::sql::refusal::{Refusal, Result};
use itertools::Itertools;
use sqlparser::tokenizer::{Token, TokenWithSpan};

/// What one statement does to a database.
#[derive(Debug)]
pub enum DatabaseChange {
    Create(String),
    Drop { name: String, may_be_missing: bool, is_forced: bool },
}

impl DatabaseChange {
    pub fn tag(&self) -> &'static str {
        match self {
            Self::Create(_) => "CREATE DATABASE",
            Self::Drop { .. } => "DROP DATABASE",
        }
    }
}

/// `None` if the statement is neither.
pub fn parse(cursor: &mut Cursor) -> Result<Option<DatabaseChange>> {
    let change = if cursor.eat_words("create database") {
        if cursor.eat_words("if not exists") {
            return Err(cursor.error("As in PostgreSQL, there is no IF NOT EXISTS. Look in pg_database, or ignore 42P04."));
        }
        let name = cursor.name()?;
        cursor.eat_words("with");
        while cursor.peek().is_some() {
            check_option(cursor)?;
        }
        DatabaseChange::Create(name)
    } else if cursor.eat_words("drop database") {
        let may_be_missing = cursor.eat_words("if exists");
        let name = cursor.name()?;
        let is_forced = cursor.eat_words("with") || cursor.peek().is_some();
        if is_forced
            && !(cursor.eat_token(&Token::LParen)
                && cursor.eat_words("force")
                && cursor.eat_token(&Token::RParen))
        {
            return Err(cursor.expected("WITH (FORCE)"));
        }
        DatabaseChange::Drop { name, may_be_missing, is_forced }
    } else {
        return Ok(None);
    };
    cursor.end()?;
    Ok(Some(change))
}

/// Passes an option that asks for what every database here has, as frameworks' test runners send.
fn check_option(cursor: &mut Cursor) -> Result<()> {
    let option = match cursor.eat_words("connection limit") {
        true => "connection limit".into(),
        false => cursor.name()?,
    };
    cursor.eat_token(&Token::Eq);
    let (allowed, hint): (&[&str], _) = match option.as_str() {
        "encoding" => (&["utf8", "utf-8", "unicode"], "Every database is in UTF8."),
        "template" => (&["template0", "template1"], "A database starts empty. Leave TEMPLATE out."),
        "locale" | "lc_collate" | "lc_ctype" => {
            (&["c", "posix", "c.utf-8", "c.utf8"], "Text sorts by its bytes, as in the locale C.")
        }
        "owner" => (&[], "Create it without, and then GRANT admin ON DATABASE name TO user."),
        _ => (&[], "Write CREATE DATABASE name."),
    };
    let value = cursor.string().or_else(|| cursor.name().ok()).unwrap_or_default().to_lowercase();
    if value == "default" || allowed.contains(&value.as_str()) {
        return Ok(());
    }
    Err(Refusal::unsupported(format!("this {} for a database", option.to_uppercase()), hint))
}

/// The first part of each name such as `shop.public.jobs`. Plans are shared by all databases, so
/// only a session can tell whether that is its own.
pub fn named_in(tokens: &[TokenWithSpan]) -> Vec<String> {
    let names = tokens.iter().map(|it| &it.token).tuple_windows().filter_map(|parts| match parts {
        (Token::Word(database), Token::Period, Token::Word(schema), Token::Period) => {
            let [database, schema] =
                [database, schema].map(|word| bind::fold(&word.to_ident(tokens[0].span)));
            bind::SCHEMAS.contains(&schema.as_str()).then_some(database)
        }
        _ => None,
    });
    names.unique().collect()
}
