//! What a value must be to go into a column.

use super::Table;
use crate::job::{Interval, UniqueWhile};
use crate::refusal::{Refusal, Rule, SqlState};
use crate::value::Value;
use std::sync::Arc;

pub const MAX_NAME_BYTES: usize = 1024;
pub const MAX_DOCUMENT_BYTES: usize = 16 << 20;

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

pub type Checked<T> = std::result::Result<T, Unfit>;

impl From<Refusal> for Unfit {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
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

fn bounded(value: &Value, limit_bytes: usize) -> Checked<Arc<str>> {
    match value.text()? {
        text if text.len() <= limit_bytes => Ok(text.clone()),
        text => Err(Unfit::TooLarge { bytes: text.len(), limit_bytes }),
    }
}

pub fn name(value: &Value) -> Checked<Arc<str>> {
    bounded(value, MAX_NAME_BYTES)
}

pub fn document(value: &Value) -> Checked<Arc<str>> {
    bounded(value, MAX_DOCUMENT_BYTES)
}

pub fn integer(value: &Value) -> Checked<i32> {
    Ok(value.int()? as i32)
}

pub fn at_least_one(value: &Value) -> Checked<u32> {
    u32::try_from(value.int()?).ok().filter(|&count| count >= 1).ok_or(Unfit::Invalid("1 or more"))
}

pub fn exponent(value: &Value) -> Checked<f64> {
    let is_sound = |power: &f64| power.is_finite() && *power >= 0.0;
    Some(value.float()?).filter(is_sound).ok_or(Unfit::Invalid("a finite number, 0 or more"))
}

pub fn span(value: &Value) -> Checked<Interval> {
    Some(value.interval()?)
        .filter(|span| span.total_micros() >= 0)
        .ok_or(Unfit::Invalid("0 or more"))
}

pub fn timeout(value: &Value) -> Checked<Interval> {
    Some(value.interval()?)
        .filter(|span| span.total_micros() > 0)
        .ok_or(Unfit::Invalid("more than 0, or NULL for none"))
}

pub fn positive_span(value: &Value) -> Checked<Interval> {
    timeout(value).map_err(|_| Unfit::Invalid("more than 0"))
}

pub fn unique_while(value: &Value) -> Checked<UniqueWhile> {
    let name = value.text()?;
    let rule = UniqueWhile::ALL.into_iter().find(|rule| rule.name() == &**name);
    rule.ok_or(Unfit::Invalid("'queued', 'active' or 'exists'"))
}
