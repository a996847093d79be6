//! Declares a catalog table with each column beside its value, so that the two cannot drift apart.

/// In `a b: INT4 = 0, c: [TEXT]`, `a` and `b` share a type and a value, and `c` is an array that
/// is NULL. A table without a `for` has no rows.
macro_rules! catalog_table {
    ($schema:ident.$name:ident = $oid:expr, { $($($column:ident)+ : $ty:tt),* $(,)? }) => {
        $crate::sql::catalog::CatalogTable {
            schema: $crate::sql::catalog::schemas::Schema::$schema.name(),
            name: stringify!($name),
            oid: $oid,
            columns: &[$($($crate::sql::tables::column(stringify!($column), column_type!($ty)),)+)*],
            rows: |_| Vec::new(),
        }
    };
    (
        $schema:ident.$name:ident = $oid:expr, |$context:pat_param| for $item:pat_param in $items:expr =>
        { $($($column:ident)+ : $ty:tt $(= $value:expr)?),* $(,)? }
    ) => {
        $crate::sql::catalog::CatalogTable {
            schema: $crate::sql::catalog::schemas::Schema::$schema.name(),
            name: stringify!($name),
            oid: $oid,
            columns: &[$($($crate::sql::tables::column(stringify!($column), column_type!($ty)),)+)*],
            rows: |$context| {
                let mut rows = Vec::new();
                for $item in $items {
                    let mut row: Vec<$crate::sql::value::Value> = Vec::new();
                    $(row.extend(std::iter::repeat_n(
                        column_value!($($value)?),
                        [$(stringify!($column)),+].len(),
                    ));)*
                    rows.push(row);
                }
                rows
            },
        }
    };
}

macro_rules! column_type {
    ([$element:ident]) => {
        $crate::sql::value::Type::$element.array()
    };
    ($scalar:ident) => {
        $crate::sql::value::Type::$scalar
    };
}

macro_rules! column_value {
    () => {
        $crate::sql::value::Value::Null
    };
    ($value:expr) => {
        $crate::sql::value::Value::from($value)
    };
}
