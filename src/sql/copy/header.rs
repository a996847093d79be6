//! What a header says about the order of the columns, and how a misplaced one is recognised.

use super::advice::bad_format;
use super::column_name;
use super::fields::Field;
use crate::sql::refusal::{Refusal, Result, SqlState, did_you_mean, quoted};
use crate::sql::tables::jobs::FIELDS;
use itertools::Itertools;

/// The column that each field of a row fills. `None` is a field without a name, which stays empty.
pub type Layout = Vec<Option<usize>>;

const MAX_LABEL_BYTES: usize = 64;

/// The column that a name means, so that ` Run At` is `run_at`.
fn column(field: &Field<'_>) -> Option<usize> {
    let label = field.text.trim();
    if label.len() > MAX_LABEL_BYTES {
        return None;
    }
    let name = label.to_ascii_lowercase().replace([' ', '-'], "_");
    FIELDS.iter().position(|known| known.column.name == name)
}

pub fn names_a_column(fields: &[Field<'_>]) -> bool {
    fields.iter().any(|field| column(field).is_some())
}

/// Whether a row that should be a job seems to be a header.
///
/// Every usable header names `type`, so a job of type `result` in the queue `worker` is not one.
/// With `allows_any_name`, as before the first header or job, names that are not columns count too.
pub fn looks_like_header(fields: &[Field<'_>], allows_any_name: bool) -> bool {
    let is_label = |field: &Field<'_>| {
        field.is_blank()
            || column(field).is_some()
            || (allows_any_name
                && field.raw.trim_matches([' ', '"']).starts_with(char::is_alphabetic))
    };
    fields.iter().any(|field| field.text.trim().eq_ignore_ascii_case("type"))
        && fields.iter().all(is_label)
}

/// For HEADER without a column list.
pub fn choose(fields: &[Field<'_>]) -> Result<Layout> {
    if let Some(field) = fields.iter().find(|field| !field.is_blank() && column(field).is_none()) {
        let label = field.text.trim();
        let message = format!("column {} of relation \"jobs\" does not exist", quoted(label));
        let hint = did_you_mean(label, FIELDS.iter().map(|known| known.column.name));
        let hint = hint.unwrap_or_else(|| {
            "Rename it in the header, or list the file's columns: COPY jobs (type, payload).".into()
        });
        return Err(Refusal::new(SqlState::UNDEFINED_COLUMN, message, hint));
    }
    let layout = layout(fields);
    if let Some(twice) = layout.iter().flatten().copied().duplicates().next() {
        let message = format!("column \"{}\" specified more than once", column_name(twice));
        let hint = "Name each column once in the header.";
        return Err(Refusal::new(SqlState::DUPLICATE_COLUMN, message, hint));
    }
    Ok(layout)
}

/// For HEADER with a column list, and for HEADER MATCH, which `is_strict`. Otherwise a name that is
/// no column's may stand anywhere, as the list then says what it means.
pub fn compare(fields: &[Field<'_>], listed: &[usize], is_strict: bool) -> Result<Layout> {
    let named = layout(fields);
    let is_all_known = fields.iter().all(|field| field.is_blank() || column(field).is_some());
    if is_all_known && named.iter().flatten().eq(listed) {
        return Ok(named);
    }
    let hint = format!(
        "The statement expects {}. Make the header and the column list agree, or give HEADER \
         without MATCH or a list, so that the header chooses the columns.",
        listed.iter().map(|&column| column_name(column)).join(", ")
    );
    for (at, (field, &expected)) in fields.iter().zip(listed).enumerate() {
        if column(field).map_or(is_strict || is_all_known, |found| found != expected) {
            let message = format!(
                "column name mismatch in header line field {}: got {}, expected \"{}\"",
                at + 1,
                quoted(&field.text),
                column_name(expected)
            );
            return Err(bad_format(message, hint));
        }
    }
    if named.len() != listed.len() {
        let (got, expected) = (named.len(), listed.len());
        let message =
            format!("wrong number of fields in header line: got {got}, expected {expected}");
        return Err(bad_format(message, hint));
    }
    Ok(listed.iter().copied().map(Some).collect())
}

/// Without the empty columns at the end.
fn layout(fields: &[Field<'_>]) -> Layout {
    let width = fields.iter().rposition(|field| !field.is_blank()).map_or(0, |last| last + 1);
    fields[..width].iter().map(column).collect()
}
