//! The columns of `flows` and `flow_steps`.

use super::{Field, field};
use crate::queue::job::{FlowState, StepState};
use crate::sql::value::{Type, Value};
use std::sync::Arc;

pub type Flow = (Arc<str>, FlowState);
/// The names of the flow and of the step.
pub type Step = (Arc<str>, Arc<str>, StepState);

fn count(number: u64) -> Value {
    Value::Int(number.cast_signed())
}

#[rustfmt::skip]
pub static FLOW_FIELDS: &[Field<Flow>] = &[
    field("flow", Type::TEXT, "A flow that has jobs.",
        |row: &Flow| row.0.clone().into(), ()),
    field("status", Type::TEXT, "unfinished, completed, failed or skipped.",
        |row: &Flow| row.1.counts.standing().name().into(), ()),
    field("unfinished", Type::INT8, "Its jobs that have not finished.",
        |row: &Flow| count(row.1.counts.unfinished), ()),
    field("completed", Type::INT8, "Its jobs that have completed.",
        |row: &Flow| count(row.1.counts.completed), ()),
    field("failed", Type::INT8, "Its jobs that died, expired, or were cancelled or deleted. Skipped ones are not counted.",
        |row: &Flow| count(row.1.counts.failed), ()),
    field("created_at", Type::TIMESTAMPTZ, "When it got its first job or signal.",
        |row: &Flow| row.1.created_at.into(), ()),
    field("finished_at", Type::TIMESTAMPTZ, "When its last job finished.",
        |row: &Flow| row.1.finished_at().into(), ()).nullable(),
];

#[rustfmt::skip]
pub static STEP_FIELDS: &[Field<Step>] = &[
    field("flow", Type::TEXT, "The step's flow.",
        |row: &Step| row.0.clone().into(), ()),
    field("step", Type::TEXT, "A step, or as @name, a signal that has been received.",
        |row: &Step| row.1.clone().into(), ()),
    field("status", Type::TEXT, "unfinished, completed, failed or skipped. A signal is completed.",
        |row: &Step| row.2.counts.standing().name().into(), ()),
    field("unfinished", Type::INT8, "Its jobs that have not finished.",
        |row: &Step| count(row.2.counts.unfinished), ()),
    field("completed", Type::INT8, "Its jobs that have completed.",
        |row: &Step| count(row.2.counts.completed), ()),
    field("failed", Type::INT8, "Its jobs that died, expired, or were cancelled or deleted. Skipped ones are not counted.",
        |row: &Step| count(row.2.counts.failed), ()),
    field("result", Type::JSONB, "What a signal came with. The results of jobs are in jobs.",
        |row: &Step| row.2.result.clone().into(), ()).nullable(),
];
