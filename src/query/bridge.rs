//! Carries rows into DataFusion's operators and back, and errors with them.

use super::{BYTES_PER_BATCH, ROWS_PER_BATCH, Rows, Runner};
use crate::expr::{Context, Expr, Row, Slot, Slots};
use crate::plan::SortKey;
use crate::refusal::{Refusal, Result, SqlState};
use crate::value::Value;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::StreamExt;
use itertools::Itertools;
use parking_lot::Mutex;
use std::sync::Arc;

pub const BYTES: DataType = DataType::LargeBinary;

/// A row as DataFusion gets it: some bytes, or NULL, for each column.
pub type Cells<const N: usize> = [Option<Vec<u8>>; N];

pub type Operator = Arc<dyn ExecutionPlan>;

pub fn to_refusal(error: DataFusionError) -> Refusal {
    match error.find_root() {
        DataFusionError::External(cause) if let Some(refusal) = cause.downcast_ref::<Refusal>() => {
            refusal.clone()
        }
        cause @ (DataFusionError::ResourcesExhausted(_) | DataFusionError::IoError(_)) => {
            Refusal::new(
                SqlState::OUT_OF_MEMORY,
                "the query needs more memory than is left for queries",
                "Narrow it with WHERE or LIMIT, or raise --query-memory.",
            )
            .with_detail(cause.to_string())
        }
        other => Refusal::internal(other),
    }
}

impl From<DataFusionError> for Refusal {
    fn from(error: DataFusionError) -> Self {
        to_refusal(error)
    }
}

impl From<Refusal> for DataFusionError {
    fn from(refusal: Refusal) -> Self {
        Self::External(Box::new(refusal))
    }
}

pub fn encode(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    postcard::to_extend(value, Vec::with_capacity(64)).map_err(Refusal::internal)
}

pub fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(Refusal::internal)
}

/// Those of `slots` that are not NULL.
pub fn pack(row: &[Value], slots: &Slots) -> Result<Vec<u8>> {
    let filled = slots.iter().map(|&slot| (slot, &row[slot])).filter(|(_, value)| !value.is_null());
    filled.into_iter().try_fold(Vec::with_capacity(64), |bytes, entry| {
        postcard::to_extend(&entry, bytes).map_err(Refusal::internal)
    })
}

pub fn unpack_onto(mut bytes: &[u8], row: &mut Row) -> Result<()> {
    while !bytes.is_empty() {
        let ((slot, value), rest): ((Slot, Value), _) =
            postcard::take_from_bytes(bytes).map_err(Refusal::internal)?;
        (row[slot], bytes) = (value, rest);
    }
    Ok(())
}

/// Equal only if the values are, with NULL equal to NULL.
pub fn group_key<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    context: &Context,
    row: &[Value],
) -> Result<Vec<u8>> {
    let mut key = Vec::with_capacity(32);
    exprs.into_iter().try_for_each(|expr| expr.eval(context, row)?.write_key(expr.ty, &mut key))?;
    Ok(key)
}

pub fn sort_key(keys: &[SortKey], context: &Context, row: &[Value]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for key in keys {
        let (value, start) = (key.expr.eval(context, row)?, bytes.len());
        value.write_key(key.expr.ty, &mut bytes)?;
        if key.is_descending {
            bytes[start + 1..].iter_mut().for_each(|byte| *byte = !*byte);
        }
        if value.is_null() && key.nulls_first {
            bytes[start] = 0;
        }
    }
    Ok(bytes)
}

pub fn column(index: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(&index.to_string(), index))
}

pub fn schema(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let field = |(index, ty): (usize, _)| Field::new(index.to_string(), ty, true);
    Arc::new(Schema::new(types.into_iter().enumerate().map(field).collect_vec()))
}

pub fn bytes_at(array: &ArrayRef, index: usize) -> Option<&[u8]> {
    array
        .as_binary_opt::<i64>()
        .filter(|array| array.is_valid(index))
        .map(|array| array.value(index))
}

/// Makes rows the input of an operator.
pub fn input<const N: usize>(
    rows: impl Iterator<Item = Result<Cells<N>>> + Send + 'static,
) -> Result<Operator> {
    let (schema, mut rows) = (schema([BYTES; N]), rows.fuse());
    let batch_schema = schema.clone();
    let mut next_batch = move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < ROWS_PER_BATCH
            && bytes < BYTES_PER_BATCH
            && let Some(cells) = rows.next().transpose()?
        {
            bytes += cells.iter().flatten().map(Vec::len).sum::<usize>();
            batch.push(cells);
        }
        let array = |index: usize| {
            Arc::new(LargeBinaryArray::from_iter(batch.iter().map(|cells| cells[index].as_deref())))
                as ArrayRef
        };
        Ok(Some(RecordBatch::try_new(batch_schema.clone(), (0..N).map(array).collect())?)
            .filter(|batch| batch.num_rows() > 0))
    };
    let batches = futures::stream::iter(std::iter::from_fn(move || next_batch().transpose()));
    let stream: SendableRecordBatchStream =
        Box::pin(RecordBatchStreamAdapter::new(schema.clone(), batches));
    let once = Arc::new(Once { schema: schema.clone(), stream: Mutex::new(Some(stream)) });
    Ok(Arc::new(StreamingTableExec::try_new(schema, vec![once], None, [], false, None)?))
}

struct Once {
    schema: SchemaRef,
    stream: Mutex<Option<SendableRecordBatchStream>>,
}

impl std::fmt::Debug for Once {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("rows")
    }
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// An operator that is short of memory may try to read its input again, which is refused.
    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.stream.lock().take().unwrap_or_else(|| {
            let refusal = Err(DataFusionError::ResourcesExhausted(
                "a join's input does not fit in memory".into(),
            ));
            Box::pin(RecordBatchStreamAdapter::new(
                self.schema.clone(),
                futures::stream::iter([refusal]),
            ))
        })
    }
}

impl Runner {
    /// Runs an operator on this thread, and makes a row of each of its own with `read`.
    pub(super) fn output(
        &self,
        operator: &Operator,
        read: impl Fn(&[ArrayRef], usize) -> Result<Row> + Send + Sync + 'static,
    ) -> Result<Rows> {
        let mut stream = operator.execute(0, self.execution.task.clone())?;
        let batches = std::iter::from_fn(move || pollster::block_on(stream.next()));
        let read = Arc::new(read);
        let rows = batches.map_ok(move |batch| {
            let read = read.clone();
            (0..batch.num_rows()).map(move |index| read(batch.columns(), index))
        });
        Ok(Box::new(rows.flatten_ok().map(|row| row?)))
    }

    /// The same, where some of the operator's columns are packed slots to lay over `outer`.
    pub(super) fn unpacked(
        &self,
        operator: &Operator,
        packed: &'static [usize],
        outer: &Row,
    ) -> Result<Rows> {
        let outer = outer.clone();
        self.output(operator, move |columns, index| {
            let mut row = outer.clone();
            packed
                .iter()
                .filter_map(|&column| bytes_at(&columns[column], index))
                .try_for_each(|bytes| unpack_onto(bytes, &mut row))?;
            Ok(row)
        })
    }
}
