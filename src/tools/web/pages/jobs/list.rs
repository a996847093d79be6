//! Where is my job?

use super::action::Action;
use super::filter::Filter;
use super::search::Search;
use super::table::{SELECT, table};
use crate::tools::web::database::{Row, literal};
use crate::tools::web::link::Params;
use crate::tools::web::problem::Result;
use crate::tools::web::view::{format, parts};
use crate::tools::web::visit::{Answer, Page, Refresh, Request, Visit};
use itertools::Itertools;
use maud::{Markup, html};

const PAGE_SIZE: usize = 50;

/// Each has its name in a URL, its label, and its SQL.
const ORDERS: [(&str, &str, &str); 4] = [
    ("newest", "Newest", "id DESC"),
    ("next", "Next to run", "priority, run_at, id"),
    ("due", "Next due", "run_at, id"),
    ("finished", "Latest finished", "finished_at DESC NULLS LAST, id DESC"),
];

/// The parameters that the form has a field for, beside the search box.
const FIELDS: [(&str, &str); 8] = [
    ("queue", "text"),
    ("type", "text"),
    ("strand", "text"),
    ("flow", "text"),
    ("step", "text"),
    ("unique_key", "text"),
    ("from", "datetime-local"),
    ("to", "datetime-local"),
];

pub async fn show(visit: Visit) -> Result<Answer> {
    let counts = counts(&visit).await?;
    let (results, refresh, problem) = match results(&visit).await {
        Ok((results, refresh)) => (results, refresh, None),
        Err(problem) => (html! {}, Refresh::Never, Some(problem)),
    };
    let enqueue = html! { @if visit.standing.may_enqueue { a.button href=(visit.link("/jobs/new")) { "Enqueue a job" } } };
    let body = html! {
        (parts::heading("Jobs", "Find a job by its id, by any text in its payload or errors, or by key=value", enqueue))
        (search_form(&visit))
        (status_tabs(&visit, counts.as_ref()))
        (results)
    };
    Ok(Page::new("Jobs", refresh, body).with(problem).into())
}

/// Whether the jobs are chosen by queue and status at most, which counters and every order serve.
fn is_plain(query: &Params) -> bool {
    query
        .only(|name| !["db", "status", "queue", "order", "page", "before"].contains(&name))
        .iter()
        .count()
        == 0
}

async fn counts(visit: &Request) -> Result<Option<Row>> {
    if !is_plain(&visit.query) {
        return Ok(None);
    }
    let sums = parts::STATUSES.map(|status| format!("sum({status}) AS {status}")).join(", ");
    let only = visit.query.filled("queue").map(|name| format!(" WHERE queue = {}", literal(name)));
    visit.db.row(format!("SELECT {sums}\nFROM queue_stats{}", only.unwrap_or_default())).await
}

fn order(query: &Params) -> (&'static str, &'static str, &'static str) {
    let usual = match query.text("status") {
        _ if !is_plain(query) => "newest",
        "ready" => "next",
        "scheduled" | "retrying" => "due",
        "completed" | "dead" | "cancelled" => "finished",
        _ => "newest",
    };
    ORDERS
        .into_iter()
        .find(|order| order.0 == query.filled("order").unwrap_or(usual))
        .unwrap_or(ORDERS[0])
}

/// A bare number is an id if there is such a job, and otherwise text. What it has turned out to be is
/// written into the query, so that a change cannot mean other jobs than the list showed.
async fn settle_number(visit: &Request, query: &mut Params) -> Result<Markup> {
    let Some(Search::Id(id)) = Search::of(query.text("q")) else { return Ok(html! {}) };
    let as_text = format!("\"{id}\"");
    if query.text("q").contains('#')
        || visit.db.row(format!("SELECT id FROM jobs WHERE id = {id}")).await?.is_some()
    {
        let link = visit.here().with("q", as_text);
        return Ok(
            html! { p.note { "This is by id. " a href=(link) data-search { "Search payloads and errors for " (id) } } },
        );
    }
    query.set("q", as_text);
    Ok(html! { p.note { "No job has the id " (id) ", so this is a search for it as text." } })
}

