//! Failures, in groups of one type and one cause.

use crate::tools::web::database::{Row, literal};
use crate::tools::web::problem::Result;
use crate::tools::web::view::chart::{Span, sparkline};
use crate::tools::web::view::{format, parts};
use crate::tools::web::visit::{Answer, Page, Refresh, Request, Visit};
use itertools::Itertools;
use jiff::Timestamp;
use maud::{Markup, html};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The page reads this many of the newest failed jobs, and as many of the latest errors.
const SAMPLE: i64 = 2000;
const MAX_GROUPS: usize = 100;
const BUCKETS_PER_BAR: usize = 3;

#[derive(Default)]
struct Group {
    example: String,
    retrying: i64,
    dead: i64,
    latest: Option<Timestamp>,
    trend: Vec<i64>,
}

/// SQL for an error's cause: its start, without the words that have digits in them, as those differ
/// from job to job. An HTTP status is kept, since a 404 and a 503 call for different things.
pub fn cause_of(column: &str) -> String {
    format!(
        r"concat(regexp_replace(left(split_part(coalesce(nullif({column}, ''), '?'), chr(10), 1), 120), '[a-zA-Z_]*[0-9][0-9a-zA-Z_]*', '#', 'g'), ' ', substring(left({column}, 120) FROM '(?:HTTP|status) ([0-9]{{3}})'))"
    )
}

pub async fn show(visit: Visit) -> Result<Answer> {
    let (span, kind) = (Span::asked(&visit, "24h"), visit.query.filled("type"));
    let only = kind.map(|name| format!(" WHERE type = {}", literal(name))).unwrap_or_default();
    let jobs = visit.db.rows(format!(
        "SELECT type, {} AS cause,
  max(left(last_error, 300)) AS example, max(coalesce(finished_at, taken_at)) AS latest,
  count(*) FILTER (WHERE status = 'retrying') AS retrying, count(*) FILTER (WHERE status = 'dead') AS dead
FROM (SELECT type, status, last_error, taken_at, finished_at FROM failed_jobs{only} ORDER BY id DESC LIMIT {SAMPLE}) AS sample
GROUP BY 1, 2",
        cause_of("last_error")
    ));
    let jobs = jobs.await?;
    let errors = visit.db.rows(format!(
        "SELECT (SELECT type FROM jobs WHERE id = job_id) AS type, {} AS cause,
  {} AS bucket, max(left(error, 300)) AS example, max(failed_at) AS latest, count(*)
FROM (SELECT job_id, error, failed_at FROM job_errors WHERE failed_at >= {} ORDER BY failed_at DESC LIMIT {SAMPLE}) AS sample
GROUP BY 1, 2, 3",
        cause_of("error"),
        span.bin("failed_at"),
        span.start_literal()
    ));
    let errors = errors.await?;
    let is_sampled = jobs.iter().map(|row| row.int("retrying") + row.int("dead")).sum::<i64>()
        == SAMPLE
        || errors.iter().map(|row| row.int("count")).sum::<i64>() == SAMPLE;
    let mut groups = groups(&span, &jobs, &errors);
    groups.retain(|((name, _), _)| kind.is_none_or(|kind| kind == name));
    let about = html! {
        @if let Some(name) = kind { "Type " bdi.name { (name) } ". " a href=(visit.here().with("type", "")) { "Show all types" } }
        @else { "By type and error. Errors that differ only in their numbers are one group." }
    };
    let body = html! {
        (parts::heading("Failures", about, span.tabs(&visit.here())))
        section.card aria-label="Groups" {
            @if groups.is_empty() && is_sampled {
                (parts::empty("None among the latest failures", "Look for older ones under Jobs, by type."))
            } @else if groups.is_empty() {
                (parts::empty("No failures", format!("No job is retrying or dead, and none that is kept has failed in {}.", span.label)))
            } @else { (table(&visit, &span, &groups)) }
        }
        p.note data-swap {
            @if is_sampled {
                "These counts are of the newest " (format::count(SAMPLE)) " failed jobs and errors. A retry counts the whole group first. "
            }
            @if groups.len() > MAX_GROUPS { "Only the " (MAX_GROUPS) " largest groups are shown." }
        }
    };
    Ok(Page::new("Failures", Refresh::Values, body).into())
}

/// By type and cause, the largest first.
fn groups(span: &Span, jobs: &[Row], errors: &[Row]) -> Vec<((String, String), Group)> {
    fn group_of<'a>(
        groups: &'a mut BTreeMap<(String, String), Group>,
        row: &Row,
        span: &Span,
    ) -> &'a mut Group {
        let group = groups.entry((row.text("type").into(), row.text("cause").into())).or_default();
        group.trend.resize(span.buckets.div_ceil(BUCKETS_PER_BAR), 0);
        if row.time("latest") >= group.latest {
            (group.latest, group.example) = (row.time("latest"), row.text("example").into());
        }
        group
    }
    let mut groups = BTreeMap::new();
    for row in jobs {
        let group = group_of(&mut groups, row, span);
        (group.retrying, group.dead) = (row.int("retrying"), row.int("dead"));
    }
    for row in errors {
        if let Some(bucket) = span.bucket_of(row.time("bucket")) {
            group_of(&mut groups, row, span).trend[bucket / BUCKETS_PER_BAR] += row.int("count");
        }
    }
    let size = |group: &Group| (group.retrying + group.dead, group.trend.iter().sum::<i64>());
    groups.into_iter().sorted_by_key(|(_, group)| Reverse(size(group))).collect()
}

fn table(visit: &Request, span: &Span, groups: &[((String, String), Group)]) -> Markup {
    html! {
        table.failures {
            thead { tr {
                th { "Type and error" } th.trend.wide { "Over " (span.label) } th.number.wide { "Retrying" } th.number.wide { "Dead" }
                th.number.when.wide { "Latest" } @if visit.standing.may_operate { th.one-button { span.hidden { "Actions" } } }
            } }
            tbody {
                @for ((kind, cause), group) in groups.iter().take(MAX_GROUPS) {
                    @let chosen = |path, status| visit.link(path).with("status", status).with("type", kind).with("cause", cause);
                    @let is_open = group.retrying + group.dead > 0;
                    tr data-key={ (kind) " " (cause) } {
                        td {
                            (parts::name(kind, if is_open { chosen("/jobs", "failed") } else { visit.jobs_link("type", kind).with("where", "attempts > 0") }))
                            code.block title=(group.example) { @if group.example.is_empty() { "No error was given." } (group.example) }
                            small.narrow { (format::count(group.retrying)) " retrying · " (format::count(group.dead)) " dead" }
                        }
                        td.wide { (sparkline(&group.trend, span)) }
                        td.number.wide { (parts::tally(group.retrying, chosen("/jobs", "retrying"))) }
                        td.number.wide { (parts::tally(group.dead, chosen("/jobs", "dead"))) }
                        td.number.wide { (format::relative(group.latest, visit.standing.now)) }
                        @if visit.standing.may_operate {
                            td.number { @if is_open {
                                a.button.small href=(chosen("/jobs/change", "failed").with("action", "retry").with("back", visit.here())) { "Retry" }
                            } }
                        }
                    }
                }
            }
        }
    }
}
