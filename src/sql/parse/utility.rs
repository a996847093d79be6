//! The statements about the session: settings, channels and transactions.

use super::Channel;
use super::cursor::Cursor;
use crate::sql::expr::{Expr, Kind, functions};
use crate::sql::refusal::{Refusal, Result, quoted};
use crate::sql::statement::{Control, Setting, Statement, TransactionModes};
use crate::sql::value::Type;
use crate::sql::value::text::parse_interval;
use sqlparser::tokenizer::Token;

/// Valid in PostgreSQL, so refused as unsupported and not as bad syntax.
#[rustfmt::skip]
const OTHER_COMMANDS: &[&str] = &[
    "ALTER", "ANALYZE", "CALL", "CHECKPOINT", "CLUSTER", "COMMENT", "CREATE", "DO", "DROP", 
    "IMPORT", "LOAD", "LOCK", "MERGE",  "REASSIGN", "REFRESH", "REINDEX",  "SECURITY", "VACUUM",
];

/// `None` for a statement on tables. The outer error is one of syntax.
pub fn parse(cursor: &mut Cursor) -> Result<Option<Result<Statement>>> {
    if cursor.peek() == Some(&Token::LParen)
        || cursor.eat_one_of(&["insert", "select", "update", "delete", "with", "values"]).is_some()
    {
        return Ok(None);
    }
    if let Some(change) = super::accounts::parse(cursor)? {
        return Ok(Some(Ok(Statement::Account(change))));
    }
    if let Some(change) = super::databases::parse(cursor)? {
        return Ok(Some(Ok(Statement::Database(change))));
    }
    if cursor.eat_words("create extension") {
        return create_extension(cursor).map(Some);
    }
    if let Some(command) = cursor.eat_one_of(OTHER_COMMANDS) {
        let hint = "jobwire has a fixed schema. Jobs are enqueued with INSERT INTO jobs, and taken with SELECT ... FOR TAKE.";
        return Ok(Some(Err(Refusal::unsupported(command, hint))));
    }
    let statement = if cursor.eat_words("listen") {
        Channel::parse(&channel_name(cursor)?).map(Statement::Listen)
    } else if cursor.eat_words("unlisten") {
        let name = if cursor.eat_token(&Token::Mul) { None } else { Some(channel_name(cursor)?) };
        // PostgreSQL lets a client stop listening to anything.
        Ok(name
            .map(|name| Channel::parse(&name))
            .transpose()
            .map_or(Statement::Nothing("UNLISTEN"), Statement::Unlisten))
    } else if cursor.eat_words("backup") {
        if !cursor.eat_words("to stdout") {
            return Err(cursor.error("Write BACKUP TO STDOUT, or run `jobwire backup`."));
        }
        Ok(Statement::Backup)
    } else if let Some(control) = control(cursor)? {
        match cursor.eat_one_of(&["and chain", "and no chain"]) {
            Some("and chain") => Err(Refusal::unsupported("AND CHAIN", "Send BEGIN after it.")),
            _ => Ok(Statement::Control(control)),
        }
    } else {
        Ok(session_statement(cursor)?)
    };
    cursor.end()?;
    Ok(Some(statement))
}

/// The one extension is always there.
fn create_extension(cursor: &mut Cursor) -> Result<Result<Statement>> {
    cursor.eat_words("if not exists");
    let name = cursor.name()?;
    if name != "pgmq" {
        let what = format!("the extension {}", quoted(&name));
        return Ok(Err(Refusal::unsupported(what, "The only one is pgmq.")));
    }
    cursor.eat_words("with");
    cursor.eat_words("schema pgmq");
    cursor.eat_words("cascade");
    cursor.end()?;
    Ok(Ok(Statement::Nothing("CREATE EXTENSION")))
}

