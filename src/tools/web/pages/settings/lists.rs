//! The lists of queues, types, strand rules and crons.

use super::kinds::{CRONS, Kind, QUEUES, RULES, TYPES};
use crate::tools::web::database::Row;
use crate::tools::web::pages::jobs::search::containing;
use crate::tools::web::problem::Result;
use crate::tools::web::view::{format, parts};
use crate::tools::web::visit::{Answer, Page, Refresh, Request, Visit};
use itertools::Itertools;
use maud::{Markup, html};

const PAGE_SIZE: usize = 100;

/// What differs between the lists. Each query has the columns `name` and `is_paused`.
struct List {
    kind: &'static Kind,
    title: &'static str,
    about: &'static str,
    query: &'static str,
    order: &'static str,
    head: Markup,
    cells: fn(&Request, &Row) -> Markup,
}

pub async fn queues(visit: Visit) -> Result<Answer> {
    let list = List {
        kind: &QUEUES,
        title: "Queues",
        about: "A queue is a line of jobs that workers take from",
        query: "SELECT *, paused OR paused_until > now() AS is_paused, extract(epoch FROM rate_period) AS period
FROM queues LEFT JOIN queue_stats ON queue = name",
        order: "name",
        head: html! {
            th { "Queue" } th.number { "Ready" }
            @for label in ["In flight", "Scheduled", "Retrying", "Dead", "Completed"] { th.number.wide { (label) } }
        },
        cells: |visit, queue| {
            let name = queue.text("name");
            html! {
                td { (title(queue, parts::name(name, visit.link("/").with("queue", name)))) (limits(queue, queue.is("fair").then_some("fair"))) }
                @for status in ["ready", "in_flight", "scheduled", "retrying", "dead", "completed"] {
                    td.number.wide[status != "ready"] { (parts::tally(queue.int(status), visit.jobs_link("queue", name).with("status", status))) }
                }
            }
        },
    };
    show(&visit, list).await
}

pub async fn types(visit: Visit) -> Result<Answer> {
    let list = List {
        kind: &TYPES,
        title: "Types",
        about: "A type is what a job runs. Its limits span all queues. The counts are of the last hour.",
        query: "SELECT *, paused OR paused_until > now() AS is_paused, extract(epoch FROM rate_period) AS period
FROM job_types FULL JOIN (
  SELECT type AS name, sum(completed) AS completed, sum(failed) AS failed,
    sum(run_seconds) / nullif(sum(completed + failed), 0)::float8 AS run_seconds
  FROM job_history WHERE minute > now() - interval '1 hour' GROUP BY 1) AS history USING (name)",
        order: "name",
        head: html! { th { "Type" } th.number.wide { "Completed" } th.number { "Failed" } th.number.wide { "Run time" } },
        cells: |visit, kind| {
            let name = kind.text("name");
            html! {
                td { (title(kind, parts::name(name, visit.jobs_link("type", name)))) (limits(kind, None)) }
                td.number.wide { (parts::tally(kind.int("completed"), visit.jobs_link("type", name).with("status", "completed"))) }
                td.number { (parts::tally(kind.int("failed"), visit.link("/failures").with("type", name))) }
                td.number.wide { @if kind.get("run_seconds").is_some() { (format::duration(kind.float("run_seconds"))) } @else { span.muted { "–" } } }
            }
        },
    };
    show(&visit, list).await
}

pub async fn rules(visit: Visit) -> Result<Answer> {
    let list = List {
        kind: &RULES,
        title: "Strand rules",
        about: "A strand is the jobs of one customer or host. The first rule that matches it limits it.",
        query: "SELECT *, pattern AS name, max_in_flight = 0 AS is_paused, extract(epoch FROM rate_period) AS period FROM strand_rules",
        order: "position, name",
        head: html! { th { "Pattern" } th.number.wide { "Position" } },
        cells: |_, rule| {
            let order = if rule.is("halt_on_dead") {
                "in order, and a dead job halts it"
            } else {
                "in order"
            };
            html! {
                td { (title(rule, html! { code { (rule.text("name")) } })) (limits(rule, rule.is("ordered").then_some(order))) }
                td.number.wide { (rule.text("position")) }
            }
        },
    };
    show(&visit, list).await
}

