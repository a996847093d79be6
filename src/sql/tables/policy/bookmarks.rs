//! The columns of `bookmarks`.

use super::{RowValues, check};
use crate::queue::policy::Bookmark as Row;
use crate::sql::refusal::Result;
use crate::sql::tables::{Field, field};
use crate::sql::value::Type;

#[rustfmt::skip]
pub static FIELDS: &[Field<Row>] = &[
    field("name", Type::TEXT, "Names a source of jobs, such as an outbox.",
        |row: &Row| row.name.clone().into(), ()),
    field("position", Type::TEXT, "How far it has been enqueued, in its producer's own terms.",
        |row: &Row| row.position.clone().into(), ()),
];

pub fn build(input: &RowValues) -> Result<Row> {
    Ok(Row {
        name: input.required("name", check::name)?,
        position: input.required("position", |value| Ok(value.text()?.clone()))?,
    })
}
