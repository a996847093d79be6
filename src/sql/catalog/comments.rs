//! The comments on schemas, tables, columns and functions.

use super::CatalogTable;
use super::relations::PG_CLASS;
use super::routines::{self, PG_PROC};
use super::schemas::{PG_NAMESPACE, Schema};
use crate::sql::tables::Table;
use std::sync::LazyLock;

/// A row of `pg_description`.
pub struct Comment {
    /// The OID of the catalog table that lists the object.
    pub class: u32,
    pub object: u32,
    /// 0 for the object as a whole.
    pub column: i64,
    pub text: &'static str,
}

static COMMENTS: LazyLock<Vec<Comment>> = LazyLock::new(|| {
    let mut comments = Vec::new();
    let mut add = |class: u32, object: u32, column: i64, text: &'static str| {
        if !text.is_empty() {
            comments.push(Comment { class, object, column, text });
        }
    };
    for schema in Schema::ALL {
        add(PG_NAMESPACE, schema.oid(), 0, schema.comment());
    }
    for table in Table::ALL {
        add(PG_CLASS, table.oid(), 0, table.comment());
        for (column, number) in table.columns().into_iter().zip(1_i64..) {
            add(PG_CLASS, table.oid(), number, column.comment);
        }
    }
    for routine in routines::all() {
        add(PG_PROC, routine.oid, 0, routine.comment());
    }
    comments
});

/// No two objects share an OID, so the class is not needed to find one.
pub fn find(object: u32, column: i64) -> Option<&'static Comment> {
    COMMENTS.iter().find(|comment| comment.object == object && comment.column == column)
}

pub static TABLES: &[CatalogTable] =
    &[catalog_table!(Catalog.pg_description = 2609, |_| for comment in COMMENTS.iter() => {
        objoid: OID = comment.object,
        classoid: OID = comment.class,
        objsubid: INT4 = comment.column,
        description: TEXT = comment.text,
    })];
