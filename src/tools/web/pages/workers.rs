//! The workers, with their jobs.

use crate::tools::web::database::Row;
use crate::tools::web::problem::Result;
use crate::tools::web::view::{format, parts};
use crate::tools::web::visit::{Answer, Page, Refresh, Visit};
use itertools::Itertools;
use maud::html;

const PAGE_SIZE: usize = 100;
const JOBS_SHOWN: usize = 3;

const JOBS: &str = r"SELECT id, type, substring(worker FROM 'pid ([0-9]+)\)?$') AS pid
FROM jobs WHERE status = 'in_flight' LIMIT 2000";

fn queues(worker: &Row) -> String {
    let channels = worker.list("channels");
    let queue = |channel| match channel {
        "jobs" => Some("every queue"),
        other => str::strip_prefix(other, "jobs:"),
    };
    let queues = channels.iter().map(String::as_str).filter_map(queue).join(", ");
    if queues.is_empty() { "takes by query".into() } else { format::cut(&queues, 200) }
}

pub async fn show(visit: Visit) -> Result<Answer> {
    let (page, limit) = parts::paging(&visit.query, PAGE_SIZE);
    let workers = visit.db.rows(format!(
        "SELECT pid, application_name, client_addr, to_json(channels) AS channels, prefetch, in_flight, connected_at
FROM workers ORDER BY application_name, pid {limit}"
    ));
    let workers = workers.await?;
    let jobs = visit.db.rows(JOBS).await?;
    let jobs = jobs.iter().into_group_map_by(|job| job.text("pid"));
    let body = html! {
        (parts::heading("Workers", "The connections that listen for jobs, wait for them or hold them", html! {}))
        section.card aria-label="Workers" {
            @if workers.is_empty() {
                (parts::empty("No worker is connected", html! { "Start one, as with " code { "jobwire work -- ./handler" } ". One that polls shows only while it has a job." }))
            } @else {
                table.two-lines {
                    thead { tr { th { "Worker" } th.wide { "Queues" } th.number { "In flight" } th.held { "Jobs" } th.number.when.wide { "Connected" } } }
                    tbody {
                        @for worker in workers.iter().take(PAGE_SIZE) {
                            @let pid = worker.text("pid");
                            tr data-key=(pid) {
                                td {
                                    strong { bdi { (Some(worker.text("application_name")).filter(|it| !it.is_empty()).unwrap_or("Unnamed")) } }
                                    small { "pid " (pid) " · " (worker.text("client_addr")) }
                                }
                                td.wide { bdi { (queues(worker)) } small { "prefetch " (worker.text("prefetch")) } }
                                td.number { (parts::tally(worker.int("in_flight"), visit.jobs_link("worker", pid))) }
                                td.chips {
                                    @for job in jobs.get(pid).into_iter().flatten().take(JOBS_SHOWN) {
                                        a href=(visit.job_link(job.text("id"))) { bdi { (job.text("type")) } " #" (job.text("id")) }
                                    }
                                }
                                td.number.wide { (format::relative(worker.time("connected_at"), visit.standing.now)) }
                            }
                        }
                    }
                }
            }
        }
        div.below { span {} (parts::pager(visit.here(), page, workers.len() > PAGE_SIZE)) }
    };
    Ok(Page::new("Workers", Refresh::WhenIdle, body).into())
}
