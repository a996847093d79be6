//! Jobs as the rows of a table.

use crate::tools::web::database::Row;
use crate::tools::web::view::{format, parts};
use crate::tools::web::visit::Request;
use maud::{Markup, html};

pub const SELECT: &str = "SELECT id, queue, type, status, blocked_by, attempts, run_at, created_at, taken_at, finished_at,
  left(payload::text, 200) AS payload, left(last_error, 200) AS last_error
FROM jobs";

/// The event that matters most for a job in its status, and the column with its time.
fn event(status: &str) -> (&'static str, &'static str) {
    match status {
        "ready" | "scheduled" => ("due", "run_at"),
        "retrying" => ("next try", "run_at"),
        "in_flight" => ("taken", "taken_at"),
        "pending" => ("enqueued", "created_at"),
        _ => ("finished", "finished_at"),
    }
}

pub fn table(visit: &Request, jobs: &[Row], has_ticks: bool) -> Markup {
    html! {
        table.jobs {
            thead { tr {
                @if has_ticks { th.tick { span.hidden { "Ticked" } input #tick-all type="checkbox" aria-label="Tick every job on this page"; } }
                th.job { "Job" } th.wide { "Payload and last error" } th.state { "Status" } th.when.wide { "When" }
            } }
            tbody {
                @for job in jobs {
                    @let (id, status) = (job.text("id"), job.text("status"));
                    @let (event, time) = event(status);
                    tr data-key=(id) {
                        @if has_ticks { td.tick data-still { input type="checkbox" name="id" value=(id) aria-label={ "Tick job " (id) }; } }
                        td {
                            (parts::name(job.text("type"), visit.job_link(id)))
                            small { "#" (id) " · " bdi { (job.text("queue")) } }
                        }
                        td.wide {
                            code { (job.text("payload")) }
                            @if let Some(error) = job.get("last_error") { small.error[["dead", "retrying"].contains(&status)] { (error) } }
                        }
                        td {
                            (parts::badge(status))
                            @if let Some(reason) = job.get("blocked_by") {
                                small { (reason.replace('_', " ")) }
                            } @else if job.int("attempts") > 0 {
                                small { (format::plural(job.int("attempts"), "failure")) }
                            }
                        }
                        td.wide { (format::relative(job.time(time), visit.standing.now)) small { (event) } }
                    }
                }
            }
        }
    }
}
