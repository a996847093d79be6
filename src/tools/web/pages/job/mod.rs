//! One job: what has happened to it, and what it holds.

pub mod edit;
mod timeline;
mod why;

use super::jobs::action::Action;
use crate::tools::web::database::Row;
use crate::tools::web::problem::{Problem, Result};
use crate::tools::web::view::{format, json, parts};
use crate::tools::web::visit::{Answer, Page, Refresh, Request, Visit};
use axum::http::header;
use axum::response::IntoResponse;
use itertools::Itertools;
use maud::{Markup, html};

/// Each column that holds JSON, and its title.
const DOCUMENTS: [(&str, &str); 4] =
    [("payload", "Payload"), ("meta", "Meta"), ("checkpoint", "Progress"), ("result", "Result")];
const MAX_SHOWN_CHARS: usize = 20_000;
const MAX_ERRORS: usize = 30;

fn missing(id: i64) -> Problem {
    let hint = "It may be in another database. A finished job is deleted once its retention ends.";
    Problem::missing(format!("there is no job {id}"), hint)
}

pub async fn show(visit: Visit) -> Result<Answer> {
    let id = visit.job_id()?;
    let document_columns = DOCUMENTS.map(|(column, _)| {
        format!("left({column}::text, {MAX_SHOWN_CHARS}) AS {column}, octet_length({column}::text) AS {column}_bytes")
    });
    let job = visit.db.row(format!(
        "SELECT id, queue, type, status, blocked_by, priority, attempts, max_attempts, deliveries, losses, stage, timeout,
  strand, unique_key, flow, step, to_json(after) AS after, run_if, worker, left(last_error, 500) AS last_error,
  created_at, run_at, taken_at, finished_at, expires_at, expires_at <= now() AS is_expired, expires_at <= run_at AS expires_first,
  {}
FROM jobs WHERE id = {id}",
        document_columns.iter().join(",\n  ")
    ));
    let job = job.await?.ok_or_else(|| missing(id))?;
    let errors = visit.db.rows(format!(
        "SELECT attempt, error, backtrace, worker, failed_at FROM job_errors
WHERE job_id = {id} ORDER BY failed_at DESC LIMIT {MAX_ERRORS}"
    ));
    let errors = errors.await?;
    let why = why::explain(&visit, &job).await?;
    let title = html! { bdi { (job.text("type")) } " " span.muted { "#" (id) } };
    let about = html! { "In queue " (parts::name(job.text("queue"), visit.jobs_link("queue", job.text("queue")))) };
    let body = html! {
        (parts::heading(title, about, buttons(&visit, &job).await?))
        section class={ "card verdict " (parts::tone(job.text("status"))) } aria-label="Status" {
            div data-swap { (parts::badge(job.text("status"))) p { (why) } }
        }
        div.columns {
            div {
                @for (column, title) in DOCUMENTS { (document(&visit, &job, column, title)) }
                @if !errors.is_empty() { (error_list(&visit, &errors)) }
            }
            div { (timeline::timeline(&visit, &job, &errors)) (facts(&visit, &job)) }
        }
    };
    Ok(Page::new(format!("Job {id}"), Refresh::Values, body).into())
}

async fn buttons(visit: &Request, job: &Row) -> Result<Markup> {
    let (id, mut actions) = (job.text("id"), Vec::new());
    for action in Action::ALL.into_iter().filter(|_| visit.standing.may_operate) {
        let condition = Some(action.condition()).filter(|it| !it.is_empty()).unwrap_or("true");
        let sql = format!("SELECT id FROM jobs WHERE id = {id} AND {condition}");
        let is_redundant = action == Action::Run && actions.contains(&Action::Retry);
        if !is_redundant && !visit.db.rows_unlisted(&sql).await?.is_empty() {
            actions.push(action);
        }
    }
    Ok(html! {
        @for action in actions {
            @let back = if action == Action::Delete { visit.link("/jobs") } else { visit.job_link(id) };
            a.button.primary[action == Action::Retry] href=(visit.link("/jobs/change").with("action", action.name()).with("id", id).with("back", back)) {
                (action.label()) @if action == Action::Run { " now" }
            }
        }
        @if visit.standing.may_operate { a.button href=(visit.link(&format!("/jobs/{id}/edit"))) { "Edit" } }
        @if visit.standing.may_enqueue { a.button href=(visit.link(&format!("/jobs/{id}/copy"))) { "Enqueue a copy" } }
    })
}

