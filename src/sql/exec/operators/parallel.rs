//! Splits a scan of all jobs by id, so that every core can sum a part of it.
//!
//! The ids are cut into ranges of equal width, called parts. Each thread claims the next part from
//! a shared counter until none is left. The results are put back in order of id, so the answer does
//! not depend on which thread ran which part.

use crate::queue::job::JobId;
use crate::sql::exec::Runner;
use crate::sql::plan::{Lookup, Operation, Relation};
use crate::sql::refusal::{Refusal, Result};
use std::sync::atomic::{AtomicU64, Ordering};

/// A smaller range is read before threads would have started.
const MIN_IDS: u64 = 20_000;
/// Ids are not spread evenly, so there are more parts than threads. The number is fixed, so that
/// a sum of floats is the same on any machine.
const PARTS: u64 = 32;
/// The calling thread is one of them.
const MAX_THREADS: usize = 8;

impl Runner {
    /// Runs `work` over each part of `relation`'s one scan, and gives the results in order of id.
    /// `None` if the relation is not worth splitting, or if `work` gives `None` for any part.
    pub(super) fn in_parts<T: Send>(
        &self,
        relation: &Relation,
        work: impl Fn(&Self) -> Result<Option<T>> + Sync,
    ) -> Result<Option<Vec<T>>> {
        let Some((index, first, last)) = self.splittable(relation)? else { return Ok(None) };
        let next = AtomicU64::new(0);
        let size = (last - first) / PARTS + 1;
        let work_through = || {
            let parts = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|&part| part < PARTS);
            let run = |part: u64| {
                let ids = JobId(first + part * size)..=JobId(first + (part + 1) * size - 1);
                let result = work(&Self { part: Some((index, ids)), ..self.clone() });
                if !matches!(result, Ok(Some(_))) {
                    // No result will be used now, so no thread need claim another part.
                    next.store(PARTS, Ordering::Relaxed);
                }
                (part, result)
            };
            parts.map(run).collect::<Vec<_>>()
        };
        let mut results = std::thread::scope(|scope| {
            let count = std::thread::available_parallelism()
                .map_or(1, |cores| cores.get().min(MAX_THREADS));
            // A thread that cannot be started leaves more parts for the others.
            let start = |_| {
                std::thread::Builder::new()
                    .stack_size(crate::sql::exec::STACK_BYTES)
                    .spawn_scoped(scope, work_through)
                    .ok()
            };
            let helpers: Vec<_> = (1..count).filter_map(start).collect();
            let mut results = work_through();
            for helper in helpers {
                results.extend(
                    helper.join().map_err(|_| Refusal::internal("a query's thread failed"))?,
                );
            }
            Ok::<_, Refusal>(results)
        })?;
        results.sort_by_key(|(part, _)| *part);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// The scan, and its first and last id, if it reads every job and no index narrows it.
    fn splittable(&self, relation: &Relation) -> Result<Option<(usize, u64, u64)>> {
        let data = &self.execution.data;
        let (Some(index), Some(Operation::Scan { filters, .. })) =
            (relation.as_scan(), relation.operations().last())
        else {
            return Ok(None);
        };
        let scan = &self.layout().scans[index];
        let is_narrowed = filters.iter().any(|filter| {
            !matches!(
                scan.lookup(filter),
                None | Some(
                    Lookup::Equal { column: "type" | "strand", .. }
                        | Lookup::Bound { column: "created_at", .. }
                )
            )
        });
        if !scan.source.is(crate::sql::tables::Table::Jobs)
            || scan.count_slot.is_some()
            || is_narrowed
            || data.only.is_some()
        {
            return Ok(None);
        }
        let ids = data.view()?.id_span()?;
        Ok(ids
            .map(|(first, last)| (index, first.0, last.0))
            .filter(|(_, first, last)| last - first >= MIN_IDS))
    }
}
