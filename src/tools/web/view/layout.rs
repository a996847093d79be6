//! What surrounds every page.

use super::parts;
use crate::tools::web::link::Link;
use crate::tools::web::visit::{Page, Refresh, Request};
use maud::{DOCTYPE, Markup, html};
use std::sync::LazyLock;

/// Each with its name and its media type.
pub const ASSETS: [(&str, &str, &str); 3] = [
    ("app.css", "text/css; charset=utf-8", include_str!("../assets/app.css")),
    ("app.js", "text/javascript; charset=utf-8", include_str!("../assets/app.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

static ASSETS_VERSION: LazyLock<u64> =
    LazyLock::new(|| xxhash_rust::xxh3::xxh3_64(ASSETS.map(|(.., text)| text).concat().as_bytes()));

/// Each has its path, its name and the outline of its icon, on a grid of 16.
const SECTIONS: [&[(&str, &str, &str)]; 3] = [
    &[
        ("/", "Overview", "M1.5 8h3l2-5 3 10 2-5h3"),
        ("/jobs", "Jobs", "M5.5 4h8M5.5 8h8M5.5 12h8M2.5 4h.01M2.5 8h.01M2.5 12h.01"),
        ("/failures", "Failures", "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5h.01"),
        ("/flows", "Flows", "M1.5 6h4v4h-4zM10.5 2h4v4h-4zM10.5 10h4v4h-4zM5.5 8H8m2.5-4H8v8h2.5"),
        (
            "/workers",
            "Workers",
            "M4 4h8v8H4zM6.5 1.5V4m3-2.5V4m-3 8v2.5m3-2.5v2.5M1.5 6.5H4m-2.5 3H4m8-3h2.5M12 9.5h2.5",
        ),
    ],
    &[
        ("/queues", "Queues", "M8 2 1.5 5 8 8l6.5-3zM1.5 8 8 11l6.5-3M1.5 11 8 14l6.5-3"),
        ("/types", "Types", "M2 2h6l6 6-6 6-6-6zM5 5h.01"),
        ("/rules", "Strand rules", "M2 4.5h12M2 11.5h12M6 2.5v4M10 9.5v4"),
        ("/crons", "Crons", "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M8 5v3l2 1.5"),
    ],
    &[
        ("/cluster", "Cluster", "M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.75h.01M4.5 11.25h.01"),
        ("/audit", "Audit log", "M3.5 1.5h6l3 3v10h-9zM6 8h4M6 11h4"),
        ("/sql", "SQL", "m2.5 4 4 4-4 4M8.5 12h5"),
    ],
];

fn asset(prefix: &str, name: &str) -> String {
    format!("{prefix}/assets/{name}?v={:x}", *ASSETS_VERSION)
}

fn document(prefix: &str, title: &str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · jobwire" }
                link rel="icon" href=(asset(prefix, "icon.svg"));
                link rel="stylesheet" href=(asset(prefix, "app.css"));
                // Not deferred, so that the chosen theme is set before anything is drawn.
                script src=(asset(prefix, "app.js")) {}
            }
            body { (body) }
        }
    }
}

fn logo(prefix: &str) -> Markup {
    html! { img src=(asset(prefix, "icon.svg")) alt="" width="24" height="24"; "jobwire" }
}

/// A page with no navigation.
pub fn bare(prefix: &str, title: &str, body: &Markup) -> Markup {
    document(
        prefix,
        title,
        &html! { main.bare { div.brand { (logo(prefix)) } div.card.padded { (body) } } },
    )
}

pub fn full(visit: &Request, page: &Page, notice: Option<&str>) -> Markup {
    let refresh = match page.refresh {
        _ if page.problem.is_some() => None,
        Refresh::Never => None,
        Refresh::Values => Some("values"),
        Refresh::WhenIdle => Some("idle"),
    };
    let body = html! {
        a.skip href="#main" { "Skip to the page" }
        (sidebar(visit))
        main #main {
            @if let Some(notice) = notice { p.notice role="status" { (notice) } }
            @if let Some(problem) = &page.problem { (parts::problem(problem)) }
            div #page data-live=[refresh] { (page.body) }
            (footer(visit))
            div.toast #toast role="status" {}
        }
    };
    document(&visit.prefix, &format!("{} · {}", page.title, visit.standing.database), &body)
}

fn sidebar(visit: &Request) -> Markup {
    let standing = &visit.standing;
    let section = match visit.path.split('/').nth(1).unwrap_or_default() {
        "flow" => "/flows".into(),
        first => format!("/{first}"),
    };
    html! {
        header.sidebar {
            a.brand href=(visit.link("/")) { (logo(&visit.prefix)) }
            details.databases {
                summary { span.muted { "Database " } bdi { (standing.database) } }
                ul {
                    @for name in &standing.databases {
                        li { a href=(Link::new(format!("{}{section}", visit.prefix)).with("db", name)) { bdi { (name) } } }
                    }
                }
            }
            button.menu #menu type="button" aria-expanded="false" aria-controls="drawer" { "Menu" }
            div.drawer #drawer {
                nav aria-label="Sections" {
                    @for group in SECTIONS {
                        ul {
                            @for &(path, name, icon) in group {
                                @if path != "/audit" || standing.may_audit {
                                    li { a href=(visit.link(path)) aria-current=[(path == section).then_some("page")] {
                                        svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(icon) {} }
                                        (name)
                                    } }
                                }
                            }
                        }
                    }
                }
                div.account {
                    @if standing.is_read_only { p.muted { "This server is read-only." } }
                    @if visit.is_logged_in {
                        p.muted { "Logged in as " strong { bdi { (standing.user) } } }
                        form method="post" action={ (visit.prefix) "/logout" } { button.small { "Log out" } }
                    }
                    button.small #theme type="button" { "Switch theme" }
                }
            }
        }
    }
}

fn footer(visit: &Request) -> Markup {
    let statements = visit.db.statements();
    html! {
        @if !statements.is_empty() {
            details.behind {
                summary { "Show the SQL behind this page" }
                @for sql in &statements {
                    pre { (sql) ";" }
                    p { a href=(visit.link("/sql").with("sql", sql)) { "Open in the console" } }
                }
            }
        }
    }
}
