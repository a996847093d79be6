//! The list of flows.

use super::jobs::search::containing;
use crate::tools::web::database::Row;
use crate::tools::web::problem::Result;
use crate::tools::web::view::{format, parts};
use crate::tools::web::visit::{Answer, Page, Refresh, Request, Visit};
use maud::{Markup, html};

const PAGE_SIZE: usize = 50;
/// No index has flows by time. With more than this many, the list is of a sample.
const SAMPLE: i64 = 2000;

pub async fn show(visit: Visit) -> Result<Answer> {
    let statuses = ["", "unfinished", "failed", "completed"];
    let status =
        statuses.into_iter().find(|it| *it == visit.query.text("status")).unwrap_or_default();
    let name = visit.query.text("q").trim();
    let beyond_sample = format!("SELECT flow FROM flows LIMIT 1 OFFSET {SAMPLE}");
    let is_sampled = name.is_empty() && !visit.db.rows_unlisted(&beyond_sample).await?.is_empty();
    let source = if is_sampled { sample(status) } else { "flows".into() };
    let mut condition =
        if status.is_empty() { "true".into() } else { format!("status = '{status}'") };
    if !name.is_empty() {
        condition += &format!(" AND flow ILIKE {}", containing(name));
    }
    let (page, limit) = parts::paging(&visit.query, PAGE_SIZE);
    let flows = visit
        .db
        .rows(format!(
            "SELECT * FROM {source}\nWHERE {condition} ORDER BY created_at DESC, flow {limit}"
        ))
        .await?;
    let tab = |each: &'static str| {
        let label = html! { @if each.is_empty() { "All" } (parts::words(each)) };
        (label, visit.here().with("page", "").with("status", each), each == status)
    };
    let body = html! {
        (parts::heading("Flows", "A flow is a set of jobs that wait for each other", parts::tabs("Status", statuses.map(tab))))
        (parts::finder(visit.here(), "Part of a flow's name"))
        section.card aria-label="Flows" {
            @if flows.is_empty() {
                (parts::empty("No flow to show", html! { "Give jobs a " code { "flow" } " and an " code { "after" } " to make one, or look under another status or name." }))
            } @else { (table(&visit, &flows[..flows.len().min(PAGE_SIZE)])) }
        }
        div.below {
            p.note { @if is_sampled { "There are too many to sort, so these are those of the newest jobs, and some others. A search covers all." } }
            (parts::pager(visit.here(), page, flows.len() > PAGE_SIZE))
        }
    };
    Ok(Page::new("Flows", if name.is_empty() { Refresh::Values } else { Refresh::Never }, body)
        .into())
}

fn sample(status: &str) -> String {
    let jobs = match status {
        "unfinished" => " WHERE finished_at IS NULL",
        "failed" => " WHERE status IN ('dead', 'cancelled')",
        _ => "",
    };
    format!(
        "((SELECT * FROM flows LIMIT {SAMPLE}) UNION
  SELECT flows.* FROM (SELECT DISTINCT flow FROM (SELECT flow FROM jobs{jobs} ORDER BY id DESC LIMIT {SAMPLE}) AS newest) AS names
  JOIN flows USING (flow)) AS sample"
    )
}

/// The shares of a flow's or a step's jobs that have completed, failed and neither.
pub fn progress(row: &Row) -> Markup {
    let [completed, failed, unfinished] =
        ["completed", "failed", "unfinished"].map(|column| row.int(column));
    let all = completed + failed + unfinished;
    html! {
        svg.progress viewBox={ "0 0 " (all.max(1)) " 1" } preserveAspectRatio="none" role="img"
            aria-label={ (completed) " of " (format::plural(all, "job")) " completed" } {
            rect.good width=(completed) height="1" {}
            rect.bad x=(completed) width=(failed) height="1" {}
        }
    }
}

fn table(visit: &Request, flows: &[Row]) -> Markup {
    html! {
        table {
            thead { tr {
                th { "Flow" } th.state { "Status" } th.trend.wide { "Progress" }
                th.number.wide { "Completed" } th.number.wide { "Unfinished" } th.number.wide { "Failed" } th.number.when { "Started" }
            } }
            tbody {
                @for flow in flows {
                    tr data-key=(flow.text("flow")) {
                        td { (parts::name(flow.text("flow"), visit.flow_link(flow.text("flow")))) }
                        td { (parts::badge(flow.text("status"))) }
                        td.wide { (progress(flow)) }
                        @for column in ["completed", "unfinished", "failed"] { td.number.wide.muted[flow.int(column) == 0] { (format::count(flow.int(column))) } }
                        td.number { (format::relative(flow.time("created_at"), visit.standing.now)) }
                    }
                }
            }
        }
    }
}
