//! A job's events, in order. The server keeps the time of its latest delivery, and of each failure.

use crate::tools::web::database::Row;
use crate::tools::web::view::{format, parts};
use crate::tools::web::visit::Request;
use maud::{Markup, html};

pub fn timeline(visit: &Request, job: &Row, errors: &[Row]) -> Markup {
    let (status, is_finished) = (job.text("status"), job.get("finished_at").is_some());
    let is_waiting = !is_finished && status != "in_flight";
    let is_delayed = job.time("run_at") > job.time("created_at");
    let mut events = vec![(job.time("created_at"), "plain", "Enqueued".to_owned())];
    if is_delayed && (is_waiting || job.time("run_at") <= job.time("taken_at")) {
        events.push((job.time("run_at"), "info", "Due".into()));
    }
    events.push((job.time("taken_at"), "busy", "Taken by a worker".into()));
    for error in errors.iter().rev() {
        events.push((
            error.time("failed_at"),
            "warn",
            format!("Attempt {} failed", error.text("attempt")),
        ));
    }
    let end = if status == "dead" { "Died".into() } else { parts::words(status) };
    events.push((job.time("finished_at"), parts::tone(status), end));
    if !is_finished {
        events.push((job.time("expires_at"), "plain", "Expires".into()));
    }
    events.sort_by_key(|&(at, ..)| at);
    html! {
        section.card {
            div.card-head { h2 { "Timeline" } }
            ol.timeline {
                @for (at, tone, what) in events {
                    @if let Some(at) = at {
                        li class=(tone) data-key={ (what) (at) } data-swap {
                            strong { (what) } " " (format::relative(Some(at), visit.standing.now))
                            small { (format::utc(at)) }
                        }
                    }
                }
            }
        }
    }
}
