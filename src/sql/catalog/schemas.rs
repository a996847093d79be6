//! The schemas.

use super::{CatalogTable, OWNER};
use crate::sql::pgmq;

pub const PG_NAMESPACE: u32 = 2615;

/// A row of `pg_namespace`. Their numbers are their OIDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schema {
    Catalog = 11,
    Public = 2200,
    Information = 13_000,
    Pgmq = 16_000,
}

impl Schema {
    pub const ALL: [Self; 4] = [Self::Catalog, Self::Public, Self::Information, Self::Pgmq];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|schema| schema.name() == name)
    }

    pub fn oid(self) -> u32 {
        self as u32
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Catalog => "pg_catalog",
            Self::Public => "public",
            Self::Information => "information_schema",
            Self::Pgmq => "pgmq",
        }
    }

    pub fn comment(self) -> &'static str {
        match self {
            Self::Catalog => "Describes the server, as PostgreSQL does.",
            Self::Public => "The queue's tables and functions.",
            Self::Information => "Describes the server, as the SQL standard does.",
            Self::Pgmq => "The functions of the PGMQ extension.",
        }
    }

    /// Whether what it holds is found by its bare name.
    pub fn is_searched(self) -> bool {
        matches!(self, Self::Catalog | Self::Public)
    }

    /// Whether a name with this qualifier, or with none, is looked up here.
    pub fn answers_to(self, qualifier: Option<&str>) -> bool {
        qualifier.map_or(self.is_searched(), |name| name == self.name())
    }
}

pub static TABLES: &[CatalogTable] = &[
    catalog_table!(Catalog.pg_namespace = PG_NAMESPACE, |_| for schema in Schema::ALL => {
        oid: OID = schema.oid(),
        nspname: NAME = schema.name(),
        nspowner: OID = OWNER,
        nspacl: [TEXT],
    }),
    // PGMQ's clients look for it, and read its version.
    catalog_table!(Catalog.pg_extension = 3079, |_| for schema in [Schema::Pgmq] => {
        oid: OID = schema.oid() + 1,
        extname: NAME = schema.name(),
        extowner: OID = OWNER,
        extnamespace: OID = schema.oid(),
        extrelocatable: BOOL = false,
        extversion: TEXT = pgmq::VERSION,
        extconfig: [OID],
        extcondition: [TEXT],
    }),
];
