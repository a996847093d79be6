//! Reads rows as the transaction sees them: one commit's view, under its own writes.

use crate::dialect::Condition;
use crate::engine::{Command, Conflict, JobFilter, Reply, View};
use crate::expr::Context;
use crate::job::{BlobField, JobError, JobId, JobRow, QueueName, Status};
use crate::refusal::{Refusal, Result};
use crate::session::draft::Shadow;
use crate::session::transaction::conflict;
use crate::session::{Session, offload_if, unexpected_reply};
use crate::store::{self, Fault, Records};
use crate::value::Value;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use itertools::{EitherOrBoth, Itertools};
use std::collections::BTreeSet;

/// The engine reads this many jobs itself. That spares it a view, which makes it copy its sets.
const MAX_POINT_READS: usize = 8;
/// A scan hands over what it has after this much work, and can be stopped there.
const ROWS_PER_BATCH: usize = 1024;
const BYTES_PER_BATCH: usize = 1 << 20;

/// `None` stands for a row that was read and did not match.
type Scan<T> = Box<dyn Iterator<Item = std::result::Result<Option<T>, Stop>> + Send>;

enum Stop {
    Fault(Fault),
    Refusal(Refusal),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub fn job_filter(conditions: &[Condition], context: &Context) -> Result<JobFilter> {
    fn narrow<T: Ord>(
        set: &mut Option<BTreeSet<T>>,
        values: &[Value],
        read: impl Fn(&Value) -> Option<T>,
    ) {
        let allowed = values
            .iter()
            .filter_map(read)
            .filter(|item| set.as_ref().is_none_or(|set| set.contains(item)));
        *set = Some(allowed.collect());
    }
    let mut filter = JobFilter::default();
    for condition in conditions {
        let values = condition.values.eval(context, &[])?;
        let values = values.non_null().map_or(Ok(&[][..]), Value::array)?;
        let text = |value: &Value| value.non_null()?.text().ok().cloned();
        match condition.column {
            "queue" => narrow(&mut filter.queues, values, |value| text(value).map(QueueName)),
            "type" => narrow(&mut filter.kinds, values, text),
            "status" => {
                narrow(&mut filter.statuses, values, |value| Status::from_name(&text(value)?))
            }
            _ => narrow(&mut filter.ids, values, |value| {
                JobId::from_sql(value.non_null()?.int().ok()?)
            }),
        }
    }
    Ok(filter)
}

impl Session {
    /// The matching jobs in order of id, with `fields` loaded.
    pub(super) async fn read_jobs(
        &mut self,
        filter: JobFilter,
        fields: Vec<BlobField>,
    ) -> Result<BoxStream<'static, Result<Vec<JobRow>>>> {
        let shadow = self.shadow().await?;
        if let Some(ids) = &filter.ids
            && ids.len() <= MAX_POINT_READS
            && !self.transaction.is_repeatable
            && !ids.iter().any(|id| shadow.jobs.contains_key(id))
        {
            let mut rows = self.latest(ids.iter().copied().collect(), fields).await?;
            rows.retain(|row| filter.matches(row));
            return Ok(stream::iter([Ok(rows)]).boxed());
        }
        let view = self.view().await?;
        Ok(self.batches(
            |row: &JobRow| row.job.weight_bytes(),
            move || {
                let own = match &filter.ids {
                    Some(ids) => ids
                        .iter()
                        .filter_map(|id| Some((*id, shadow.jobs.get(id)?.clone())))
                        .collect(),
                    None => shadow.jobs,
                };
                let id_of =
                    |row: &store::Result<JobRow>| row.as_ref().map_or(JobId(0), |row| row.job.id);
                let merged =
                    view.jobs(&filter)?.merge_join_by(own, move |row, (id, _)| id_of(row).cmp(id));
                Ok(Box::new(merged.map(move |pair| {
                    let is_own = pair.has_right();
                    let row = match pair {
                        EitherOrBoth::Left(row) => Some(row?),
                        EitherOrBoth::Both(_, (_, own)) | EitherOrBoth::Right((_, own)) => own,
                    };
                    let Some(mut row) = row.filter(|row| filter.matches(row)) else {
                        return Ok(None);
                    };
                    match view.snapshot.load_blobs(&mut row.job, &fields) {
                        // The row is from an earlier view, and its text has been deleted since.
                        Err(Fault::Damaged(_)) if is_own => {
                            Err(Stop::Refusal(conflict(&Conflict::Changed(vec![row.job.id]))))
                        }
                        loaded => Ok(loaded.map(|()| Some(row))?),
                    }
                })))
            },
        ))
    }