pub async fn crons(visit: Visit) -> Result<Answer> {
    let list = List {
        kind: &CRONS,
        title: "Crons",
        about: "A cron enqueues a job on a schedule",
        query: "SELECT name, schedule, time_zone, queue, type, paused AS is_paused, next_run_at, last_run_at FROM crons",
        order: "name",
        head: html! { th { "Cron" } th.wide { "Enqueues" } th.number.when.wide { "Last run" } th.number.when { "Next run" } },
        cells: |visit, cron| {
            html! {
                td {
                    (title(cron, html! { strong { bdi { (cron.text("name")) } } }))
                    small { code { (cron.text("schedule")) } " · " (cron.text("time_zone")) }
                }
                td.wide { (parts::name(cron.text("type"), visit.jobs_link("type", cron.text("type")))) small { "in " bdi { (cron.text("queue")) } } }
                td.number.wide { (format::relative(cron.time("last_run_at"), visit.standing.now)) }
                td.number { (format::relative(cron.time("next_run_at"), visit.standing.now)) }
            }
        },
    };
    show(&visit, list).await
}

fn title(row: &Row, name: Markup) -> Markup {
    html! { (name) @if row.is("is_paused") { " " (parts::badge("paused")) } }
}

fn limits(row: &Row, more: Option<&str>) -> Markup {
    let cap = row.get("max_in_flight").map(|most| format!("{most} at once"));
    let rate = row
        .get("rate_limit")
        .map(|most| format!("{most} in {}", format::duration(row.float("period"))));
    let all = [cap, rate, more.map(str::to_owned)].into_iter().flatten().join(" · ");
    html! { small { @if all.is_empty() { "no limits" } (all) } }
}

fn buttons(visit: &Request, kind: &Kind, row: &Row) -> Markup {
    let link = |verb| {
        visit
            .link(&format!("{}/{verb}", kind.path))
            .with("name", row.text("name"))
            .with("back", visit.here())
    };
    let label = |text| html! { (text) span.hidden { " " (row.text("name")) } };
    let may_pause = kind.path != RULES.path || row.get("max_in_flight").is_none();
    html! {
        div.actions {
            @if row.is("is_paused") {
                (parts::button(label("Resume"), link("pause").with("resume", "yes")))
            } @else {
                @if kind.path == CRONS.path { (parts::button(label("Run now"), link("run"))) }
                @if may_pause { (parts::button(label("Pause"), link("pause"))) }
            }
            a.button.small href=(link("edit")) { (label("Edit")) }
        }
    }
}

async fn show(
    visit: &Request,
    List { kind, title, about, query, order, head, cells }: List,
) -> Result<Answer> {
    let (words, (page, limit)) =
        (visit.query.text("q").trim(), parts::paging(&visit.query, PAGE_SIZE));
    let only = if words.is_empty() {
        String::new()
    } else {
        format!("\nWHERE {} ILIKE {}", kind.key(), containing(words))
    };
    let rows = visit.db.rows(format!("{query}{only}\nORDER BY {order} {limit}")).await?;
    let may_change = kind.may_change(&visit.standing);
    let create = html! { @if may_change { a.button href=(visit.link(&format!("{}/edit", kind.path))) { "New " (kind.noun) } } };
    let advice = match (words, may_change) {
        ("", true) => "Add one with the button above.".into(),
        ("", false) => format!("An {} can add one.", kind.role()),
        _ => "Try a shorter name.".into(),
    };
    let body = html! {
        (parts::heading(title, about, create))
        (parts::finder(visit.here(), "Part of a name"))
        section.card aria-label=(title) {
            @if rows.is_empty() { (parts::empty(&format!("No {} to show", kind.noun), advice)) } @else {
                table.settings {
                    thead { tr { (head) @if may_change { th.buttons.three[kind.path == CRONS.path] { span.hidden { "Actions" } } } } }
                    tbody {
                        @for row in rows.iter().take(PAGE_SIZE) {
                            tr data-key=(row.text("name")) { (cells(visit, row)) @if may_change { td { (buttons(visit, kind, row)) } } }
                        }
                    }
                }
            }
        }
        div.below { span {} (parts::pager(visit.here(), page, rows.len() > PAGE_SIZE)) }
    };
    Ok(Page::new(title, Refresh::Values, body).into())
}
