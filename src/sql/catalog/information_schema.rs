//! The SQL standard's view of the same schemas, tables, columns and functions.

use super::CatalogTable;
use super::constraints::{self, Constraint, Key};
use super::relations::{self, Attribute, Kind, Relation};
use super::routines;
use super::schemas::Schema;
use super::types::{internal_name, is_true_array, sql_name};
use crate::sql::value::Type;

/// What PostgreSQL reports for a text of unlimited length.
const MAX_TEXT_BYTES: i32 = 1 << 30;

fn yes_or_no(flag: bool) -> &'static str {
    if flag { "YES" } else { "NO" }
}

fn data_type(ty: Type) -> String {
    if is_true_array(ty) { "ARRAY".to_owned() } else { sql_name(ty) }
}

fn precision_bits(ty: Type) -> Option<i32> {
    match ty {
        Type::FLOAT4 => Some(24),
        Type::FLOAT8 => Some(53),
        _ => ty.is_integer().then(|| i32::from(ty.size_bytes()) * 8),
    }
}

fn radix(ty: Type) -> Option<i32> {
    ty.number_rank().map(|_| if ty == Type::NUMERIC { 10 } else { 2 })
}

fn second_digits(ty: Type) -> Option<i32> {
    match ty {
        Type::DATE => Some(0),
        Type::TIME | Type::TIMESTAMP | Type::TIMESTAMPTZ | Type::INTERVAL => Some(6),
        _ => None,
    }
}

fn tables() -> impl Iterator<Item = &'static Relation> {
    relations::all().filter(|relation| relation.kind != Kind::Index)
}

/// Each one's table, name and kind. The standard counts every NOT NULL as a check.
fn constraints() -> impl Iterator<Item = (&'static Relation, String, &'static str)> {
    let check = |attribute: Attribute| {
        let name = format!("{}_{}_not_null", attribute.relation.name, attribute.column.name);
        (attribute.relation, name, "CHECK")
    };
    let declared = |Constraint { name, attribute, check, .. }| {
        (attribute.relation, name, if check.is_some() { "CHECK" } else { "PRIMARY KEY" })
    };
    constraints::all()
        .map(declared)
        .chain(relations::attributes().filter(|attribute| attribute.is_not_null()).map(check))
}

