//! `pg_catalog` and `information_schema`: how jobwire describes itself to psql and to drivers.
//!
//! Nothing here is stored. Rows are computed from the declarations of the tables, types, functions
//! and settings, and from the session's login. Columns are those of PostgreSQL 18, followed by any
//! that only older clients ask for.
//!
//! Each file declares its tables with `catalog_table!`. `functions` has what clients call beside
//! them, such as `format_type` and the casts to `regclass`.

#[macro_use]
mod declare;

mod comments;
mod constraints;
mod empty;
mod functions;
mod information_schema;
mod privileges;
mod relations;
mod roles;
mod routines;
mod schemas;
mod server;
mod types;

pub use functions::functions;

use crate::sql::expr::Context;
use crate::sql::tables::Column;
use crate::sql::value::Value;

/// The role `admin` owns everything.
const OWNER: u32 = 10;
const OWNER_NAME: &str = "admin";

/// A read-only table of `pg_catalog` or `information_schema`.
#[derive(Debug)]
pub struct CatalogTable {
    pub schema: &'static str,
    pub name: &'static str,
    pub oid: u32,
    pub columns: &'static [Column],
    pub rows: fn(&Context) -> Vec<Vec<Value>>,
}

pub fn tables() -> impl Iterator<Item = &'static CatalogTable> {
    let lists: [&'static [CatalogTable]; 11] = [
        schemas::TABLES,
        relations::TABLES,
        constraints::TABLES,
        types::TABLES,
        routines::TABLES,
        comments::TABLES,
        server::TABLES,
        roles::TABLES,
        empty::TABLES,
        information_schema::TABLES,
        privileges::TABLES,
    ];
    lists.into_iter().flatten()
}

/// The value of an array column.
fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Value {
    Value::Array(items.into_iter().map(Into::into).collect())
}

/// A `regproc` or one of its kin that points at nothing.
fn no_object() -> Value {
    Value::Named(0, "-".into())
}
