//! Tables, views and indexes, with their columns and defaults.

use super::schemas::Schema;
use super::types::{alignment, collation, is_by_value, storage};
use super::{CatalogTable, OWNER, OWNER_NAME, no_object};
use crate::sql::expr::Context;
use crate::sql::tables::{Column, Table};
use crate::sql::value::Type;
use crate::sql::value::text::{Shown, parse_interval};
use std::sync::LazyLock;

pub const PG_CLASS: u32 = 1259;

const HEAP: u32 = 2;
pub const BTREE: u32 = 403;
/// PostgreSQL numbers its catalog's views from here, and its tables below.
pub const FIRST_CATALOG_VIEW: u32 = 12_000;
const FIRST_DEFAULT: u32 = 17_000;

/// A relation's `relkind`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Table,
    View,
    Index,
}

/// A row of `pg_class`. A primary key's index has the OID after its table's.
pub struct Relation {
    pub oid: u32,
    pub schema: Schema,
    pub name: String,
    pub kind: Kind,
    pub columns: Vec<&'static Column>,
    pub definition: Option<&'static str>,
}

impl Relation {
    /// `None` for an index, and for the catalog's own.
    pub fn table(&self) -> Option<Table> {
        Table::ALL.into_iter().find(|table| table.oid() == self.oid)
    }

    /// Such a table also has a primary key, which is its first column.
    pub fn is_writable(&self) -> bool {
        self.table().is_some_and(Table::is_writable)
    }

    pub fn attributes(&'static self) -> impl Iterator<Item = Attribute> {
        let numbered = self.columns.iter().copied().zip(1_i32..);
        numbered.map(move |(column, number)| Attribute { relation: self, column, number })
    }
}

/// A column in its place. A view or an index shares a table's columns, but not their rules.
#[derive(Clone, Copy)]
pub struct Attribute {
    pub relation: &'static Relation,
    pub column: &'static Column,
    /// Counts from 1.
    pub number: i32,
}

impl Attribute {
    pub fn is_not_null(self) -> bool {
        self.relation.kind == Kind::Table && !self.column.is_nullable
    }

    pub fn check_sql(self) -> Option<&'static str> {
        self.column.check.filter(|_| self.relation.kind == Kind::Table)
    }

    pub fn default_sql(self) -> Option<&'static str> {
        self.column.default.filter(|_| self.relation.kind == Kind::Table)
    }
}

static RELATIONS: LazyLock<Vec<Relation>> = LazyLock::new(|| {
    let own = Table::ALL.into_iter().map(|table| Relation {
        oid: table.oid(),
        schema: Schema::Public,
        name: table.name().into(),
        kind: if table.definition().is_some() { Kind::View } else { Kind::Table },
        columns: table.columns(),
        definition: table.definition(),
    });
    let indexes =
        Table::ALL.into_iter().filter(|table| table.is_writable()).map(|table| Relation {
            oid: table.oid() + 1,
            schema: Schema::Public,
            name: format!("{}_pkey", table.name()),
            kind: Kind::Index,
            columns: table.columns()[..1].to_vec(),
            definition: None,
        });
    let catalog = super::tables().map(|table| Relation {
        oid: table.oid,
        schema: Schema::named(table.schema).unwrap_or(Schema::Catalog),
        name: table.name.into(),
        kind: if table.oid >= FIRST_CATALOG_VIEW { Kind::View } else { Kind::Table },
        columns: table.columns.iter().collect(),
        definition: None,
    });
    own.chain(indexes).chain(catalog).collect()
});

pub fn all() -> impl Iterator<Item = &'static Relation> {
    RELATIONS.iter()
}

pub fn of_kind(kind: Kind) -> impl Iterator<Item = &'static Relation> {
    all().filter(move |relation| relation.kind == kind)
}

pub fn find(oid: u32) -> Option<&'static Relation> {
    all().find(|relation| relation.oid == oid)
}

pub fn attributes() -> impl Iterator<Item = Attribute> {
    all().flat_map(Relation::attributes)
}

/// A default or a check with any interval in it shown as the session asks, since Rails parses it.
pub fn in_style(sql: &str, context: &Context) -> String {
    let restyled = || {
        let (before, literal) = sql.strip_suffix("'::interval")?.rsplit_once('\'')?;
        let value = &parse_interval(literal).ok()?.into();
        let shown = Shown { value, ty: Type::INTERVAL, style: &context.settings.style };
        Some(format!("{before}'{shown}'::interval"))
    };
    restyled().unwrap_or_else(|| sql.to_owned())
}

