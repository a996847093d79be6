//! Tables, views and the one index, with their columns and defaults.

use super::schemas::Schema;
use super::types::{alignment, collation, is_by_value, storage};
use super::{CatalogTable, OWNER, list, no_object};
use crate::table::{Column, Table};
use std::sync::LazyLock;

pub const PG_CLASS: u32 = 1259;

/// The primary key of `jobs`, which is both an index and a constraint.
pub const KEY_NAME: &str = "jobs_pkey";
pub const KEY_COLUMN: &str = "id";
pub const KEY_INDEX: u32 = Table::Jobs as u32 + 1;
pub const KEY_CONSTRAINT: u32 = Table::Jobs as u32 + 2;

const HEAP: u32 = 2;
const BTREE: u32 = 403;
const INT8_OPS: u32 = 3124;
const INTEGER_OPS: u32 = 1976;
/// PostgreSQL numbers its catalog's views from here, and its tables below.
const FIRST_CATALOG_VIEW: u32 = 12_000;
const FIRST_DEFAULT: u32 = 17_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Table,
    View,
    Index,
}

pub struct Relation {
    pub oid: u32,
    pub schema: Schema,
    pub name: &'static str,
    pub kind: Kind,
    pub columns: Vec<&'static Column>,
    pub definition: Option<&'static str>,
}

impl Relation {
    pub fn is_jobs(&self) -> bool {
        self.oid == Table::Jobs.oid()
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

    pub fn default_sql(self) -> Option<&'static str> {
        self.column.default.filter(|_| self.relation.kind == Kind::Table)
    }
}