fn document(visit: &Request, job: &Row, column: &str, title: &str) -> Markup {
    let Some(text) = job.get(column) else { return html! {} };
    let bytes = job.int(&format!("{column}_bytes"));
    let link = visit.link(&format!("/jobs/{}/download", job.text("id"))).with("column", column);
    html! {
        section.card data-key=(column) {
            div.card-head {
                h2 { (title) }
                span.muted data-swap {
                    @if bytes > text.len() as i64 { "Cut short. " a href=(link) { "Download all " (format::plural(bytes, "byte")) } }
                }
            }
            (json::pretty(text, title))
        }
    }
}

fn error_list(visit: &Request, errors: &[Row]) -> Markup {
    html! {
        section.card data-key="errors" {
            div.card-head { h2 { @if errors.len() == MAX_ERRORS { "The latest " (MAX_ERRORS) " errors" } @else { "Errors" } } }
            @for (index, error) in errors.iter().enumerate() {
                div.failure data-key=(error.text("failed_at")) {
                    p.muted data-swap {
                        "Attempt " (error.text("attempt")) " · " (format::relative(error.time("failed_at"), visit.standing.now))
                        " · " bdi { (error.text("worker")) }
                    }
                    pre.error { (error.get("error").unwrap_or("No error was given.")) }
                    @if let Some(backtrace) = error.get("backtrace") {
                        details open[index == 0] { summary { "Backtrace" } pre { (backtrace) } }
                    }
                }
            }
        }
    }
}

fn facts(visit: &Request, job: &Row) -> Markup {
    html! {
        section.card {
            div.card-head { h2 { "Details" } }
            dl data-swap {
                @for column in ["type", "strand", "unique_key", "flow"] {
                    @if let Some(name) = job.get(column) {
                        @let link = if column == "flow" { visit.flow_link(name) } else { visit.jobs_link(column, name) };
                        dt { (parts::words(column)) } dd { (parts::name(name, link)) }
                    }
                }
                @if let Some(step) = job.get("step") { dt { "Step" } dd { bdi { (step) } } }
                @if !job.list("after").is_empty() {
                    dt { "After" } dd { bdi { (format::cut(&job.list("after").join(", "), 2000)) } ", if " (job.text("run_if")) }
                }
                dt { "Failures" } dd { (job.text("attempts")) " of " (job.text("max_attempts")) " allowed" }
                @for column in ["priority", "deliveries", "losses", "stage", "timeout"] {
                    @if let Some(value) = job.get(column).filter(|value| *value != "0" || column == "priority") {
                        dt { (parts::words(column)) } dd { (value) }
                    }
                }
            }
        }
    }
}

pub async fn download(visit: Visit) -> Result<Answer> {
    let id = visit.job_id()?;
    let asked = DOCUMENTS.into_iter().find(|(column, _)| *column == visit.query.text("column"));
    let (column, _) = asked.unwrap_or(DOCUMENTS[0]);
    let job = visit.db.row(format!("SELECT {column} FROM jobs WHERE id = {id}")).await?;
    let text = job.ok_or_else(|| missing(id))?.get(column).unwrap_or("null").to_owned();
    let headers = [
        (header::CONTENT_TYPE, "application/json".into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"job-{id}-{column}.json\"")),
    ];
    Ok(Answer::Other((headers, text).into_response()))
}
