//! What the session can see and may do.

use super::names::{RELATIONS, ROUTINES, Registry, SCHEMAS, TYPES};
use super::{null, oid};
use crate::queue::Error;
use crate::queue::policy::{Role, Roles};
use crate::sql::catalog::roles::{Principal, principals};
use crate::sql::catalog::schemas::Schema;
use crate::sql::catalog::server::database_oid;
use crate::sql::catalog::{list, privileges, relations};
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Code, Function, strict};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::{Type, Value};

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

fn principal(given: &Value, context: &Context) -> Result<Principal> {
    let is_it =
        |known: &Principal| *given == known.name.clone().into() || *given == known.oid.into();
    principals(&context.login).into_iter().find(is_it).ok_or_else(|| {
        let name = given.text().map_or_else(|_| "with that OID".into(), |name| quoted(name));
        Refusal::new(
            SqlState::UNDEFINED_OBJECT,
            format!("role {name} does not exist"),
            "\\du lists them.",
        )
    })
}

fn roles_of(user: Option<&Value>, context: &Context) -> Result<Roles> {
    user.map_or(Ok(context.login.roles), |user| Ok(principal(user, context)?.roles))
}

fn has_role(arguments: &[Value], context: &Context) -> Result<Value> {
    let user = from_end(arguments, 2);
    let role = principal(&arguments[arguments.len() - 2], context)?;
    let name = match user {
        Some(user) => principal(user, context)?.name,
        None => context.login.user.as_str().into(),
    };
    let needed = Role::ALL.into_iter().find(|&it| !role.is_user && role.roles.is_granted(it));
    Ok((name == role.name || roles_of(user, context)?.allows(needed.unwrap_or(Role::Admin))).into())
}

/// Whether the user may connect to it. No other privilege means anything here.
fn on_database(arguments: &[Value], context: &Context) -> Result<Value> {
    let login = &context.login;
    let database = match &arguments[arguments.len() - 2] {
        Value::Text(name) => {
            let meant = login.users.database_meant(name, &login.user);
            Some(meant.ok_or_else(|| Error::NoSuchDatabase(name.clone()))?)
        }
        given => login.users.databases().find(|known| *given == database_oid(known.id).into()),
    };
    let name = match from_end(arguments, 2) {
        Some(user) => principal(user, context)?.name,
        None => login.user.as_str().into(),
    };
    let user = login.users.user(&name);
    Ok(database.map(|it| user.is_none_or(|user| user.roles_in(it.id).is_some())).into())
}

/// True if any privilege of the list is held. The table is `place` from the end.
fn on_table(arguments: &[Value], place: usize, context: &Context) -> Result<Value> {
    let found = match from_end(arguments, place) {
        Some(Value::Text(name)) => Some(oid(&RELATIONS.require(name)?)?),
        other => other.map(oid).transpose()?,
    };
    let Some(found) = found.and_then(relations::find) else { return Ok(Value::Null) };
    let roles = roles_of(from_end(arguments, place + 1), context)?;
    let is_held =
        |privilege: &str| privileges::is_held(roles, found, &privilege.trim().to_ascii_uppercase());
    Ok(arguments[arguments.len() - 1].text()?.split(',').any(is_held).into())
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
    strict("has_column_privilege", takes, Type::BOOL, |a, cx| on_table(a, 2, cx))
}

pub static PRIVILEGES: &[[Function; 6]] = &[
    privilege("has_table_privilege", |a, cx| on_table(a, 1, cx)),
    privilege("has_any_column_privilege", |a, cx| on_table(a, 1, cx)),
    privilege("has_sequence_privilege", |a, _| granted_on(&RELATIONS, from_end(a, 1))),
    privilege("has_schema_privilege", |a, _| granted_on(&SCHEMAS, from_end(a, 1))),
    privilege("has_type_privilege", |a, _| granted_on(&TYPES, from_end(a, 1))),
    privilege("has_function_privilege", granted),
    privilege("has_database_privilege", on_database),
    privilege("has_tablespace_privilege", granted),
    privilege("has_language_privilege", granted),
    privilege("pg_has_role", has_role),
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
    strict("pg_get_userbyid", &[Type::OID], Type::NAME, |a, cx| {
        let wanted = oid(&a[0])?;
        let found = principals(&cx.login).into_iter().find(|principal| principal.oid == wanted);
        Ok(found.map_or_else(
            || format!("unknown (OID={wanted})").into(),
            |principal| principal.name.into(),
        ))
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
