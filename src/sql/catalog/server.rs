//! The databases, the settings and the time zones.

use super::{CatalogTable, OWNER, OWNER_NAME, list};
use crate::queue::job::{DatabaseId, Interval, Timestamp};
use crate::queue::policy::Role;
use crate::sql::expr::Context;
use crate::sql::refusal::SqlState;
use crate::sql::settings::{KNOWN, Setting, Settings};
use crate::sql::value::{Type, Value};
use itertools::Itertools;

pub const UTF8: i32 = 6;
const TABLESPACE: u32 = 1663;

/// Those of two databases are the same only if 2^31 jobs came between them, to the job.
pub fn database_oid(database: DatabaseId) -> u32 {
    16_384 + (database.0 % (1 << 31)) as u32
}

/// For `\l`: the users who have been granted roles in this database alone.
fn access_list(database: DatabaseId, context: &Context) -> Option<Value> {
    let granted = context.login.users.users().filter_map(|user| {
        let roles = user.grants.get(&database).filter(|roles| !roles.is_empty())?;
        let names = Role::ALL.into_iter().filter(|&role| roles.is_granted(role)).map(Role::name);
        Some(format!("{}={}/{OWNER_NAME}", user.name, names.format(",")))
    });
    let granted = granted.collect_vec();
    (!granted.is_empty()).then(|| list(granted))
}

fn is_fixed(setting: &Setting) -> bool {
    let outcome = Settings::default().set(setting.name, setting.default);
    outcome.is_err_and(|refusal| refusal.state == SqlState::CANNOT_CHANGE_SETTING)
}

fn shown<'a>(setting: &Setting, context: &'a Context) -> &'a str {
    context.settings.get(setting.name).unwrap_or_default()
}

/// Those of `pg_settings`, which the function behind the view has too.
#[rustfmt::skip]
pub const SETTING_COLUMNS: &[(&str, Type)] = &[
    ("name", Type::TEXT), ("setting", Type::TEXT), ("unit", Type::TEXT), ("category", Type::TEXT),
    ("short_desc", Type::TEXT), ("extra_desc", Type::TEXT), ("context", Type::TEXT), ("vartype", Type::TEXT),
    ("source", Type::TEXT), ("min_val", Type::TEXT), ("max_val", Type::TEXT), ("enumvals", Type::TEXT.array()),
    ("boot_val", Type::TEXT), ("reset_val", Type::TEXT), ("sourcefile", Type::TEXT), ("sourceline", Type::INT4),
    ("pending_restart", Type::BOOL),
];

pub fn settings(context: &Context) -> Vec<Vec<Value>> {
    let view = TABLES.iter().filter(|table| table.name == "pg_settings");
    view.flat_map(|view| (view.rows)(context)).collect()
}

/// `pg_timezone_names` is both a view and a function.
pub const ZONE_COLUMNS: &[(&str, Type)] = &[
    ("name", Type::TEXT),
    ("abbrev", Type::TEXT),
    ("utc_offset", Type::INTERVAL),
    ("is_dst", Type::BOOL),
];

/// A row of [`ZONE_COLUMNS`] for each zone, as it stands at `now`.
pub fn zones(now: Timestamp) -> Vec<[Value; 4]> {
    let instant = jiff::Timestamp::from_microsecond(now.0).unwrap_or(jiff::Timestamp::UNIX_EPOCH);
    let mut rows = Vec::new();
    for name in jiff::tz::db().available() {
        let Ok(zone) = jiff::tz::db().get(name.as_str()) else { continue };
        let info = zone.to_offset_info(instant);
        let offset = Interval::from_micros(i64::from(info.offset().seconds()) * 1_000_000);
        rows.push([
            Value::from(name.as_str()),
            Value::from(info.abbreviation()),
            Value::from(offset),
            Value::from(info.dst().is_dst()),
        ]);
    }
    rows
}

pub static TABLES: &[CatalogTable] = &[
    catalog_table!(Catalog.pg_database = 1262, |cx| for database in cx.login.users.databases() => {
        oid: OID = database_oid(database.id),
        datname: NAME = database.name.clone(),
        datdba: OID = OWNER,
        encoding: INT4 = UTF8,
        datlocprovider: CHAR = "c",
        datistemplate: BOOL = false,
        datallowconn: BOOL = true,
        dathasloginevt: BOOL = false,
        datconnlimit: INT4 = -1,
        datfrozenxid datminmxid: OID = 0,
        dattablespace: OID = TABLESPACE,
        datcollate datctype: TEXT = "C",
        datlocale daticurules datcollversion: TEXT,
        datacl: [TEXT] = access_list(database.id, cx),
        daticulocale: TEXT,
    }),
    catalog_table!(Catalog.pg_tablespace = 1213, |_| for oid in [TABLESPACE] => {
        oid: OID = oid,
        spcname: NAME = "pg_default",
        spcowner: OID = OWNER,
        spcacl spcoptions: [TEXT],
    }),
    catalog_table!(Catalog.pg_settings = 12_104, |cx| for setting in KNOWN => {
        name: TEXT = setting.name,
        setting: TEXT = shown(setting, cx),
        unit: TEXT,
        category: TEXT = if setting.name.starts_with("jobwire.") { "Job Delivery" } else { "Client Connection Defaults" },
        short_desc: TEXT = setting.description,
        extra_desc: TEXT,
        context: TEXT = if is_fixed(setting) { "internal" } else { "user" },
        vartype: TEXT = if matches!(setting.default, "on" | "off") { "bool" } else { "string" },
        source: TEXT = if shown(setting, cx) == setting.default { "default" } else { "session" },
        min_val max_val: TEXT,
        enumvals: [TEXT],
        boot_val reset_val: TEXT = setting.default,
        sourcefile: TEXT,
        sourceline: INT4,
        pending_restart: BOOL = false,
    }),
    catalog_table!(Catalog.pg_timezone_names = 12_126, |cx| for [name, abbreviation, offset, is_dst] in zones(cx.now) => {
        name: TEXT = name,
        abbrev: TEXT = abbreviation,
        utc_offset: INTERVAL = offset,
        is_dst: BOOL = is_dst,
    }),
];
