//! EXPLAIN.

use super::{Run, select};
use crate::postgres::session::{Response, Session, Tag};
use crate::sql::plan::{Query, Step};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::statement::{Insert, InsertSource, Pick, Plan, Statement};
use serde_json::json;
use std::sync::Arc;
use std::time::Instant;

pub async fn explain(
    session: &mut Session,
    run: &Run,
    plan: &Arc<Plan>,
    is_analyzed: bool,
    is_json: bool,
) -> Result<Response> {
    let step = match &plan.statement {
        Statement::Execute(call) => steps(session.prepared(&call.name)?),
        _ => steps(plan),
    };
    let mut figures = None;
    if is_analyzed {
        let (started, mut count) = (Instant::now(), 0);
        let mut rows = select::rows_of(&mut session.client, run, plan).await?;
        while session.client.interruptible(rows.refill()).await? {
            count += std::iter::from_fn(|| rows.pop()).count();
        }
        figures = Some((count, started.elapsed().as_secs_f64() * 1000.0));
    }
    let mut lines = Vec::new();
    if is_json {
        let mut report = json!({ "Plan": step });
        if let Some((count, millis)) = figures {
            (report["Plan"]["Actual Rows"], report["Execution Time"]) =
                (count.into(), millis.into());
        }
        lines.push(serde_json::to_string_pretty(&[report]).map_err(Refusal::internal)?);
    } else {
        step.lines(0, &mut lines);
        lines.extend(figures.into_iter().flat_map(|(count, millis)| {
            [format!("Rows: {count}"), format!("Execution Time: {millis:.3} ms")]
        }));
    }
    Ok(Response::new(
        Tag::Plain("EXPLAIN"),
        lines.into_iter().map(|line| vec![line.into()]).collect::<Vec<_>>(),
    ))
}

fn steps(plan: &Plan) -> Step {
    let over = |title: String, query: Option<&Query>| Step {
        title,
        inputs: query.iter().map(|query| query.explain(&plan.layout)).collect(),
    };
    match &plan.statement {
        Statement::Select(select) => select.query.explain(&plan.layout),
        Statement::Insert(Insert { table, source, .. }) => over(
            format!("Insert on {}", table.name()),
            if let InsertSource::Query(query) = source { Some(query) } else { None },
        ),
        Statement::Modify(modify) => {
            let verb = if modify.assignments.is_empty() { "Delete" } else { "Update" };
            over(
                format!("{verb} on {}", modify.table.name()),
                Some(&Query { relation: modify.relation.clone(), outputs: Vec::new() }),
            )
        }
        Statement::Take(take) => over(
            "Take on jobs".into(),
            if let Pick::Search(query) = &take.pick { Some(query) } else { None },
        ),
        _ => over("Result".into(), None),
    }
}
