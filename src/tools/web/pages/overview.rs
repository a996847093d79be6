//! Is all well?

use super::attention;
use crate::tools::web::database::{Row, literal};
use crate::tools::web::link::Link;
use crate::tools::web::problem::Result;
use crate::tools::web::view::chart::{Series, Span, chart};
use crate::tools::web::view::format::{self, duration, short};
use crate::tools::web::view::parts;
use crate::tools::web::visit::{Answer, Page, Refresh, Request, Visit};
use maud::{Markup, html};

const MAX_QUEUES_SHOWN: usize = 12;

/// The history of one bucket, or of all.
#[derive(Clone, Copy, Default)]
struct Sums {
    enqueued: f64,
    taken: f64,
    completed: f64,
    failed: f64,
    dead: f64,
    cancelled: f64,
    wait_seconds: f64,
}

pub async fn show(visit: Visit) -> Result<Answer> {
    let (span, queue) = (Span::asked(&visit, "1h"), visit.query.filled("queue"));
    let only = queue.map(|name| format!(" AND queue = {}", literal(name))).unwrap_or_default();
    let queues = visit.db.rows(format!(
        "SELECT name, paused OR paused_until > now() AS is_paused, ready, in_flight, scheduled, retrying, dead, oldest_ready_at
FROM queues JOIN queue_stats ON queue = name{only}
ORDER BY ready = 0, name LIMIT 1000"
    ));
    let queues = queues.await?;
    let totals = visit.db.rows(format!(
        "SELECT sum(ready) AS ready, sum(in_flight) AS in_flight, sum(dead) AS dead, min(oldest_ready_at) AS oldest,
  sum(ready + in_flight + scheduled + retrying + pending) AS unfinished
FROM queue_stats WHERE true{only}"
    ));
    let totals = totals.await?;
    let history = history(&visit, &span, &only).await?;
    let concerns = attention::find(&visit, &queues).await?;
    let about = html! {
        @if let Some(name) = queue {
            "Queue " bdi.name { (name) } ". " a href=(visit.here().with("queue", "")) { "Show all queues" }
        } @else { "Every queue of the database " bdi.name { (visit.standing.database) } }
    };
    let body = html! {
        (parts::heading("Overview", about, span.tabs(&visit.here())))
        (attention::draw(&concerns))
        @for totals in &totals {
            (tiles(&visit, &span, totals, &history))
            (charts(&visit, &span, totals, &history))
        }
        (queue_table(&visit, &queues))
    };
    Ok(Page::new("Overview", Refresh::WhenIdle, body).into())
}

async fn history(visit: &Request, span: &Span, only: &str) -> Result<Vec<Sums>> {
    let rows = visit.db.rows(format!(
        "SELECT {} AS bucket, sum(enqueued) AS enqueued, sum(taken) AS taken,
  sum(completed) AS completed, sum(failed) AS failed, sum(dead) AS dead, sum(cancelled) AS cancelled,
  sum(wait_seconds) AS wait_seconds
FROM job_history WHERE minute >= {}{only} GROUP BY 1",
        span.bin("minute"),
        span.start_literal()
    ));
    let mut history = vec![Sums::default(); span.buckets];
    for row in rows.await? {
        let Some(bucket) = span.bucket_of(row.time("bucket")) else { continue };
        history[bucket] = Sums {
            enqueued: row.float("enqueued"),
            taken: row.float("taken"),
            completed: row.float("completed"),
            failed: row.float("failed"),
            dead: row.float("dead"),
            cancelled: row.float("cancelled"),
            wait_seconds: row.float("wait_seconds"),
        };
    }
    Ok(history)
}

