//! Changes one job, the ticked ones, or all that match, once their count has been seen.

use super::action::{Action, DELAYS};
use super::batches::{Chosen, Progress};
use super::filter::Filter;
use super::table::{SELECT, table};
use crate::tools::web::database::literal;
use crate::tools::web::problem::{Problem, Result};
use crate::tools::web::view::format::{self, plural};
use crate::tools::web::view::parts;
use crate::tools::web::visit::{Answer, Page, Refresh, Request, Visit};
use itertools::Itertools;
use maud::{Markup, html};

pub async fn confirm(visit: Visit) -> Result<Answer> {
    Ok(question(&visit).await?.into())
}

async fn question(visit: &Request) -> Result<Page> {
    let action = Action::named(visit.query.text("action"))?;
    visit.require(visit.standing.may_operate, "operator")?;
    let filter = Filter::of(visit, &visit.query).await?;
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
                input type="hidden" name="counted_at" value=(visit.standing.now);
                input type="hidden" name="count" value=(count);
                (scope(visit, &filter))
                (options(action))
                div.actions {
                    button.primary.danger[matches!(action, Action::Cancel | Action::Delete)] { (title) }
                    a.button href=(back) { "Go back" }
                }
            }
            section.card {
                div.card-head { h2 { @if count > 5 { "The newest 5 of them" } @else { "What will change" } } }
                (table(visit, &sample, false))
            }
        }
    };
    Ok(Page::new(title, Refresh::Never, body))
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
    let (action, form) = (Action::named(visit.query.text("action"))?, &visit.form);
    let filter = Filter::of(&visit, &visit.query).await?;
    let (Ok(newest), Ok(count)) = (form.text("newest").parse::<i64>(), form.text("count").parse())
    else {
        return Err(Problem::bad_input(
            "the jobs were not counted first",
            "Start again from Jobs.",
        ));
    };
    // A job that has been enqueued, taken or finished since the count is not one that was seen.
    let counted_at = literal(form.text("counted_at"));
    let seen = format!(
        "id <= {newest} AND coalesce(greatest(taken_at, finished_at) <= {counted_at}, true)"
    );
    let chosen = Chosen::read(&visit, action, &filter.clause(&[action.condition(), &seen])).await?;
    if chosen.count() > count {
        let problem = Problem::bad_input(
            "more jobs match now, so none was changed",
            "Look at the new count.",
        );
        return Ok(question(&visit).await?.with(Some(problem)).into());
    }
    let mut progress = Progress::default();
    let outcome = chosen.change(&visit, action, &filter, &mut progress).await;
    let summary = format!("{} {}", action.past_tense(), plural(progress.changed, "job"));
    if let Err(mut problem) = outcome {
        if progress.changed > 0 {
            problem.message = format!("{summary}, and then: {}", problem.message);
        }
        return Err(problem);
    }
    let mut notice = format!("{summary}.");
    let moved_on = count.cast_signed() - progress.changed - progress.refused;
    if moved_on > 0 {
        notice += &format!(" {} had changed meanwhile.", format::count(moved_on));
    }
    if let Some(refusal) = progress.first_refusal {
        notice += &format!(" {} could not be: {refusal}", format::count(progress.refused));
    }
    Ok(Answer::Done { next: visit.back(visit.link("/jobs")), notice })
}
