//! The four roles, the users, and their sessions. No table shows a password or its verifier.

use super::server::DATABASE;
use super::{CatalogTable, OWNER};
use crate::queue::Login;
use crate::queue::policy::{Role, Roles};
use std::sync::Arc;

/// A role or a user. PostgreSQL lists both as roles.
pub struct Principal {
    pub oid: u32,
    pub name: Arc<str>,
    pub roles: Roles,
    pub is_user: bool,
}

fn role_oid(role: Role) -> u32 {
    if role == Role::Admin { OWNER } else { 16_300 + role as u32 }
}

/// Follows from the name, so that it is steady without being stored.
fn user_oid(name: &str) -> u32 {
    100_000 + (xxhash_rust::xxh3::xxh3_64(name.as_bytes()) >> 34) as u32
}

/// A session that was trusted is listed too, under the name that it gave.
pub fn principals(login: &Login) -> Vec<Principal> {
    let role = |role: Role| Principal {
        oid: role_oid(role),
        name: role.name().into(),
        roles: Roles::default().with(role, true),
        is_user: false,
    };
    let user =
        |name: Arc<str>, roles| Principal { oid: user_oid(&name), name, roles, is_user: true };
    let mut all = Vec::from(Role::ALL.map(role));
    all.extend(login.users.users().map(|known| user(known.name.clone(), known.roles)));
    if all.iter().all(|known| *known.name != login.user) {
        all.push(user(login.user.as_str().into(), login.roles));
    }
    all
}

fn memberships(login: &Login) -> impl Iterator<Item = ((u32, u32), u32)> {
    let users = principals(login).into_iter().filter(|principal| principal.is_user);
    let each = users.flat_map(|user| {
        Role::ALL
            .into_iter()
            .filter(move |&role| user.roles.is_granted(role))
            .map(move |role| (role_oid(role), user.oid))
    });
    each.zip(20_000..)
}

pub static TABLES: &[CatalogTable] = &[
    catalog_table!(Catalog.pg_authid = 1260, |cx| for role in principals(&cx.login) => {
        oid: OID = role.oid,
        rolname: NAME = role.name.clone(),
        rolsuper: BOOL = role.roles.is_granted(Role::Admin),
        rolinherit: BOOL = true,
        rolcreaterole rolcreatedb: BOOL = false,
        rolcanlogin: BOOL = role.is_user,
        rolreplication rolbypassrls: BOOL = false,
        rolconnlimit: INT4 = -1,
        rolpassword: TEXT,
        rolvaliduntil: TIMESTAMPTZ,
    }),
    catalog_table!(Catalog.pg_roles = 12_000, |cx| for role in principals(&cx.login) => {
        rolname: NAME = role.name.clone(),
        rolsuper: BOOL = role.roles.is_granted(Role::Admin),
        rolinherit: BOOL = true,
        rolcreaterole rolcreatedb: BOOL = false,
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
        usecreatedb: BOOL = false,
        usesuper: BOOL = user.roles.is_granted(Role::Admin),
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
        datid: OID = DATABASE,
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
