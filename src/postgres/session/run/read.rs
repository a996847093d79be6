//! Gathers what a statement reads, and runs its query over that.

use super::Run;
use crate::queue::job::JobId;
use crate::queue::policy::Role;
use crate::queue::{Client, Extras};
use crate::sql::exec::{self, Data, Runner};
use crate::sql::plan::{Operation, Relation, Source};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::tables::{Table, jobs};
use crate::sql::value::Value;
use futures::TryStreamExt;
use futures::stream::{self, BoxStream, StreamExt};
use std::collections::BTreeSet;

/// A query's results, some at a time.
pub type Batches<T> = BoxStream<'static, Result<Vec<T>>>;

/// What a query runs over.
#[derive(Default)]
pub struct Input {
    pub data: Data,
    /// Whether it has so few rows, and all in memory, that the event loop may run the query.
    pub is_inline: bool,
}

/// `light` is the statement's only relation, if its work for each row is small.
pub async fn input(client: &mut Client, run: &Run, light: Option<&Relation>) -> Result<Input> {
    let scans = &run.plan.layout.scans;
    let Some(first) = scans.iter().find(|scan| matches!(scan.source, Source::Queue(_))) else {
        return Ok(Input::default());
    };
    if scans.iter().any(|scan| scan.source.is(Table::AuditLog)) {
        client.require(Role::Operator).map_err(Refusal::during("table audit_log"))?;
    }
    let refused = |error| Refusal::during(format!("table {}", first.source.name()))(error);
    if let Some(relation) = light
        && let Some(ids) = named_ids(run, relation)?
    {
        let columns = scans[0].columns.iter().map(|&(column, _)| column);
        let fields = jobs::blob_fields(columns.chain(run.checked_columns()));
        if let Some(view) = client.view_of(ids, fields).await.map_err(refused)? {
            return Ok(Input { data: Data::of(view), is_inline: true });
        }
    }
    let extras = Extras {
        workers: scans
            .iter()
            .any(|scan| scan.source.is(Table::Workers) || scan.source.is(Table::Queues)),
        oldest_ready: scans
            .iter()
            .any(|scan| scan.source.is(Table::QueueStats) && scan.reads("oldest_ready_at")),
        fronts: exec::fronts(&run.plan.layout, &run.context),
    };
    let view = client.view(extras).await.map_err(refused)?;
    Ok(Input { data: Data::of(view), is_inline: false })
}

/// The jobs that a relation is kept to, if it names them and reads nothing else.
fn named_ids(run: &Run, relation: &Relation) -> Result<Option<BTreeSet<JobId>>> {
    let layout = &run.plan.layout;
    match (relation.operations().last(), &layout.scans[..]) {
        (Some(Operation::Scan { filters, .. }), [scan]) if scan.has_jobs() => {
            let blank = vec![Value::Null; layout.width];
            Ok(exec::job_filter(scan, filters, &run.context, &blank)?.0.ids)
        }
        _ => Ok(None),
    }
}

/// Runs `open` and the iterator that it gives, on a query thread unless the input is inline.
pub fn batches<T: Send + 'static, I: Iterator<Item = Result<T>> + Send + 'static>(
    run: &Run,
    input: Input,
    weight_bytes: fn(&T) -> usize,
    open: impl FnOnce(Runner) -> Result<I> + Send + 'static,
) -> Batches<T> {
    let queries = &run.services.queries;
    let runner = queries.runner(&run.plan.layout, input.data, run.context.clone());
    if input.is_inline {
        return stream::iter([open(runner).and_then(Iterator::collect)]).boxed();
    }
    queries.stream(runner, weight_bytes, open)
}

/// Reads all of a query that leads to writes, and counts it as their memory.
pub async fn gather<T>(
    client: &mut Client,
    mut batches: Batches<T>,
    weight_bytes: fn(&T) -> usize,
    reserve_memory: fn(&mut Client, usize) -> crate::queue::Result<()>,
) -> Result<Vec<T>> {
    let (mut all, mut bytes) = (Vec::new(), 0);
    while let Some(batch) = client.interruptible(batches.try_next()).await? {
        bytes += batch.iter().map(weight_bytes).sum::<usize>();
        reserve_memory(client, bytes)?;
        all.extend(batch);
    }
    Ok(all)
}
