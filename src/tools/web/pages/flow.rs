//! One flow, as a graph of its steps.

use super::flows::progress;
use crate::tools::web::database::{Row, literal};
use crate::tools::web::problem::{Problem, Result};
use crate::tools::web::view::graph::{Step, graph};
use crate::tools::web::view::{format, parts};
use crate::tools::web::visit::{Answer, Page, Refresh, Request, Visit};
use itertools::Itertools;
use maud::{Markup, html};

const MAX_STEPS: usize = 100;
/// What a step waits for is read from its first few jobs.
const JOBS_PER_STEP: usize = 3;

pub async fn show(visit: Visit) -> Result<Answer> {
    let name = visit.query.text("name");
    let flow = visit.db.row(format!("SELECT * FROM flows WHERE flow = {}", literal(name))).await?;
    let hint = "A flow goes with its last job, once that has finished and its retention has ended.";
    let flow = flow.ok_or_else(|| Problem::missing(format!("there is no flow {name:?}"), hint))?;
    let rows = visit.db.rows(format!(
        "SELECT step, status, unfinished, completed, failed, left(result::text, 200) AS result
FROM flow_steps WHERE flow = {} LIMIT {MAX_STEPS}",
        literal(name)
    ));
    let rows = rows.await?;
    let steps = steps(&visit, &rows, &first_jobs(&visit, name, &rows).await?);
    let change = |action| {
        visit
            .link("/jobs/change")
            .with("action", action)
            .with("flow", name)
            .with("back", visit.flow_link(name))
    };
    let buttons = html! {
        @if visit.standing.may_operate && flow.int("failed") > 0 { a.button.primary href=(change("retry")) { "Retry" } }
        @if visit.standing.may_operate && flow.int("unfinished") > 0 { a.button href=(change("cancel")) { "Cancel" } }
        a.button href=(visit.jobs_link("flow", name)) { "See its jobs" }
    };
    let when = |column| format::relative(flow.time(column), visit.standing.now);
    let about = html! { span data-swap {
        (parts::badge(flow.text("status"))) " Started " (when("created_at"))
        @if flow.get("finished_at").is_some() { ", and finished " (when("finished_at")) }
    } };
    let body = html! {
        (parts::heading(html! { bdi { (name) } }, about, buttons))
        section.card {
            div.card-head { h2 { "Steps" } span.muted { @if steps.iter().any(|step| step.is_fallback) { "A dashed arrow runs on failure" } } }
            (graph(&steps))
            (table(&visit, &rows))
        }
        @if rows.len() == MAX_STEPS { p.note { "Only " (MAX_STEPS) " steps are shown. The table flow_steps has them all." } }
        @if visit.standing.may_enqueue && flow.int("unfinished") > 0 { (signal_form(&visit, name, &steps)) }
    };
    Ok(Page::new(format!("Flow {name}"), Refresh::Values, body).into())
}

async fn first_jobs(visit: &Request, flow: &str, steps: &[Row]) -> Result<Vec<Row>> {
    let of_step = |step: &Row| {
        format!(
            "(SELECT step, status, run_if, to_jsonb(ARRAY(SELECT unnest(after) LIMIT {MAX_STEPS})) AS after
  FROM jobs WHERE flow = {} AND step = {} LIMIT {JOBS_PER_STEP})",
            literal(flow),
            literal(step.text("step"))
        )
    };
    visit.db.rows(steps.iter().map(of_step).join("\nUNION ")).await
}

