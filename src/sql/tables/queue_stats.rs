//! The columns of `queue_stats`.

use super::{Field, field};
use crate::queue::QueueCounts;
use crate::queue::job::Status;
use crate::sql::value::Type;

pub static FIELDS: &[Field<QueueCounts>] = &[
    field("queue", Type::TEXT, "A queue that has jobs.", |row| row.queue.0.clone().into(), ()),
    field(
        "scheduled",
        Type::INT8,
        "Jobs that are not due yet.",
        |row| row.of(Status::Scheduled).into(),
        (),
    ),
    field(
        "ready",
        Type::INT8,
        "Jobs that wait for a worker.",
        |row| row.of(Status::Ready).into(),
        (),
    ),
    field(
        "in_flight",
        Type::INT8,
        "Jobs that a worker has.",
        |row| row.of(Status::InFlight).into(),
        (),
    ),
    field(
        "retrying",
        Type::INT8,
        "Jobs that wait out a backoff.",
        |row| row.of(Status::Retrying).into(),
        (),
    ),
    field(
        "completed",
        Type::INT8,
        "Completed jobs that are still kept.",
        |row| row.of(Status::Completed).into(),
        (),
    ),
    field(
        "dead",
        Type::INT8,
        "Jobs that have failed for good.",
        |row| row.of(Status::Dead).into(),
        (),
    ),
    field(
        "cancelled",
        Type::INT8,
        "Cancelled jobs that are still kept.",
        |row| row.of(Status::Cancelled).into(),
        (),
    ),
    field(
        "oldest_ready_at",
        Type::TIMESTAMPTZ,
        "The earliest run_at of a ready job.",
        |row: &QueueCounts| row.oldest_ready_at.into(),
        (),
    )
    .nullable(),
    field(
        "pending",
        Type::INT8,
        "Jobs that wait for a step or a signal.",
        |row| row.of(Status::Pending).into(),
        (),
    ),
];