static RELATIONS: LazyLock<Vec<Relation>> = LazyLock::new(|| {
    let own = Table::ALL.into_iter().map(|table| Relation {
        oid: table.oid(),
        schema: Schema::Public,
        name: table.name(),
        kind: if table.definition().is_some() { Kind::View } else { Kind::Table },
        columns: table.columns(),
        definition: table.definition(),
    });
    let index = Relation {
        oid: KEY_INDEX,
        schema: Schema::Public,
        name: KEY_NAME,
        kind: Kind::Index,
        columns: Table::Jobs.columns().into_iter().filter(|c| c.name == KEY_COLUMN).collect(),
        definition: None,
    };
    let catalog = super::tables().map(|table| Relation {
        oid: table.oid,
        schema: Schema::named(table.schema).unwrap_or(Schema::Catalog),
        name: table.name,
        kind: if table.oid >= FIRST_CATALOG_VIEW { Kind::View } else { Kind::Table },
        columns: table.columns.iter().collect(),
        definition: None,
    });
    own.chain([index]).chain(catalog).collect()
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

/// The column of `jobs` that is its primary key.
pub fn key() -> Option<Attribute> {
    find(Table::Jobs.oid())?.attributes().find(|attribute| attribute.column.name == KEY_COLUMN)
}

/// The pretty form leaves out the schema.
pub fn index_definition(is_pretty: bool) -> String {
    let (schema, table) = (if is_pretty { "" } else { "public." }, Table::Jobs.name());
    format!("CREATE UNIQUE INDEX {KEY_NAME} ON {schema}{table} USING btree ({KEY_COLUMN})")
}

fn defaults() -> impl Iterator<Item = (Attribute, u32)> {
    attributes().filter(|attribute| attribute.default_sql().is_some()).zip(FIRST_DEFAULT..)
}

pub static TABLES: &[CatalogTable] = &[
    catalog_table!(Catalog.pg_class = PG_CLASS, |_| for relation in all() => {
        oid: OID = relation.oid,
        relname: NAME = relation.name,
        relnamespace: OID = relation.schema.oid(),
        reltype reloftype: OID = 0,
        relowner: OID = OWNER,
        relam: OID = match relation.kind { Kind::Table => HEAP, Kind::Index => BTREE, Kind::View => 0 },
        relfilenode reltablespace: OID = 0,
        relpages: INT4 = 0,
        // Means that there is no estimate.
        reltuples: FLOAT4 = -1.0_f64,
        relallvisible relallfrozen: INT4 = 0,
        reltoastrelid: OID = 0,
        relhasindex: BOOL = relation.is_jobs(),
        relisshared: BOOL = false,
        relpersistence: CHAR = "p",
        relkind: CHAR = match relation.kind { Kind::Table => "r", Kind::Index => "i", Kind::View => "v" },
        relnatts: INT2 = relation.columns.len() as i64,
        relchecks: INT2 = 0,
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
    catalog_table!(Catalog.pg_index = 2610, |_| for key in key().into_iter() => {
        indexrelid: OID = KEY_INDEX,
        indrelid: OID = key.relation.oid,
        indnatts indnkeyatts: INT2 = 1,
        indisunique: BOOL = true,
        indnullsnotdistinct: BOOL = false,
        indisprimary: BOOL = true,
        indisexclusion: BOOL = false,
        indimmediate: BOOL = true,
        indisclustered: BOOL = false,
        indisvalid: BOOL = true,
        indcheckxmin: BOOL = false,
        indisready indislive: BOOL = true,
        indisreplident: BOOL = false,
        indkey: [INT2] = list([key.number]),
        indcollation: [OID] = list([0_u32]),
        indclass: [OID] = list([INT8_OPS]),
        indoption: [INT2] = list([0_i32]),
        indexprs indpred: TEXT,
    }),
    catalog_table!(Catalog.pg_constraint = 2606, |_| for key in key().into_iter() => {
        oid: OID = KEY_CONSTRAINT,
        conname: NAME = KEY_NAME,
        connamespace: OID = key.relation.schema.oid(),
        contype: CHAR = "p",
        condeferrable condeferred: BOOL = false,
        conenforced convalidated: BOOL = true,
        conrelid: OID = key.relation.oid,
        contypid: OID = 0,
        conindid: OID = KEY_INDEX,
        conparentid confrelid: OID = 0,
        confupdtype confdeltype confmatchtype: CHAR = " ",
        conislocal: BOOL = true,
        coninhcount: INT2 = 0,
        connoinherit: BOOL = true,
        conperiod: BOOL = false,
        conkey: [INT2] = list([key.number]),
        confkey: [INT2],
        conpfeqop conppeqop conffeqop: [OID],
        confdelsetcols: [INT2],
        conexclop: [OID],
        conbin: TEXT,
    }),
    catalog_table!(Catalog.pg_am = 2601, |_| for (oid, name, kind) in [(HEAP, "heap", "t"), (BTREE, "btree", "i")] => {
        oid: OID = oid,
        amname: NAME = name,
        amhandler: REGPROC = no_object(),
        amtype: CHAR = kind,
    }),
    catalog_table!(Catalog.pg_opclass = 2616, |_| for key in key().into_iter() => {
        oid: OID = INT8_OPS,
        opcmethod: OID = BTREE,
        opcname: NAME = "int8_ops",
        opcnamespace: OID = Schema::Catalog.oid(),
        opcowner: OID = OWNER,
        opcfamily: OID = INTEGER_OPS,
        opcintype: OID = key.column.ty.oid(),
        opcdefault: BOOL = true,
        opckeytype: OID = 0,
    }),
    catalog_table!(Catalog.pg_tables = 12_033, |cx| for table in of_kind(Kind::Table) => {
        schemaname: NAME = table.schema.name(),
        tablename: NAME = table.name,
        tableowner: NAME = cx.login.user.as_str(),
        tablespace: NAME,
        hasindexes: BOOL = table.is_jobs(),
        hasrules hastriggers rowsecurity: BOOL = false,
    }),
    catalog_table!(Catalog.pg_views = 12_028, |cx| for view in of_kind(Kind::View) => {
        schemaname: NAME = view.schema.name(),
        viewname: NAME = view.name,
        viewowner: NAME = cx.login.user.as_str(),
        definition: TEXT = view.definition,
    }),
    catalog_table!(Catalog.pg_indexes = 12_043, |_| for key in key().into_iter() => {
        schemaname: NAME = key.relation.schema.name(),
        tablename: NAME = key.relation.name,
        indexname: NAME = KEY_NAME,
        tablespace: NAME,
        indexdef: TEXT = index_definition(false),
    }),
    // Nothing is counted, so every figure is NULL.
    catalog_table!(Catalog.pg_stat_user_tables = 12_161, |_| for table in of_kind(Kind::Table).filter(|table| table.schema == Schema::Public) => {
        relid: OID = table.oid,
        schemaname: NAME = table.schema.name(),
        relname: NAME = table.name,
        seq_scan: INT8, last_seq_scan: TIMESTAMPTZ, seq_tup_read idx_scan: INT8, last_idx_scan: TIMESTAMPTZ,
        idx_tup_fetch n_tup_ins n_tup_upd n_tup_del n_tup_hot_upd n_tup_newpage_upd: INT8,
        n_live_tup n_dead_tup n_mod_since_analyze n_ins_since_vacuum: INT8,
        last_vacuum last_autovacuum last_analyze last_autoanalyze: TIMESTAMPTZ,
        vacuum_count autovacuum_count analyze_count autoanalyze_count: INT8,
        total_vacuum_time total_autovacuum_time total_analyze_time total_autoanalyze_time: FLOAT8,
    }),
];
