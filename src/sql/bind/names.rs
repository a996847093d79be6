//! Names as PostgreSQL folds them, and the tables that they stand for.

use crate::sql::catalog;
use crate::sql::plan::Source;
use crate::sql::refusal::{Refusal, Result, SqlState, did_you_mean, quoted};
use crate::sql::tables::Table;
use itertools::Itertools;
use sqlparser::ast::{self, Ident, ObjectName};

pub const SCHEMAS: [&str; 3] = ["pg_catalog", "public", "information_schema"];

/// In lower case, unless it is quoted, and cut to PostgreSQL's length.
pub fn fold(ident: &Ident) -> String {
    let name = &ident.value[..ident.value.floor_char_boundary(63)];
    if ident.quote_style.is_some() { name.into() } else { name.to_ascii_lowercase() }
}

pub fn at(refusal: Refusal, ident: &Ident) -> Refusal {
    refusal.at(ident.span.start.column)
}

pub fn idents(name: &ObjectName) -> Vec<&Ident> {
    name.0.iter().filter_map(ast::ObjectNamePart::as_ident).collect()
}

pub fn at_name(refusal: Refusal, name: &ObjectName) -> Refusal {
    idents(name).into_iter().fold(refusal, at)
}

/// The name, less any of the server's schemas before it. With another, it matches nothing.
pub fn unqualified(name: &ObjectName) -> String {
    match idents(name)[..] {
        [schema, name] if SCHEMAS.contains(&fold(schema).as_str()) => fold(name),
        ref parts => parts.iter().map(|part| fold(part)).join("."),
    }
}

/// `parts` is the table's name, perhaps after its schema and its database.
pub fn table(parts: &[String]) -> Result<Source> {
    let is_named = |schema: &str, name: &str| match parts {
        [only] => only == name && schema != "information_schema",
        [given, last] | [_, given, last] => given == schema && last == name,
        _ => false,
    };
    if let Some(table) = Table::ALL.into_iter().find(|table| is_named("public", table.name())) {
        return Ok(Source::Queue(table));
    }
    if let Some(table) = catalog::tables().find(|table| is_named(table.schema, table.name)) {
        return Ok(Source::Catalog(table));
    }
    if let [schema, name] = parts
        && schema == "pgmq"
        && let Some(refusal) = crate::sql::pgmq::lacks(name)
    {
        return Err(refusal);
    }
    let wanted = parts.join(".");
    let names = || Table::ALL.into_iter().map(Table::name);
    let hint = did_you_mean(&wanted, names())
        .unwrap_or_else(|| format!("The tables are {}.", names().join(", ")));
    let message = format!("relation {} does not exist", quoted(&wanted));
    Err(Refusal::new(SqlState::UNDEFINED_TABLE, message, hint))
}

pub fn source(name: &ObjectName) -> Result<Source> {
    table(&idents(name).into_iter().map(fold).collect_vec())
        .map_err(|refusal| at_name(refusal, name))
}

impl Source {
    pub fn writable(self) -> Result<Table> {
        match self {
            Self::Queue(table) if table.is_writable() => Ok(table),
            _ => Err(Refusal::new(
                SqlState::WRONG_OBJECT_TYPE,
                format!("cannot change \"{}\"", self.name()),
                "It is read-only. Change jobs, queues, strand_rules or crons instead.",
            )),
        }
    }
}

/// A column that a statement writes.
pub fn target_column(table: Table, name: &str) -> Result<usize> {
    let names = table.columns().iter().map(|column| column.name).collect_vec();
    names.iter().position(|known| *known == name).ok_or_else(|| {
        unknown_column(&format!("{} of relation \"{}\"", quoted(name), table.name()), name, &names)
    })
}

pub fn target(table: Table, name: &ObjectName) -> Result<usize> {
    target_column(table, &idents(name).into_iter().map(fold).join("."))
        .map_err(|refusal| at_name(refusal, name))
}

pub fn unknown_column(shown: &str, name: &str, known: &[&str]) -> Refusal {
    if ["ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"].contains(&name) {
        return Refusal::unsupported(format!("the system column {name}"), "Tell rows apart by id.");
    }
    let hint = did_you_mean(name, known.iter().copied()).unwrap_or_else(|| match known {
        [] => "Text goes in single quotes: 'email'.".into(),
        _ => format!("The columns are {}.", known.iter().unique().take(30).join(", ")),
    });
    Refusal::new(SqlState::UNDEFINED_COLUMN, format!("column {shown} does not exist"), hint)
}