fn tiles(visit: &Request, span: &Span, totals: &Row, history: &[Sums]) -> Markup {
    let sum = |of: fn(&Sums) -> f64| history.iter().map(of).sum::<f64>();
    let (completed, failed, taken) =
        (sum(|it| it.completed), sum(|it| it.failed), sum(|it| it.taken));
    let oldest =
        totals.time("oldest").map(|at| duration(format::seconds_between(at, visit.standing.now)));
    let jobs = |status| visit.jobs_link("status", status).with("queue", visit.query.text("queue"));
    let tile = |label: &str, value: Option<String>, note: String, link: Link| {
        html! { a.card.tile href=(link) {
            span { (label) } strong data-swap { (value.as_deref().unwrap_or("–")) } small data-swap { (note) }
        } }
    };
    let in_flight = format!("ready, and {} in flight", short(totals.float("in_flight")));
    let failure_rate = (completed + failed > 0.0)
        .then(|| format!("{}%", short(100.0 * failed / (completed + failed))));
    let wait = (taken > 0.0).then(|| duration(sum(|it| it.wait_seconds) / taken));
    let during = format!("in {}", span.label);
    html! {
        section.tiles aria-label="Totals" {
            (tile("Backlog", Some(format::count(totals.int("ready"))), in_flight, jobs("ready")))
            (tile("Oldest job", oldest, "since it was due".into(), jobs("ready")))
            (tile("Completed", Some(short(completed)), during.clone(), jobs("completed")))
            (tile("Failure rate", failure_rate, format!("{} failed {during}", short(failed)), visit.link("/failures")))
            (tile("Wait time", wait, format!("on average {during}"), visit.link("/workers")))
            (tile("Dead", Some(format::count(totals.int("dead"))), "until they are retried".into(), jobs("dead")))
        }
    }
}

fn charts(visit: &Request, span: &Span, totals: &Row, history: &[Sums]) -> Markup {
    let elapsed = format::seconds_between(span.start, visit.standing.now);
    let per_minute = |name, tone, of: fn(&Sums) -> f64| {
        let rate = |(bucket, sums)| {
            let seconds = (elapsed - (bucket as i64 * span.bucket_seconds) as f64)
                .min(span.bucket_seconds as f64);
            // A rate over the first moments of a bucket would be mostly chance.
            (seconds >= 15.0 || of(sums) > 0.0).then(|| of(sums) * 60.0 / seconds.max(15.0))
        };
        Series { name, tone, values: history.iter().enumerate().map(rate).collect() }
    };
    // No count of the past is kept, so this works back from the present one.
    let mut backlog = Vec::new();
    let mut unfinished = totals.float("unfinished");
    for sums in history.iter().rev() {
        backlog.insert(0, Some(unfinished.max(0.0)));
        unfinished -= sums.enqueued - sums.completed - sums.dead - sums.cancelled;
    }
    let waits =
        history.iter().map(|it| (it.taken > 0.0).then(|| it.wait_seconds / it.taken)).collect();
    let throughput = [
        per_minute("Enqueued", "plain", |it| it.enqueued),
        per_minute("Completed", "good", |it| it.completed),
    ];
    let failures =
        [per_minute("Failed", "warn", |it| it.failed), per_minute("Died", "bad", |it| it.dead)];
    html! {
        section.charts aria-label="Charts" {
            (chart("Jobs a minute", span, &throughput, short))
            (chart("Backlog", span, &[Series { name: "Unfinished, estimated", tone: "info", values: backlog }], short))
            (chart("Failures a minute", span, &failures, short))
            (chart("Wait time", span, &[Series { name: "From due to taken", tone: "busy", values: waits }], duration))
        }
    }
}

fn queue_table(visit: &Request, queues: &[Row]) -> Markup {
    html! {
        section.card {
            div.card-head { h2 { "Queues" } a href=(visit.link("/queues")) { "All queues and their settings" } }
            @if queues.is_empty() {
                (parts::empty("No jobs yet", html! {
                    "Enqueue one from any Postgres client: " code { "INSERT INTO jobs (type) VALUES ('greet')" }
                }))
            } @else {
                table {
                    thead { tr {
                        th { "Queue" } th.number { "Ready" } th.number.wide { "In flight" } th.number.wide { "Scheduled" }
                        th.number.wide { "Retrying" } th.number { "Dead" } th.number { "Oldest" }
                    } }
                    tbody {
                        @for queue in queues.iter().take(MAX_QUEUES_SHOWN) {
                            @let name = queue.text("name");
                            @let tally = |status| parts::tally(queue.int(status), visit.jobs_link("queue", name).with("status", status));
                            tr data-key=(name) {
                                td { (parts::name(name, visit.here().with("queue", name))) @if queue.is("is_paused") { " " (parts::badge("paused")) } }
                                td.number { (tally("ready")) }
                                @for status in ["in_flight", "scheduled", "retrying"] { td.number.wide { (tally(status)) } }
                                td.number { (tally("dead")) }
                                td.number { (format::age(queue.time("oldest_ready_at"), visit.standing.now)) }
                            }
                        }
                    }
                }
            }
        }
    }
}
