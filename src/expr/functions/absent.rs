//! What PostgreSQL has and jobwire lacks, so that a call is refused as unsupported and not as a slip.

const PREFIXES: &[&str] = &[
    "pg_", "json", "array_", "regexp_", "regr_", "ts_", "to_ts", "txid_", "uuid", "sha", "bit_",
    "xml", "lo_",
];

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "acos", "asin", "atan", "atan2", "convert_from", "convert_to", "cos", "cot", "covar_pop", "covar_samp",
    "current_time", "currval", "decode", "degrees", "encode", "factorial", "gcd", "hashtext", "lastval", "lcm",
    "min_scale", "nextval", "normalize", "overlaps", "radians", "scale", "setseed", "setval", "sin",
    "string_to_table", "tan", "timeofday", "to_ascii", "to_number", "trim_array", "trim_scale", "tstzrange",
    "unistr", "@@", "@?",
];

pub fn is_only_in_postgres(name: &str) -> bool {
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
