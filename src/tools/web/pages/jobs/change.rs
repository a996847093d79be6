//! Changes one job, the ticked ones, or all that match, once their count has been seen.

use super::action::{Action, DELAYS};
use super::filter::Filter;
use super::table::{SELECT, table};
use crate::tools::web::database::Row;
use crate::tools::web::problem::{Problem, Result};
use crate::tools::web::view::format::{self, plural};
use crate::tools::web::view::parts;
use crate::tools::web::visit::{Answer, Page, Refresh, Request, Visit};
use itertools::Itertools;
use maud::{Markup, html};
use tokio_postgres::error::SqlState;

/// All other clients wait while a statement is applied, so none is large.
const BATCH_SIZE: usize = 2000;

/// How far a change has got.
#[derive(Default)]
struct Progress {
    changed: i64,
    /// Those that the server refused one by one, as for a unique key that another job holds.
    refused: i64,
    first_refusal: Option<String>,
}

pub async fn confirm(visit: Visit) -> Result<Answer> {
    let action = Action::named(visit.query.text("action"))?;
    visit.require(visit.standing.may_operate, "operator")?;
    let filter = Filter::of(&visit, &visit.query).await?;
    // A job that is enqueued after this was not counted, and is not changed.
    let newest = visit.db.row("SELECT id FROM jobs ORDER BY id DESC LIMIT 1").await?;
    let clause = filter.clause(&[action.condition()]);
    let count = visit.db.row(format!("SELECT count(*) FROM jobs{clause}")).await?;
    let count = count.map_or(0, |row| row.int("count"));
    let sample = visit.db.rows(format!("{SELECT}{clause}\nORDER BY id DESC LIMIT 5")).await?;
    let title = format!("{} {}", action.label(), plural(count, "job"));
    let back = visit.back(visit.link("/jobs"));
    let body = html! {
        @if count == 0 {
            (parts::heading(format!("No job to {}", action.name()), action.about(), html! {}))
            p { a.button href=(back) { "Go back" } }
        } @else {
            (parts::heading(format!("{title}?"), action.about(), html! {}))
            form.card.padded.stack method="post" action=(visit.here()) {
                input type="hidden" name="newest" value=(newest.map_or(0, |row| row.int("id")));
                (scope(&visit, &filter))
                (options(action))
                div.actions {
                    button.primary.danger[matches!(action, Action::Cancel | Action::Delete)] { (title) }
                    a.button href=(back) { "Go back" }
                }
            }
            section.card {
                div.card-head { h2 { @if count > 5 { "The newest 5 of them" } @else { "What will change" } } }
                (table(&visit, &sample, false))
            }
        }
    };
    Ok(Page::new(title, Refresh::Never, body).into())
}

fn scope(visit: &Request, filter: &Filter) -> Markup {
    html! {
        @if filter.is_empty() {
            p { strong { "No filter is set: this is for every queue of " bdi { (visit.standing.database) } "." } }
        } @else {
            p.chips {
                @for (name, values) in &filter.params.iter().chunk_by(|&(name, _)| name) {
                    @let label = if name == "q" { "Search".into() } else { parts::words(name) };
                    span { span.muted { (label) } " " bdi { (values.map(|(_, value)| value).join(", ")) } }
                }
            }
        }
    }
}

fn options(action: Action) -> Markup {
    let delays = |label: &str, none: &str, before: &str| {
        html! { div.field { label for="seconds" { (label) } select #seconds name="seconds" {
            option value="0" { (none) }
            @for (delay, seconds) in DELAYS { option value=(seconds) { (before) " " (delay) } }
        } } }
    };
    html! {
        @if action == Action::Retry { div.fields { (delays("Pace", "All at once", "Spread over")) } }
        @if action == Action::Reschedule {
            div.fields {
                (delays("When", "Now", "In"))
                label.field { span { "Or at this time (UTC)" } input type="datetime-local" name="at"; }
            }
        }
    }
}

pub async fn apply(visit: Visit) -> Result<Answer> {
    let action = Action::named(visit.query.text("action"))?;
    let filter = Filter::of(&visit, &visit.query).await?;
    let Ok(newest) = visit.form.text("newest").parse() else {
        return Err(Problem::bad_input(
            "the jobs were not counted first",
            "Start again from Jobs.",
        ));
    };
    // To cancel a job can release those that wait for it, so they go first.
    let passes: &[_] = if action == Action::Cancel { &["status = 'pending'", ""] } else { &[""] };
    let mut progress = Progress::default();
    for pass in passes {
        if let Err(mut problem) =
            change_all(&visit, action, &filter, pass, newest, &mut progress).await
        {
            if progress.changed > 0 {
                problem.message =
                    format!("{}, and then: {}", progress.summary(action), problem.message);
            }
            return Err(problem);
        }
    }
    let mut notice = format!("{}.", progress.summary(action));
    if let Some(refusal) = progress.first_refusal {
        notice += &format!(" {} could not be: {refusal}", format::count(progress.refused));
    }
    Ok(Answer::Done { next: visit.back(visit.link("/jobs")), notice })
}

/// The jobs are chosen while the session only reads, as they were when counted. The write asks the same
/// of them again, in case one has changed meanwhile.
async fn change_all(
    visit: &Request,
    action: Action,
    filter: &Filter,
    pass: &str,
    newest: i64,
    progress: &mut Progress,
) -> Result<()> {
    // So that no job of an ordered strand gets to run out of turn, its first is the first to come back
    // and the last to go.
    let is_oldest_first = action == Action::Retry;
    let (order, mut above, mut up_to) = (if is_oldest_first { "id" } else { "id DESC" }, 0, newest);
    let statement = action.statement(&visit.form);
    loop {
        let clause =
            filter.clause(&[action.condition(), pass, &format!("id > {above} AND id <= {up_to}")]);
        let sql = format!("SELECT id FROM jobs{clause} ORDER BY {order} LIMIT {BATCH_SIZE}");
        let ids =
            visit.db.rows_unlisted(&sql).await?.iter().map(|row: &Row| row.int("id")).collect_vec();
        let mut parts = vec![&ids[..]];
        while let Some(part) = parts.pop().filter(|part| !part.is_empty()) {
            let among = format!("id = ANY ('{{{}}}')", part.iter().join(","));
            let sql =
                format!("{statement}{} RETURNING id", filter.clause(&[action.condition(), &among]));
            match visit.db.write(&sql).await {
                Ok(rows) => progress.changed += rows.len() as i64,
                Err(problem) if !is_of_one_job(&problem) => return Err(problem),
                Err(problem) if part.len() == 1 => {
                    progress.refused += 1;
                    progress.first_refusal.get_or_insert(problem.message);
                }
                Err(_) => parts.extend(part.chunks(part.len().div_ceil(2)).rev()),
            }
        }
        match ids.get(BATCH_SIZE - 1) {
            Some(&last) if is_oldest_first => above = last,
            Some(&last) => up_to = last - 1,
            None => return Ok(()),
        }
    }
}

fn is_of_one_job(problem: &Problem) -> bool {
    problem.is(&SqlState::UNIQUE_VIOLATION)
        || problem.is(&SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE)
}

impl Progress {
    fn summary(&self, action: Action) -> String {
        format!("{} {}", action.past_tense(), plural(self.changed, "job"))
    }
}