fn session_statement(cursor: &mut Cursor) -> Result<Statement> {
    let all_or = |cursor: &mut Cursor, name: fn(&mut Cursor) -> Result<String>| {
        if cursor.eat_words("all") { Ok(None) } else { name(cursor).map(Some) }
    };
    let commands =
        ["notify", "set", "reset", "show", "deallocate prepare", "deallocate", "close", "discard"];
    Ok(match cursor.eat_one_of(&commands) {
        Some("notify") => notify(cursor)?,
        Some("set") => set(cursor)?,
        Some("reset") if cursor.eat_one_of(&["session authorization", "role"]).is_some() => {
            Statement::Nothing("RESET")
        }
        Some("reset") => Statement::Reset(all_or(cursor, setting_name)?),
        Some("show") => all_or(cursor, setting_name)?.map_or(Statement::ShowAll, Statement::Show),
        Some("close") => Statement::Close(all_or(cursor, Cursor::name)?),
        Some("discard") => {
            match cursor.eat_one_of(&["all", "plans", "sequences", "temp", "temporary"]) {
                Some("all") => Statement::DiscardAll,
                Some("plans") => Statement::Nothing("DISCARD PLANS"),
                Some("sequences") => Statement::Nothing("DISCARD SEQUENCES"),
                Some(_) => Statement::Nothing("DISCARD TEMP"),
                None => return Err(cursor.expected("ALL")),
            }
        }
        Some(_) => Statement::Deallocate(all_or(cursor, Cursor::name)?),
        None => {
            return Err(cursor.expected("a statement, such as INSERT, SELECT, LISTEN or NOTIFY"));
        }
    })
}

fn channel_name(cursor: &mut Cursor) -> Result<String> {
    let name = cursor.name()?;
    if cursor.peek() == Some(&Token::Colon) {
        return Err(cursor.error("Put the channel in double quotes: LISTEN \"jobs:emails\"."));
    }
    Ok(name)
}

fn notify(cursor: &mut Cursor) -> Result<Statement> {
    let channel = channel_name(cursor)?;
    let payload =
        if cursor.eat_token(&Token::Comma) { cursor.string() } else { Some(String::new()) };
    let hint = "NOTIFY takes a quoted string. For a parameter, use SELECT pg_notify('ack', $1).";
    let arguments = [channel, payload.ok_or_else(|| cursor.error(hint))?]
        .map(|text| Expr::constant(text, Type::TEXT));
    let notify = functions::ACTIONS.iter().find(|function| function.name == "pg_notify");
    let call = notify.map(|function| Expr::new(Kind::Call(function), Type::VOID, arguments));
    Ok(Statement::Notify(call.ok_or_else(|| Refusal::internal("pg_notify is missing"))?))
}

fn control(cursor: &mut Cursor) -> Result<Option<Control>> {
    let commands = [
        "begin",
        "start transaction",
        "commit",
        "end",
        "rollback",
        "abort",
        "savepoint",
        "release",
    ];
    let Some(command) = cursor.eat_one_of(&commands) else { return Ok(None) };
    let savepoint = |cursor: &mut Cursor| {
        cursor.eat_words("savepoint");
        cursor.name()
    };
    if !matches!(command, "savepoint" | "release") {
        cursor.eat_one_of(&["work", "transaction"]);
    }
    Ok(Some(match command {
        "begin" => Control::Begin { modes: modes(cursor)?, tag: "BEGIN" },
        "start transaction" => Control::Begin { modes: modes(cursor)?, tag: "START TRANSACTION" },
        "commit" | "end" => Control::Commit,
        "savepoint" => Control::Savepoint(cursor.name()?),
        "release" => Control::Release(savepoint(cursor)?),
        _ if cursor.eat_words("to") => Control::RollbackTo(savepoint(cursor)?),
        _ => Control::Rollback,
    }))
}

fn modes(cursor: &mut Cursor) -> Result<TransactionModes> {
    let mut modes = TransactionModes::default();
    while let Some(mode) = cursor.eat_one_of(&[
        "isolation level",
        "read only",
        "read write",
        "deferrable",
        "not deferrable",
    ]) {
        match mode {
            "isolation level" => {
                let level = cursor.eat_one_of(&[
                    "read committed",
                    "read uncommitted",
                    "repeatable read",
                    "serializable",
                ]);
                modes.isolation = Some(level.ok_or_else(|| cursor.expected("an isolation level"))?);
            }
            "read only" | "read write" => modes.read_only = Some(mode == "read only"),
            _ => {}
        }
        cursor.eat_token(&Token::Comma);
    }
    Ok(modes)
}

