//! The start of a COPY. The connection moves its data.

use super::Run;
use crate::copy::{Decoder, Encoder, Options};
use crate::dialect::Plan;
use crate::policy::Role;
use crate::refusal::Result;
use crate::session::{Session, Step, Transfer};
use crate::store::WriteClass;
use crate::table::jobs;
use std::sync::Arc;

impl Session {
    pub(super) fn copy_in(
        &mut self,
        run: &Run,
        columns: Option<Vec<usize>>,
        options: &Options,
    ) -> Result<Step> {
        self.check_writable("COPY FROM", Role::Producer)?;
        self.engine.engine.space.check(WriteClass::Enqueue)?;
        let count = columns.as_ref().map_or(jobs::FIELDS.len(), Vec::len);
        let decoder =
            Decoder::new(options, columns, run.context.settings.zone.clone(), run.context.now);
        Ok(Step::Copying {
            transfer: Transfer::In(Box::new(decoder)),
            is_binary: options.is_binary(),
            columns: count,
        })
    }

    pub(super) async fn copy_out(
        &mut self,
        run: &Run,
        query: &Arc<Plan>,
        options: &Options,
    ) -> Result<Step> {
        query.check_formats(|_| options.is_binary())?;
        let (names, types): (Vec<_>, Vec<_>) =
            query.columns.iter().flatten().map(|column| (column.name.clone(), column.ty)).unzip();
        let (columns, encoder) =
            (names.len(), Encoder::new(options, names, types, run.context.settings.zone.clone())?);
        let transfer = Transfer::Out(Box::new(encoder), self.rows_of(run, query).await?);
        Ok(Step::Copying { transfer, is_binary: options.is_binary(), columns })
    }
}