    /// The errors of these jobs, or of all.
    pub(super) async fn read_errors(
        &mut self,
        ids: Option<BTreeSet<JobId>>,
    ) -> Result<BoxStream<'static, Result<Vec<JobError>>>> {
        let (shadow, view) = (self.shadow().await?, self.view().await?);
        let weight =
            |row: &JobError| row.error.iter().chain(&row.backtrace).map(|text| text.len()).sum();
        Ok(self.batches(weight, move || {
            let ranges = match &ids {
                Some(ids) => ids.iter().map(|&id| id..=id).collect(),
                None => vec![JobId(0)..=JobId(JobId::LIMIT)],
            };
            let committed = ranges.into_iter().flat_map(move |range| view.snapshot.errors(range));
            let key = |row: &store::Result<JobError>| {
                row.as_ref().ok().map(|row| (row.job_id, row.sequence))
            };
            let own = shadow.errors.into_iter().map(|(_, row)| Ok(row));
            let is_shown = move |row: &JobError| {
                let id = JobId(row.job_id);
                ids.as_ref().is_none_or(|ids| ids.contains(&id))
                    && !matches!(shadow.jobs.get(&id), Some(None))
            };
            Ok(Box::new(
                committed
                    .merge_by(own, move |a, b| key(a) <= key(b))
                    .map_ok(move |row| Some(row).filter(&is_shown))
                    .map(|row| Ok(row?)),
            ))
        }))
    }

    /// Committed jobs as they are now, whatever the transaction's isolation.
    pub(super) async fn latest(
        &mut self,
        ids: Vec<JobId>,
        fields: Vec<BlobField>,
    ) -> Result<Vec<JobRow>> {
        self.indexed().await?;
        match self.engine.ask(Command::Read(ids, fields)).await? {
            Reply::Rows(rows) => Ok(rows),
            _ => Err(unexpected_reply()),
        }
    }

    async fn shadow(&mut self) -> Result<Shadow> {
        self.transaction.has_queried = true;
        if self.transaction.draft.unnumbered() > 0 {
            self.reserve_ids(0).await?;
        }
        Ok(self.transaction.draft.shadow().clone())
    }

    async fn view(&mut self) -> Result<View> {
        if let Some(view) = &self.transaction.view {
            return Ok(view.clone());
        }
        self.indexed().await?;
        let view = self.engine.engine.view().await?;
        self.transaction.view = self.transaction.is_repeatable.then(|| view.clone());
        Ok(view)
    }

    /// Runs a scan on other threads, one batch each time that the stream is asked.
    fn batches<T: Send + 'static>(
        &self,
        weight_bytes: fn(&T) -> usize,
        open: impl FnOnce() -> store::Result<Scan<T>> + Send + 'static,
    ) -> BoxStream<'static, Result<Vec<T>>> {
        let scan = std::iter::once_with(open).flatten_ok().map(|row| row?);
        let engine = self.engine.engine.clone();
        let batches = stream::try_unfold(scan, move |mut scan| {
            let engine = engine.clone();
            offload_if(true, move || {
                let (mut rows, mut bytes, mut read) = (Vec::new(), 0, 0);
                while read < ROWS_PER_BATCH
                    && bytes < BYTES_PER_BATCH
                    && let Some(row) = scan.next()
                {
                    let row = row.map_err(|stop| match stop {
                        Stop::Fault(fault) => engine.fail(fault),
                        Stop::Refusal(refusal) => refusal,
                    })?;
                    bytes += row.as_ref().map_or(0, weight_bytes);
                    rows.extend(row);
                    read += 1;
                }
                Ok((read > 0).then_some((rows, scan)))
            })
        });
        batches.boxed()
    }
}
