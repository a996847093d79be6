//! The checks and primary keys of the tables that can be written, and the keys' indexes.

use super::relations::{self, Attribute, BTREE, Kind, Relation};
use super::schemas::Schema;
use super::types::collation;
use super::{CatalogTable, OWNER, list};
use crate::sql::value::Type;

const PG_CONSTRAINT: u32 = 2606;
const FIRST_CONSTRAINT: u32 = 17_500;

/// For each type of key: the OID and name of its operator class, and those of its family.
const OPERATORS: [(Type, u32, &str, u32, &str); 2] = [
    (Type::INT8, 3124, "int8_ops", 1976, "integer_ops"),
    (Type::TEXT, 3126, "text_ops", 1994, "text_ops"),
];

/// A primary key: its one column, and its index.
#[derive(Clone, Copy)]
pub struct Key {
    pub attribute: Attribute,
    pub index: &'static Relation,
}

/// A row of `pg_constraint`: a primary key, or a check on one column.
pub struct Constraint {
    pub oid: u32,
    pub name: String,
    pub attribute: Attribute,
    /// `None` for a primary key.
    pub check: Option<&'static str>,
}

pub fn keys() -> impl Iterator<Item = Key> {
    relations::of_kind(Kind::Index).filter_map(|index| {
        Some(Key { attribute: relations::find(index.oid - 1)?.attributes().next()?, index })
    })
}

pub fn all() -> impl Iterator<Item = Constraint> {
    let keys = keys().map(|key| (key.index.name.clone(), key.attribute, None));
    let checks = relations::attributes().filter_map(|attribute| {
        let check = attribute.check_sql()?;
        Some((
            attribute.relation.table()?.check_name(attribute.column.name),
            attribute,
            Some(check),
        ))
    });
    let numbered = keys.chain(checks).zip(FIRST_CONSTRAINT..);
    numbered.map(|((name, attribute, check), oid)| Constraint { oid, name, attribute, check })
}

impl Key {
    /// The pretty form leaves out the schema.
    pub fn index_sql(self, is_pretty: bool) -> String {
        let schema = if is_pretty { "" } else { "public." };
        let index = &self.index.name;
        let table = &self.attribute.relation.name;
        let column = self.attribute.column.name;
        format!("CREATE UNIQUE INDEX {index} ON {schema}{table} USING btree ({column})")
    }

    fn operator_class(self) -> Option<u32> {
        OPERATORS
            .iter()
            .find(|(ty, ..)| *ty == self.attribute.column.ty)
            .map(|&(_, class, ..)| class)
    }
}

impl Constraint {
    pub fn sql(&self, is_pretty: bool) -> String {
        match self.check {
            None => format!("PRIMARY KEY ({})", self.attribute.column.name),
            Some(check) if is_pretty => format!("CHECK ({check})"),
            Some(check) => format!("CHECK (({check}))"),
        }
    }
}

pub static TABLES: &[CatalogTable] = &[
    catalog_table!(Catalog.pg_index = 2610, |_| for key in keys() => {
        indexrelid: OID = key.index.oid,
        indrelid: OID = key.attribute.relation.oid,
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
        indkey: INT2VECTOR = list([key.attribute.number]),
        indcollation: OIDVECTOR = list([collation(key.attribute.column.ty)]),
        indclass: OIDVECTOR = list(key.operator_class()),
        indoption: INT2VECTOR = list([0_i32]),
        indexprs indpred: TEXT,
    }),
    catalog_table!(Catalog.pg_indexes = 12_043, |_| for key in keys() => {
        schemaname: NAME = key.index.schema.name(),
        tablename: NAME = key.attribute.relation.name.as_str(),
        indexname: NAME = key.index.name.as_str(),
        tablespace: NAME,
        indexdef: TEXT = key.index_sql(false),
    }),
    catalog_table!(Catalog.pg_constraint = PG_CONSTRAINT, |_| for Constraint { oid, name, attribute, check } in all() => {
        oid: OID = oid,
        conname: NAME = name,
        connamespace: OID = attribute.relation.schema.oid(),
        contype: CHAR = if check.is_some() { "c" } else { "p" },
        condeferrable condeferred: BOOL = false,
        conenforced convalidated: BOOL = true,
        conrelid: OID = attribute.relation.oid,
        contypid: OID = 0,
        conindid: OID = if check.is_some() { 0 } else { attribute.relation.oid + 1 },
        conparentid confrelid: OID = 0,
        confupdtype confdeltype confmatchtype: CHAR = " ",
        conislocal: BOOL = true,
        coninhcount: INT2 = 0,
        connoinherit: BOOL = check.is_none(),
        conperiod: BOOL = false,
        conkey: [INT2] = list([attribute.number]),
        confkey: [INT2],
        conpfeqop conppeqop conffeqop: [OID],
        confdelsetcols: [INT2],
        conexclop: [OID],
        conbin: TEXT = check,
    }),
    // pgAdmin finds a key from its index.
    catalog_table!(Catalog.pg_depend = 2608, |_| for key in all().filter(|it| it.check.is_none()) => {
        classid: OID = relations::PG_CLASS,
        objid: OID = key.attribute.relation.oid + 1,
        objsubid: INT4 = 0,
        refclassid: OID = PG_CONSTRAINT,
        refobjid: OID = key.oid,
        refobjsubid: INT4 = 0,
        deptype: CHAR = "i",
    }),
    catalog_table!(Catalog.pg_opclass = 2616, |_| for (ty, oid, name, family, _) in OPERATORS => {
        oid: OID = oid,
        opcmethod: OID = BTREE,
        opcname: NAME = name,
        opcnamespace: OID = Schema::Catalog.oid(),
        opcowner: OID = OWNER,
        opcfamily: OID = family,
        opcintype: OID = ty.oid(),
        opcdefault: BOOL = true,
        opckeytype: OID = 0,
    }),
    catalog_table!(Catalog.pg_opfamily = 2753, |_| for (.., oid, name) in OPERATORS => {
        oid: OID = oid,
        opfmethod: OID = BTREE,
        opfname: NAME = name,
        opfnamespace: OID = Schema::Catalog.oid(),
        opfowner: OID = OWNER,
    }),
];
