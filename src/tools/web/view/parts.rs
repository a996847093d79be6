//! Small pieces that many pages use.

use super::format;
use crate::tools::web::link::{Link, Params};
use crate::tools::web::problem::Problem;
use maud::{Markup, Render, html};

pub const STATUSES: [&str; 8] =
    ["ready", "in_flight", "scheduled", "pending", "retrying", "dead", "completed", "cancelled"];

/// As a sentence starts, and with spaces for underscores.
pub fn words(name: &str) -> String {
    capitalized(&name.replace('_', " "))
}

fn capitalized(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().map(|first| first.to_uppercase().chain(chars).collect()).unwrap_or_default()
}

/// The class that gives a status its colour.
pub fn tone(status: &str) -> &'static str {
    match status {
        "completed" | "leader" | "active" | "answering" => "good",
        "dead" | "failed" | "silent" => "bad",
        "retrying" | "paused" => "warn",
        "in_flight" | "unfinished" => "busy",
        "ready" => "info",
        _ => "plain",
    }
}

pub fn badge(status: &str) -> Markup {
    html! { span class={ "badge " (tone(status)) } { (words(status)) } }
}

pub fn heading(title: impl Render, about: impl Render, actions: Markup) -> Markup {
    html! {
        div.heading {
            div { h1 { (title) } p.muted { (about) } }
            div.actions data-swap { (actions) }
        }
    }
}

pub fn problem(problem: &Problem) -> Markup {
    html! {
        div.problem role="alert" {
            p { strong { (capitalized(&format::cut(&problem.message, 2000))) } }
            p { (problem.hint) @if let Some(code) = &problem.code { " " span.code { "SQLSTATE " (code.code()) } } }
        }
    }
}

/// Says that there is nothing to show, and what to do.
pub fn empty(title: &str, advice: impl Render) -> Markup {
    html! { div.empty data-key="empty" { p { strong { (title) } } p.muted { (advice) } } }
}

/// A number in a table. It is a link unless it is zero.
pub fn tally(number: i64, link: Link) -> Markup {
    html! {
        @if number == 0 { span.muted { "0" } } @else { a href=(link) { (format::count(number)) } }
    }
}

/// A name that a user chose, as a link.
pub fn name(text: &str, link: Link) -> Markup {
    html! { a href=(link) title=(text) { bdi { @if text.trim().is_empty() { (format!("{text:?}")) } @else { (text) } } } }
}

/// Links of which one is chosen: each has its label, and whether it is.
pub fn tabs(label: &str, choices: impl IntoIterator<Item = (Markup, Link, bool)>) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for (text, link, is_chosen) in choices {
                a href=(link) aria-current=[is_chosen.then_some("true")] { (text) }
            }
        }
    }
}

/// A button that makes a change at once.
pub fn button(label: impl Render, action: Link) -> Markup {
    html! { form method="post" action=(action) { button.small { (label) } } }
}

/// A form that is sent by GET drops the parameters of its URL, so it needs these.
pub fn hidden(params: &Params) -> Markup {
    html! { @for (name, value) in params.iter() { input type="hidden" name=(name) value=(value); } }
}

/// A box that narrows a list by the parameter `q`.
pub fn finder(here: Link, label: &str) -> Markup {
    html! {
        form.finder action=(here.path()) role="search" data-still data-search {
            (hidden(&here.params().only(|name| !["q", "page"].contains(&name))))
            input type="search" name="q" value=(here.params().text("q")) placeholder=(label) aria-label=(label);
            button { "Find" }
        }
    }
}

/// Links to the pages around this one, of a list that goes by the parameter `page`.
pub fn pager(here: Link, page: usize, has_more: bool) -> Markup {
    html! {
        @if page > 1 || has_more {
            nav.pager aria-label="Pages" data-swap {
                @if page > 1 { a.button href=(here.clone().with("page", page - 1)) { "Previous" } }
                @if has_more { a.button href=(here.with("page", page + 1)) { "Next" } }
            }
        }
    }
}

/// The number of the page that is asked for, and the SQL that reads one row more than it shows.
pub fn paging(query: &Params, size: usize) -> (usize, String) {
    let page = query.text("page").parse::<u32>().unwrap_or(1).max(1) as usize;
    let offset = if page > 1 { format!(" OFFSET {}", (page - 1) * size) } else { String::new() };
    (page, format!("LIMIT {}{offset}", size + 1))
}
