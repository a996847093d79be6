//! Turns the values of an INSERT or UPDATE into a new job or an edit, refusing those that do not
//! fit.

use super::Table;
use super::check::{Checked, Unfit};
use super::jobs::FIELDS;
use crate::queue::job::{Awaited, Blob, JobId, JobRow, Member, Spec, Status, Timestamp};
use crate::queue::{Edit, NewJob, Reset, validate};
use crate::sql::refusal::{Refusal, Result, Rule, SqlState, quoted};
use crate::sql::value::Value;
use std::sync::Arc;

/// How a column of `jobs` is written.
pub enum Access {
    /// Part of the job's `Spec`, and never NULL.
    Required(fn(&mut Spec, &Value) -> Checked<()>),
    /// Part of the job's `Spec`, which NULL clears.
    Optional(fn(&mut Spec, Option<&Value>) -> Checked<()>),
    /// Part of the job's place in a flow, which only an INSERT can give.
    InFlow(fn(&mut Place, &Value) -> Checked<()>),
    /// Only an INSERT can give it.
    CreatedAt,
    RunAt,
    Status,
    /// The server keeps it, and a user can only put it back.
    Counted(Reset),
    /// Only the server sets it.
    Assigned,
}

/// The columns that put a new job in a flow.
#[derive(Default)]
pub struct Place {
    pub flow: Option<Arc<str>>,
    pub step: Option<Arc<str>>,
    pub after: Option<Awaited>,
}

impl Place {
    fn into_member(self, kind: &Arc<str>) -> Result<Option<Arc<Member>>> {
        let needs_flow = |column| Err(Unfit::Invalid("NULL unless the job has a flow").of(column));
        match self {
            Self { flow: Some(flow), step, after } => {
                let step = step.unwrap_or_else(|| kind.clone());
                validate::step(&step).map_err(|cause| Unfit::from(cause).of("step"))?;
                Ok(Some(Arc::new(Member { flow, step, after })))
            }
            Self { after: Some(names), .. } if !names.is_empty() => needs_flow("after"),
            Self { step: Some(_), .. } => needs_flow("step"),
            _ => Ok(None),
        }
    }
}

/// Builds a job from `(column, value)` pairs, in which NULL means the default.
pub fn new_job(
    values: impl Iterator<Item = Result<(usize, Value)>>,
    now: Timestamp,
) -> Result<NewJob> {
    let mut spec = Spec::new(now);
    let mut run_at = now;
    let mut place = Place::default();
    let mut has_type = false;
    let mut assigned = Vec::new();
    for pair in values {
        let (column, value) = pair?;
        let field = &FIELDS[column];
        let named = |unfit: Unfit| unfit.of(field.column.name);
        match field.write {
            _ if value.is_null() => continue,
            Access::Required(write) => write(&mut spec, &value).map_err(named)?,
            Access::Optional(write) => write(&mut spec, Some(&value)).map_err(named)?,
            Access::InFlow(write) => write(&mut place, &value).map_err(named)?,
            Access::CreatedAt => spec.created_at = value.time()?,
            Access::RunAt => run_at = value.time()?,
            _ => assigned.push((field, value)),
        }
        has_type |= field.column.name == "type";
    }
    if !has_type {
        return Err(missing(Table::Jobs, "type"));
    }
    spec.member = place.into_member(&spec.kind)?;
    // A job that was due when it was made is due for good.
    if !spec.created_at.is_finite() || (run_at > now && run_at <= spec.created_at) {
        return Err(
            Unfit::Invalid("finite, and before a run_at that is still to come").of("created_at")
        );
    }
    let job = NewJob::new(Arc::new(spec), run_at);
    // A column that the server assigns may be given only the value that it would get anyway.
    for (field, value) in assigned {
        if field.column.name == "id" || value != (field.read)(&preview(&job, now)) {
            return Err(assigned_by_server(field.column.name));
        }
    }
    Ok(job)
}

fn preview(job: &NewJob, now: Timestamp) -> JobRow {
    JobRow::at(job.clone().into_job(JobId(0)), now)
}

