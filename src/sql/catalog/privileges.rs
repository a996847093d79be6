//! The SQL standard's lists of what the session's user may do.

use super::CatalogTable;
use super::relations::{self, Kind, Relation};
use super::routines;
use crate::queue::policy::{Role, Roles};
use crate::sql::tables::Table;
use itertools::Itertools;

const PRIVILEGES: [&str; 5] = ["SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE"];

/// `privilege` is in upper case.
pub fn is_held(roles: Roles, relation: &Relation, privilege: &str) -> bool {
    match (privilege, relation.table()) {
        ("SELECT", None) => true,
        ("SELECT", Some(Table::AuditLog)) => roles.allows(Role::Operator),
        ("SELECT", _) => roles.allows(Role::Reader),
        ("INSERT", Some(Table::Jobs)) => roles.allows(Role::Producer),
        _ if !relation.is_writable() => false,
        ("INSERT" | "UPDATE" | "DELETE", Some(table)) => {
            roles.allows(table.policy_kind().map_or(Role::Operator, |kind| kind.least_role()))
        }
        _ => roles.allows(Role::Admin),
    }
}

fn on_tables(roles: Roles) -> impl Iterator<Item = (&'static Relation, &'static str)> {
    let tables = relations::all().filter(|relation| relation.kind != Kind::Index);
    tables
        .cartesian_product(PRIVILEGES)
        .filter(move |(table, privilege)| is_held(roles, table, privilege))
}

pub static TABLES: &[CatalogTable] = &[
    catalog_table!(Information.table_privileges = 13_536, |cx| for (table, privilege) in on_tables(cx.login.roles) => {
        grantor grantee: NAME = cx.login.user.as_str(),
        table_catalog: NAME = cx.login.database.as_str(),
        table_schema: NAME = table.schema.name(),
        table_name: NAME = table.name.as_str(),
        privilege_type: VARCHAR = privilege,
        is_grantable with_hierarchy: VARCHAR = "NO",
    }),
    catalog_table!(Information.routine_privileges = 13_473, |cx| for routine in routines::all() => {
        grantor grantee: NAME = cx.login.user.as_str(),
        specific_catalog: NAME = cx.login.database.as_str(),
        specific_schema: NAME = routine.schema.name(),
        specific_name: NAME = format!("{}_{}", routine.name, routine.oid),
        routine_catalog: NAME = cx.login.database.as_str(),
        routine_schema: NAME = routine.schema.name(),
        routine_name: NAME = routine.name.as_str(),
        privilege_type: VARCHAR = "EXECUTE",
        is_grantable: VARCHAR = "NO",
    }),
];
