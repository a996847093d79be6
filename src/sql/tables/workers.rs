//! The columns of `workers`.

use super::{Field, field};
use crate::queue::Worker;
use crate::sql::value::{Type, Value};

pub static FIELDS: &[Field<Worker>] = &[
    field(
        "pid",
        Type::INT4,
        "The connection's pg_backend_pid().",
        |row| row.description.number.into(),
        (),
    ),
    field(
        "application_name",
        Type::TEXT,
        "What the client calls itself.",
        |row| row.description.name.as_str().into(),
        (),
    ),
    field(
        "client_addr",
        Type::TEXT,
        "The client's IP address.",
        |row| row.description.address.to_string().into(),
        (),
    ),
    field(
        "channels",
        Type::TEXT.array(),
        "What it listens to.",
        |row| {
            Value::Array(row.description.topics.iter().map(|name| name.as_str().into()).collect())
        },
        (),
    ),
    field("prefetch", Type::INT4, "Its jobwire.prefetch.", |row| row.prefetch.into(), ()),
    field(
        "in_flight",
        Type::INT8,
        "The jobs that were delivered to it and are not settled.",
        |row| row.in_flight.into(),
        (),
    ),
    field(
        "connected_at",
        Type::TIMESTAMPTZ,
        "When it connected.",
        |row| row.description.connected_at.into(),
        (),
    ),
];
