//! Resolves the names of tables and columns.

use super::Binder;
use crate::expr::{Expr, Kind};
use crate::refusal::{Refusal, Result, SqlState, did_you_mean, quoted};
use crate::table::{Column, Table};
use itertools::Itertools;
use sqlparser::ast::{self, Ident, ObjectName};

/// A table in FROM.
#[derive(Clone)]
pub struct Source {
    pub table: Table,
    pub alias: String,
    pub columns: Vec<&'static Column>,
    /// The columns named so far. An expression refers to one by its place here.
    pub inputs: Vec<usize>,
}

/// In lower case, unless it is quoted.
pub fn fold(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

pub fn at(refusal: Refusal, ident: &Ident) -> Refusal {
    refusal.at(ident.span.start.column)
}

pub fn idents(name: &ObjectName) -> Vec<&Ident> {
    name.0.iter().filter_map(ast::ObjectNamePart::as_ident).collect()
}

/// The name, less any of these schemas before it. With another, it matches nothing.
pub fn unqualified(name: &ObjectName, schemas: &[&str]) -> String {
    match idents(name)[..] {
        [schema, name] | [_, schema, name] if schemas.contains(&fold(schema).as_str()) => {
            fold(name)
        }
        ref parts => parts.iter().map(|part| fold(part)).join("."),
    }
}

pub fn table(name: &ObjectName) -> Result<Table> {
    let wanted = unqualified(name, &["public"]);
    Table::ALL.into_iter().find(|table| table.name() == wanted).ok_or_else(|| {
        let names = || Table::ALL.into_iter().map(Table::name);
        let hint = did_you_mean(&wanted, names())
            .unwrap_or_else(|| format!("The tables are {}.", names().join(", ")));
        let refusal = Refusal::new(
            SqlState::UNDEFINED_TABLE,
            format!("relation {} does not exist", quoted(&wanted)),
            hint,
        );
        idents(name).first().map_or(refusal.clone(), |first| at(refusal, first))
    })
}

impl Source {
    pub fn new(table: Table, alias: Option<&Ident>) -> Self {
        let alias = alias.map_or_else(|| table.name().into(), fold);
        Self { table, alias, columns: table.columns(), inputs: Vec::new() }
    }

    pub fn from_list(from: &[ast::TableWithJoins], hint: &'static str) -> Result<Option<Self>> {
        match from {
            [] => Ok(None),
            [
                ast::TableWithJoins {
                    relation: ast::TableFactor::Table { name, alias, args: None, sample: None, .. },
                    joins,
                },
            ] if joins.is_empty()
                && alias.as_ref().is_none_or(|alias| alias.columns.is_empty()) =>
            {
                Ok(Some(Self::new(table(name)?, alias.as_ref().map(|alias| &alias.name))))
            }
            _ => Err(Refusal::unsupported("a FROM that is more than one table", hint)),
        }
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.table == Table::Jobs {
            return Ok(());
        }
        let message = format!("cannot change \"{}\"", self.table.name());
        Err(Refusal::new(
            SqlState::WRONG_OBJECT_TYPE,
            message,
            "It is read-only. Change jobs instead.",
        ))
    }

    /// A column that an INSERT or UPDATE names as its target.
    pub fn target(&self, name: &ObjectName) -> Result<usize> {
        let of_relation = format!(" of relation \"{}\"", self.table.name());
        match idents(name)[..] {
            [ident] => self.position(ident, &of_relation),
            _ => Err(unknown_column(&name.to_string(), &of_relation, &self.columns)),
        }
    }

    fn position(&self, ident: &Ident, of_relation: &str) -> Result<usize> {
        let name = fold(ident);
        let position = self.columns.iter().position(|column| column.name == name);
        position.ok_or_else(|| at(unknown_column(&name, of_relation, &self.columns), ident))
    }

    pub fn read(&mut self, column: usize) -> Expr {
        let place = self.inputs.iter().position(|&input| input == column).unwrap_or_else(|| {
            self.inputs.push(column);
            self.inputs.len() - 1
        });
        Expr { ty: self.columns[column].ty, kind: Kind::Column(place) }
    }
}

fn unknown_column(name: &str, of_relation: &str, columns: &[&Column]) -> Refusal {
    let hint =
        did_you_mean(name, columns.iter().map(|column| column.name)).unwrap_or_else(
            || match columns {
                [] => "Text goes in single quotes: 'email'.".into(),
                _ => format!(
                    "The columns are {}.",
                    columns.iter().map(|column| column.name).join(", ")
                ),
            },
        );
    Refusal::new(
        SqlState::UNDEFINED_COLUMN,
        format!("column {}{of_relation} does not exist", quoted(name)),
        hint,
    )
}

impl Binder {
    /// The table that `qualifier` names, as in `jobs.id` or `jobs.*`.
    pub(super) fn qualified(&mut self, qualifier: &Ident) -> Result<&mut Source> {
        let name = fold(qualifier);
        self.source.as_mut().filter(|source| source.alias == name).ok_or_else(|| {
            let message = format!("missing FROM-clause entry for table {}", quoted(&name));
            at(
                Refusal::new(SqlState::UNDEFINED_TABLE, message, "Name it, or its alias, in FROM."),
                qualifier,
            )
        })
    }

    /// The table's column that `expr` names, if it is a name at all.
    pub(super) fn column(&mut self, expr: &ast::Expr) -> Result<Option<usize>> {
        let (source, ident) = match expr {
            ast::Expr::Nested(inner) => return self.column(inner),
            ast::Expr::Identifier(ident) => (self.source.as_mut(), ident),
            ast::Expr::CompoundIdentifier(parts) => match &parts[..] {
                [.., qualifier, ident] => (Some(self.qualified(qualifier)?), ident),
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        let source = source.ok_or_else(|| at(unknown_column(&fold(ident), "", &[]), ident))?;
        source.position(ident, "").map(Some)
    }
}
