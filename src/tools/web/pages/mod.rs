//! The pages. Each reads what it needs, and draws it.
//!
//! A page that refreshes reads only what an index or a counter serves, or a sample of bounded size.

mod attention;
mod audit;
mod cluster;
mod console;
mod csv;
mod failures;
mod flow;
mod flows;
mod job;
mod jobs;
mod overview;
mod settings;
mod workers;

use super::http::{Route, get, post};

pub fn routes() -> Vec<(&'static str, Route)> {
    let mut routes = vec![
        ("/", get(overview::show)),
        ("/jobs", get(jobs::list::show)),
        ("/jobs/change", get(jobs::change::confirm).merge(post(jobs::change::apply))),
        ("/jobs/new", get(job::edit::blank).merge(post(job::edit::enqueue))),
        ("/jobs/{id}", get(job::show)),
        ("/jobs/{id}/download", get(job::download)),
        ("/jobs/{id}/edit", get(job::edit::show).merge(post(job::edit::save))),
        ("/jobs/{id}/copy", get(job::edit::show_copy).merge(post(job::edit::enqueue_copy))),
        ("/failures", get(failures::show)),
        ("/flows", get(flows::show)),
        ("/flow", get(flow::show)),
        ("/flow/signal", post(flow::signal)),
        ("/workers", get(workers::show)),
        ("/cluster", get(cluster::show)),
        ("/audit", get(audit::show)),
        ("/sql", get(console::show)),
        ("/sql/csv", get(csv::export)),
        ("/queues", get(settings::lists::queues)),
        ("/types", get(settings::lists::types)),
        ("/rules", get(settings::lists::rules)),
        ("/crons", get(settings::lists::crons)),
        ("/crons/run", post(settings::run_cron)),
    ];
    for path in ["/queues/edit", "/types/edit", "/rules/edit", "/crons/edit"] {
        routes.push((path, get(settings::show).merge(post(settings::save))));
    }
    for path in ["/queues/pause", "/types/pause", "/rules/pause", "/crons/pause"] {
        routes.push((path, post(settings::pause)));
    }
    for path in ["/queues/delete", "/types/delete", "/rules/delete", "/crons/delete"] {
        routes.push((path, get(settings::confirm_delete).merge(post(settings::delete))));
    }
    routes
}
