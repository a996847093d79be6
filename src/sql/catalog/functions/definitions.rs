//! An object's definition as SQL, and its comment.

use super::names::RELATIONS;
use super::{null, oid, rows};
use crate::sql::catalog::types::sql_name;
use crate::sql::catalog::{comments, constraints, relations, routines};
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, strict, table, typed};
use crate::sql::refusal::Result;
use crate::sql::value::{Base, Type, Value};

/// A modifier counts the four bytes of a value's length too.
const HEADER_BYTES: i64 = 4;

fn format_type(oid: u32, modifier: Option<i64>) -> String {
    let Some(ty) = Type::from_oid(oid) else {
        return (if oid == 0 { "-" } else { "???" }).to_owned();
    };
    let name = ty.base.entry().sql_name;
    let element = match (ty.base, modifier) {
        // A bare `character` would mean a length of 1.
        (Base::Bpchar, Some(..0)) => "bpchar".to_owned(),
        (Base::Bpchar | Base::Varchar, Some(size)) if size > HEADER_BYTES => {
            format!("{name}({})", size - HEADER_BYTES)
        }
        (Base::Numeric, Some(packed)) if packed >= HEADER_BYTES => {
            format!(
                "{name}({},{})",
                (packed - HEADER_BYTES) >> 16,
                (packed - HEADER_BYTES) & 0xffff
            )
        }
        (Base::Time | Base::Timestamp | Base::Timestamptz, Some(digits @ 0..)) => {
            name.replacen(' ', &format!("({digits}) "), 1)
        }
        _ => return sql_name(ty),
    };
    if ty.is_array { element + "[]" } else { element }
}

/// The catalog holds expressions as SQL already.
fn expression(a: &[Value], context: &Context) -> Result<Value> {
    Ok(relations::in_style(a[0].text()?, context).into())
}

fn index(a: &[Value], _: &Context) -> Result<Value> {
    let wanted = oid(&a[0])?;
    let Some(key) = constraints::keys().find(|key| key.index.oid == wanted) else {
        return Ok(Value::Null);
    };
    Ok(match a.get(1).map_or(Ok(0), Value::int)? {
        0 => key.index_sql(a.get(2) == Some(&Value::Bool(true))).into(),
        1 => key.attribute.column.name.into(),
        _ => "".into(),
    })
}

fn constraint(a: &[Value], _: &Context) -> Result<Value> {
    let wanted = oid(&a[0])?;
    let is_pretty = a.get(1) == Some(&Value::Bool(true));
    Ok(constraints::all()
        .find(|found| found.oid == wanted)
        .map(|found| found.sql(is_pretty))
        .into())
}

fn view(a: &[Value], _: &Context) -> Result<Value> {
    let view = match &a[0] {
        Value::Text(name) => oid(&RELATIONS.require(name)?)?,
        other => oid(other)?,
    };
    Ok(relations::find(view).and_then(|view| view.definition).into())
}

fn object_comment(a: &[Value], _: &Context) -> Result<Value> {
    let Some(comment) = comments::find(oid(&a[0])?, 0) else { return Ok(Value::Null) };
    let class: Value = relations::find(comment.class).map(|class| class.name.as_str()).into();
    Ok(a.get(1).is_none_or(|asked| *asked == class).then_some(comment.text).into())
}