async fn results(visit: &Request) -> Result<(Markup, Refresh)> {
    let mut query = visit.query.clone();
    let note = settle_number(visit, &mut query).await?;
    let filter = Filter::of(visit, &query).await?;
    let (order, order_label, order_by) = order(&visit.query);
    let (page, limit) = parts::paging(&query, PAGE_SIZE);
    // The newest are paged by id, so that new jobs do not push the pages along.
    let before =
        query.text("before").parse::<i64>().map(|id| format!("id < {id}")).unwrap_or_default();
    let mut jobs = visit
        .db
        .rows(format!("{SELECT}{}\nORDER BY {order_by} {limit}", filter.clause(&[&before])))
        .await?;
    let has_more = jobs.len() > PAGE_SIZE;
    jobs.truncate(PAGE_SIZE);
    let (change, may_operate) = (visit.link("/jobs/change"), visit.standing.may_operate);
    let export = format!(
        "SELECT id, queue, type, status, priority, attempts, run_at, created_at, finished_at, last_error, payload\nFROM jobs{}",
        filter.clause(&[])
    );
    let results = html! {
        (note)
        form.card action=(change.path()) data-search {
            (parts::hidden(change.clone().with_all(&filter.params).with("back", visit.here()).params()))
            @if jobs.is_empty() && filter.is_empty() {
                (parts::empty("No jobs yet", html! { "Enqueue one from any Postgres client: " code { "INSERT INTO jobs (type) VALUES ('greet')" } }))
            } @else if jobs.is_empty() {
                (parts::empty("No job matches", html! {
                    "Finished jobs are deleted once their retention ends. Try fewer words, or "
                    a href=(visit.link("/jobs")) { "clear the filters" } "."
                }))
            } @else {
                div.card-head data-key="head" {
                    h2 { (order_label) }
                    @if may_operate {
                        div.actions data-still {
                            span.muted #scope { "Ticked, or else all that match:" }
                            @for action in Action::FOR_MANY { button.small name="action" value=(action.name()) { (action.label()) } }
                        }
                    }
                }
                (table(visit, &jobs, may_operate))
            }
        }
        div.below {
            a href=(visit.link("/sql/csv").with("sql", export)) { "Export all that match as CSV" }
            @if order != "newest" {
                (parts::pager(visit.here(), page, has_more))
            } @else {
                div.pager data-swap {
                    @if !before.is_empty() { a.button href=(visit.here().with("before", "")) { "Newest" } }
                    @if let Some(last) = jobs.last().filter(|_| has_more) { a.button href=(visit.here().with("before", last.text("id"))) { "Older" } }
                }
            }
        }
    };
    Ok((results, if filter.is_search { Refresh::Never } else { Refresh::Values }))
}

fn status_tabs(visit: &Request, counts: Option<&Row>) -> Markup {
    let (here, chosen) =
        (visit.here().with("page", "").with("before", ""), visit.query.text("status"));
    let tab = |status: &'static str| {
        let label = html! {
            (if status.is_empty() { "All".into() } else { parts::words(status) })
            @if let Some(counts) = counts {
                @let counted = parts::STATUSES.into_iter().filter(|it| status.is_empty() || *it == status);
                span.count data-swap { (format::short(counted.map(|it| counts.float(it)).sum())) }
            }
        };
        (label, here.clone().with("status", status), status == chosen)
    };
    let failed = (chosen == "failed").then(|| (html! { "Retrying or dead" }, here.clone(), true));
    parts::tabs("Status", std::iter::once("").chain(parts::STATUSES).map(tab).chain(failed))
}

fn search_form(visit: &Request) -> Markup {
    let (query, here) = (&visit.query, visit.here());
    let label = |name| match name {
        "from" => "Enqueued from (UTC)".into(),
        "to" => "Enqueued before (UTC)".into(),
        other => parts::words(other),
    };
    let removable = FIELDS.map(|(name, _)| name).into_iter().chain(["where", "cause", "worker"]);
    let chips = removable.filter_map(|name| Some((name, query.filled(name)?))).collect_vec();
    html! {
        form.search action=(here.path()) role="search" data-still data-search {
            (parts::hidden(&here.params().only(|name| ["db", "status", "cause", "worker"].contains(&name))))
            div.finder {
                input #search type="search" name="q" value=(query.text("q")) aria-label="Search"
                    placeholder="4821, ada@example.com, order=1042 or timed out" autocapitalize="none";
                button.primary { "Search" }
            }
            details open[query.filled("where").is_some()] {
                summary { "Filters" }
                div.fields.four {
                    @for (name, kind) in FIELDS {
                        label.field { span { (label(name)) } input type=(kind) name=(name) value=(query.text(name)) autocapitalize="none"; }
                    }
                    label.field.three { span { "WHERE" }
                        input.mono name="where" value=(query.text("where")) autocapitalize="none" spellcheck="false"
                            placeholder="attempts > 2 AND payload ->> 'country' = 'FR'";
                    }
                    div.field { label for="order" { "Order" }
                        select #order name="order" {
                            option value="" { "To suit the status" }
                            @for (name, label, _) in ORDERS { option value=(name) selected[query.text("order") == name] { (label) } }
                        }
                    }
                }
                button { "Apply" }
            }
            @if !chips.is_empty() {
                p.chips {
                    @for (name, value) in chips {
                        a href=(here.clone().with(name, "").with("page", "").with("before", "")) title="Remove this filter" {
                            span.muted { (label(name)) } " " bdi { (format::cut(value, 60)) } " ×"
                        }
                    }
                }
            }
        }
    }
}
