//! A console for queries that read.

use crate::tools::web::problem::Result;
use crate::tools::web::view::{format, parts};
use crate::tools::web::visit::{Answer, Page, Refresh, Request, Visit};
use futures::TryStreamExt;
use maud::{Markup, html};
use std::time::Instant;
use tokio_postgres::types::Type;
use tokio_postgres::{Column, SimpleQueryMessage};

const MAX_ROWS: usize = 1000;
const MAX_CELLS: usize = 20_000;
const MAX_CELL_CHARS: usize = 500;

const REPORTS: [(&str, &str); 6] = [
    ("Backlog", include_str!("../../../../sql/reports/backlog.sql")),
    ("Throughput", include_str!("../../../../sql/reports/throughput.sql")),
    ("Failure rate", include_str!("../../../../sql/reports/failure_rate.sql")),
    ("Top errors", include_str!("../../../../sql/reports/top_errors.sql")),
    ("Slowest types", include_str!("../../../../sql/reports/slowest_types.sql")),
    ("Stuck jobs", include_str!("../../../../sql/reports/stuck_jobs.sql")),
];

pub fn is_number(column: &Column) -> bool {
    [Type::INT2, Type::INT4, Type::INT8, Type::NUMERIC, Type::FLOAT4, Type::FLOAT8]
        .contains(column.type_())
}

pub async fn show(visit: Visit) -> Result<Answer> {
    let (sql, here) = (visit.query.lines("sql"), visit.link("/sql"));
    let (results, problem) = match results(&visit, &sql).await {
        Ok(results) => (results, None),
        Err(problem) => (html! {}, Some(problem)),
    };
    let report = |(name, text): (&str, &str)| {
        (html! { (name) }, here.clone().with("sql", text), text == sql)
    };
    let body = html! {
        (parts::heading("SQL", "Ask anything about the jobs. Nothing can be changed from here.", html! {}))
        (parts::tabs("Reports", REPORTS.map(report)))
        form.stack.console action=(here.path()) data-search {
            (parts::hidden(here.params()))
            textarea #query name="sql" rows=(sql.lines().count().clamp(5, 16)) aria-label="Query" spellcheck="false" autocapitalize="none"
                placeholder="SELECT type, status, count(*) FROM jobs GROUP BY 1, 2" { (sql) }
            div.actions {
                button.primary { "Run" }
                button formaction=(visit.link("/sql/csv").path()) data-download { "Export as CSV" }
                span.muted.wide { "Ctrl+Enter runs it" }
            }
        }
        (results)
    };
    Ok(Page::new("SQL", Refresh::Never, body).with(problem).into())
}

async fn results(visit: &Request, sql: &str) -> Result<Markup> {
    if sql.trim().is_empty() {
        return Ok(html! { div.card { (parts::empty("Choose a report, or write a query", html! {
            "The main tables are " code { "jobs" } ", " code { "job_errors" } ", " code { "job_history" } " and " code { "queue_stats" } "."
        })) } });
    }
    let began = Instant::now();
    let (statement, messages) = visit.db.stream(sql).await?;
    let (columns, mut messages) = (statement.columns(), std::pin::pin!(messages));
    let max_rows = MAX_ROWS.min(MAX_CELLS / columns.len().max(1));
    let mut rows = Vec::new();
    while rows.len() <= max_rows
        && let Some(message) = messages.try_next().await?
    {
        if let SimpleQueryMessage::Row(row) = message {
            let cell = |index| Some(format::cut(row.try_get(index).ok()??, MAX_CELL_CHARS));
            rows.push((0..columns.len()).map(cell).collect::<Vec<_>>());
        }
    }
    Ok(html! {
        section.card {
            div.card-head {
                h2 { @if rows.len() > max_rows { "The first " (format::plural(max_rows as i64, "row")) ". The CSV has all." } @else { (format::plural(rows.len() as i64, "row")) } }
                span.muted { (format::duration(began.elapsed().as_secs_f64())) }
            }
            div.scroll tabindex="0" role="group" aria-label="Rows" {
                table.result {
                    thead { tr { @for column in columns { th.number[is_number(column)] { (column.name()) } } } }
                    tbody {
                        @for row in rows.iter().take(max_rows) {
                            tr { @for (cell, column) in row.iter().zip(columns) {
                                td.number[is_number(column)] { @if let Some(text) = cell { (text) } @else { span.muted { "null" } } }
                            } }
                        }
                    }
                }
            }
        }
    })
}
