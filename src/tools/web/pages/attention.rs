//! What needs a person's attention, worst first.

use crate::tools::web::database::Row;
use crate::tools::web::link::Link;
use crate::tools::web::problem::Result;
use crate::tools::web::view::format::{self, duration, plural};
use crate::tools::web::visit::Request;
use maud::{Markup, html};

/// Workers that poll show only by what they take, so a queue is unserved only if none of these tells of one.
const UNSERVED: &str = "SELECT queue FROM queue_stats
WHERE ready > 0 AND in_flight = 0
  AND NOT EXISTS (SELECT FROM workers WHERE 'jobs' = ANY (channels))
  AND 'jobs:' || queue NOT IN (SELECT unnest(channels) FROM workers)
  AND queue NOT IN (SELECT queue FROM job_history WHERE minute > now() - interval '3 min' AND taken > 0)";

const FAILING: &str = "SELECT type, sum(failed) AS failed, sum(failed + completed) AS runs
FROM job_history WHERE minute > now() - interval '15 min'
GROUP BY type HAVING sum(failed) >= 3 AND sum(failed) >= 0.2 * sum(failed + completed)
ORDER BY failed DESC, type LIMIT 10";

const HALTED: &str = "SELECT strand, job_id FROM halted_strands LIMIT 10";
const SILENT: &str = "SELECT id, address FROM cluster_nodes WHERE NOT answering ORDER BY id";
const DISK: &str = "SELECT jobwire_disk_bytes() AS size, jobwire_disk_spare_bytes() AS spare";

const LOW_DISK_SHARE: f64 = 0.05;
const LONG_WAIT_SECONDS: f64 = 900.0;
const MAX_SHOWN: usize = 12;

pub struct Concern {
    /// The same from one reading to the next.
    key: String,
    tone: &'static str,
    what: Markup,
    detail: String,
    link: (Link, &'static str),
}

/// `queues` are the overview's rows.
pub async fn find(visit: &Request, queues: &[Row]) -> Result<Vec<Concern>> {
    let mut concerns = of_server(visit).await?;
    for row in visit.db.rows(HALTED).await? {
        let (strand, id) = (row.text("strand"), row.text("job_id"));
        concerns.push(Concern {
            key: format!("halt {id}"),
            tone: "bad",
            what: html! { "Strand " bdi.name { (strand) } " is halted" },
            detail: format!("Job {id} died, and holds up the rest until you retry or cancel it."),
            link: (visit.job_link(id), "See the job"),
        });
    }
    for row in visit.db.rows(FAILING).await? {
        let (kind, failed, runs) = (row.text("type"), row.int("failed"), row.int("runs"));
        concerns.push(Concern {
            key: format!("type {kind}"),
            tone: "bad",
            what: html! { "Type " bdi.name { (kind) } " is failing" },
            detail: format!(
                "{} of {} failed in the last 15 minutes.",
                format::count(failed),
                plural(runs, "run")
            ),
            link: (visit.link("/failures").with("type", kind), "See why"),
        });
    }
    let unserved = visit.db.rows(UNSERVED).await?;
    let is_unserved =
        |queue: &Row| unserved.iter().any(|it| it.text("queue") == queue.text("name"));
    concerns.extend(queues.iter().filter_map(|queue| of_queue(visit, queue, is_unserved(queue))));
    concerns.sort_by_key(|concern| concern.tone != "bad");
    Ok(concerns)
}

async fn of_server(visit: &Request) -> Result<Vec<Concern>> {
    let mut concerns = Vec::new();
    if let Some(disk) = visit.db.row(DISK).await?
        && disk.float("spare") < disk.float("size") * LOW_DISK_SHARE
    {
        let is_full = disk.int("spare") == 0;
        concerns.push(Concern {
            key: "disk".into(),
            tone: "bad",
            what: html! { "The disk is " (if is_full { "down to" } else { "near" }) " its reserve" },
            detail: format!(
                "New jobs are refused at the reserve, and {} MiB are left above it. Delete jobs, or add room.",
                format::count(disk.int("spare") >> 20)
            ),
            link: (visit.link("/queues"), "See what is kept"),
        });
    }
    for node in visit.db.rows(SILENT).await? {
        concerns.push(Concern {
            key: format!("node {}", node.text("id")),
            tone: "bad",
            what: html! { "Node " (node.text("id")) " is silent" },
            detail: format!("The leader gets no answer from {}.", node.text("address")),
            link: (visit.link("/cluster"), "See the cluster"),
        });
    }
    Ok(concerns)
}

fn of_queue(visit: &Request, queue: &Row, is_unserved: bool) -> Option<Concern> {
    let name = queue.text("name");
    let wait = format::seconds_between(queue.time("oldest_ready_at")?, visit.standing.now);
    let jobs = (visit.jobs_link("queue", name).with("status", "ready"), "See the jobs");
    let (tone, state, link) = if queue.is("is_paused") {
        ("warn", "is paused", (visit.link("/queues").with("q", name), "See the queue"))
    } else if is_unserved {
        ("bad", "has no worker", jobs)
    } else if wait > LONG_WAIT_SECONDS {
        ("warn", "is behind", jobs)
    } else {
        return None;
    };
    let ready = plural(queue.int("ready"), "job");
    Some(Concern {
        key: format!("queue {state} {name}"),
        tone,
        what: html! { "Queue " bdi.name { (name) } " " (state) },
        detail: format!("{ready} ready, the oldest for {}.", duration(wait)),
        link,
    })
}

pub fn draw(concerns: &[Concern]) -> Markup {
    html! {
        section.card.concerns aria-label="What needs attention" {
            @for Concern { key, tone, what, detail, link: (link, label) } in concerns.iter().take(MAX_SHOWN) {
                div class={ "concern " (tone) } data-key=(key) {
                    p data-swap { strong { (what) } " " span.muted { (detail) } }
                    a href=(link) { (label) }
                }
            }
            @if concerns.len() > MAX_SHOWN {
                div.concern.plain data-key="more" { p data-swap { "And " (concerns.len() - MAX_SHOWN) " more." } }
            }
            @if concerns.is_empty() {
                div.concern.good data-key="well" { p { strong { "All is well" } " " span.muted { "Nothing needs your attention." } } }
            }
        }
    }
}
