//! The tables. Each column is declared once, with how it is read and how it is written.

pub mod job_errors;
pub mod jobs;
pub mod write;

use crate::value::{Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Jobs,
    JobErrors,
}

#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub ty: Type,
}

/// A column of a table whose rows are `R`, and how a user may write it.
pub struct Field<R, W = ()> {
    pub column: Column,
    pub read: fn(&R) -> Value,
    pub write: W,
}

const fn field<R, W>(name: &'static str, ty: Type, read: fn(&R) -> Value, write: W) -> Field<R, W> {
    Field { column: Column { name, ty }, read, write }
}

impl Table {
    pub const ALL: [Self; 2] = [Self::Jobs, Self::JobErrors];

    pub fn name(self) -> &'static str {
        match self {
            Self::Jobs => "jobs",
            Self::JobErrors => "job_errors",
        }
    }

    pub fn columns(self) -> Vec<&'static Column> {
        match self {
            Self::Jobs => jobs::FIELDS.iter().map(|field| &field.column).collect(),
            Self::JobErrors => job_errors::FIELDS.iter().map(|field| &field.column).collect(),
        }
    }
}
