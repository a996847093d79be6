//! Splits a scan of all jobs by id, so that every core can sum or search a part of it.
//!
//! The ids are cut into ranges of equal width, called parts. Each thread claims the next part from
//! a shared counter until none is left. The results are put back in order of id, so the answer does
//! not depend on which thread ran which part.

use crate::queue::job::JobId;
use crate::sql::exec::{Rows, Runner, implied_filter, row_bytes};
use crate::sql::expr::{Expr, Row};
use crate::sql::plan::{Lookup, Operation, Relation};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::tables::Table;
use itertools::Itertools;
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

/// A smaller range is read before threads would have started.
const MIN_IDS: u64 = 20_000;
/// Ids are not spread evenly, so there are more parts than threads. The number is fixed, so that
/// a sum of floats is the same on any machine.
const PARTS: u64 = 32;
/// The calling thread is one of them.
const MAX_THREADS: usize = 8;
/// A search reads this much of a part's matches ahead. Whoever wants the rest finds them.
const READ_AHEAD_BYTES: usize = 64 << 10;

/// A scan of all jobs, and their ids.
#[derive(Clone, Copy)]
struct Split {
    scan: usize,
    first_id: u64,
    ids_per_part: u64,
}

thread_local! {
    /// Set while this thread runs a part, whose subqueries then start no threads of their own.
    static IS_IN_PART: Cell<bool> = const { Cell::new(false) };
}

fn threads() -> usize {
    if IS_IN_PART.get() {
        return 1;
    }
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS))
}

/// Runs `work` for each part, on all threads, and gives the results in order. After a result that
/// `is_useless`, it leaves out the parts that no thread has begun.
fn share_out<T: Send>(
    parts: Range<u64>,
    work: impl Fn(u64) -> T + Sync,
    is_useless: impl Fn(&T) -> bool + Sync,
) -> Result<Vec<T>> {
    let next = AtomicU64::new(parts.start);
    let work_through = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let run = |part| {
            let was_in_part = IS_IN_PART.replace(true);
            let result = work(part);
            IS_IN_PART.set(was_in_part);
            if is_useless(&result) {
                next.store(parts.end, Ordering::Relaxed);
            }
            (part, result)
        };
        claimed.take_while(|part| parts.contains(part)).map(run).collect_vec()
    };
    let mut results = std::thread::scope(|scope| {
        // A thread that cannot be started leaves more parts for the others.
        let start = |_| {
            let builder = std::thread::Builder::new().stack_size(crate::sql::exec::STACK_BYTES);
            builder.spawn_scoped(scope, work_through).ok()
        };
        let helpers = parts.clone().take(threads()).skip(1).filter_map(start).collect_vec();
        let mut results = work_through();
        for helper in helpers {
            results
                .extend(helper.join().map_err(|_| Refusal::internal("a query's thread failed"))?);
        }
        Ok::<_, Refusal>(results)
    })?;
    results.sort_by_key(|(part, _)| *part);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Finds the first rows now. An error stays in its place, for a reader that gets so far.
fn read_ahead(mut rows: Rows) -> Rows {
    let (mut first, mut bytes) = (Vec::new(), 0);
    while bytes < READ_AHEAD_BYTES {
        let Some(row) = rows.next() else { return Box::new(first.into_iter()) };
        bytes += row.as_ref().map_or(READ_AHEAD_BYTES, row_bytes);
        first.push(row);
    }
    Box::new(first.into_iter().chain(rows))
}

impl Runner {
    /// Runs `work` over each part of `relation`'s one scan, and gives the results in order of id.
    /// `None` if the relation is not worth splitting, or if `work` gives `None` for any part.
    pub(super) fn in_parts<T: Send>(
        &self,
        relation: &Relation,
        work: impl Fn(&Self) -> Result<Option<T>> + Sync,
    ) -> Result<Option<Vec<T>>> {
        let Some(split) = self.split(relation)? else { return Ok(None) };
        let run = |part| work(&self.for_part(split, part));
        share_out(0..PARTS, run, |result| !matches!(result, Ok(Some(_))))?.into_iter().collect()
    }

    /// The rows of a scan whose conditions no index serves, in order of id. It searches a few parts
    /// at a time, and twice as many each time, so a reader that stops early has wasted little.
    pub(super) fn search_in_parts(
        &self,
        relation: &Relation,
        filters: &[Expr],
        outer: &Row,
    ) -> Result<Option<Rows>> {
        if filters.is_empty()
            || relation.as_scan() != Some(0)
            || filters.iter().any(Expr::is_volatile)
        {
            return Ok(None);
        }
        let Some(split) = self.split(relation)? else { return Ok(None) };
        let (runner, filters, outer) = (self.clone(), filters.to_vec(), outer.clone());
        let search = move |parts: Range<u64>| {
            let rows_of = |part| {
                let rows = runner.for_part(split, part).scan(split.scan, &filters, &outer)?;
                Ok(if parts.start == 0 { rows } else { read_ahead(rows) })
            };
            share_out(parts.clone(), rows_of, Result::is_err)?
                .into_iter()
                .collect::<Result<Vec<_>>>()
        };
        let rounds = std::iter::successors(Some(0..1), |last: &Range<u64>| {
            (last.end < PARTS).then(|| last.end..PARTS.min(2 * last.end + 1))
        });
        let parts = rounds.map(search).flatten_ok();
        Ok(Some(Box::new(parts.flatten_ok().map(|row| row?))))
    }

    fn for_part(&self, Split { scan, first_id, ids_per_part }: Split, part: u64) -> Self {
        let first = first_id + part * ids_per_part;
        Self { part: Some((scan, JobId(first)..=JobId(first + ids_per_part - 1))), ..self.clone() }
    }

    /// `None` unless the relation has one scan, and that reads a large share of the jobs.
    fn split(&self, relation: &Relation) -> Result<Option<Split>> {
        let data = &self.execution.data;
        let (Some(index), Some(Operation::Scan { filters, .. })) =
            (relation.as_scan(), relation.operations().last())
        else {
            return Ok(None);
        };
        let scan = &self.layout().scans[index];
        // One that runs for each outer row is better served by a hash table.
        let is_correlated = scan.is_correlated_by(filters);
        if !scan.source.is(Table::Jobs)
            || is_correlated
            || scan.count_slot.is_some()
            || data.only.is_some()
            || self.part.is_some()
        {
            return Ok(None);
        }
        let mut is_listed = false;
        for filter in filters {
            match scan.lookup(filter) {
                None
                | Some(
                    Lookup::Equal { column: "type" | "strand", .. }
                    | Lookup::Bound { column: "created_at", .. },
                ) => {}
                // A sample comes soonest from the lists, and only a light condition is known yet.
                Some(Lookup::Equal { column: "queue", .. } | Lookup::Status)
                    if !scan.is_sampled && filter.is_light() =>
                {
                    is_listed = true
                }
                _ => return Ok(None),
            }
        }
        if is_listed {
            // An error is reported by the scan itself.
            let filter = implied_filter(self.layout(), scan, filters, &self.context);
            if !filter.is_ok_and(|filter| data.view().is_ok_and(|view| view.is_broad(&filter))) {
                return Ok(None);
            }
        }
        let ids = data.view()?.id_span()?.filter(|(first, last)| last.0 - first.0 >= MIN_IDS);
        Ok(ids.map(|(first, last)| Split {
            scan: index,
            first_id: first.0,
            ids_per_part: (last.0 - first.0) / PARTS + 1,
        }))
    }
}
