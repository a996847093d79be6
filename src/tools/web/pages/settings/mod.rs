//! Queues, types, strand rules and crons: creating, editing, pausing and deleting one.
//!
//! The parameter `name` is the row's key.

mod kinds;
pub mod lists;

use crate::tools::web::database::literal;
use crate::tools::web::link::Params;
use crate::tools::web::problem::{Problem, Result};
use crate::tools::web::view::{form, parts};
use crate::tools::web::visit::{Answer, Page, Refresh, Request, Visit};
use kinds::{CRONS, Kind, QUEUES};
use maud::html;

fn missing(kind: &Kind, name: &str) -> Problem {
    Problem::missing(format!("there is no {} {name:?}", kind.noun), "Someone may have deleted it.")
}

fn own_row(visit: &Request, kind: &Kind) -> String {
    format!("WHERE {} = {}", kind.key(), literal(visit.query.text("name")))
}

/// Runs a statement that writes one row, and goes back to the list.
async fn write(visit: &Request, kind: &Kind, sql: &str, verb: &str) -> Result<Answer> {
    let rows = visit.db.write(&format!("{sql} RETURNING {} AS name", kind.key())).await?;
    let row = rows.first().ok_or_else(|| missing(kind, visit.query.text("name")))?;
    let notice = format!("{verb} the {} {}.", kind.noun, row.text("name"));
    Ok(Answer::Done { next: visit.back(visit.link(kind.path)), notice })
}

fn form_page(visit: &Request, kind: &Kind, values: &Params) -> Page {
    let name = visit.query.filled("name");
    let title =
        name.map_or(format!("New {}", kind.noun), |name| format!("Edit the {} {name}", kind.noun));
    // To delete a queue's row resets its retention, which an operator may not.
    let may_delete = visit.standing.may_administer || kind.path != QUEUES.path;
    let body = html! {
        (parts::heading(html! { bdi { (title) } }, "It takes effect at once.", html! {}))
        form.card.padded.stack method="post" action=(visit.here()) {
            (form::inputs(&kind.fields(&visit.standing, name.is_none()), values))
            div.actions {
                button.primary { @if name.is_some() { "Save" } @else { "Create" } }
                a.button href=(visit.back(visit.link(kind.path))) { "Go back" }
                @if let Some(name) = name.filter(|_| may_delete) {
                    a.button.danger.apart href=(visit.link(&format!("{}/delete", kind.path)).with("name", name)) { "Delete" }
                }
            }
        }
    };
    Page::new(title, Refresh::Never, body)
}

pub async fn show(visit: Visit) -> Result<Answer> {
    let kind = Kind::of(&visit.path);
    visit.require(kind.may_change(&visit.standing), kind.role())?;
    let Some(name) = visit.query.filled("name") else {
        return Ok(form_page(&visit, kind, &Params::default()).into());
    };
    let fields = kind.fields(&visit.standing, false);
    let row = visit.db.row(format!(
        "SELECT {}\nFROM {} {}",
        form::select_list(&fields),
        kind.table,
        own_row(&visit, kind)
    ));
    let row = row.await?.ok_or_else(|| missing(kind, name))?;
    Ok(form_page(&visit, kind, &form::values_of(&row, &fields)).into())
}

pub async fn save(visit: Visit) -> Result<Answer> {
    let (kind, is_new) = (Kind::of(&visit.path), visit.query.filled("name").is_none());
    let fields = kind.fields(&visit.standing, is_new);
    let changes = form::assignments(&fields, &visit.form);
    let answer = if is_new {
        write(&visit, kind, &form::insert(kind.table, &fields, &visit.form), "Created").await
    } else if changes.is_empty() {
        Ok(Answer::Done {
            next: visit.back(visit.link(kind.path)),
            notice: "Nothing was changed.".into(),
        })
    } else {
        write(
            &visit,
            kind,
            &format!("UPDATE {} SET {changes} {}", kind.table, own_row(&visit, kind)),
            "Saved",
        )
        .await
    };
    Ok(answer
        .unwrap_or_else(|problem| form_page(&visit, kind, &visit.form).with(Some(problem)).into()))
}

/// The URL says which way, so that a second press does not undo the first.
pub async fn pause(visit: Visit) -> Result<Answer> {
    let kind = Kind::of(&visit.path);
    let (change, verb) = if visit.query.filled("resume").is_some() {
        (kind.resume, "Resumed")
    } else {
        (kind.pause, "Paused")
    };
    write(
        &visit,
        kind,
        &format!("UPDATE {} SET {change} {}", kind.table, own_row(&visit, kind)),
        verb,
    )
    .await
}

pub async fn run_cron(visit: Visit) -> Result<Answer> {
    write(
        &visit,
        &CRONS,
        &format!("UPDATE crons SET next_run_at = now() {}", own_row(&visit, &CRONS)),
        "Ran",
    )
    .await
}

pub async fn confirm_delete(visit: Visit) -> Result<Answer> {
    let kind = Kind::of(&visit.path);
    visit.require(kind.may_change(&visit.standing), kind.role())?;
    let title = format!("Delete the {} {}?", kind.noun, visit.query.text("name"));
    let body = html! {
        (parts::heading(html! { bdi { (title) } }, kind.on_delete, html! {}))
        form.actions method="post" action=(visit.here()) {
            button.primary.danger { "Delete" } a.button href=(visit.link(kind.path)) { "Go back" }
        }
    };
    Ok(Page::new(title, Refresh::Never, body).into())
}

pub async fn delete(visit: Visit) -> Result<Answer> {
    let kind = Kind::of(&visit.path);
    write(&visit, kind, &format!("DELETE FROM {} {}", kind.table, own_row(&visit, kind)), "Deleted")
        .await
}
