//! The columns that an expression can name, in its own query and in those around it.

use super::{Binder, names};
use crate::sql::expr::{Expr, Slot};
use crate::sql::plan::{Call, Purpose, Scan, Source, Window};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::Type;
use itertools::Itertools;
use sqlparser::ast::{self, Ident};

/// What the FROM clause of one query lets its expressions name.
#[derive(Clone, Default)]
pub struct Scope {
    pub ranges: Vec<Range>,
    /// What `*` and a bare name see. A column that USING joins on is here once.
    pub columns: Vec<ScopeColumn>,
}

/// A table in FROM, under its alias.
#[derive(Clone)]
pub struct Range {
    pub alias: String,
    /// Whether it is a function of one column, whose alias means that column's value.
    pub is_value: bool,
    /// Whether an outer join can leave it out.
    pub is_optional: bool,
    pub columns: Vec<ScopeColumn>,
    /// Those that can be named, though `*` leaves them out.
    pub system_columns: Vec<ScopeColumn>,
}

/// A column under the name by which a query sees it.
#[derive(Clone)]
pub struct ScopeColumn {
    pub name: String,
    pub origin: Origin,
}

/// Where a column's value comes from.
#[derive(Clone)]
pub enum Origin {
    /// It gets a slot, and is read at all, only if it is named.
    Table {
        scan: usize,
        column: usize,
        ty: Type,
    },
    Value(Expr),
}

/// One query that is being bound, and what has been found in its expressions.
#[derive(Clone, Default)]
pub struct Level {
    pub scope: Scope,
    /// The clause being bound, if it cannot hold aggregates or windows.
    pub no_aggregates_in: Option<&'static str>,
    pub allows_set_functions: bool,
    pub aggregates: Vec<(Slot, Call)>,
    pub windows: Vec<Window>,
    /// The calls of set-returning functions, each with the slots of its columns.
    pub set_functions: Vec<(Vec<Slot>, Expr)>,
    /// Each under its text.
    pub subqueries: Vec<((String, Purpose), Expr)>,
    pub named_windows: Vec<(String, ast::WindowSpec)>,
}

impl Scope {
    pub fn of(alias: String, columns: Vec<ScopeColumn>) -> Self {
        Self {
            ranges: vec![Range {
                alias,
                is_value: false,
                is_optional: false,
                columns: columns.clone(),
                system_columns: Vec::new(),
            }],
            columns,
        }
    }

    fn system_columns(&self) -> Vec<ScopeColumn> {
        self.ranges.iter().flat_map(|range| range.system_columns.clone()).collect()
    }

    /// The scope of both together. No alias may be in both.
    pub fn beside(mut self, other: Self) -> Result<Self> {
        if let Some(twice) = other.ranges.iter().find(|new| {
            !new.alias.is_empty() && self.ranges.iter().any(|old| old.alias == new.alias)
        }) {
            let message = format!("table name {} specified more than once", quoted(&twice.alias));
            return Err(Refusal::new(
                SqlState::DUPLICATE_ALIAS,
                message,
                "Give one of them an alias.",
            ));
        }
        self.ranges.extend(other.ranges);
        self.columns.extend(other.columns);
        Ok(self)
    }
}

/// The one column of this name, if there is any.
pub fn find(columns: &[ScopeColumn], name: &str) -> Result<Option<ScopeColumn>> {
    let mut matching = columns.iter().filter(|column| column.name == name);
    let first = matching.next();
    if first.is_some() && matching.next().is_some() {
        let message = format!("column reference {} is ambiguous", quoted(name));
        let hint = "Put its table's name before it.";
        return Err(Refusal::new(SqlState::AMBIGUOUS_COLUMN, message, hint));
    }
    Ok(first.cloned())
}

