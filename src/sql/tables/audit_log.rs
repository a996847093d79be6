//! The columns of `audit_log`.

use super::{Field, field};
use crate::queue::job::AuditRow;
use crate::sql::value::{Type, Value};

#[rustfmt::skip]
pub static FIELDS: &[Field<AuditRow>] = &[
    field("at", Type::TIMESTAMPTZ, "When the first of the statements committed.", |row| row.at.into(), ()),
    field::<AuditRow, _>("user_name", Type::TEXT, "Who ran them. NULL for jobwire user.", |row| row.user.clone().into(), ()).nullable(),
    field::<AuditRow, _>("client_addr", Type::TEXT, "Where the first came from.", |row| row.address.clone().into(), ()).nullable(),
    field("application_name", Type::TEXT, "What that client called itself.", |row| row.application.clone().into(), ()),
    field("command", Type::TEXT, "Such as UPDATE, GRANT or BACKUP.", |row| row.command.clone().into(), ()),
    field::<AuditRow, _>("relation", Type::TEXT, "The table that was written, if any.", |row| row.relation.clone().into(), ()).nullable(),
    field("statement", Type::TEXT, "Its first 1 KiB, without any password.", |row| row.statement.clone().into(), ()),
    field("statements", Type::INT8, "How often the user ran it in the minute from at.", |row| Value::Int(row.statements.cast_signed()), ()),
    field("rows", Type::INT8, "The rows that they changed, together.", |row| Value::Int(row.rows.cast_signed()), ()),
];
