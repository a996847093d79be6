//! What PostgreSQL has and jobwire lacks, so that a call is refused as unsupported, not as a typo.

const PREFIXES: &[&str] = &[
    "pg_", "json", "array_", "regexp_", "regr_", "ts_", "to_ts", "txid_", "uuid", "sha", "bit_",
    "xml", "lo_",
];

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "acos", "asin", "atan", "atan2", "cos", "cot", "covar_pop", "covar_samp",
    "current_time", "currval", "degrees", "factorial", "gcd", "hashtext", "lcm",
    "min_scale", "nextval", "normalize", "radians", "scale", "setseed", "setval", "sin",
    "string_to_table", "tan", "timeofday", "to_ascii", "to_number", "trim_array", "trim_scale", "tstzrange",
    "unistr", "daterange", "tsrange", "int4range", "int8range", "numrange", "plainto_tsquery",
    "phraseto_tsquery", "websearch_to_tsquery", "sinh", "cosh", "tanh", "sind", "cosd", "tand", "rollup", "cube",
];

/// How a call starts, for functions of which jobwire has other forms.
const FORMS: &[&str] = &[
    "current_timestamp(integer)",
    "localtimestamp(integer)",
    "localtime(integer)",
    "rank(",
    "dense_rank(",
    "percent_rank(",
    "cume_dist(",
    "array_agg(",
];

/// Whether PostgreSQL is likely to take a call that fits no function here.
pub fn is_only_in_postgres(name: &str, has_other_forms: bool, signature: &str) -> bool {
    if has_other_forms {
        let call = signature.trim_start_matches("function ");
        return (FORMS.iter().any(|form| call.starts_with(form)) && !call.ends_with("()"))
            || (call.contains("(bytea") && name != "lower" && name != "upper")
            || (name == "@@" && !call.contains("json"));
    }
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
