//! The SQL types, under PostgreSQL's names and numbers.

use std::fmt;

/// A SQL type: a base type, or an array of one dimension of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub base: Base,
    pub is_array: bool,
}

/// A type's row in PostgreSQL's catalog.
pub struct Entry {
    pub oid: u32,
    pub array_oid: u32,
    pub name: &'static str,
    pub sql_name: &'static str,
    /// Negative when it varies.
    pub size_bytes: i16,
}

macro_rules! types {
    ($($base:ident $constant:ident $oid:literal $array:literal $name:literal $sql:literal $size:literal;)*) => {
        /// A type that is not an array.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Base { $($base),* }

        impl Base {
            pub const ALL: &[Self] = &[$(Self::$base),*];

            pub const fn entry(self) -> Entry {
                match self {
                    $(Self::$base => Entry {
                        oid: $oid, array_oid: $array, name: $name, sql_name: $sql, size_bytes: $size,
                    }),*
                }
            }
        }

        #[allow(dead_code, reason = "each type has a constant, needed or not")]
        impl Type {
            $(pub const $constant: Self = Self { base: Base::$base, is_array: false };)*
        }
    };
}

// Each line has the variant, the constant, and then the fields of `Entry`.
//
// A `Record` is a table's row, held as JSON. A `Row` is made by ROW(...), and held as its text.
// `Inet` has no values here, but Ruby's driver fails unless the catalog lists it.
types! {
    Unknown UNKNOWN 705 0 "unknown" "unknown" -2;
    Void VOID 2278 0 "void" "void" 4;
    Any ANY 2276 0 "any" "\"any\"" 4;
    Element ELEMENT 2283 2277 "anyelement" "anyelement" 4;
    Record RECORD 2249 2287 "record" "record" -1;
    Row ROW 2249 2287 "record" "record" -1;
    Bool BOOL 16 1000 "bool" "boolean" 1;
    Int2 INT2 21 1005 "int2" "smallint" 2;
    Int4 INT4 23 1007 "int4" "integer" 4;
    Int8 INT8 20 1016 "int8" "bigint" 8;
    Numeric NUMERIC 1700 1231 "numeric" "numeric" -1;
    Float4 FLOAT4 700 1021 "float4" "real" 4;
    Float8 FLOAT8 701 1022 "float8" "double precision" 8;
    Oid OID 26 1028 "oid" "oid" 4;
    Regclass REGCLASS 2205 2210 "regclass" "regclass" 4;
    Regtype REGTYPE 2206 2211 "regtype" "regtype" 4;
    Regproc REGPROC 24 1008 "regproc" "regproc" 4;
    Regnamespace REGNAMESPACE 4089 4090 "regnamespace" "regnamespace" 4;
    Char CHAR 18 1002 "char" "\"char\"" 1;
    Bpchar BPCHAR 1042 1014 "bpchar" "character" -1;
    Text TEXT 25 1009 "text" "text" -1;
    Varchar VARCHAR 1043 1015 "varchar" "character varying" -1;
    Name NAME 19 1003 "name" "name" 64;
    Uuid UUID 2950 2951 "uuid" "uuid" 16;
    Json JSON 114 199 "json" "json" -1;
    Jsonb JSONB 3802 3807 "jsonb" "jsonb" -1;
    Date DATE 1082 1182 "date" "date" 4;
    Time TIME 1083 1183 "time" "time without time zone" 8;
    Timestamp TIMESTAMP 1114 1115 "timestamp" "timestamp without time zone" 8;
    Timestamptz TIMESTAMPTZ 1184 1185 "timestamptz" "timestamp with time zone" 8;
    Interval INTERVAL 1186 1187 "interval" "interval" 16;
    Int2vector INT2VECTOR 22 1006 "int2vector" "int2vector" -1;
    Oidvector OIDVECTOR 30 1013 "oidvector" "oidvector" -1;
    Bytea BYTEA 17 1001 "bytea" "bytea" -1;
    Inet INET 869 1041 "inet" "inet" -1;
    Jsonpath JSONPATH 4072 4073 "jsonpath" "jsonpath" -1;
    Xid XID 28 1011 "xid" "xid" 4;
    Regprocedure REGPROCEDURE 2202 2207 "regprocedure" "regprocedure" 4;
    Regoper REGOPER 2203 2208 "regoper" "regoper" 4;
    Regoperator REGOPERATOR 2204 2209 "regoperator" "regoperator" 4;
}

impl Type {
    pub const fn array(self) -> Self {
        Self { is_array: true, ..self }
    }

    pub const fn element(self) -> Self {
        Self { is_array: false, ..self }
    }

    /// The array that a vector of the catalog is, but for counting from 0 and how it is shown.
    pub fn vector_array(self) -> Option<Self> {
        match self {
            Self::INT2VECTOR => Some(Self::INT2.array()),
            Self::OIDVECTOR => Some(Self::OID.array()),
            _ => None,
        }
    }

    pub fn oid(self) -> u32 {
        let entry = self.base.entry();
        if self.is_array { entry.array_oid } else { entry.oid }
    }

    pub fn size_bytes(self) -> i16 {
        if self.is_array { -1 } else { self.base.entry().size_bytes }
    }

    pub fn from_oid(oid: u32) -> Option<Self> {
        let scalars = Base::ALL.iter().map(|&base| Self { base, is_array: false });
        scalars.flat_map(|ty| [ty, ty.array()]).find(|ty| ty.oid() == oid && oid != 0)
    }

    /// Takes any of the type's spellings, in lower case.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = match name {
            "int" => "int4",
            "float" => "float8",
            "decimal" | "dec" => "numeric",
            other => other,
        };
        let is_named = |base: &&Base| [base.entry().name, base.entry().sql_name].contains(&name);
        Base::ALL.iter().find(is_named).map(|&base| Self { base, is_array: false })
    }

    pub fn is_string(self) -> bool {
        matches!(self, Self::TEXT | Self::VARCHAR | Self::NAME | Self::CHAR | Self::BPCHAR)
    }

    /// Whether it is an OID that is shown as the name of what it stands for.
    pub fn is_named_oid(self) -> bool {
        !self.is_array && self.base.entry().name.starts_with("reg")
    }

    pub fn is_comparable(self) -> bool {
        !matches!(self.base, Base::Json | Base::Jsonpath | Base::Record | Base::Row | Base::Void)
    }

    pub fn is_json(self) -> bool {
        matches!(self, Self::JSON | Self::JSONB)
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::INT2 | Self::INT4 | Self::INT8)
    }

    /// Its place among the number types, each of which converts by itself to those above it.
    pub fn number_rank(self) -> Option<usize> {
        [Self::INT2, Self::INT4, Self::INT8, Self::NUMERIC, Self::FLOAT4, Self::FLOAT8]
            .iter()
            .position(|&ty| ty == self)
    }

    /// The same for points in time.
    pub fn time_rank(self) -> Option<usize> {
        [Self::DATE, Self::TIMESTAMP, Self::TIMESTAMPTZ].iter().position(|&ty| ty == self)
    }

    /// Whether it wins when a call could take several types of its kind.
    pub fn is_preferred(self) -> bool {
        matches!(
            self,
            Self::TEXT | Self::FLOAT8 | Self::TIMESTAMPTZ | Self::INTERVAL | Self::BOOL | Self::OID
        )
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.base.entry().sql_name, if self.is_array { "[]" } else { "" })
    }
}
