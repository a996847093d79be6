//! The functions, as `pg_proc` lists them.

use super::schemas::Schema;
use super::types::{self, sql_name};
use super::{CatalogTable, OWNER, list, no_object};
use crate::sql::expr::functions::aggregates::Aggregate;
use crate::sql::expr::functions::{self, Body, Function};
use crate::sql::value::{Type, Value};
use std::sync::LazyLock;

pub const PG_PROC: u32 = 1255;
const INTERNAL_LANGUAGE: u32 = 12;
/// Tools take an OID below 16384 for a built-in one.
const FIRST_BUILT_IN: u32 = 7000;
const FIRST_OWN: u32 = 18_000;

/// A row of `pg_proc`. A function with a comment is jobwire's own, and is listed in `public`.
pub struct Routine {
    pub oid: u32,
    pub schema: Schema,
    pub name: String,
    /// `None` for a type's codec, which is listed but cannot be called.
    function: Option<&'static Function>,
}

static ROUTINES: LazyLock<Vec<Routine>> = LazyLock::new(|| {
    let declared = |schema: Schema, first_oid: u32| {
        let is_here = move |function: &&'static Function| {
            !function.is_operator() && function.comment.is_empty() == (schema == Schema::Catalog)
        };
        functions::all().filter(is_here).zip(first_oid..).map(move |(function, oid)| Routine {
            oid,
            schema,
            name: function.name.to_owned(),
            function: Some(function),
        })
    };
    let codecs = types::codecs().map(|(oid, name)| Routine {
        oid,
        schema: Schema::Catalog,
        name,
        function: None,
    });
    codecs
        .chain(declared(Schema::Catalog, FIRST_BUILT_IN))
        .chain(declared(Schema::Public, FIRST_OWN))
        .collect()
});

pub fn all() -> impl Iterator<Item = &'static Routine> {
    ROUTINES.iter()
}

pub fn find(oid: u32) -> Option<&'static Routine> {
    all().find(|routine| routine.oid == oid)
}

impl Routine {
    pub fn comment(&self) -> &'static str {
        self.function.map_or("", |function| function.comment)
    }

    pub fn returns(&self) -> Type {
        self.function.map_or(Type::ANY, |function| function.returns)
    }

    pub fn is_codec(&self) -> bool {
        self.function.is_none()
    }

    fn body(&self) -> Option<Body> {
        self.function.map(|function| function.body)
    }

    pub fn kind(&self) -> &'static str {
        match self.body() {
            Some(Body::Aggregate(_)) => "a",
            Some(Body::Window(_)) => "w",
            _ => "f",
        }
    }

    pub fn is_strict(&self) -> bool {
        matches!(self.body(), Some(Body::Strict(_) | Body::Binary(_) | Body::Set { .. }))
    }

    fn is_set(&self) -> bool {
        matches!(self.body(), Some(Body::Set { .. }))
    }

    fn is_ordered_set(&self) -> bool {
        matches!(self.body(), Some(Body::Aggregate(Aggregate::OrderedSet(_))))
    }

    fn is_action(&self) -> bool {
        matches!(self.body(), Some(Body::Action(_)))
    }

    fn names(&self) -> &'static [&'static str] {
        self.function.map(|function| function.argument_names).unwrap_or_default()
    }

    /// The type of the argument that can be repeated.
    fn repeated(&self) -> Option<Type> {
        self.function.filter(|function| function.is_variadic)?.takes.last().copied()
    }

    /// PostgreSQL shows a repeated argument as an array.
    pub fn takes(&self) -> Vec<Type> {
        let mut takes: Vec<Type> =
            self.function.map(|function| function.takes.to_vec()).unwrap_or_default();
        if let Some(last) = takes.last_mut()
            && self.repeated().is_some_and(|ty| ty != Type::ANY)
        {
            *last = last.array();
        }
        takes
    }

    /// As they would be written in `CREATE FUNCTION`.
    pub fn arguments_sql(&self, with_defaults: bool) -> String {
        let takes = self.takes();
        let argument = |(index, &ty): (usize, &Type)| {
            let (name, ty) = (self.names().get(index), sql_name(ty));
            let is_repeated = self.repeated().is_some() && index + 1 == takes.len();
            let mode = if is_repeated { "VARIADIC " } else { "" };
            match name {
                Some(name) if with_defaults && index > 0 => {
                    format!("{mode}{name} {ty} DEFAULT NULL::{ty}")
                }
                Some(name) => format!("{mode}{name} {ty}"),
                None => format!("{mode}{ty}"),
            }
        };
        takes.iter().enumerate().map(argument).collect::<Vec<String>>().join(", ")
    }

    pub fn result_sql(&self) -> String {
        format!("{}{}", if self.is_set() { "SETOF " } else { "" }, sql_name(self.returns()))
    }
}

