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
mod statistics;
mod types;

pub use functions::functions;

use crate::sql::expr::Context;
use crate::sql::tables::{Column, column};
use crate::sql::value::{Type, Value};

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
    rows: fn(&Context) -> Vec<Vec<Value>>,
}

/// PostgreSQL's number for the transaction that made its catalog.
const BOOTSTRAP_XID: u32 = 1;

static SYSTEM_COLUMNS: [Column; 2] = [column("tableoid", Type::OID), column("xmin", Type::XID)];

impl CatalogTable {
    /// Those that `*` leaves out. A view has none.
    pub fn system_columns(&self) -> &'static [Column] {
        if self.oid < relations::FIRST_CATALOG_VIEW { &SYSTEM_COLUMNS } else { &[] }
    }

    /// Each row ends with the values of the system columns.
    pub fn read(&self, context: &Context) -> Vec<Vec<Value>> {
        let mut rows = (self.rows)(context);
        for row in &mut rows {
            row.extend([self.oid.into(), BOOTSTRAP_XID.into()]);
        }
        rows
    }
}

pub fn tables() -> impl Iterator<Item = &'static CatalogTable> {
    let lists: [&'static [CatalogTable]; 12] = [
        schemas::TABLES,
        relations::TABLES,
        constraints::TABLES,
        types::TABLES,
        routines::TABLES,
        comments::TABLES,
        server::TABLES,
        statistics::TABLES,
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
