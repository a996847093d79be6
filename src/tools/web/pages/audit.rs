//! Who changed what.

use super::jobs::search::containing;
use crate::tools::web::problem::Result;
use crate::tools::web::view::chart::Span;
use crate::tools::web::view::{format, parts};
use crate::tools::web::visit::{Answer, Page, Refresh, Visit};
use maud::html;

const PAGE_SIZE: usize = 50;

pub async fn show(visit: Visit) -> Result<Answer> {
    let (span, (page, limit)) = (Span::asked(&visit, "7d"), parts::paging(&visit.query, PAGE_SIZE));
    let words = Some(visit.query.text("q").trim()).filter(|words| !words.is_empty());
    let search = words.map(|it| {
        format!(
            "\n  AND concat_ws(' ', user_name, client_addr, application_name, statement) ILIKE {}",
            containing(it)
        )
    });
    let rows = visit.db.rows(format!(
        "SELECT * FROM audit_log WHERE at >= {}{}\nORDER BY at DESC {limit}",
        span.start_literal(),
        search.unwrap_or_default()
    ));
    let rows = rows.await?;
    let body = html! {
        (parts::heading("Audit log", "Who changed jobs, settings and users, here or in SQL", span.tabs(&visit.here().with("page", ""))))
        (parts::finder(visit.here(), "A user, an address, or part of a statement"))
        section.card aria-label="Changes" {
            @if rows.is_empty() {
                (parts::empty("No change to show", "Try a longer time. The table audit_log goes back 90 days."))
            } @else {
                table.audit {
                    thead { tr { th.who { "Who" } th { "Statement" } th.number.wide { "Rows" } th.number.when.wide { "When" } } }
                    tbody {
                        @for row in rows.iter().take(PAGE_SIZE) {
                            tr data-key=(row.text("at")) {
                                td {
                                    strong { bdi { (row.get("user_name").unwrap_or("On the server")) } }
                                    small { bdi { (row.text("application_name")) } } small { (row.text("client_addr")) }
                                    small.narrow { (format::relative(row.time("at"), visit.standing.now)) }
                                }
                                td {
                                    code.wrap { (row.text("statement")) }
                                    @if row.int("statements") > 1 { small { (format::plural(row.int("statements"), "time")) " in a minute" } }
                                }
                                td.number.wide { (format::count(row.int("rows"))) }
                                td.number.wide { (format::relative(row.time("at"), visit.standing.now)) }
                            }
                        }
                    }
                }
            }
        }
        div.below { span {} (parts::pager(visit.here(), page, rows.len() > PAGE_SIZE)) }
    };
    Ok(Page::new("Audit log", Refresh::Values, body).into())
}
