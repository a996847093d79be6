//! Turns a SQL value into a column's field, by the queue's rules, and says why if it does not fit.

use super::Table;
use crate::queue::job::{Awaited, Interval, RunIf, Timestamp, UniqueWhile};
use crate::queue::validate;
use crate::sql::refusal::{Refusal, Rule, SqlState};
use crate::sql::value::Value;
use std::sync::Arc;

/// Why a value does not fit, before the column is named.
pub enum Unfit {
    /// Holds what the value must be.
    Invalid(&'static str),
    TooLarge {
        bytes: usize,
        limit_bytes: usize,
    },
    Refused(Refusal),
}

/// A value in the form that the queue keeps, or why it does not fit.
pub type Checked<T> = std::result::Result<T, Unfit>;

impl From<Refusal> for Unfit {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<validate::Unfit> for Unfit {
    fn from(cause: validate::Unfit) -> Self {
        match cause {
            validate::Unfit::MustBe(rule) => Self::Invalid(rule),
            validate::Unfit::TooLarge { bytes, limit_bytes } => {
                Self::TooLarge { bytes, limit_bytes }
            }
            validate::Unfit::TooMany { count, limit } => Self::Refused(Refusal::new(
                SqlState::LIMIT_EXCEEDED,
                format!("after has {count} names, and the limit is {limit}"),
                "Give the jobs one step, and wait for that.",
            )),
        }
    }
}

impl Unfit {
    pub fn of(self, column: &str) -> Refusal {
        self.in_table(Table::Jobs, column)
    }

    pub fn in_table(self, table: Table, column: &str) -> Refusal {
        match self {
            Self::Invalid(rule) => {
                let (table, name) = (table.name(), table.check_name(column));
                let message = format!(
                    "new row for relation \"{table}\" violates check constraint \"{name}\""
                );
                Refusal::new(
                    SqlState::CHECK_VIOLATION,
                    message,
                    format!("{column} must be {rule}."),
                )
                .with_rule(Rule::Constraint { table, name })
            }
            Self::TooLarge { bytes, limit_bytes } => Refusal::too_large(column, bytes, limit_bytes),
            Self::Refused(refusal) => refusal,
        }
    }
}

pub fn name(value: &Value) -> Checked<Arc<str>> {
    validate::name(value.text()?)?;
    Ok(value.text()?.clone())
}

pub fn document(value: &Value) -> Checked<Arc<str>> {
    validate::document(value.text()?)?;
    Ok(value.text()?.clone())
}

pub fn meta(value: &Value) -> Checked<Arc<str>> {
    validate::meta(value.text()?)?;
    Ok(value.text()?.clone())
}

pub fn time(value: &Value) -> Checked<Timestamp> {
    Ok(value.time()?)
}

pub fn awaited(value: &Value) -> Checked<Awaited> {
    let name = |item: &Value| item.non_null().map_or(Err(Unfit::Invalid("free of NULLs")), name);
    let names = value.array()?.iter().map(name).collect::<Checked<_>>()?;
    validate::awaited(&names)?;
    Ok(names)
}

pub fn run_if(value: &Value) -> Checked<RunIf> {
    let name = value.text()?;
    let rule = RunIf::ALL.into_iter().find(|rule| rule.name() == &**name);
    rule.ok_or(Unfit::Invalid("'completed', 'failed' or 'finished'"))
}

pub fn integer(value: &Value) -> Checked<i32> {
    Ok(value.int()? as i32)
}

pub fn at_least_one(value: &Value) -> Checked<u32> {
    by_rule(u32::try_from(value.int()?).unwrap_or(0), validate::max_attempts)
}

pub fn exponent(value: &Value) -> Checked<f64> {
    by_rule(value.float()?, validate::exponent)
}

pub fn span(value: &Value) -> Checked<Interval> {
    by_rule(value.interval()?, validate::span)
}

pub fn timeout(value: &Value) -> Checked<Interval> {
    by_rule(value.interval()?, validate::period)
        .map_err(|_| Unfit::Invalid("more than 0, or NULL for none"))
}

pub fn positive_span(value: &Value) -> Checked<Interval> {
    by_rule(value.interval()?, validate::period)
}

fn by_rule<T: Copy>(value: T, rule: fn(T) -> Result<(), validate::Unfit>) -> Checked<T> {
    rule(value)?;
    Ok(value)
}

pub fn unique_while(value: &Value) -> Checked<UniqueWhile> {
    let name = value.text()?;
    let rule = UniqueWhile::ALL.into_iter().find(|rule| rule.name() == &**name);
    rule.ok_or(Unfit::Invalid("'queued', 'active' or 'exists'"))
}
