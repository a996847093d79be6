//! The statements about users: CREATE, ALTER and DROP USER, GRANT and REVOKE.

use super::cursor::Cursor;
use crate::queue::policy::Role;
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use itertools::Itertools;
use sqlparser::tokenizer::Token;

const OPTIONS_HINT: &str = "Write CREATE USER name PASSWORD 'secret' [IN ROLE worker], or ALTER USER name PASSWORD 'secret'.";

/// What `createuser` sends for a plain user, and is always so here.
const GIVEN_OPTIONS: &[&str] =
    &["inherit", "nocreatedb", "nocreaterole", "noreplication", "nobypassrls"];
/// The words of PostgreSQL's other options. Any other word may be a misplaced password.
const OTHER_OPTIONS: &[&str] = &[
    "connection limit",
    "valid until",
    "nologin",
    "noinherit",
    "replication",
    "bypassrls",
    "rename",
    "set",
    "reset",
    "in",
    "role",
    "admin",
    "user",
    "sysid",
];

/// What one statement does to one or more users.
#[derive(Clone, Debug)]
pub struct AccountChange {
    pub tag: &'static str,
    /// What the audit log calls it.
    pub command: &'static str,
    pub verb: AccountVerb,
    /// `None` is the session's own user.
    pub users: Vec<Option<String>>,
    /// The inner `None` takes the password away.
    pub password: Option<Option<Password>>,
    /// Each role, and whether it is given or taken away.
    pub roles: Vec<(Role, bool)>,
    /// Where the roles hold. With none, it is in all.
    pub databases: Vec<String>,
}

/// Whether the users are made, changed or removed. GRANT and REVOKE are `Alter`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccountVerb {
    Create,
    Alter,
    Drop,
    DropIfExists,
}

/// A password as the client gave it. `Debug` hides it, so that a printed plan cannot leak it.
#[derive(Clone)]
pub struct Password(pub String);

impl std::fmt::Debug for Password {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Password")
    }
}

/// `None` if the statement is none of these.
pub fn parse(cursor: &mut Cursor) -> Result<Option<AccountChange>> {
    let commands = [
        "create user",
        "create role",
        "alter user",
        "alter role",
        "drop user",
        "drop role",
        "grant",
        "revoke",
    ];
    let Some(command) = cursor.eat_one_of(&commands) else { return Ok(None) };
    let audited_as = match command {
        "grant" => "GRANT",
        "revoke" => "REVOKE",
        "create user" | "create role" => "CREATE USER",
        "alter user" | "alter role" => "ALTER USER",
        _ => "DROP USER",
    };
    let new = |tag, verb, users| {
        let (password, roles, databases) = Default::default();
        AccountChange { tag, command: audited_as, verb, users, password, roles, databases }
    };
    let change = match command {
        "grant" | "revoke" => {
            let is_given = command == "grant";
            let roles = roles(cursor, is_given)?;
            let is_scoped = cursor.eat_words("on database");
            let databases = if is_scoped { list(cursor, Cursor::name)? } else { Vec::new() };
            let (word, tag) = if is_given { ("to", "GRANT ROLE") } else { ("from", "REVOKE ROLE") };
            cursor.expect_word(word)?;
            let users = list(cursor, user)?;
            if let Some(clause) = cursor.eat_one_of(&["with", "granted by"]) {
                return Err(Refusal::unsupported(
                    format!("{} here", clause.to_uppercase()),
                    "Only admins grant roles.",
                ));
            }
            // Nothing depends on a grant, so both mean the same.
            if !is_given {
                cursor.eat_one_of(&["cascade", "restrict"]);
            }
            AccountChange { roles, databases, ..new(tag, AccountVerb::Alter, users) }
        }
        "drop user" | "drop role" => {
            let verb = if cursor.eat_words("if exists") {
                AccountVerb::DropIfExists
            } else {
                AccountVerb::Drop
            };
            new("DROP ROLE", verb, list(cursor, user)?)
        }
        "alter user" | "alter role" => {
            options(new("ALTER ROLE", AccountVerb::Alter, vec![user(cursor)?]), cursor, true)?
        }
        _ => {
            let change = new("CREATE ROLE", AccountVerb::Create, vec![Some(cursor.name()?)]);
            options(change, cursor, command == "create user")?
        }
    };
    cursor.end()?;
    Ok(Some(change))
}

fn list<T>(cursor: &mut Cursor, item: impl Fn(&mut Cursor) -> Result<T>) -> Result<Vec<T>> {
    let mut items = vec![item(cursor)?];
    while cursor.eat_token(&Token::Comma) {
        items.push(item(cursor)?);
    }
    Ok(items)
}