fn defaults() -> impl Iterator<Item = (Attribute, u32)> {
    attributes().filter(|attribute| attribute.default_sql().is_some()).zip(FIRST_DEFAULT..)
}

pub static TABLES: &[CatalogTable] = &[
    catalog_table!(Catalog.pg_class = PG_CLASS, |_| for relation in all() => {
        oid: OID = relation.oid,
        relname: NAME = relation.name.as_str(),
        relnamespace: OID = relation.schema.oid(),
        // Tools tell a table from an index by this being set. There are no row types to name.
        reltype: OID = if relation.kind == Kind::Index { 0 } else { Type::RECORD.oid() },
        reloftype: OID = 0,
        relowner: OID = OWNER,
        relam: OID = match relation.kind { Kind::Table => HEAP, Kind::Index => BTREE, Kind::View => 0 },
        relfilenode reltablespace: OID = 0,
        relpages: INT4 = 0,
        // Means that there is no estimate.
        reltuples: FLOAT4 = -1.0_f64,
        relallvisible relallfrozen: INT4 = 0,
        reltoastrelid: OID = 0,
        relhasindex: BOOL = relation.is_writable(),
        relisshared: BOOL = false,
        relpersistence: CHAR = "p",
        relkind: CHAR = match relation.kind { Kind::Table => "r", Kind::Index => "i", Kind::View => "v" },
        relnatts: INT2 = relation.columns.len() as i64,
        relchecks: INT2 = relation.attributes().filter_map(Attribute::check_sql).count() as i64,
        relhasrules relhastriggers relhassubclass relrowsecurity relforcerowsecurity: BOOL = false,
        relispopulated: BOOL = true,
        relreplident: CHAR = if relation.kind == Kind::Table && relation.schema == Schema::Public { "d" } else { "n" },
        relispartition: BOOL = false,
        relrewrite relfrozenxid relminmxid: OID = 0,
        relacl reloptions: [TEXT],
        relpartbound: TEXT,
    }),
    catalog_table!(Catalog.pg_attribute = 1249, |_| for attribute in attributes() => {
        attrelid: OID = attribute.relation.oid,
        attname: NAME = attribute.column.name,
        atttypid: OID = attribute.column.ty.oid(),
        attlen: INT2 = i32::from(attribute.column.ty.size_bytes()),
        attnum: INT2 = attribute.number,
        atttypmod: INT4 = -1,
        attndims: INT2 = i32::from(attribute.column.ty.is_array),
        attbyval: BOOL = is_by_value(attribute.column.ty),
        attalign: CHAR = alignment(attribute.column.ty),
        attstorage: CHAR = storage(attribute.column.ty),
        attcompression: CHAR = "",
        attnotnull: BOOL = attribute.is_not_null(),
        atthasdef: BOOL = attribute.default_sql().is_some(),
        atthasmissing: BOOL = false,
        attidentity attgenerated: CHAR = "",
        attisdropped: BOOL = false,
        attislocal: BOOL = true,
        attinhcount: INT2 = 0,
        attcollation: OID = collation(attribute.column.ty),
        attstattarget: INT2,
        attacl attoptions attfdwoptions attmissingval: [TEXT],
        attcacheoff: INT4 = -1,
    }),
    catalog_table!(Catalog.pg_attrdef = 2604, |_| for (attribute, oid) in defaults() => {
        oid: OID = oid,
        adrelid: OID = attribute.relation.oid,
        adnum: INT2 = attribute.number,
        adbin: TEXT = attribute.default_sql(),
    }),
    catalog_table!(Catalog.pg_am = 2601, |_| for (oid, name, kind) in [(HEAP, "heap", "t"), (BTREE, "btree", "i")] => {
        oid: OID = oid,
        amname: NAME = name,
        amhandler: REGPROC = no_object(),
        amtype: CHAR = kind,
    }),
    catalog_table!(Catalog.pg_tables = 12_033, |_| for table in of_kind(Kind::Table) => {
        schemaname: NAME = table.schema.name(),
        tablename: NAME = table.name.as_str(),
        tableowner: NAME = OWNER_NAME,
        tablespace: NAME,
        hasindexes: BOOL = table.is_writable(),
        hasrules hastriggers rowsecurity: BOOL = false,
    }),
    catalog_table!(Catalog.pg_views = 12_028, |_| for view in of_kind(Kind::View) => {
        schemaname: NAME = view.schema.name(),
        viewname: NAME = view.name.as_str(),
        viewowner: NAME = OWNER_NAME,
        definition: TEXT = view.definition,
    }),
];
