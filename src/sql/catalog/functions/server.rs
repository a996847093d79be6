//! What tools ask about the server as a whole: its encoding, keywords, zones and sizes.

use super::{null, rows};
use crate::sql::catalog::list;
use crate::sql::catalog::relations::BTREE;
use crate::sql::catalog::server::{SETTING_COLUMNS, UTF8, ZONE_COLUMNS, settings, zones};
use crate::sql::expr::functions::{Function, set, strict, table};
use crate::sql::value::{Type, Value, cast};
use sqlparser::keywords::{ALL_KEYWORDS, ALL_KEYWORDS_INDEX, Keyword, RESERVED_FOR_COLUMN_ALIAS};

const KEYWORD_COLUMNS: &[(&str, Type)] = &[
    ("word", Type::TEXT),
    ("catcode", Type::CHAR),
    ("barelabel", Type::BOOL),
    ("catdesc", Type::TEXT),
    ("baredesc", Type::TEXT),
];

const EXTENSION_COLUMNS: &[(&str, Type)] =
    &[("name", Type::NAME), ("default_version", Type::TEXT), ("comment", Type::TEXT)];

#[rustfmt::skip]
const VERSION_COLUMNS: &[(&str, Type)] = &[
    ("name", Type::NAME), ("version", Type::TEXT), ("superuser", Type::BOOL), ("trusted", Type::BOOL),
    ("relocatable", Type::BOOL), ("schema", Type::NAME), ("requires", Type::NAME.array()), ("comment", Type::TEXT),
];

fn keyword_row(word: &str, keyword: &Keyword) -> Value {
    let is_bare = !RESERVED_FOR_COLUMN_ALIAS.contains(keyword);
    let (code, category, label) = if is_bare {
        ("U", "unreserved", "can be bare label")
    } else {
        ("R", "reserved", "requires AS")
    };
    list::<Value>([
        word.to_ascii_lowercase().into(),
        code.into(),
        is_bare.into(),
        category.into(),
        label.into(),
    ])
}

/// Uses the smallest unit in which the number stays below 10240.
fn pretty_size(bytes: i64) -> String {
    let magnitude = bytes.unsigned_abs();
    if magnitude < 10_240 {
        return format!("{bytes} bytes");
    }
    let rounded = |shift: u32| (magnitude >> (shift - 1)).div_ceil(2);
    let units: [(u32, &str); 4] = [(10, "kB"), (20, "MB"), (30, "GB"), (40, "TB")];
    let (shift, unit) =
        units.into_iter().find(|&(shift, _)| rounded(shift) < 10_240).unwrap_or((50, "PB"));
    format!("{}{} {unit}", if bytes < 0 { "-" } else { "" }, rounded(shift))
}

pub static FUNCTIONS: &[Function] = &[
    strict("pg_encoding_to_char", &[Type::INT4], Type::NAME, |a, _| {
        Ok(Value::from(if a[0].int()? == i64::from(UTF8) { "UTF8" } else { "" }))
    }),
    strict("pg_char_to_encoding", &[Type::NAME], Type::INT4, |a, _| {
        Ok(Value::from(if a[0].text()?.replace('-', "").eq_ignore_ascii_case("utf8") {
            UTF8
        } else {
            -1
        }))
    }),
    strict("getdatabaseencoding", &[], Type::NAME, |_, _| Ok("UTF8".into())),
    strict("pg_is_in_recovery", &[], Type::BOOL, |_, _| Ok(false.into())),
    strict("pg_is_wal_replay_paused", &[], Type::BOOL, |_, _| Ok(false.into())),
    strict("pg_postmaster_start_time", &[], Type::TIMESTAMPTZ, |_, cx| {
        Ok(cx.login.server_start().into())
    }),
    // Transactions have no numbers. This one rises, and stays the same within a transaction.
    strict("txid_current", &[], Type::INT8, |_, cx| Ok(cx.now.0.into())),
    // DataGrip reads again only the catalog's rows that are young, and any upgrade may change them.
    strict("age", &[Type::XID], Type::INT4, |_, _| Ok(0.into())),
    strict("pg_indexam_has_property", &[Type::OID, Type::TEXT], Type::BOOL, |a, _| {
        Ok((a[0].int()? == i64::from(BTREE)).then_some(true).into())
    }),
    // Who waits for whom is not published.
    strict("pg_blocking_pids", &[Type::INT4], Type::INT4.array(), null),
    table("pg_show_all_settings", &[], SETTING_COLUMNS, |_, cx| {
        Ok(rows(settings(cx).into_iter().map(Value::from).collect()))
    }),
    table("pg_available_extension_versions", &[], VERSION_COLUMNS, |_, _| Ok(rows(Vec::new()))),
    table("pg_get_keywords", &[], KEYWORD_COLUMNS, |_, _| {
        let keywords = ALL_KEYWORDS.iter().zip(ALL_KEYWORDS_INDEX);
        Ok(rows(keywords.map(|(word, keyword)| keyword_row(word, keyword)).collect()))
    }),
    table("pg_timezone_names", &[], ZONE_COLUMNS, |_, cx| {
        Ok(rows(zones(cx.now).into_iter().map(|zone| Value::from(Vec::from(zone))).collect()))
    }),
    table("pg_available_extensions", &[], EXTENSION_COLUMNS, |_, _| Ok(rows(Vec::new()))),
    set("pg_listening_channels", &[], Type::TEXT, |_, cx| {
        Ok(rows(cx.listening().iter().map(|channel| Value::from(channel.as_str())).collect()))
    }),
    strict("pg_size_pretty", &[Type::INT8], Type::TEXT, |a, _| Ok(pretty_size(a[0].int()?).into())),
    // A sum of sizes is a numeric.
    strict("pg_size_pretty", &[Type::NUMERIC], Type::TEXT, |a, cx| {
        let bytes = cast(a[0].clone(), Type::NUMERIC, Type::INT8, &cx.settings.style, cx.now)?;
        Ok(pretty_size(bytes.int()?).into())
    }),
    // The tables share one store, so none has a size of its own.
    strict("pg_table_size", &[Type::REGCLASS], Type::INT8, null),
    strict("pg_indexes_size", &[Type::REGCLASS], Type::INT8, null),
    strict("pg_relation_size", &[Type::REGCLASS], Type::INT8, null),
    strict("pg_relation_size", &[Type::REGCLASS, Type::TEXT], Type::INT8, null),
    strict("pg_total_relation_size", &[Type::REGCLASS], Type::INT8, null),
    strict("pg_database_size", &[Type::NAME], Type::INT8, null),
    strict("pg_database_size", &[Type::OID], Type::INT8, null),
    strict("pg_tablespace_size", &[Type::NAME], Type::INT8, null),
    strict("pg_tablespace_size", &[Type::OID], Type::INT8, null),
    strict("pg_tablespace_location", &[Type::OID], Type::TEXT, |_, _| Ok("".into())),
    strict("pg_stat_get_numscans", &[Type::OID], Type::INT8, null),
];
