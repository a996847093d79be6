//! The three schemas.

use super::{CatalogTable, OWNER};

pub const PG_NAMESPACE: u32 = 2615;

/// A row of `pg_namespace`. Their numbers are their OIDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schema {
    Catalog = 11,
    Public = 2200,
    Information = 13_000,
}

impl Schema {
    pub const ALL: [Self; 3] = [Self::Catalog, Self::Public, Self::Information];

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
        }
    }

    pub fn comment(self) -> &'static str {
        match self {
            Self::Catalog => "Describes the server, as PostgreSQL does.",
            Self::Public => "The queue's tables and functions.",
            Self::Information => "Describes the server, as the SQL standard does.",
        }
    }

    /// Whether what it holds is found by its bare name.
    pub fn is_searched(self) -> bool {
        self != Self::Information
    }

    /// Whether a name with this qualifier, or with none, is looked up here.
    pub fn answers_to(self, qualifier: Option<&str>) -> bool {
        qualifier.map_or(self.is_searched(), |name| name == self.name())
    }
}

pub static TABLES: &[CatalogTable] =
    &[catalog_table!(Catalog.pg_namespace = PG_NAMESPACE, |_| for schema in Schema::ALL => {
        oid: OID = schema.oid(),
        nspname: NAME = schema.name(),
        nspowner: OID = OWNER,
        nspacl: [TEXT],
    })];
