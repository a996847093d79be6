//! Editing a job, and enqueueing a new one or a copy.

use super::missing;
use crate::tools::web::link::{Link, Params};
use crate::tools::web::problem::{Problem, Result};
use crate::tools::web::view::form::{self, Field, Input, field};
use crate::tools::web::view::parts;
use crate::tools::web::visit::{Answer, Page, Refresh, Request, Visit};
use itertools::Itertools;
use maud::html;

const FIELDS: &[Field] = &[
    field("type", Input::Required, "What to run."),
    field("queue", Input::Text, "If empty, default."),
    field("payload", Input::Json, "The job's input, as JSON."),
    field("meta", Input::Json, "JSON about the job, such as a trace's id."),
    field("priority", Input::Text, "Lower runs first. If empty, 0."),
    field("max_attempts", Input::Text, "It is dead after this many failures. If empty, 25."),
    field("run_at", Input::Text, "In UTC, such as 2030-01-31 09:00. If empty, now."),
    field("expires_at", Input::Text, "No delivery starts after this time."),
    field("timeout", Input::Text, "How long a run may take, such as 5 min."),
    field("strand", Input::Text, "Its customer or host, for the strand rules."),
    field("unique_key", Input::Text, "Unique within the queue."),
];

/// A copy starts without these, which belong to one run.
const NOT_COPIED: [&str; 3] = ["run_at", "expires_at", "unique_key"];
/// A copy has these too, although the form does not.
const ALSO_COPIED: &str = "backoff_base, backoff_exponent, backoff_jitter, unique_while";

fn page(title: &str, about: &str, button: &str, values: &Params, here: &Link, back: &Link) -> Page {
    let body = html! {
        (parts::heading(title, about, html! {}))
        form.card.padded.stack method="post" action=(here) {
            (form::inputs(FIELDS, values))
            div.actions { button.primary { (button) } a.button href=(back) { "Go back" } }
        }
    };
    Page::new(title, Refresh::Never, body)
}

fn edit_page(visit: &Request, id: i64, values: &Params) -> Page {
    let about =
        "Only what you change is saved. A worker that has the job already keeps what it was given.";
    page(
        &format!("Edit job {id}"),
        about,
        "Save",
        values,
        &visit.here(),
        &visit.job_link(&id.to_string()),
    )
}

fn copy_page(visit: &Request, id: i64, values: &Params) -> Page {
    let about = "The copy is a new job, in no flow. The original stays as it is.";
    page(
        &format!("Enqueue a copy of job {id}"),
        about,
        "Enqueue",
        values,
        &visit.here(),
        &visit.job_link(&id.to_string()),
    )
}

fn new_page(visit: &Request, values: &Params) -> Page {
    page(
        "Enqueue a job",
        "Only the type is needed.",
        "Enqueue",
        values,
        &visit.here(),
        &visit.link("/jobs"),
    )
}

async fn values(visit: &Request, id: i64) -> Result<Params> {
    let job =
        visit.db.row(format!("SELECT {}\nFROM jobs WHERE id = {id}", form::select_list(FIELDS)));
    Ok(form::values_of(&job.await?.ok_or_else(|| missing(id))?, FIELDS))
}

/// Runs a statement that writes one job. If it fails, the form comes back as it was filled in.
async fn write(visit: &Request, sql: &str, verb: &str, form: Page) -> Result<Answer> {
    let problem = match visit
        .db
        .write(&format!("{sql} RETURNING id"))
        .await
        .map(|rows| rows.into_iter().next())
    {
        Ok(Some(job)) => {
            let id = job.text("id");
            return Ok(Answer::Done {
                next: visit.job_link(id).to_string(),
                notice: format!("{verb} job {id}."),
            });
        }
        Ok(None) => Problem::missing("the job has been deleted meanwhile", "Enqueue a new one."),
        Err(problem) => problem,
    };
    Ok(form.with(Some(problem)).into())
}

pub async fn show(visit: Visit) -> Result<Answer> {
    visit.require(visit.standing.may_operate, "operator")?;
    let id = visit.job_id()?;
    Ok(edit_page(&visit, id, &values(&visit, id).await?).into())
}

pub async fn save(visit: Visit) -> Result<Answer> {
    let (id, changes) = (visit.job_id()?, form::assignments(FIELDS, &visit.form));
    if changes.is_empty() {
        return Ok(Answer::Done {
            next: visit.job_link(&id.to_string()).to_string(),
            notice: "Nothing was changed.".into(),
        });
    }
    let sql = format!("UPDATE jobs SET {changes} WHERE id = {id}");
    write(&visit, &sql, "Saved", edit_page(&visit, id, &visit.form)).await
}

pub async fn blank(visit: Visit) -> Result<Answer> {
    visit.require(visit.standing.may_enqueue, "producer")?;
    Ok(new_page(&visit, &Params::default()).into())
}

pub async fn enqueue(visit: Visit) -> Result<Answer> {
    write(
        &visit,
        &form::insert("jobs", FIELDS, &visit.form),
        "Enqueued",
        new_page(&visit, &visit.form),
    )
    .await
}

pub async fn show_copy(visit: Visit) -> Result<Answer> {
    visit.require(visit.standing.may_enqueue, "producer")?;
    let id = visit.job_id()?;
    let mut values = values(&visit, id).await?;
    for column in NOT_COPIED {
        values.set(column, "");
    }
    Ok(copy_page(&visit, id, &values).into())
}

/// What was not changed is read from the original, so a payload is copied byte for byte, however long.
pub async fn enqueue_copy(visit: Visit) -> Result<Answer> {
    let (id, sent) = (visit.job_id()?, &visit.form);
    let filled = FIELDS.iter().filter(|field| !field.is_blank(sent)).collect_vec();
    let value = |field: &&Field| {
        if field.is_changed(sent) { field.value(sent) } else { field.column.into() }
    };
    let sql = format!(
        "INSERT INTO jobs ({}, {ALSO_COPIED}) SELECT {}, {ALSO_COPIED} FROM jobs WHERE id = {id}",
        filled.iter().map(|field| field.column).join(", "),
        filled.iter().map(value).join(", ")
    );
    write(&visit, &sql, "Enqueued", copy_page(&visit, id, sent)).await
}