fn set(cursor: &mut Cursor) -> Result<Statement> {
    if cursor.eat_words("session characteristics as transaction") {
        let TransactionModes { isolation, read_only } = modes(cursor)?;
        let values = [
            ("isolation", isolation.map(String::from)),
            ("read_only", read_only.map(|flag| flag.to_string())),
        ];
        let given = values.into_iter().filter(|(_, value)| value.is_some());
        let setting = |(name, value)| Setting {
            name: format!("default_transaction_{name}"),
            value,
            is_local: false,
        };
        return Ok(Statement::Set(given.map(setting).collect()));
    }
    if cursor.eat_one_of(&["session authorization default", "role none"]).is_some() {
        return Ok(Statement::Nothing("SET"));
    }
    let is_local = cursor.eat_one_of(&["local", "session"]) == Some("local");
    if cursor.eat_one_of(&["role", "authorization", "session authorization"]).is_some() {
        return Err(Refusal::unsupported(
            "changing a session's user or role",
            "Log in as that user.",
        ));
    }
    if cursor.eat_words("transaction") {
        return Ok(Statement::Control(Control::SetModes(modes(cursor)?)));
    }
    let name = match cursor.eat_one_of(&["time zone", "names", "schema"]) {
        Some("time zone") => "timezone".into(),
        Some("names") => "client_encoding".into(),
        Some(_) => "search_path".into(),
        None => {
            let name = setting_name(cursor)?;
            if !cursor.eat_words("to") && !cursor.eat_token(&Token::Eq) {
                return Err(cursor.expected("= or TO"));
            }
            name
        }
    };
    let is_default =
        cursor.eat_words("default") || (name == "timezone" && cursor.eat_words("local"));
    if name == "timezone" && cursor.eat_words("interval") {
        let value = Some(zone_offset(cursor)?);
        return Ok(Statement::Set(vec![Setting { name, value, is_local }]));
    }
    let value = if is_default { None } else { Some(setting_value(cursor)?) };
    Ok(Statement::Set(vec![Setting { name, value, is_local }]))
}

/// The rest of `INTERVAL '+02:00' HOUR TO MINUTE`, as a POSIX zone, whose offset counts westwards.
fn zone_offset(cursor: &mut Cursor) -> Result<String> {
    let text = cursor.string().ok_or_else(|| cursor.expected("an offset in quotes"))?;
    let is_hours = cursor.eat_one_of(&["hour to minute", "hour"]) == Some("hour");
    let interval = parse_interval(&if is_hours { format!("{text} hours") } else { text })?;
    let minutes = interval.total_micros() / 60_000_000;
    let (east, west) = if minutes < 0 { ('-', '+') } else { ('+', '-') };
    let clock = format!("{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60);
    let clock = clock.strip_suffix(":00").unwrap_or(&clock);
    Ok(format!("<{east}{clock}>{west}{clock}"))
}

fn setting_name(cursor: &mut Cursor) -> Result<String> {
    let mut name = match cursor.eat_one_of(&[
        "time zone",
        "transaction isolation level",
        "session authorization",
    ]) {
        Some("time zone") => "timezone".into(),
        Some("session authorization") => "session_authorization".into(),
        Some(_) => "transaction_isolation".into(),
        None => cursor.name()?,
    };
    while cursor.eat_token(&Token::Period) {
        name = name + "." + &cursor.name()?;
    }
    Ok(name)
}

fn setting_value(cursor: &mut Cursor) -> Result<String> {
    let mut items = Vec::new();
    while items.is_empty() || cursor.eat_token(&Token::Comma) {
        let sign = if cursor.eat_token(&Token::Minus) { "-" } else { "" };
        cursor.eat_token(&Token::Plus);
        let number = cursor.take(|token| match token {
            Token::Number(digits, _) => Some(format!("{sign}{digits}")),
            _ => None,
        });
        let item = match number {
            None if sign.is_empty() => cursor.string().or_else(|| cursor.name().ok()),
            number => number,
        };
        items.push(item.ok_or_else(|| {
            cursor.error(
                "SET takes a constant. For a parameter, use SELECT set_config(name, $1, false).",
            )
        })?);
    }
    Ok(items.join(", "))
}
