//! Functions that clients apply to catalogs that have no rows here, or to columns that are NULL.

use super::{null, rows};
use crate::sql::expr::functions::{Function, strict, table};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::{Type, Value};

const GRANT_COLUMNS: &[(&str, Type)] = &[
    ("grantor", Type::OID),
    ("grantee", Type::OID),
    ("privilege_type", Type::TEXT),
    ("is_grantable", Type::BOOL),
];

const OPTION_COLUMNS: &[(&str, Type)] =
    &[("option_name", Type::TEXT), ("option_value", Type::TEXT)];

const PARTITION_COLUMNS: &[(&str, Type)] = &[
    ("relid", Type::REGCLASS),
    ("parentrelid", Type::REGCLASS),
    ("isleaf", Type::BOOL),
    ("level", Type::INT4),
];

/// Splits `name=value`.
fn option_row(option: &Value) -> Result<Value> {
    let mut parts = option.text()?.splitn(2, '=');
    Ok(Value::from(vec![Value::from(parts.next()), Value::from(parts.next())]))
}

pub static FUNCTIONS: &[Function] = &[
    // The catalog's access lists are all NULL, which gives no rows without a call.
    table("aclexplode", &[Type::TEXT.array()], GRANT_COLUMNS, |_, _| {
        Err(Refusal::unsupported("an access list", "Ask has_table_privilege instead."))
    }),
    table("pg_options_to_table", &[Type::TEXT.array()], OPTION_COLUMNS, |a, _| {
        let options = a[0].array()?.iter().filter_map(Value::non_null).map(option_row);
        Ok(rows(options.collect::<Result<Vec<Value>>>()?))
    }),
    table("pg_partition_tree", &[Type::REGCLASS], PARTITION_COLUMNS, |_, _| Ok(rows(Vec::new()))),
    strict("pg_ts_config_is_visible", &[Type::OID], Type::BOOL, null),
    strict("pg_ts_dict_is_visible", &[Type::OID], Type::BOOL, null),
    strict("pg_ts_parser_is_visible", &[Type::OID], Type::BOOL, null),
    strict("pg_ts_template_is_visible", &[Type::OID], Type::BOOL, null),
];
