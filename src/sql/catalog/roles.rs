//! The roles, the users, and their sessions. No table shows a password or its verifier.
//!
//! PostgreSQL has no grant of a role in one database. So that `\du` shows one, it is listed as
//! membership in a role such as `worker ON shop`.

use super::server::database_oid;
use super::{CatalogTable, OWNER};
use crate::queue::Login;
use crate::queue::job::DatabaseId;
use crate::queue::policy::{Role, Roles, User};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A role or a user. PostgreSQL lists both as roles.
pub struct Principal {
    pub oid: u32,
    pub name: Arc<str>,
    /// Those that it has in the session's database.
    pub roles: Roles,
    pub is_server_admin: bool,
    pub is_user: bool,
}

fn role_oid(role: Role) -> u32 {
    if role == Role::Admin { OWNER } else { 16_300 + role as u32 }
}

/// Follows from the name, so that it is steady without being stored.
fn user_oid(name: &str) -> u32 {
    100_000 + (xxhash_rust::xxh3::xxh3_64(name.as_bytes()) >> 34) as u32
}

/// Each role that the user has been granted, with its name and the database that it is kept to.
fn grants(
    user: &User,
    databases: &BTreeMap<DatabaseId, Arc<str>>,
) -> Vec<(Arc<str>, Role, Option<DatabaseId>)> {
    let mut grants = Vec::new();
    for role in Role::ALL {
        if user.roles.is_granted(role) {
            grants.push((role.name().into(), role, None));
        }
        for (id, _) in user.grants.iter().filter(|(_, roles)| roles.is_granted(role)) {
            if let Some(database) = databases.get(id) {
                grants.push((format!("{} ON {database}", role.name()).into(), role, Some(*id)));
            }
        }
    }
    grants
}

/// A session that was trusted is listed too, under the name that it gave.
pub fn principals(login: &Login) -> Vec<Principal> {
    let role = |(name, role, database): (Arc<str>, Role, Option<DatabaseId>)| Principal {
        oid: database.map_or(role_oid(role), |_| user_oid(&name)),
        name,
        roles: Roles::default().with(role, database.is_none_or(|id| id == login.database_id)),
        is_server_admin: role == Role::Admin && database.is_none(),
        is_user: false,
    };
    let user = |name: Arc<str>, roles, is_server_admin| Principal {
        oid: user_oid(&name),
        name,
        roles,
        is_server_admin,
        is_user: true,
    };
    let databases = login.users.database_names();
    let granted = login.users.users().flat_map(|known| grants(known, &databases));
    let roles = Role::ALL.into_iter().map(|role| (role.name().into(), role, None)).chain(granted);
    // A user may be older than the role `operator`, and have its name.
    let roles = roles.filter(|(name, ..)| login.users.user(name).is_none());
    let mut all = roles.unique_by(|(name, ..)| name.clone()).map(role).collect_vec();
    all.extend(login.users.users().map(|known| {
        let roles = known.roles_in(login.database_id).unwrap_or_default();
        user(known.name.clone(), roles, known.roles.is_granted(Role::Admin))
    }));
    if all.iter().all(|known| *known.name != login.user) {
        all.push(user(login.user.as_str().into(), login.roles, login.is_server_admin));
    }
    all
}

fn memberships(login: &Login) -> impl Iterator<Item = ((u32, u32), u32)> {
    let databases = login.users.database_names();
    let each = login.users.users().flat_map(move |user| {
        grants(user, &databases).into_iter().map(|(name, role, database)| {
            let is_plain = database.is_none() && login.users.user(&name).is_none();
            (if is_plain { role_oid(role) } else { user_oid(&name) }, user_oid(&user.name))
        })
    });
    each.zip(20_000..)
}

pub static TABLES: &[CatalogTable] = &[
    catalog_table!(Catalog.pg_authid = 1260, |cx| for role in principals(&cx.login) => {
        oid: OID = role.oid,
        rolname: NAME = role.name.clone(),
        rolsuper: BOOL = role.is_server_admin,
        rolinherit: BOOL = true,
        rolcreaterole rolcreatedb: BOOL = role.is_server_admin,
        rolcanlogin: BOOL = role.is_user,
        rolreplication rolbypassrls: BOOL = false,
        rolconnlimit: INT4 = -1,
        rolpassword: TEXT,
        rolvaliduntil: TIMESTAMPTZ,
    }),
    catalog_table!(Catalog.pg_roles = 12_000, |cx| for role in principals(&cx.login) => {
        rolname: NAME = role.name.clone(),
        rolsuper: BOOL = role.is_server_admin,
        rolinherit: BOOL = true,
        rolcreaterole rolcreatedb: BOOL = role.is_server_admin,
        rolcanlogin: BOOL = role.is_user,
        rolreplication: BOOL = false,
        rolconnlimit: INT4 = -1,
        rolpassword: TEXT = "********",
        rolvaliduntil: TIMESTAMPTZ,
        rolbypassrls: BOOL = false,
        rolconfig: [TEXT],
        oid: OID = role.oid,
    }),
    catalog_table!(Catalog.pg_user = 12_014, |cx| for user in principals(&cx.login).into_iter().filter(|role| role.is_user) => {
        usename: NAME = user.name.clone(),
        usesysid: OID = user.oid,
        usecreatedb: BOOL = user.is_server_admin,
        usesuper: BOOL = user.is_server_admin,
        userepl usebypassrls: BOOL = false,
        passwd: TEXT = "********",
        valuntil: TIMESTAMPTZ,
        useconfig: [TEXT],
    }),
    catalog_table!(Catalog.pg_auth_members = 1261, |cx| for ((role, member), oid) in memberships(&cx.login) => {
        oid: OID = oid,
        roleid: OID = role,
        member: OID = member,
        grantor: OID = OWNER,
        admin_option: BOOL = false,
        inherit_option: BOOL = true,
        set_option: BOOL = false,
    }),
    catalog_table!(Catalog.pg_stat_activity = 12_226, |cx| for (who, doing) in cx.login.clients() => {
        datid: OID = database_oid(who.database_id),
        datname: NAME = who.database.as_str(),
        pid: INT4 = who.number,
        leader_pid: INT4,
        usesysid: OID = user_oid(&who.user),
        usename: NAME = who.user.as_str(),
        application_name: TEXT = doing.name,
        client_addr: TEXT = cx.login.oversees(&who).then(|| who.address.ip().to_string()),
        client_hostname: TEXT,
        client_port: INT4 = cx.login.oversees(&who).then(|| i32::from(who.address.port())),
        backend_start: TIMESTAMPTZ = who.connected_at,
        xact_start: TIMESTAMPTZ = doing.transaction_start,
        query_start: TIMESTAMPTZ = doing.request_start,
        state_change: TIMESTAMPTZ,
        wait_event_type wait_event: TEXT,
        state: TEXT = doing.state,
        backend_xid backend_xmin: OID,
        query_id: INT8,
        query: TEXT = if cx.login.oversees(&who) { doing.request } else { "<insufficient privilege>".into() },
        backend_type: TEXT = "client backend",
    }),
];
