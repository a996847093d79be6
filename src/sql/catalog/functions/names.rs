//! From a name to an OID and back: the casts to `regclass` and its kin.

use super::oid;
use crate::sql::catalog::schemas::Schema;
use crate::sql::catalog::{no_object, relations, routines, types};
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, strict, typed};
use crate::sql::refusal::{Refusal, Result, SqlState, did_you_mean, quoted};
use crate::sql::value::{Type, Value, text};

/// No value has this type, but pgcli names it to tell trigger functions from the others.
const TRIGGER: u32 = 2279;
const TRIGGER_NAME: &str = "trigger";

/// A kind of object that has a `reg` type, and how to go between its names and its OIDs.
pub struct Registry {
    noun: &'static str,
    missing: SqlState,
    /// The query that lists them.
    listing: &'static str,
    oid_of: fn(&str) -> Option<u32>,
    name_of: fn(u32) -> Option<String>,
}

pub const RELATIONS: Registry = Registry {
    noun: "relation",
    missing: SqlState::UNDEFINED_TABLE,
    listing: "SELECT relname FROM pg_class",
    oid_of: |text| {
        let (schema, name) = split(text)?;
        let found =
            relations::all().find(|r| r.name == name && r.schema.answers_to(schema.as_deref()));
        found.map(|relation| relation.oid)
    },
    name_of: |oid| {
        let relation = relations::find(oid)?;
        let (schema, name) = (relation.schema, &relation.name);
        Some(if schema.is_searched() {
            name.to_owned()
        } else {
            format!("{}.{name}", schema.name())
        })
    },
};

pub const TYPES: Registry = Registry {
    noun: "type",
    missing: SqlState::UNDEFINED_OBJECT,
    listing: "SELECT typname FROM pg_type",
    oid_of: |text| match split(text) {
        Some((schema, name)) if name == TRIGGER_NAME => {
            Schema::Catalog.answers_to(schema.as_deref()).then_some(TRIGGER)
        }
        _ => parse_type(text).map(Type::oid).filter(|&oid| oid != 0),
    },
    name_of: |oid| match oid {
        TRIGGER => Some(TRIGGER_NAME.to_owned()),
        _ => Type::from_oid(oid).map(types::sql_name),
    },
};

pub const ROUTINES: Registry = Registry {
    noun: "function",
    missing: SqlState::UNDEFINED_FUNCTION,
    listing: "SELECT proname FROM pg_proc",
    oid_of: |text| {
        let (schema, name) = split(text)?;
        let found =
            routines::all().find(|r| r.name == name && r.schema.answers_to(schema.as_deref()));
        found.map(|routine| routine.oid)
    },
    name_of: |oid| routines::find(oid).map(|routine| routine.name.clone()),
};

/// Functions with their arguments' types, such as `lower(text)`.
const PROCEDURES: Registry = Registry {
    oid_of: |text| {
        let (name, arguments) = text.trim().strip_suffix(')')?.split_once('(')?;
        let (schema, name) = split(name)?;
        let arguments = arguments.split(',').filter(|it| !it.trim().is_empty());
        let takes: Vec<_> = arguments.map(parse_type).collect();
        let mut named =
            routines::all().filter(|it| it.name == name && it.schema.answers_to(schema.as_deref()));
        // A codec is alone with its name, and takes types that are not listed.
        let found =
            named.find(|it| it.is_codec() || it.takes().into_iter().map(Some).eq(takes.clone()));
        found.map(|routine| routine.oid)
    },
    name_of: |oid| {
        let routine = routines::find(oid)?;
        let takes: Vec<_> = routine.takes().into_iter().map(types::sql_name).collect();
        Some(format!("{}({})", routine.name, takes.join(",")))
    },
    ..ROUTINES
};

/// `pg_operator` has no rows.
const OPERATORS: Registry = Registry {
    noun: "operator",
    missing: SqlState::UNDEFINED_FUNCTION,
    listing: "docs/queries.md",
    oid_of: |_| None,
    name_of: |_| None,
};

pub const SCHEMAS: Registry = Registry {
    noun: "schema",
    missing: SqlState("3F000"),
    listing: "SELECT nspname FROM pg_namespace",
    oid_of: |text| match split(text)? {
        (None, name) => Schema::named(&name).map(Schema::oid),
        _ => None,
    },
    name_of: |oid| {
        Schema::ALL
            .into_iter()
            .find(|schema| schema.oid() == oid)
            .map(|schema| schema.name().to_owned())
    },
};

impl Registry {
    /// An OID that stands for nothing is shown as its number.
    fn shown(&self, oid: u32) -> Value {
        if oid == 0 {
            return no_object();
        }
        Value::Named(oid, (self.name_of)(oid).unwrap_or_else(|| oid.to_string()).into())
    }

    fn find(&self, text: &str) -> Option<Value> {
        let number = if text == "-" { Some(0) } else { text.parse::<u32>().ok() };
        number.or_else(|| (self.oid_of)(text)).map(|oid| self.shown(oid))
    }

    pub fn require(&self, text: &str) -> Result<Value> {
        self.find(text).ok_or_else(|| {
            let is_relation = self.missing == SqlState::UNDEFINED_TABLE;
            let near = is_relation.then(|| {
                did_you_mean(text, relations::all().map(|relation| relation.name.as_str()))
            });
            let hint =
                near.flatten().unwrap_or_else(|| format!("{} lists those that do.", self.listing));
            Refusal::new(
                self.missing,
                format!("{} {} does not exist", self.noun, quoted(text)),
                hint,
            )
        })
    }