pub static FUNCTIONS: &[Function] = &[
    typed("format_type", &[Type::OID, Type::INT4], Type::TEXT, |a, _, _| {
        let modifier = a[1].non_null().map(Value::int).transpose()?;
        Ok(a[0].non_null().map(oid).transpose()?.map(|oid| format_type(oid, modifier)).into())
    }),
    strict("oidvectortypes", &[Type::OIDVECTOR], Type::TEXT, |a, _| {
        let names = a[0]
            .array()?
            .iter()
            .filter_map(Value::non_null)
            .map(|item| oid(item).map(|oid| format_type(oid, None)));
        Ok(names.collect::<Result<Vec<String>>>()?.join(", ").into())
    }),
    strict("pg_get_expr", &[Type::TEXT, Type::OID], Type::TEXT, expression),
    strict("pg_get_expr", &[Type::TEXT, Type::OID, Type::BOOL], Type::TEXT, expression),
    strict("pg_get_indexdef", &[Type::OID], Type::TEXT, index),
    strict("pg_get_indexdef", &[Type::OID, Type::INT4, Type::BOOL], Type::TEXT, index),
    strict("pg_get_constraintdef", &[Type::OID], Type::TEXT, constraint),
    strict("pg_get_constraintdef", &[Type::OID, Type::BOOL], Type::TEXT, constraint),
    strict("pg_get_viewdef", &[Type::OID], Type::TEXT, view),
    strict("pg_get_viewdef", &[Type::OID, Type::BOOL], Type::TEXT, view),
    strict("pg_get_viewdef", &[Type::OID, Type::INT4], Type::TEXT, view),
    strict("pg_get_viewdef", &[Type::TEXT], Type::TEXT, view),
    strict("pg_get_viewdef", &[Type::TEXT, Type::BOOL], Type::TEXT, view),
    strict("pg_get_function_arguments", &[Type::OID], Type::TEXT, |a, _| {
        Ok(routines::find(oid(&a[0])?).map(|routine| routine.arguments_sql(true)).into())
    }),
    strict("pg_get_function_identity_arguments", &[Type::OID], Type::TEXT, |a, _| {
        Ok(routines::find(oid(&a[0])?).map(|routine| routine.arguments_sql(false)).into())
    }),
    strict("pg_get_function_result", &[Type::OID], Type::TEXT, |a, _| {
        Ok(routines::find(oid(&a[0])?).map(|routine| routine.result_sql()).into())
    }),
    strict("pg_get_functiondef", &[Type::OID], Type::TEXT, |a, _| {
        let definition = routines::find(oid(&a[0])?).map(|routine| {
            let (schema, name) = (routine.schema.name(), &routine.name);
            let (arguments, result) = (routine.arguments_sql(true), routine.result_sql());
            format!(
                "CREATE OR REPLACE FUNCTION {schema}.{name}({arguments})\n RETURNS {result}\n \
                 LANGUAGE internal\nAS $function${name}$function$\n"
            )
        });
        Ok(definition.into())
    }),
    strict("obj_description", &[Type::OID], Type::TEXT, object_comment),
    strict("obj_description", &[Type::OID, Type::NAME], Type::TEXT, object_comment),
    strict("col_description", &[Type::OID, Type::INT4], Type::TEXT, |a, _| {
        Ok(comments::find(oid(&a[0])?, a[1].int()?).map(|comment| comment.text).into())
    }),
    strict("shobj_description", &[Type::OID, Type::NAME], Type::TEXT, null),
    strict("pg_get_function_sqlbody", &[Type::OID], Type::TEXT, null),
    strict("pg_get_ruledef", &[Type::OID], Type::TEXT, null),
    strict("pg_get_ruledef", &[Type::OID, Type::BOOL], Type::TEXT, null),
    strict("pg_get_triggerdef", &[Type::OID], Type::TEXT, null),
    strict("pg_get_triggerdef", &[Type::OID, Type::BOOL], Type::TEXT, null),
    strict("pg_get_partkeydef", &[Type::OID], Type::TEXT, null),
    strict("pg_get_partition_constraintdef", &[Type::OID], Type::TEXT, null),
    strict("pg_get_statisticsobjdef_columns", &[Type::OID], Type::TEXT, null),
    strict("pg_get_serial_sequence", &[Type::TEXT, Type::TEXT], Type::TEXT, null),
    strict("pg_opfamily_is_visible", &[Type::OID], Type::BOOL, |_, _| Ok(true.into())),
    strict("pg_relation_is_publishable", &[Type::REGCLASS], Type::BOOL, |_, _| Ok(false.into())),
    table("pg_partition_ancestors", &[Type::REGCLASS], &[("relid", Type::REGCLASS)], |_, _| {
        Ok(rows(Vec::new()))
    }),
    // JDBC reads an index's columns with it.
    table(
        "_pg_expandarray",
        &[Type::ELEMENT.array()],
        &[("x", Type::ELEMENT), ("n", Type::INT4)],
        |a, _| {
            let numbered = a[0].array()?.iter().zip(1_i64..);
            Ok(rows(
                numbered.map(|(item, n)| Value::from(vec![item.clone(), Value::Int(n)])).collect(),
            ))
        },
    ),
];