fn user(cursor: &mut Cursor) -> Result<Option<String>> {
    match cursor.eat_one_of(&["current_user", "session_user", "current_role"]) {
        Some(_) => Ok(None),
        None => cursor.name().map(Some),
    }
}

fn roles(cursor: &mut Cursor, is_given: bool) -> Result<Vec<(Role, bool)>> {
    let hint = "The roles are producer, worker, reader, operator and admin: GRANT worker [ON DATABASE shop] TO name.";
    let privileges = [
        "all",
        "select",
        "insert",
        "update",
        "delete",
        "truncate",
        "usage",
        "connect",
        "execute",
        "create",
        "temp",
        "temporary",
    ];
    if cursor.eat_one_of(&privileges).is_some() {
        return Err(Refusal::unsupported("a privilege on one object", hint));
    }
    list(cursor, |cursor| {
        let name = cursor.name()?;
        let unknown = || {
            Refusal::new(
                SqlState::UNDEFINED_OBJECT,
                format!("role {} does not exist", quoted(&name)),
                hint,
            )
        };
        Ok((Role::from_name(&name).ok_or_else(unknown)?, is_given))
    })
}

fn options(
    mut change: AccountChange,
    cursor: &mut Cursor,
    mut can_log_in: bool,
) -> Result<AccountChange> {
    cursor.eat_words("with");
    let is_new = change.verb == AccountVerb::Create;
    let mut given = Vec::new();
    while cursor.peek().is_some() {
        if cursor.eat_one_of(GIVEN_OPTIONS).is_some() {
            continue;
        }
        let known = [
            "password",
            "encrypted password",
            "superuser",
            "nosuperuser",
            "login",
            "createdb",
            "createrole",
        ];
        let option = cursor
            .eat_one_of(&known)
            .or_else(|| cursor.eat_one_of(if is_new { &["in role"] } else { &[] }));
        match option.or_else(|| cursor.eat_one_of(OTHER_OPTIONS)) {
            Some("in role") => change.roles.extend(roles(cursor, true)?),
            Some("login") => can_log_in = true,
            Some("createdb" | "createrole") => {}
            Some(word @ ("superuser" | "nosuperuser")) => {
                change.roles.insert(0, (Role::Admin, word == "superuser"))
            }
            Some("password" | "encrypted password") if cursor.eat_words("null") => {
                change.password = Some(None)
            }
            Some("password" | "encrypted password") => {
                // The usual syntax error would quote what came, which may be the password.
                let message = "a password must be in single quotes";
                let unquoted = || Refusal::new(SqlState::SYNTAX_ERROR, message, OPTIONS_HINT);
                change.password = Some(Some(Password(cursor.string().ok_or_else(unquoted)?)));
            }
            Some("connection limit")
                if cursor.eat_token(&Token::Minus)
                    && cursor.eat_token(&Token::Number("1".into(), false)) => {}
            Some("valid until") if cursor.string().is_some_and(|time| time == "infinity") => {}
            Some("nologin") => {
                return Err(Refusal::unsupported(
                    "NOLOGIN",
                    "PASSWORD NULL keeps a user from logging in.",
                ));
            }
            Some(word) => {
                return Err(Refusal::unsupported(
                    format!("{} for a user", word.to_uppercase()),
                    OPTIONS_HINT,
                ));
            }
            None => return Err(Refusal::unsupported("this option for a user", OPTIONS_HINT)),
        }
        if let Some(word) = option {
            // An option and its opposite count as one.
            given.push(word.trim_start_matches("no").trim_start_matches("encrypted "));
        }
    }
    check_options(&change, &given, can_log_in)?;
    Ok(change)
}

/// Refuses options that are each valid, and do not go together.
fn check_options(change: &AccountChange, given: &[&str], can_log_in: bool) -> Result<()> {
    if !given.iter().all_unique() {
        return Err(Refusal::new(
            SqlState::SYNTAX_ERROR,
            "conflicting or redundant options",
            "Give each option once.",
        ));
    }
    if given.iter().any(|word| word.starts_with("create"))
        && !change.roles.contains(&(Role::Admin, true))
    {
        return Err(Refusal::unsupported(
            "CREATEDB or CREATEROLE for a user who is no admin",
            OPTIONS_HINT,
        ));
    }
    if !can_log_in {
        return Err(Refusal::unsupported("a role that cannot log in", OPTIONS_HINT));
    }
    Ok(())
}
