//! What the session can see and may do. Its role is a superuser, so it may do whatever can be done.

use super::names::{RELATIONS, ROUTINES, Registry, SCHEMAS, TYPES};
use super::{null, oid};
use crate::catalog::schemas::Schema;
use crate::catalog::{OWNER, list, relations};
use crate::expr::Context;
use crate::expr::functions::{Code, Function, strict};
use crate::refusal::Result;
use crate::value::{Type, Value};

fn granted(_: &[Value], _: &Context) -> Result<Value> {
    Ok(true.into())
}

/// As in PostgreSQL, an unknown name is an error and an unknown OID gives NULL.
fn granted_on(registry: &Registry, object: Option<&Value>) -> Result<Value> {
    match object {
        Some(Value::Text(name)) => registry.require(name).map(|_| Value::Bool(true)),
        Some(object) => Ok(registry.has(oid(object)?).then_some(true).into()),
        None => Ok(Value::Null),
    }
}

/// The user comes first and can be left out, so the object is counted from the end.
fn from_end(arguments: &[Value], place: usize) -> Option<&Value> {
    arguments.iter().nth_back(place)
}

/// Takes an optional user and an object, each by name or by OID, and a privilege.
const fn privilege(name: &'static str, code: Code) -> [Function; 6] {
    [
        strict(name, &[Type::TEXT, Type::TEXT], Type::BOOL, code),
        strict(name, &[Type::OID, Type::TEXT], Type::BOOL, code),
        strict(name, &[Type::NAME, Type::TEXT, Type::TEXT], Type::BOOL, code),
        strict(name, &[Type::NAME, Type::OID, Type::TEXT], Type::BOOL, code),
        strict(name, &[Type::OID, Type::TEXT, Type::TEXT], Type::BOOL, code),
        strict(name, &[Type::OID, Type::OID, Type::TEXT], Type::BOOL, code),
    ]
}

const fn column_privilege(takes: &'static [Type]) -> Function {
    strict("has_column_privilege", takes, Type::BOOL, |a, _| granted_on(&RELATIONS, from_end(a, 2)))
}

pub static PRIVILEGES: &[[Function; 6]] = &[
    privilege("has_table_privilege", |a, _| granted_on(&RELATIONS, from_end(a, 1))),
    privilege("has_any_column_privilege", |a, _| granted_on(&RELATIONS, from_end(a, 1))),
    privilege("has_sequence_privilege", |a, _| granted_on(&RELATIONS, from_end(a, 1))),
    privilege("has_schema_privilege", |a, _| granted_on(&SCHEMAS, from_end(a, 1))),
    privilege("has_type_privilege", |a, _| granted_on(&TYPES, from_end(a, 1))),
    privilege("has_function_privilege", granted),
    privilege("has_database_privilege", granted),
    privilege("has_tablespace_privilege", granted),
    privilege("has_language_privilege", granted),
    privilege("pg_has_role", granted),
];

pub static FUNCTIONS: &[Function] = &[
    column_privilege(&[Type::TEXT, Type::TEXT, Type::TEXT]),
    column_privilege(&[Type::TEXT, Type::INT2, Type::TEXT]),
    column_privilege(&[Type::OID, Type::TEXT, Type::TEXT]),
    column_privilege(&[Type::OID, Type::INT2, Type::TEXT]),
    column_privilege(&[Type::NAME, Type::TEXT, Type::TEXT, Type::TEXT]),
    column_privilege(&[Type::NAME, Type::TEXT, Type::INT2, Type::TEXT]),
    column_privilege(&[Type::NAME, Type::OID, Type::TEXT, Type::TEXT]),
    column_privilege(&[Type::NAME, Type::OID, Type::INT2, Type::TEXT]),
    strict("pg_get_userbyid", &[Type::OID], Type::NAME, |a, cx| match oid(&a[0])? {
        OWNER => Ok(cx.login.user.as_str().into()),
        other => Ok(format!("unknown (OID={other})").into()),
    }),
    strict("current_schemas", &[Type::BOOL], Type::NAME.array(), |a, _| {
        let implicit = a[0].bool()?.then_some(Schema::Catalog);
        Ok(list(implicit.into_iter().chain([Schema::Public]).map(Schema::name)))
    }),
    strict("pg_table_is_visible", &[Type::OID], Type::BOOL, |a, _| {
        Ok(relations::find(oid(&a[0])?).map(|relation| relation.schema.is_searched()).into())
    }),
    strict("pg_type_is_visible", &[Type::OID], Type::BOOL, |a, _| granted_on(&TYPES, a.first())),
    strict("pg_function_is_visible", &[Type::OID], Type::BOOL, |a, _| {
        granted_on(&ROUTINES, a.first())
    }),
    strict("pg_collation_is_visible", &[Type::OID], Type::BOOL, granted),
    strict("pg_opclass_is_visible", &[Type::OID], Type::BOOL, granted),
    strict("pg_operator_is_visible", &[Type::OID], Type::BOOL, null),
    strict("pg_conversion_is_visible", &[Type::OID], Type::BOOL, null),
    strict("pg_statistics_obj_is_visible", &[Type::OID], Type::BOOL, null),
    strict("pg_my_temp_schema", &[], Type::OID, |_, _| Ok(Value::Int(0))),
    strict("pg_is_other_temp_schema", &[Type::OID], Type::BOOL, |_, _| Ok(false.into())),
];