pub static TABLES: &[CatalogTable] = &[
    catalog_table!(Catalog.pg_proc = PG_PROC, |_| for routine in all() => {
        oid: OID = routine.oid,
        proname: NAME = routine.name.as_str(),
        pronamespace: OID = routine.schema.oid(),
        proowner: OID = OWNER,
        prolang: OID = INTERNAL_LANGUAGE,
        procost: FLOAT4 = 1.0_f64,
        prorows: FLOAT4 = if routine.is_set() { 1000.0_f64 } else { 0.0 },
        provariadic: OID = routine.repeated().map_or(0, Type::oid),
        prosupport: REGPROC = no_object(),
        prokind: CHAR = routine.kind(),
        prosecdef proleakproof: BOOL = false,
        proisstrict: BOOL = routine.is_strict(),
        proretset: BOOL = routine.is_set(),
        provolatile: CHAR = if routine.is_action() { "v" } else { "s" },
        proparallel: CHAR = if routine.is_action() { "u" } else { "s" },
        pronargs: INT2 = routine.takes().len() as i64,
        pronargdefaults: INT2 = routine.names().len().saturating_sub(1) as i64,
        prorettype: OID = routine.returns().oid(),
        proargtypes: OIDVECTOR = list(routine.takes().into_iter().map(Type::oid)),
        proallargtypes: [OID],
        proargmodes: [CHAR],
        proargnames: [TEXT] = (!routine.names().is_empty()).then(|| list(routine.names().iter().copied())),
        proargdefaults: TEXT,
        protrftypes: [OID],
        prosrc: TEXT = routine.name.as_str(),
        probin prosqlbody: TEXT,
        proconfig proacl: [TEXT],
    }),
    catalog_table!(Catalog.pg_aggregate = 2600, |_| for routine in all().filter(|routine| routine.kind() == "a") => {
        aggfnoid: REGPROC = Value::Named(routine.oid, routine.name.as_str().into()),
        aggkind: CHAR = if routine.is_ordered_set() { "o" } else { "n" },
        aggnumdirectargs: INT2 = if routine.is_ordered_set() { routine.takes().len() as i64 - 1 } else { 0 },
        aggtransfn aggfinalfn aggcombinefn aggserialfn aggdeserialfn: REGPROC = no_object(),
        aggmtransfn aggminvtransfn aggmfinalfn: REGPROC = no_object(),
        aggfinalextra aggmfinalextra: BOOL = false,
        aggfinalmodify aggmfinalmodify: CHAR = "r",
        aggsortop aggtranstype: OID = 0,
        aggtransspace: INT4 = 0,
        aggmtranstype: OID = 0,
        aggmtransspace: INT4 = 0,
        agginitval aggminitval: TEXT,
    }),
    catalog_table!(Catalog.pg_language = 2612, |_| for oid in [INTERNAL_LANGUAGE] => {
        oid: OID = oid,
        lanname: NAME = "internal",
        lanowner: OID = OWNER,
        lanispl lanpltrusted: BOOL = false,
        lanplcallfoid laninline lanvalidator: OID = 0,
        lanacl: [TEXT],
    }),
];
