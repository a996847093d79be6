//! Why a job is not running, in plain words.

use crate::tools::web::database::{Row, literal};
use crate::tools::web::problem::Result;
use crate::tools::web::view::{format, parts};
use crate::tools::web::visit::Request;
use itertools::Itertools;
use maud::{Markup, html};

pub async fn explain(visit: &Request, job: &Row) -> Result<Markup> {
    let when = |column| format::relative(job.time(column), visit.standing.now);
    let failures = format::plural(job.int("attempts"), "time");
    Ok(match job.text("status") {
        "scheduled" | "retrying" if job.is("expires_first") => {
            html! { "It will not run, as it expires " (when("expires_at")) ", before it is due. Edit one of the two times." }
        }
        "scheduled" if job.time("run_at").is_none() => {
            html! { "It is due at " (job.text("run_at")) ", so it waits until it is rescheduled." }
        }
        "ready" => ready(visit, job).await?,
        "pending" => pending(visit, job).await?,
        "scheduled" => html! { "It is not due yet. It goes in line " (when("run_at")) "." },
        "retrying" => {
            html! { "It has failed " (failures) ", and is backing off. Its next try is " (when("run_at")) "." }
        }
        "in_flight" => {
            html! { "It is running. " bdi.name { (job.text("worker")) } " took it " (when("taken_at")) "." }
        }
        "completed" => html! { "It completed " (when("finished_at")) "." },
        "dead" => {
            let halts = visit.db.row(format!(
                "SELECT strand FROM halted_strands WHERE job_id = {}",
                job.text("id")
            ));
            let halts = halts.await?.is_some();
            html! {
                @if job.int("attempts") >= job.int("max_attempts") { "It failed " (failures) ", which is all that it may, and died " }
                @else { "Its worker or an operator marked it dead " }
                (when("finished_at")) ". It runs again only if someone retries it."
                @if halts { " Until it is retried or cancelled, it halts its strand." }
            }
        }
        _ => html! {
            "It was cancelled " (when("finished_at"))
            @if let Some(reason) = job.get("last_error") { ", and its last error is " bdi.name { (reason) } } "."
            @if job.is("is_expired") { " It has expired. To run it, first edit its expiry." }
        },
    })
}

async fn ready(visit: &Request, job: &Row) -> Result<Markup> {
    let setting =
        |path, column| parts::name(job.text(column), visit.link(path).with("q", job.text(column)));
    let (queue, kind) = (setting("/queues", "queue"), setting("/types", "type"));
    let strand = parts::name(job.text("strand"), visit.jobs_link("strand", job.text("strand")));
    let rules = html! { a href=(visit.link("/rules")) { "rule" } };
    Ok(match job.text("blocked_by") {
        "paused" => html! { "Its queue, " (queue) ", is paused. It runs once that is resumed." },
        "type_paused" => html! { "Its type, " (kind) ", is paused. It runs once that is resumed." },
        "queue_limit" => {
            html! { "Its queue, " (queue) ", has as many jobs in flight as it allows." }
        }
        "type_limit" => html! { "Its type, " (kind) ", has as many jobs in flight as it allows." },
        "strand_limit" => {
            html! { "Its strand, " (strand) ", has as many jobs in flight as its " (rules) " allows." }
        }
        "rate_limit" => html! {
            "A rate limit is used up for now: that of its queue " (queue) " or its type " (kind)
            @if job.get("strand").is_some() { ", or its strand's " (rules) } "."
        },
        "strand_order" => {
            html! { "Its strand, " (strand) ", runs one job at a time, in order. " (ahead(visit, job).await?) }
        }
        _ => unblocked(visit, job, &queue).await?,
    })
}

/// The job that its ordered strand is waiting for.
async fn ahead(visit: &Request, job: &Row) -> Result<Markup> {
    let strand = literal(job.text("strand"));
    let link = |id: &str| html! { a href=(visit.job_link(id)) { "Job " (id) } };
    if let Some(halt) = visit
        .db
        .row(format!("SELECT job_id FROM halted_strands WHERE strand = {strand} LIMIT 1"))
        .await?
    {
        return Ok(
            html! { (link(halt.text("job_id"))) " has died, and halts it until someone retries or cancels that job." },
        );
    }
    let first = visit.db.row(format!(
        "SELECT id, status FROM jobs WHERE strand = {strand} AND (id < {} OR status = 'in_flight')
  AND status IN ('ready', 'scheduled', 'retrying', 'in_flight') ORDER BY status <> 'in_flight', id LIMIT 1",
        job.text("id")
    ));
    let first = first.await?;
    Ok(
        html! { @if let Some(first) = first { (link(first.text("id"))) " comes first, and is " (first.text("status").replace('_', " ")) "." } },
    )
}

async fn unblocked(visit: &Request, job: &Row, queue: &Markup) -> Result<Markup> {
    let name = literal(job.text("queue"));
    let stats = visit.db.row(format!(
        "SELECT ready, in_flight,
  (SELECT count(*) FROM workers WHERE channels && ARRAY['jobs', 'jobs:' || {name}]) AS listeners,
  (SELECT sum(taken) FROM job_history WHERE minute > now() - interval '3 min' AND queue = {name}) AS taken
FROM queue_stats WHERE queue = {name}"
    ));
    let stats = stats.await?;
    let number = |column| stats.as_ref().map_or(0, |row| row.int(column));
    Ok(html! {
        @if number("listeners") + number("in_flight") + number("taken") == 0 {
            "Nothing holds it back, but no worker is taking jobs from " (queue) ". Start one."
        } @else {
            "It is waiting for a free worker. Its queue, " (queue) ", has " (format::plural(number("ready"), "job"))
            " ready and " (format::count(number("in_flight"))) " in flight."
        }
    })
}

async fn pending(visit: &Request, job: &Row) -> Result<Markup> {
    let (flow, after) = (job.text("flow"), job.list("after"));
    let steps = after.iter().map(|step| literal(step)).join(", ");
    let done = visit.db.rows(format!(
        "SELECT step FROM flow_steps WHERE flow = {} AND status <> 'unfinished' AND step = ANY (ARRAY[{steps}]::text[])",
        literal(flow)
    ));
    let done = done.await?;
    let awaited = after.iter().filter(|&step| done.iter().all(|row| row.text("step") != step));
    let awaited = awaited.take(10).collect_vec();
    Ok(html! {
        "It is waiting for "
        // What a yield waits for is not in the row.
        @if awaited.is_empty() { "a " (job.text("blocked_by")) }
        @for (index, name) in awaited.iter().enumerate() {
            @if index > 0 { " and " }
            @if let Some(signal) = name.strip_prefix('@') { "the signal " bdi.name { (signal) } } @else { "the step " bdi.name { (name) } }
        }
        " of its flow, " (parts::name(flow, visit.flow_link(flow))) "."
    })
}
