//! Runs queries over one view of the queue, away from the engine and within a memory limit.
//!
//! A plan becomes a tree of iterators over rows. `scan` has the leaves, and `operators` the rest.
//! An operator that holds rows counts them in the queries' memory, and `spill` moves them to disk.
//! Each operator checks between rows whether the query has been abandoned. The longest step that
//! does not is the sort of one run in memory.

mod encoding;
mod operators;
mod scan;
mod spill;
mod subquery;

pub use operators::row_count;
pub use scan::{Data, fronts, implied_filter, job_filter};

use crate::queue::Queue;
use crate::queue::job::JobId;
use crate::queue::policy::Role;
use crate::sql::expr::{Context, Row, Slots, Subqueries};
use crate::sql::plan::{Layout, Relation};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::tables::Table;
use crate::sql::value::Value;
use futures::stream::{self, BoxStream, StreamExt};
use spill::{Memory, Quota, Sorter, SpillDir};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use thread_priority::{ThreadPriority, ThreadPriorityValue};

/// A query hands over its rows after this many, or this much.
const ROWS_PER_BATCH: usize = 1024;
const BYTES_PER_BATCH: usize = 1 << 20;
/// All that queries may spill to disk, as a multiple of their memory.
const SPILL_PER_MEMORY: usize = 4;
const CONTROL_RESERVE_BYTES: usize = 8 << 20;
const STACK_BYTES: usize = 16 << 20;

type Rows = Box<dyn Iterator<Item = Result<Row>> + Send>;

/// The threads and the memory that all queries share.
pub struct Queries {
    threads: Option<tokio::runtime::Runtime>,
    memory: Arc<Quota>,
    /// The same with a reserve, so that an admin can always find a session or pause a queue.
    control_memory: Arc<Quota>,
    spill_dir: SpillDir,
}

/// One statement's queries, as they run.
pub struct Execution {
    layout: Arc<Layout>,
    data: Data,
    memory: Arc<Quota>,
    spill_dir: SpillDir,
    is_abandoned: AtomicBool,
    answers: subquery::Answers,
}

/// What an operation needs to produce its rows.
#[derive(Clone)]
pub struct Runner {
    execution: Arc<Execution>,
    pub context: Context,
    /// The rows last found by each recursive query that is under way.
    recent: imbl::OrdMap<usize, Arc<[Row]>>,
    /// A scan that is shared out among threads, and this one's ids.
    part: Option<(usize, RangeInclusive<JobId>)>,
}

impl Queries {
    /// `spill_dir` is emptied.
    pub fn new(queue: Arc<Queue>, memory_bytes: usize, spill_dir: PathBuf) -> anyhow::Result<Self> {
        if spill_dir.try_exists()? {
            std::fs::remove_dir_all(&spill_dir)?;
        }
        // Only its pool of blocking threads is used.
        let threads = tokio::runtime::Builder::new_current_thread()
            .thread_name("query")
            .thread_stack_size(STACK_BYTES)
            // A nice level of about 10, so that a report yields the CPU to the queue.
            .on_thread_start(|| {
                let low = ThreadPriorityValue::try_from(25_u8)
                    .map_or(ThreadPriority::Min, ThreadPriority::Crossplatform);
                let _ = thread_priority::set_current_thread_priority(low);
            })
            .build()?;
        let memory = Quota::new(memory_bytes);
        Ok(Self {
            threads: Some(threads),
            control_memory: memory.with_reserve(CONTROL_RESERVE_BYTES),
            memory,
            spill_dir: SpillDir {
                path: spill_dir.into(),
                quota: Quota::new(memory_bytes.saturating_mul(SPILL_PER_MEMORY)),
                admit: Arc::new(move |bytes| queue.admit_scratch(bytes)),
            },
        })
    }

    pub fn runner(&self, layout: &Arc<Layout>, data: Data, mut context: Context) -> Runner {
        let (is_abandoned, answers) = Default::default();
        let is_for_control = context.login.roles.allows(Role::Operator)
            && !layout.scans.is_empty()
            && !layout.scans.iter().any(|it| it.has_jobs() || it.source.is(Table::JobErrors));
        let execution = Arc::new(Execution {
            layout: layout.clone(),
            data,
            memory: if is_for_control { &self.control_memory } else { &self.memory }.clone(),
            spill_dir: self.spill_dir.clone(),
            is_abandoned,
            answers,
        });
        context.subqueries = Some(execution.clone());
        Runner { execution, context, recent: imbl::OrdMap::new(), part: None }
    }

    /// Runs `open` and its iterator on query threads, a batch each time that the stream is asked.
    /// Dropping the stream stops the query.
    pub fn stream<T: Send + 'static, I: Iterator<Item = Result<T>> + Send + 'static>(
        &self,
        runner: Runner,
        weight_bytes: fn(&T) -> usize,
        open: impl FnOnce(Runner) -> Result<I> + Send + 'static,
    ) -> BoxStream<'static, Result<Vec<T>>> {
        let Some(threads) = self.threads.as_ref().map(|threads| threads.handle().clone()) else {
            return stream::empty().boxed();
        };
        let guard = Abandon(runner.execution.clone());
        let items = itertools::Itertools::flatten_ok(std::iter::once_with(|| open(runner)))
            .map(|item| item?)
            .fuse();
        let next = move |(mut items, guard): (_, Abandon)| {
            let batch =
                threads.spawn_blocking(move || Ok((next_batch(&mut items, weight_bytes)?, items)));
            async move {
                let (batch, items) = batch.await.map_err(Refusal::internal).flatten()?;
                Ok((!batch.is_empty()).then_some((batch, (items, guard))))
            }
        };
        stream::try_unfold((items, guard), next).boxed()
    }
}

impl Drop for Queries {
    fn drop(&mut self) {
        if let Some(threads) = self.threads.take() {
            threads.shutdown_background();
        }
    }
}

fn next_batch<T>(
    items: &mut impl Iterator<Item = Result<T>>,
    weight_bytes: fn(&T) -> usize,
) -> Result<Vec<T>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < ROWS_PER_BATCH
        && bytes < BYTES_PER_BATCH
        && let Some(item) = items.next().transpose()?
    {
        bytes += weight_bytes(&item);
        batch.push(item);
    }
    Ok(batch)
}

struct Abandon(Arc<Execution>);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.is_abandoned.store(true, Ordering::Relaxed);
    }
}

pub fn row_bytes(row: &Row) -> usize {
    size_of::<Row>() + row.iter().map(Value::weight_bytes).sum::<usize>()
}

impl Runner {
    /// The relation's rows, in which at least the `wanted` slots are filled.
    pub fn rows(&self, relation: &Relation, wanted: &Slots) -> Result<Rows> {
        self.run(relation, &vec![Value::Null; self.layout().width], wanted)
    }

    pub fn layout(&self) -> &Layout {
        &self.execution.layout
    }

    fn check_alive(&self) -> Result<()> {
        self.execution.check_alive()
    }

    fn memory(&self) -> Memory {
        Memory::new(self.execution.memory.clone())
    }

    fn sorter(&self) -> Sorter {
        Sorter::new(self.memory(), self.execution.spill_dir.clone())
    }
}

/// The rows that `next` gives, up to its first `None` or its first error.
fn rows_from(mut next: impl FnMut() -> Result<Option<Row>> + Send + 'static) -> Rows {
    let mut has_ended = false;
    Box::new(std::iter::from_fn(move || {
        if has_ended {
            return None;
        }
        let row = next().transpose();
        has_ended = !matches!(row, Some(Ok(_)));
        row
    }))
}
