//! Runs queries over one view of the queue, away from the engine and within a memory limit.
//!
//! Sorting, joining, grouping and windows are DataFusion's, with its memory pool and spilling.
//! Expressions are ours, so that types and errors are PostgreSQL's: DataFusion sees each row as
//! opaque bytes beside a key that sorts as the values do.

mod bridge;
mod operators;
mod scan;
mod subquery;

pub use operators::row_count;
pub use scan::{Data, Shadow, job_filter};

use crate::expr::{Context, Row, Slots};
use crate::job::JobId;
use crate::plan::{Layout, Relation};
use crate::refusal::{Refusal, Result, SqlState};
use crate::value::Value;
use datafusion::execution::TaskContext;
use datafusion::execution::config::SessionConfig;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use futures::stream::{self, BoxStream, StreamExt};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use thread_priority::{ThreadPriority, ThreadPriorityValue};

/// A query hands over its rows after this many, or this much.
const ROWS_PER_BATCH: usize = 1024;
const BYTES_PER_BATCH: usize = 1 << 20;
/// All that queries may spill to disk, as a multiple of their memory.
const SPILL_PER_MEMORY: u64 = 4;
const STACK_BYTES: usize = 16 << 20;

type Rows = Box<dyn Iterator<Item = Result<Row>> + Send>;

/// The threads and the memory that all queries share.
pub struct Queries {
    threads: Option<tokio::runtime::Runtime>,
    max_spill_bytes: u64,
    task: Arc<TaskContext>,
}

/// One statement's queries, as they run.
pub struct Execution {
    layout: Arc<Layout>,
    data: Data,
    task: Arc<TaskContext>,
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
    pub fn new(memory_bytes: usize, spill_dir: PathBuf) -> anyhow::Result<Self> {
        if spill_dir.try_exists()? {
            std::fs::remove_dir_all(&spill_dir)?;
        }
        let disk =
            DiskManagerBuilder::default().with_mode(DiskManagerMode::Directories(vec![spill_dir]));
        let max_spill_bytes = (memory_bytes as u64).saturating_mul(SPILL_PER_MEMORY);
        let pool = RuntimeEnvBuilder::new()
            .with_memory_limit(memory_bytes, 1.0)
            .with_disk_manager_builder(disk);
        let config = SessionConfig::new()
            .with_batch_size(ROWS_PER_BATCH)
            .with_sort_spill_reservation_bytes(BYTES_PER_BATCH);
        let task =
            TaskContext::default().with_session_config(config).with_runtime(pool.build_arc()?);
        let threads = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("query")
            .thread_stack_size(STACK_BYTES)
            // A nice level of about 10, so that a report yields the CPU to the queue.
            .on_thread_start(|| {
                let low = ThreadPriorityValue::try_from(25_u8)
                    .map_or(ThreadPriority::Min, ThreadPriority::Crossplatform);
                let _ = thread_priority::set_current_thread_priority(low);
            })
            .build()?;
        Ok(Self { threads: Some(threads), max_spill_bytes, task: Arc::new(task) })
    }

    pub fn runner(&self, layout: &Arc<Layout>, data: Data, mut context: Context) -> Runner {
        // Spilling must leave the store its reserve.
        let disk = self.task.runtime_env().disk_manager.clone();
        let room_bytes = disk.used_disk_space().saturating_add(data.engine.space.spare_bytes());
        let _ = disk.set_max_temp_directory_size(self.max_spill_bytes.min(room_bytes));
        let (is_abandoned, answers) = Default::default();
        let execution = Arc::new(Execution {
            layout: layout.clone(),
            data,
            task: self.task.clone(),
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
        if self.execution.is_abandoned.load(Ordering::Relaxed) {
            return Err(Refusal::new(
                SqlState::QUERY_CANCELED,
                "the query was abandoned",
                "Run it again.",
            ));
        }
        Ok(())
    }

    fn memory(&self) -> Memory {
        Memory(MemoryConsumer::new("jobwire").register(self.execution.task.memory_pool()))
    }
}

/// A share of the queries' memory, given back when it is dropped.
struct Memory(MemoryReservation);

impl Memory {
    fn grow(&self, bytes: usize) -> Result<()> {
        self.0.try_grow(bytes).map_err(bridge::to_refusal)
    }
}
