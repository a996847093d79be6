//! Forms whose fields are the columns of a row.
//!
//! A form carries a digest of each value that it started with, and only a field that differs is written.
//! So it never undoes what a worker or a colleague changed while it was open.

use super::parts;
use crate::tools::web::database::{Row, literal};
use crate::tools::web::link::Params;
use itertools::Itertools;
use maud::{Markup, html};

/// A longer value is not put in a form, and stays as it is.
const MAX_VALUE_CHARS: usize = 100_000;

#[derive(Clone, Copy)]
pub struct Field {
    pub column: &'static str,
    pub input: Input,
    pub hint: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Text,
    Required,
    Json,
    Flag,
}

pub const fn field(column: &'static str, input: Input, hint: &'static str) -> Field {
    Field { column, input, hint }
}

/// Browsers change line breaks, and drop them from a field of one line.
fn digest(value: &str) -> String {
    format!("{:x}", xxhash_rust::xxh3::xxh3_128(value.replace(['\r', '\n'], "").as_bytes()))
}

impl Field {
    fn digest_name(&self) -> String {
        format!("was.{}", self.column)
    }

    /// `None` if it was too long to be in the form.
    fn sent<'a>(&self, form: &'a Params) -> Option<&'a str> {
        match self.input {
            // A box that is not ticked is not sent.
            Input::Flag => Some(form.get(self.column).unwrap_or("f")),
            _ => form.get(self.column),
        }
    }

    pub fn is_changed(&self, form: &Params) -> bool {
        self.sent(form).is_some_and(|value| digest(value) != form.text(&self.digest_name()))
    }

    pub fn is_blank(&self, form: &Params) -> bool {
        self.sent(form).is_some_and(|value| value.trim().is_empty())
    }

    /// As SQL. Spaces around a name are dropped, as they would make it another name.
    pub fn value(&self, form: &Params) -> String {
        match self.sent(form).unwrap_or_default().trim() {
            "" => "DEFAULT".into(),
            _ if self.input == Input::Json => literal(form.lines(self.column).trim()),
            text => literal(text),
        }
    }
}

/// The select list for [`values_of`].
pub fn select_list(fields: &[Field]) -> String {
    let item = |&Field { column, input, .. }| match input {
        Input::Json => format!("left({column}::text, {}) AS {column}", MAX_VALUE_CHARS + 1),
        _ => column.to_owned(),
    };
    fields.iter().map(item).join(", ")
}

/// What a form for the row starts with.
pub fn values_of(row: &Row, fields: &[Field]) -> Params {
    let mut values = Params::default();
    for field in fields {
        let value = row.text(field.column);
        values.set(&field.digest_name(), digest(value));
        if value.chars().count() <= MAX_VALUE_CHARS {
            values.set(field.column, value);
        }
    }
    values
}

/// The list for an `UPDATE`, which is empty if nothing was changed.
pub fn assignments(fields: &[Field], form: &Params) -> String {
    let changed = fields.iter().filter(|field| field.is_changed(form));
    changed.map(|field| format!("{} = {}", field.column, field.value(form))).join(", ")
}

/// An `INSERT` of the fields that are filled in.
pub fn insert(table: &str, fields: &[Field], form: &Params) -> String {
    let columns = fields.iter().map(|field| field.column).join(", ");
    let values = fields.iter().map(|field| field.value(form)).join(", ");
    format!("INSERT INTO {table} ({columns}) VALUES ({values})")
}

pub fn inputs(fields: &[Field], values: &Params) -> Markup {
    html! {
        div.fields {
            @for field in fields {
                @let (name, hint_id) = (field.column, format!("{}-hint", field.column));
                @let was = values.get(&field.digest_name());
                div.field.full[field.input == Input::Json].flag[field.input == Input::Flag] {
                    label for=(name) { (parts::words(name)) }
                    @match (field.input, values.get(name)) {
                        (Input::Flag, value) => input type="checkbox" id=(name) name=(name) value="t"
                            checked[value == Some("t")] aria-describedby=(hint_id);,
                        (_, None) if was.is_some() => input id=(name) disabled value="Too long to edit here. It stays as it is.";,
                        (Input::Json, value) => textarea id=(name) name=(name) rows=(if name == "payload" { 7 } else { 2 })
                            spellcheck="false" aria-describedby=(hint_id) { (value.unwrap_or_default()) },
                        (input, value) => input id=(name) name=(name) value=[value] required[input == Input::Required]
                            autocapitalize="none" spellcheck="false" aria-describedby=(hint_id);,
                    }
                    small id=(hint_id) { (field.hint) }
                    @if let Some(was) = was { input type="hidden" name=(field.digest_name()) value=(was); }
                }
            }
        }
    }
}
