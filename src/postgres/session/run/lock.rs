//! `SELECT ... FOR UPDATE`.

use super::Run;
use super::read;
use super::select::batches_of;
use crate::postgres::session::Row;
use crate::queue::Client;
use crate::queue::job::JobId;
use crate::queue::policy::Role;
use crate::sql::exec::row_bytes;
use crate::sql::plan::Query;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::statement::{Locking, Select};
use itertools::Itertools;
use std::collections::BTreeSet;

/// Gives the query's rows as they are once their jobs are locked.
///
/// A job can change until it is locked, so the query runs again after each locking. If a job then no
/// longer matches, the one that takes its place is locked too.
pub async fn locked_rows(
    client: &mut Client,
    run: &Run,
    select: &Select,
    Locking { ids, may_wait }: &Locking,
) -> Result<Vec<Row>> {
    client.require_to_write(Role::Operator).map_err(Refusal::during("SELECT FOR UPDATE"))?;
    let shown = select.query.outputs.len();
    let outputs = select.query.outputs.iter().chain(ids).cloned().collect();
    let query = Query { relation: select.query.relation.clone(), outputs };
    let ids_in = |row: &Row| {
        row[shown..].iter().filter_map(|id| JobId::from_i64(id.int().ok()?)).collect_vec()
    };
    let (mut locked, mut last) = (BTreeSet::new(), None);
    loop {
        let batches = batches_of(client, run, &query, select.is_light).await?;
        let mut rows = read::gather(client, batches, row_bytes, Client::reserve_memory).await?;
        let found: BTreeSet<_> = rows.iter().flat_map(ids_in).collect();
        let new = found.difference(&locked).copied().collect_vec();
        // Jobs that have only begun to match are left out, or a busy queue would keep it going.
        if new.is_empty() || last.is_some_and(|last| found.is_superset(&last)) {
            rows.retain(|row| ids_in(row).iter().all(|id| locked.contains(id)));
            rows.iter_mut().for_each(|row| row.truncate(shown));
            return Ok(rows);
        }
        client.lock_jobs(&new, *may_wait).await?;
        locked.extend(new);
        last = Some(found);
    }
}
