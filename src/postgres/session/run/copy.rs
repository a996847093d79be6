//! The start of a COPY, and the jobs that it brings in. The connection moves its data.

use super::{Run, select};
use crate::postgres::session::{Step, Transfer};
use crate::queue::job::Timestamp;
use crate::queue::{Client, Error, NewJob};
use crate::sql::copy::{self, Decoder, Encoder, Options};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::statement::Plan;
use crate::sql::tables::jobs;
use std::sync::Arc;

pub fn copy_in(
    client: &mut Client,
    run: &Run,
    columns: Option<Vec<usize>>,
    options: &Options,
) -> Result<Step> {
    client.check_can_enqueue().map_err(Refusal::during("COPY FROM"))?;
    // Its jobs come in many messages, and commit together.
    client.begin();
    let count = columns.as_ref().map_or(jobs::FIELDS.len(), Vec::len);
    let decoder =
        Decoder::new(options, columns, run.context.settings.style.clone(), run.context.now);
    let transfer = Transfer::In(Box::new(decoder));
    Ok(Step::Copying { transfer, is_binary: options.is_binary(), columns: count })
}

/// Each job comes with its line in the data.
pub async fn add_copied(
    client: &mut Client,
    jobs: Vec<(u64, NewJob)>,
    now: Timestamp,
) -> Result<()> {
    let (lines, jobs): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
    client.enqueue(jobs, now).await.map_err(|error| match error {
        Error::DuplicateKey { index, .. } => {
            let hint = "Remove the row. COPY cannot skip or merge duplicates, but INSERT can.";
            Refusal::from(error).with_hint(hint).with_context(copy::line(lines[index]))
        }
        _ => Refusal::during("COPY FROM")(error),
    })
}

pub async fn copy_out(
    client: &mut Client,
    run: &Run,
    query: &Arc<Plan>,
    options: &Options,
) -> Result<Step> {
    query.check_formats(|_| options.is_binary())?;
    let (names, types): (Vec<_>, Vec<_>) =
        query.columns.iter().flatten().map(|column| (column.name.clone(), column.ty)).unzip();
    let columns = names.len();
    let encoder = Encoder::new(options, names, types, run.context.settings.style.clone())?;
    let transfer = Transfer::Out(Box::new(encoder), select::rows_of(client, run, query).await?);
    Ok(Step::Copying { transfer, is_binary: options.is_binary(), columns })
}