    pub fn has(&self, oid: u32) -> bool {
        (self.name_of)(oid).is_some()
    }
}

/// The schema and the name in `public."jobs"`. No name in the catalog holds a dot or a quote.
fn split(text: &str) -> Option<(Option<String>, String)> {
    let mut parts = text.rsplit('.').map(|part| {
        let part = part.trim();
        let unquoted = part.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        unquoted.map_or_else(|| part.to_ascii_lowercase(), str::to_owned)
    });
    let (name, schema) = (parts.next()?, parts.next());
    // A third part is the database, and every database is the same one.
    parts.nth(1).is_none().then_some((schema, name))
}

/// Reads a type as SQL writes it, such as `VARCHAR(10)[]`.
fn parse_type(text: &str) -> Option<Type> {
    let (text, is_array) =
        text.split_once('[').map_or((text, false), |(element, _)| (element, true));
    let bare = match text.split_once('(') {
        Some((before, rest)) => format!("{before} {}", rest.split_once(')')?.1),
        None => text.to_owned(),
    };
    let (schema, name) = split(&bare.split_whitespace().collect::<Vec<&str>>().join(" "))?;
    let ty = if name == "char" && schema.is_none() && !bare.contains('"') {
        Type::BPCHAR
    } else {
        Type::from_name(&name)
            .or_else(|| types::all().find(|&ty| types::internal_name(ty) == name))?
    };
    Schema::Catalog.answers_to(schema.as_deref()).then_some(if is_array { ty.array() } else { ty })
}

fn is_valid_input(a: &[Value], context: &Context) -> Result<Value> {
    let (input, name) = (a[0].text()?, a[1].text()?);
    let ty = Type::from_oid(oid(&TYPES.require(name)?)?);
    let Some(ty) = ty.filter(|&ty| !name.contains('(') && ty != Type::BPCHAR) else {
        let what = format!("pg_input_is_valid for {}", quoted(name));
        return Err(Refusal::unsupported(what, "Name a type without a length or a precision."));
    };
    match text::parse(input, ty, &context.settings.style, context.now) {
        Ok(_) => Ok(true.into()),
        Err(refusal) if refusal.state.0.starts_with("22") => Ok(false.into()),
        Err(refusal) => Err(refusal),
    }
}

pub static FUNCTIONS: &[Function] = &[
    strict("pg_input_is_valid", &[Type::TEXT, Type::TEXT], Type::BOOL, is_valid_input),
    strict("regprocedure", &[Type::TEXT], Type::REGPROCEDURE, |a, _| {
        PROCEDURES.require(a[0].text()?)
    }),
    strict("regprocedure", &[Type::OID], Type::REGPROCEDURE, |a, _| {
        Ok(PROCEDURES.shown(oid(&a[0])?))
    }),
    strict("to_regprocedure", &[Type::TEXT], Type::REGPROCEDURE, |a, _| {
        Ok(PROCEDURES.find(a[0].text()?).into())
    }),
    strict("regoper", &[Type::OID], Type::REGOPER, |a, _| Ok(OPERATORS.shown(oid(&a[0])?))),
    strict("regoperator", &[Type::OID], Type::REGOPERATOR, |a, _| Ok(OPERATORS.shown(oid(&a[0])?))),
    strict("regclass", &[Type::TEXT], Type::REGCLASS, |a, _| RELATIONS.require(a[0].text()?)),
    strict("regclass", &[Type::OID], Type::REGCLASS, |a, _| Ok(RELATIONS.shown(oid(&a[0])?))),
    strict("to_regclass", &[Type::TEXT], Type::REGCLASS, |a, _| {
        Ok(RELATIONS.find(a[0].text()?).into())
    }),
    strict("regtype", &[Type::TEXT], Type::REGTYPE, |a, _| TYPES.require(a[0].text()?)),
    strict("regtype", &[Type::OID], Type::REGTYPE, |a, _| Ok(TYPES.shown(oid(&a[0])?))),
    strict("to_regtype", &[Type::TEXT], Type::REGTYPE, |a, _| Ok(TYPES.find(a[0].text()?).into())),
    strict("regproc", &[Type::TEXT], Type::REGPROC, |a, _| ROUTINES.require(a[0].text()?)),
    strict("regproc", &[Type::OID], Type::REGPROC, |a, _| Ok(ROUTINES.shown(oid(&a[0])?))),
    strict("to_regproc", &[Type::TEXT], Type::REGPROC, |a, _| {
        Ok(ROUTINES.find(a[0].text()?).into())
    }),
    strict("regnamespace", &[Type::TEXT], Type::REGNAMESPACE, |a, _| SCHEMAS.require(a[0].text()?)),
    strict("regnamespace", &[Type::OID], Type::REGNAMESPACE, |a, _| Ok(SCHEMAS.shown(oid(&a[0])?))),
    strict("to_regnamespace", &[Type::TEXT], Type::REGNAMESPACE, |a, _| {
        Ok(SCHEMAS.find(a[0].text()?).into())
    }),
    typed("pg_typeof", &[Type::ANY], Type::REGTYPE, |_, given, _| Ok(TYPES.shown(given[0].oid()))),
];