/// The steps and the signals that have come, and then the signals that have not.
fn steps(visit: &Request, rows: &[Row], jobs: &[Row]) -> Vec<Step> {
    let jobs = jobs.iter().into_group_map_by(|job| job.text("step"));
    let awaited = |name: &str| {
        jobs.get(name)
            .into_iter()
            .flatten()
            .flat_map(|job| job.list("after"))
            .unique()
            .collect_vec()
    };
    let known = rows.iter().map(|row| row.text("step").to_owned()).collect_vec();
    let signals = known.iter().flat_map(|name| awaited(name)).filter(|name| name.starts_with('@'));
    let names = known.iter().cloned().chain(signals).unique().take(2 * MAX_STEPS).collect_vec();
    let step = |(index, name): (usize, &String)| {
        let own = jobs.get(name.as_str()).map_or(&[][..], Vec::as_slice);
        let is_pending = !own.is_empty() && own.iter().all(|job| job.text("status") == "pending");
        let (status, detail) = match rows.get(index) {
            None => ("pending", "Signal, awaited".into()),
            Some(_) if name.starts_with('@') => ("completed", "Signal, received".into()),
            Some(row) if is_pending => {
                ("pending", format!("{} pending", format::short(row.float("unfinished"))))
            }
            Some(row) => (row.text("status"), counts(row)),
        };
        Step {
            name: name.clone(),
            status: status.into(),
            detail,
            link: (!name.starts_with('@'))
                .then(|| visit.jobs_link("flow", visit.query.text("name")).with("step", name)),
            after: awaited(name)
                .iter()
                .filter_map(|earlier| names.iter().position(|it| it == earlier))
                .collect(),
            is_fallback: own.iter().any(|job| job.text("run_if") == "failed"),
        }
    };
    names.iter().enumerate().map(step).collect()
}

fn counts(step: &Row) -> String {
    let counts = [("completed", "done"), ("failed", "failed"), ("unfinished", "left")].into_iter();
    let counts = counts.filter(|(column, _)| step.int(column) > 0);
    let text = counts
        .map(|(column, word)| format!("{} {word}", format::short(step.float(column))))
        .join(", ");
    if text.is_empty() { "Skipped".into() } else { text }
}

fn table(visit: &Request, steps: &[Row]) -> Markup {
    html! {
        table {
            thead { tr {
                th { "Step" } th.state { "Status" } th.trend.wide { "Progress" }
                th.number.wide { "Completed" } th.number.wide { "Unfinished" } th.number { "Failed" }
            } }
            tbody {
                @for step in steps {
                    @let name = step.text("step");
                    tr data-key=(name) {
                        td {
                            @if name.starts_with('@') { bdi { (name) } " " code { (step.text("result")) } }
                            @else { (parts::name(name, visit.jobs_link("flow", visit.query.text("name")).with("step", name))) }
                        }
                        td { (parts::badge(step.text("status"))) }
                        td.wide { (progress(step)) }
                        @for column in ["completed", "unfinished", "failed"] {
                            td.number.wide[column != "failed"].muted[step.int(column) == 0] { (format::count(step.int(column))) }
                        }
                    }
                }
            }
        }
    }
}

fn signal_form(visit: &Request, flow: &str, steps: &[Step]) -> Markup {
    let awaited = steps
        .iter()
        .filter(|step| step.status == "pending")
        .find_map(|step| step.name.strip_prefix('@'));
    html! {
        form.card.padded.stack data-still data-key="signal" method="post" action=(visit.link("/flow/signal").with("name", flow)) {
            h2 { "Send a signal" }
            div.fields {
                label.field { span { "Signal" } input name="signal" value=[awaited] required autocapitalize="none"; }
                label.field { span { "Result, as JSON (optional)" } input.mono name="result" autocapitalize="none" spellcheck="false"; }
            }
            div.actions { button.primary { "Send" } }
        }
    }
}

pub async fn signal(visit: Visit) -> Result<Answer> {
    let (flow, name) = (visit.query.text("name"), visit.form.text("signal").trim());
    let result = Some(visit.form.text("result").trim())
        .filter(|text| !text.is_empty())
        .map_or("NULL".into(), literal);
    let sent = visit
        .db
        .write(&format!(
            "SELECT signal({}, {}, {result}) AS is_first",
            literal(flow),
            literal(name)
        ))
        .await?;
    let notice = if sent.iter().any(|row| row.is("is_first")) {
        format!("Sent the signal {name}.")
    } else {
        format!("The signal {name} had been sent already, and only the first counts.")
    };
    Ok(Answer::Done { next: visit.flow_link(flow).to_string(), notice })
}