/// What `SET column = DEFAULT` gives.
pub fn default_value(column: usize, now: Timestamp) -> Value {
    let job = NewJob::new(Arc::new(Spec::new(now)), now);
    match FIELDS[column].column.name {
        "type" | "id" => Value::Null,
        _ => (FIELDS[column].read)(&preview(&job, now)),
    }
}

/// The edit that sets these `(column, value)` pairs on a job.
pub fn edit(row: &JobRow, values: Vec<(usize, Value)>, now: Timestamp) -> Result<Edit> {
    let mut edit = Edit::default();
    for (column, value) in values {
        let field = &FIELDS[column];
        let name = field.column.name;
        let spec = || Arc::new(Spec { payload: Blob::Apart, ..Spec::clone(&row.job.spec) });
        match field.write {
            Access::Optional(write) => {
                write(Arc::make_mut(edit.spec.get_or_insert_with(spec)), value.non_null())
                    .map_err(|unfit| unfit.of(name))?;
            }
            Access::Required(_) | Access::RunAt | Access::Status if value.is_null() => {
                return Err(missing(Table::Jobs, name));
            }
            Access::Required(write) => {
                write(Arc::make_mut(edit.spec.get_or_insert_with(spec)), &value)
                    .map_err(|unfit| unfit.of(name))?;
            }
            Access::RunAt => edit.run_at = Some(value.time()?),
            Access::Status => edit.status = Some(new_status(row, value.text()?)?),
            Access::Counted(reset) if value == default_value(column, now) => {
                edit.resets.push(reset)
            }
            // ORMs write back every column that they read.
            _ if value == (field.read)(row) => {}
            Access::InFlow(_) | Access::CreatedAt => {
                let message = format!("column \"{name}\" cannot be changed");
                let hint = "Enqueue a new job with the value that you want, and cancel this one.";
                return Err(Refusal::new(SqlState::GENERATED_ALWAYS, message, hint));
            }
            _ => return Err(assigned_by_server(name)),
        }
    }
    Ok(edit)
}

/// Whether the change is allowed is the queue's to say.
fn new_status(row: &JobRow, name: &str) -> Result<Status> {
    Status::from_name(name).ok_or_else(|| bad_status(row.job.id, row.status, name))
}

pub fn bad_status(id: JobId, from: Status, to: &str) -> Refusal {
    Refusal::new(
        SqlState::WRONG_STATE,
        format!("job {id} is {} and cannot be set to {}", from.name(), quoted(to)),
        "'ready' runs a waiting or pending job now, or revives a dead or cancelled one. \
         'cancelled' and 'dead' stop an unfinished one. Workers use ack and release.",
    )
}

pub fn missing(table: Table, column: &str) -> Refusal {
    Refusal::new(
        SqlState::NOT_NULL_VIOLATION,
        format!(
            "null value in column \"{column}\" of relation \"{}\" violates not-null constraint",
            table.name()
        ),
        format!("Give {column} a value."),
    )
    .with_rule(Rule::NotNull { table: table.name(), column: column.into() })
}

/// `values` are those of the table's unique columns.
pub fn duplicate(table: Table, values: &[&str]) -> Refusal {
    let message =
        format!("duplicate key value violates unique constraint \"{}\"", table.unique_constraint());
    let hint = "Add ON CONFLICT DO NOTHING to skip it, or ON CONFLICT (...) DO UPDATE to merge it.";
    let detail = format!(
        "Key ({})=({}) already exists.",
        table.unique_columns().join(", "),
        values.join(", ")
    );
    Refusal::new(SqlState::UNIQUE_VIOLATION, message, hint)
        .with_detail(detail)
        .with_rule(Rule::Constraint { table: table.name(), name: table.unique_constraint() })
}

pub fn merged_twice() -> Refusal {
    let message = "ON CONFLICT DO UPDATE command cannot affect row a second time";
    Refusal::new(SqlState::CARDINALITY_VIOLATION, message, "Give each key once in a statement.")
}

pub fn assigned_by_server(column: &str) -> Refusal {
    Refusal::new(
        SqlState::GENERATED_ALWAYS,
        format!("column \"{column}\" is assigned by the server"),
        "Leave it out, or give DEFAULT.",
    )
}
