//! The types and their collations.

use super::schemas::Schema;
use super::{CatalogTable, OWNER, no_object};
use crate::sql::value::{Base, Type, Value};

const DEFAULT_COLLATION: u32 = 100;
const C_COLLATION: u32 = 950;
const FIRST_CODEC: u32 = 6500;

/// Every type that has an OID, arrays included.
pub fn all() -> impl Iterator<Item = Type> {
    scalars().flat_map(|ty| [ty, ty.array()]).filter(|ty| ty.oid() != 0)
}

fn scalars() -> impl Iterator<Item = Type> {
    Base::ALL.iter().map(|&base| Type { base, is_array: false }).filter(|&ty| ty != Type::ROW)
}

/// False for `anyarray`, which is a type of its own to PostgreSQL.
pub fn is_true_array(ty: Type) -> bool {
    ty.is_array && ty.base != Base::Element
}

fn is_pseudo(ty: Type) -> bool {
    matches!(ty.base, Base::Unknown | Base::Void | Base::Any | Base::Element | Base::Record)
}

/// Such as `int4` or `_int4`.
pub fn internal_name(ty: Type) -> String {
    match (ty.is_array, ty.base) {
        (true, Base::Element) => "anyarray".to_owned(),
        (true, base) => format!("_{}", base.entry().name),
        (false, base) => base.entry().name.to_owned(),
    }
}

/// Such as `integer` or `integer[]`.
pub fn sql_name(ty: Type) -> String {
    if ty.base == Base::Element { internal_name(ty) } else { ty.to_string() }
}

pub fn is_by_value(ty: Type) -> bool {
    matches!(ty.size_bytes(), 1 | 2 | 4 | 8)
}

pub fn alignment(ty: Type) -> &'static str {
    match (ty.base, ty.size_bytes()) {
        _ if ty == Type::ELEMENT.array() => "d",
        (Base::Record | Base::Interval, _) => "d",
        (base, _) if base.entry().size_bytes == 8 => "d",
        (_, 2) => "s",
        (_, -1 | 4) => "i",
        _ => "c",
    }
}

pub fn storage(ty: Type) -> &'static str {
    match ty.size_bytes() {
        _ if ty == Type::NUMERIC => "m",
        -1 => "x",
        _ => "p",
    }
}

pub fn collation(ty: Type) -> u32 {
    match ty.base {
        Base::Text | Base::Varchar | Base::Bpchar => DEFAULT_COLLATION,
        Base::Name => C_COLLATION,
        _ => 0,
    }
}

fn category(ty: Type) -> &'static str {
    match ty.base {
        Base::Unknown => "X",
        _ if is_pseudo(ty) => "P",
        _ if ty.is_array => "A",
        Base::Int2vector | Base::Oidvector => "A",
        Base::Inet => "I",
        Base::Bool => "B",
        Base::Char => "Z",
        Base::Interval => "T",
        Base::Date | Base::Time | Base::Timestamp | Base::Timestamptz => "D",
        _ if ty.is_string() => "S",
        _ if ty.number_rank().is_some() || ty.is_named_oid() || ty == Type::OID => "N",
        _ => "U",
    }
}

#[derive(Clone, Copy)]
enum Direction {
    In,
    Out,
    Receive,
    Send,
}

/// The OID and name of a function that reads or writes a type. Drivers pick decoders by its name.
fn codec(ty: Type, direction: Direction) -> (u32, String) {
    let (place, stem) =
        if ty.is_array { (0, "array") } else { (ty.base as u32 + 1, ty.base.entry().name) };
    let has_underscore = ty == Type::NUMERIC
        || (matches!(category(ty), "A" | "D" | "I" | "P" | "T" | "U")
            && ty != Type::BYTEA
            && ty.vector_array().is_none());
    let joint = if has_underscore { "_" } else { "" };
    let suffix = match direction {
        Direction::In => "in",
        Direction::Out => "out",
        Direction::Receive => "recv",
        Direction::Send => "send",
    };
    (FIRST_CODEC + place * 4 + direction as u32, format!("{stem}{joint}{suffix}"))
}

/// The functions that `pg_type` points at.
pub fn codecs() -> impl Iterator<Item = (u32, String)> {
    let directions = [Direction::In, Direction::Out, Direction::Receive, Direction::Send];
    let types = scalars().chain([Type::TEXT.array()]);
    types.flat_map(move |ty| directions.map(|direction| codec(ty, direction)))
}

fn codec_value(ty: Type, direction: Direction) -> Value {
    let (oid, name) = codec(ty, direction);
    Value::Named(oid, name.into())
}

pub static TABLES: &[CatalogTable] = &[
    catalog_table!(Catalog.pg_type = 1247, |_| for ty in all() => {
        oid: OID = ty.oid(),
        typname: NAME = internal_name(ty),
        typnamespace: OID = Schema::Catalog.oid(),
        typowner: OID = OWNER,
        typlen: INT2 = i32::from(ty.size_bytes()),
        typbyval: BOOL = is_by_value(ty),
        typtype: CHAR = if is_pseudo(ty) { "p" } else { "b" },
        typcategory: CHAR = category(ty),
        typispreferred: BOOL = ty.is_preferred(),
        typisdefined: BOOL = true,
        typdelim: CHAR = ",",
        typrelid: OID = 0,
        typsubscript: REGPROC = no_object(),
        typelem: OID = ty.vector_array().or(is_true_array(ty).then_some(ty)).map_or(0, |array| array.element().oid()),
        typarray: OID = if !ty.is_array && is_true_array(ty.array()) { ty.array().oid() } else { 0 },
        typinput: REGPROC = codec_value(ty, Direction::In),
        typoutput: REGPROC = codec_value(ty, Direction::Out),
        typreceive: REGPROC = codec_value(ty, Direction::Receive),
        typsend: REGPROC = codec_value(ty, Direction::Send),
        typmodin typmodout typanalyze: REGPROC = no_object(),
        typalign: CHAR = alignment(ty),
        typstorage: CHAR = storage(ty),
        typnotnull: BOOL = false,
        typbasetype: OID = 0,
        typtypmod: INT4 = -1,
        typndims: INT4 = 0,
        typcollation: OID = collation(ty),
        typdefaultbin typdefault: TEXT,
        typacl: [TEXT],
    }),
    catalog_table!(Catalog.pg_collation = 3456, |_| for (oid, name) in [(DEFAULT_COLLATION, "default"), (C_COLLATION, "C")] => {
        oid: OID = oid,
        collname: NAME = name,
        collnamespace: OID = Schema::Catalog.oid(),
        collowner: OID = OWNER,
        collprovider: CHAR = if oid == C_COLLATION { "c" } else { "d" },
        collisdeterministic: BOOL = true,
        collencoding: INT4 = -1,
        collcollate collctype: TEXT = (oid == C_COLLATION).then_some(name),
        colllocale collicurules collversion colliculocale: TEXT,
    }),
];