pub static TABLES: &[CatalogTable] = &[
    catalog_table!(Information.character_sets = 13_301, |cx| for name in ["UTF8"] => {
        character_set_catalog character_set_schema: NAME,
        character_set_name: NAME = name,
        character_repertoire: NAME = "UCS",
        form_of_use: NAME = name,
        default_collate_catalog: NAME = cx.login.database.as_str(),
        default_collate_schema default_collate_name: NAME,
    }),
    catalog_table!(Information.schemata = 13_382, |cx| for schema in Schema::ALL => {
        catalog_name: NAME = cx.login.database.as_str(),
        schema_name: NAME = schema.name(),
        schema_owner: NAME = super::OWNER_NAME,
        default_character_set_catalog default_character_set_schema default_character_set_name: NAME,
        sql_path: VARCHAR,
    }),
    catalog_table!(Information.tables = 13_425, |cx| for table in tables() => {
        table_catalog: NAME = cx.login.database.as_str(),
        table_schema: NAME = table.schema.name(),
        table_name: NAME = table.name.as_str(),
        table_type: VARCHAR = if table.kind == Kind::View { "VIEW" } else { "BASE TABLE" },
        self_referencing_column_name: NAME,
        reference_generation: VARCHAR,
        user_defined_type_catalog user_defined_type_schema user_defined_type_name: NAME,
        is_insertable_into: VARCHAR = yes_or_no(table.is_writable()),
        is_typed: VARCHAR = "NO",
        commit_action: VARCHAR,
    }),
    catalog_table!(Information.columns = 13_295, |cx| for attribute in tables().flat_map(Relation::attributes) => {
        table_catalog: NAME = cx.login.database.as_str(),
        table_schema: NAME = attribute.relation.schema.name(),
        table_name: NAME = attribute.relation.name.as_str(),
        column_name: NAME = attribute.column.name,
        ordinal_position: INT4 = attribute.number,
        column_default: VARCHAR = attribute.default_sql().map(|sql| relations::in_style(sql, cx)),
        is_nullable: VARCHAR = yes_or_no(!attribute.is_not_null()),
        data_type: VARCHAR = data_type(attribute.column.ty),
        character_maximum_length: INT4,
        character_octet_length: INT4 = matches!(attribute.column.ty, Type::TEXT | Type::VARCHAR).then_some(MAX_TEXT_BYTES),
        numeric_precision: INT4 = precision_bits(attribute.column.ty),
        numeric_precision_radix: INT4 = radix(attribute.column.ty),
        numeric_scale: INT4 = attribute.column.ty.is_integer().then_some(0_i32),
        datetime_precision: INT4 = second_digits(attribute.column.ty),
        interval_type: VARCHAR,
        interval_precision: INT4,
        character_set_catalog character_set_schema character_set_name: NAME,
        collation_catalog collation_schema collation_name: NAME,
        domain_catalog domain_schema domain_name: NAME,
        udt_catalog: NAME = cx.login.database.as_str(),
        udt_schema: NAME = Schema::Catalog.name(),
        udt_name: NAME = internal_name(attribute.column.ty),
        scope_catalog scope_schema scope_name: NAME,
        maximum_cardinality: INT4,
        dtd_identifier: NAME = attribute.number.to_string(),
        is_self_referencing is_identity: VARCHAR = "NO",
        identity_generation identity_start identity_increment identity_maximum identity_minimum: VARCHAR,
        identity_cycle: VARCHAR = "NO",
        is_generated: VARCHAR = "NEVER",
        generation_expression: VARCHAR,
        is_updatable: VARCHAR = yes_or_no(attribute.relation.is_writable()),
    }),
    catalog_table!(Information.views = 13_483, |cx| for view in relations::of_kind(Kind::View) => {
        table_catalog: NAME = cx.login.database.as_str(),
        table_schema: NAME = view.schema.name(),
        table_name: NAME = view.name.as_str(),
        view_definition: VARCHAR = view.definition,
        check_option: VARCHAR = "NONE",
        is_updatable is_insertable_into: VARCHAR = "NO",
        is_trigger_updatable is_trigger_deletable is_trigger_insertable_into: VARCHAR = "NO",
    }),
    catalog_table!(Information.table_constraints = 13_411, |cx| for (table, name, kind) in constraints() => {
        constraint_catalog: NAME = cx.login.database.as_str(),
        constraint_schema: NAME = table.schema.name(),
        constraint_name: NAME = name,
        table_catalog: NAME = cx.login.database.as_str(),
        table_schema: NAME = table.schema.name(),
        table_name: NAME = table.name.as_str(),
        constraint_type: VARCHAR = kind,
        is_deferrable initially_deferred: VARCHAR = "NO",
        enforced: VARCHAR = "YES",
        nulls_distinct: VARCHAR,
    }),
    catalog_table!(Information.key_column_usage = 13_329, |cx| for Key { attribute: key, index } in constraints::keys() => {
        constraint_catalog: NAME = cx.login.database.as_str(),
        constraint_schema: NAME = key.relation.schema.name(),
        constraint_name: NAME = index.name.as_str(),
        table_catalog: NAME = cx.login.database.as_str(),
        table_schema: NAME = key.relation.schema.name(),
        table_name: NAME = key.relation.name.as_str(),
        column_name: NAME = key.column.name,
        ordinal_position: INT4 = 1,
        position_in_unique_constraint: INT4,
    }),
    catalog_table!(Information.constraint_column_usage = 13_300, |cx| for Key { attribute: key, index } in constraints::keys() => {
        table_catalog: NAME = cx.login.database.as_str(),
        table_schema: NAME = key.relation.schema.name(),
        table_name: NAME = key.relation.name.as_str(),
        column_name: NAME = key.column.name,
        constraint_catalog: NAME = cx.login.database.as_str(),
        constraint_schema: NAME = key.relation.schema.name(),
        constraint_name: NAME = index.name.as_str(),
    }),
    catalog_table!(Information.routines = 13_377, |cx| for routine in routines::all() => {
        specific_catalog: NAME = cx.login.database.as_str(),
        specific_schema: NAME = routine.schema.name(),
        specific_name: NAME = format!("{}_{}", routine.name, routine.oid),
        routine_catalog: NAME = cx.login.database.as_str(),
        routine_schema: NAME = routine.schema.name(),
        routine_name: NAME = routine.name.as_str(),
        routine_type: VARCHAR = (routine.kind() == "f").then_some("FUNCTION"),
        module_catalog module_schema module_name udt_catalog udt_schema udt_name: NAME,
        data_type: VARCHAR = data_type(routine.returns()),
        character_maximum_length character_octet_length: INT4,
        character_set_catalog character_set_schema character_set_name: NAME,
        collation_catalog collation_schema collation_name: NAME,
        numeric_precision numeric_precision_radix numeric_scale datetime_precision: INT4,
        interval_type: VARCHAR,
        interval_precision: INT4,
        type_udt_catalog: NAME = cx.login.database.as_str(),
        type_udt_schema: NAME = Schema::Catalog.name(),
        type_udt_name: NAME = internal_name(routine.returns()),
        scope_catalog scope_schema scope_name: NAME,
        maximum_cardinality: INT4,
        dtd_identifier: NAME = "0",
        routine_body: VARCHAR = "EXTERNAL",
        routine_definition: VARCHAR = routine.name.as_str(),
        external_name: VARCHAR,
        external_language: VARCHAR = "INTERNAL",
        parameter_style: VARCHAR = "GENERAL",
        is_deterministic: VARCHAR = "NO",
        sql_data_access: VARCHAR = "MODIFIES",
        is_null_call: VARCHAR = yes_or_no(routine.is_strict()),
        sql_path: VARCHAR,
        schema_level_routine: VARCHAR = "YES",
        max_dynamic_result_sets: INT4 = 0,
        is_user_defined_cast is_implicitly_invocable: VARCHAR,
        security_type: VARCHAR = "INVOKER",
        to_sql_specific_catalog to_sql_specific_schema to_sql_specific_name: NAME,
        as_locator: VARCHAR = "NO",
        created last_altered: TIMESTAMPTZ,
        new_savepoint_level: VARCHAR,
        is_udt_dependent: VARCHAR = "NO",
        result_cast_from_data_type result_cast_as_locator: VARCHAR,
        result_cast_char_max_length result_cast_char_octet_length: INT4,
        result_cast_char_set_catalog result_cast_char_set_schema result_cast_char_set_name: NAME,
        result_cast_collation_catalog result_cast_collation_schema result_cast_collation_name: NAME,
        result_cast_numeric_precision result_cast_numeric_precision_radix: INT4,
        result_cast_numeric_scale result_cast_datetime_precision: INT4,
        result_cast_interval_type: VARCHAR,
        result_cast_interval_precision: INT4,
        result_cast_type_udt_catalog result_cast_type_udt_schema result_cast_type_udt_name: NAME,
        result_cast_scope_catalog result_cast_scope_schema result_cast_scope_name: NAME,
        result_cast_maximum_cardinality: INT4,
        result_cast_dtd_identifier: NAME,
    }),
];