impl Binder {
    /// Binds something with `scope` as the innermost query's columns.
    pub(super) fn within<T>(
        &mut self,
        scope: &Scope,
        clause: &'static str,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.levels.push(Level {
            scope: scope.clone(),
            no_aggregates_in: Some(clause),
            ..Level::default()
        });
        let bound = bind(self);
        self.levels.pop();
        bound
    }

    /// The innermost level. An expression outside any query, as in `INSERT ... VALUES`, gets an
    /// empty one.
    pub(super) fn level(&mut self) -> &mut Level {
        if self.levels.is_empty() {
            self.levels.push(Level { no_aggregates_in: Some("VALUES"), ..Level::default() });
        }
        let innermost = self.levels.len() - 1;
        &mut self.levels[innermost]
    }

    /// Starts a new reading of a table. Gives its number and its columns.
    pub(super) fn scan(&mut self, source: Source) -> (usize, Vec<ScopeColumn>) {
        let scan = self.layout.scans.len();
        self.layout.scans.push(Scan {
            source,
            columns: Vec::new(),
            count_slot: None,
            is_sampled: false,
            order: None,
        });
        let named = |(column, declared): (usize, &crate::sql::tables::Column)| ScopeColumn {
            name: declared.name.into(),
            origin: Origin::Table { scan, column, ty: declared.ty },
        };
        (scan, source.columns().into_iter().enumerate().map(named).collect())
    }

    /// The column's value. A table's column is added to its scan the first time.
    pub(super) fn read(&mut self, named: &ScopeColumn) -> Result<Expr> {
        match named.origin {
            Origin::Value(ref expr) => self.copy(expr),
            Origin::Table { scan, column, ty } => {
                if let Some(&(_, slot)) =
                    self.layout.scans[scan].columns.iter().find(|(known, _)| *known == column)
                {
                    return Ok(Expr::column(slot, ty));
                }
                let slot = self.slot()?;
                self.layout.scans[scan].columns.push((column, slot));
                Ok(Expr::column(slot, ty))
            }
        }
    }

    /// The table that `qualifier` names, as in `jobs.id` or `jobs.*`.
    pub(super) fn range(&self, qualifier: &Ident) -> Result<Range> {
        let name = names::fold(qualifier);
        let mut ranges = self.levels.iter().rev().flat_map(|level| &level.scope.ranges);
        ranges.find(|range| range.alias == name).cloned().ok_or_else(|| {
            let message = format!("missing FROM-clause entry for table {}", quoted(&name));
            names::at(
                Refusal::new(SqlState::UNDEFINED_TABLE, message, "Name it, or its alias, in FROM."),
                qualifier,
            )
        })
    }

    /// Resolves `name` or `table.name`. A bare name that is no column may be a table's whole row.
    pub(super) fn column(&mut self, parts: &[Ident]) -> Result<Expr> {
        let (qualifier, ident) = match parts {
            [.., qualifier, ident] => (Some(self.range(qualifier)?), ident),
            _ => (None, &parts[0]),
        };
        let name = names::fold(ident);
        let places = match &qualifier {
            Some(range) => vec![&range.columns[..]],
            None => self.levels.iter().rev().map(|level| &level.scope.columns[..]).collect(),
        };
        let found = places.iter().find_map(|columns| find(columns, &name).transpose()).transpose();
        if let Some(named) = found.map_err(|refusal| names::at(refusal, ident))? {
            return self.read(&named);
        }
        let systems = match &qualifier {
            Some(range) => vec![range.system_columns.clone()],
            None => self.levels.iter().rev().map(|level| level.scope.system_columns()).collect(),
        };
        if let Some(named) =
            systems.iter().find_map(|it| find(it, &name).transpose()).transpose()?
        {
            return self.read(&named);
        }
        let known = places
            .iter()
            .flat_map(|columns| columns.iter())
            .map(|column| column.name.as_str())
            .collect_vec();
        let shown =
            qualifier.as_ref().map_or(quoted(&name), |range| format!("{}.{name}", range.alias));
        let unknown = names::at(names::unknown_column(&shown, &name, &known), &parts[0]);
        match self.range(ident) {
            Ok(range) if qualifier.is_none() => self.whole_row(&range),
            _ => Err(unknown),
        }
    }
}
