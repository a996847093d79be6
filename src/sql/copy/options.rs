//! What a COPY statement says about its data, and the checks that need its direction and columns.

use super::column_name;
use crate::sql::refusal::{Refusal, Result, SqlState, did_you_mean, quoted};
use crate::sql::tables::jobs::FIELDS;

/// The FORMAT option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Csv,
    Binary,
}

/// The HEADER option. With `Match`, the header must name the copied columns, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    Absent,
    Present,
    Match,
}

/// The columns that a FORCE option applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Columns {
    None,
    All,
    Named(Vec<String>),
}

/// The options of one COPY. The delimiter, quote and escape are ASCII, so text can be cut at them.
#[derive(Clone, Debug)]
pub struct Options {
    pub format: Format,
    pub delimiter: u8,
    pub null: String,
    pub header: Header,
    pub quote: u8,
    pub escape: u8,
    pub force_quote: Columns,
    pub force_null: Columns,
    pub force_not_null: Columns,
}

impl Columns {
    pub(super) fn contains(&self, name: &str) -> bool {
        match self {
            Self::None => false,
            Self::All => true,
            Self::Named(names) => names.iter().any(|named| named == name),
        }
    }

    fn check_among(&self, option: &str, copied: &[&str]) -> Result<()> {
        let Self::Named(names) = self else { return Ok(()) };
        let Some(name) = names.iter().find(|name| !copied.contains(&name.as_str())) else {
            return Ok(());
        };
        let hint = did_you_mean(name, copied.iter().copied())
            .unwrap_or_else(|| "Name only columns that are copied.".into());
        if FIELDS.iter().any(|field| field.column.name == name.as_str()) {
            let message = format!("{option} column {} not referenced by COPY", quoted(name));
            return Err(Refusal::new(SqlState::INVALID_COLUMN_REFERENCE, message, hint));
        }
        let message = format!("column {} does not exist", quoted(name));
        Err(Refusal::new(SqlState::UNDEFINED_COLUMN, message, hint))
    }
}

impl Options {
    /// The format's defaults.
    pub fn new(format: Format) -> Self {
        let is_csv = format == Format::Csv;
        Self {
            format,
            delimiter: if is_csv { b',' } else { b'\t' },
            null: String::from(if is_csv { "" } else { "\\N" }),
            header: Header::Absent,
            quote: b'"',
            escape: b'"',
            force_quote: Columns::None,
            force_null: Columns::None,
            force_not_null: Columns::None,
        }
    }

    pub fn is_binary(&self) -> bool {
        self.format == Format::Binary
    }

    pub(super) fn check_input(&self, columns: &[usize]) -> Result<()> {
        if self.force_quote != Columns::None {
            return Err(only_for("force quote", "TO"));
        }
        let names: Vec<&str> = columns.iter().map(|&column| column_name(column)).collect();
        self.force_null.check_among("FORCE_NULL", &names)?;
        self.force_not_null.check_among("FORCE_NOT_NULL", &names)
    }

    pub(super) fn check_output(&self, names: &[String]) -> Result<()> {
        if self.force_null != Columns::None {
            return Err(only_for("force null", "FROM"));
        }
        if self.force_not_null != Columns::None {
            return Err(only_for("force not null", "FROM"));
        }
        if self.header == Header::Match {
            return Err(only_for("HEADER MATCH", "FROM"));
        }
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        self.force_quote.check_among("FORCE_QUOTE", &names)
    }
}

fn only_for(option: &str, direction: &str) -> Refusal {
    let message = format!("COPY {option} only available using COPY {direction}");
    Refusal::new(SqlState::FEATURE_NOT_SUPPORTED, message, "Leave the option out.")
}
