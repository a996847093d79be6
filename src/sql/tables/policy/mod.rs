//! The tables whose rows are policies: `queues`, `job_types`, `strand_rules`, `crons` and `bookmarks`.
//!
//! A policy is always built whole. An UPDATE reads the old one as a row, sets its columns, and
//! checks the result just as an INSERT would.

mod bookmarks;
mod crons;
mod job_types;
mod queues;
mod strand_rules;
mod warnings;

pub use warnings::warning;

use super::check::{self, Checked, Unfit};
use super::{Column, Field, Table};
use crate::queue::job::{QueueName, Timestamp};
use crate::queue::policy::{Kind, Limits, Policy, QueueSettings, TypeSettings};
use crate::sql::refusal::Result;
use crate::sql::value::Value;
use std::sync::Arc;

/// What it takes to turn a row into a policy, besides the row.
#[derive(Clone, Copy)]
pub struct Means {
    pub now: Timestamp,
    /// Compiles a PostgreSQL regular expression, to match whole texts.
    pub compile: fn(&str) -> Result<crate::queue::policy::Matcher>,
}

/// A row that is being written, in which NULL means the default.
struct RowValues<'a> {
    table: Table,
    values: &'a [Value],
}

impl Table {
    /// The kind of policy that its rows are, if they are. The first column is their name.
    pub fn policy_kind(self) -> Option<Kind> {
        match self {
            Self::Queues => Some(Kind::Queue),
            Self::StrandRules => Some(Kind::StrandRule),
            Self::JobTypes => Some(Kind::Type),
            Self::Bookmarks => Some(Kind::Bookmark),
            Self::Crons => Some(Kind::Cron),
            _ => None,
        }
    }
}

pub(super) fn columns(table: Table) -> Vec<&'static Column> {
    match table {
        Table::Queues => super::columns_of(queues::FIELDS),
        Table::JobTypes => super::columns_of(job_types::FIELDS),
        Table::StrandRules => super::columns_of(strand_rules::FIELDS),
        Table::Bookmarks => super::columns_of(bookmarks::FIELDS),
        _ => super::columns_of(crons::FIELDS),
    }
}

/// The row of a type, or else of a queue, that has no settings.
pub fn without_settings(kind: Kind, name: Arc<str>) -> Policy {
    match kind {
        Kind::Type => Policy::Type(Arc::new(TypeSettings::new(name))),
        _ => Policy::Queue(Arc::new(QueueSettings::new(QueueName(name)))),
    }
}

pub fn row(policy: &Policy) -> Vec<Value> {
    fn read<R>(fields: &[Field<R>], item: &R) -> Vec<Value> {
        fields.iter().map(|field| (field.read)(item)).collect()
    }
    match policy {
        Policy::Queue(settings) => read(queues::FIELDS, settings),
        Policy::Type(settings) => read(job_types::FIELDS, settings),
        Policy::StrandRule(rule) => read(strand_rules::FIELDS, rule),
        Policy::Cron(cron) => read(crons::FIELDS, cron),
        Policy::Bookmark(bookmark) => read(bookmarks::FIELDS, bookmark),
        Policy::User(_) | Policy::Database(_) | Policy::MessageQueue(_) | Policy::Binding(_) => {
            Vec::new()
        }
    }
}

/// Sets `(column, value)` pairs on `old`, or on a row of defaults. It may take milliseconds.
pub fn build(
    table: Table,
    old: Option<&Policy>,
    changes: Vec<(usize, Value)>,
    means: Means,
) -> Result<Policy> {
    let mut values = old.map_or_else(|| vec![Value::Null; table.columns().len()], row);
    for (column, value) in changes {
        values[column] = value;
    }
    let input = RowValues { table, values: &values };
    Ok(match (table, old) {
        (Table::Queues, _) => Policy::Queue(queues::build(&input)?.into()),
        (Table::JobTypes, _) => Policy::Type(job_types::build(&input)?.into()),
        (Table::Bookmarks, _) => Policy::Bookmark(bookmarks::build(&input)?.into()),
        (Table::StrandRules, _) => Policy::StrandRule(strand_rules::build(&input, means)?.into()),
        (_, Some(Policy::Cron(old))) => {
            Policy::Cron(crons::build(&input, Some(old), means.now)?.into())
        }
        _ => Policy::Cron(crons::build(&input, None, means.now)?.into()),
    })
}

impl RowValues<'_> {
    fn optional<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Value) -> Checked<T>,
    ) -> Result<Option<T>> {
        let place = self.table.columns().iter().position(|column| column.name == name);
        let value = place.and_then(|place| self.values[place].non_null());
        value.map(read).transpose().map_err(|unfit| unfit.in_table(self.table, name))
    }

    fn required<T>(&self, name: &str, read: impl FnOnce(&Value) -> Checked<T>) -> Result<T> {
        self.optional(name, read)?.ok_or_else(|| super::write::missing(self.table, name))
    }

    fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.optional(name, |value| Ok(value.bool()?))?.unwrap_or(false))
    }

    fn limits(&self) -> Result<Limits> {
        let count = |value: &Value| {
            u32::try_from(value.int()?)
                .map_err(|_| Unfit::Invalid("0 or more, or NULL for no limit"))
        };
        Ok(Limits {
            max_in_flight: self.optional("max_in_flight", count)?,
            rate_limit: self.optional("rate_limit", count)?,
            rate_period: self
                .optional("rate_period", check::positive_span)?
                .unwrap_or(Limits::default().rate_period),
        })
    }
}
