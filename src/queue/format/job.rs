//! The schemas of a job and its parts.

use super::cbor::TEXT;
use super::{
    Decoder, Error, FieldReader, FieldWriter, Result, Stored, fields, records, variants, wraps,
};
use crate::queue::job::{
    Activity, AuditRow, Awaited, Backoff, Blob, ClientId, Counts, Delivery, Epoch, FlowState,
    Holder, Interval, Job, JobError, JobId, Loans, Member, Outcome, Period, Phase, Progress,
    QueueName, Retention, RunIf, Spec, Stamp, StepState, Subject, Tenure, Timestamp, UniqueWhile,
    Verdict,
};
use std::sync::Arc;
use std::time::Duration;

/// A job as it was enqueued or last edited. One that has made no progress is this one record.
pub struct Enqueued {
    pub run_at: Timestamp,
    pub spec: Arc<Spec>,
}

records!(Enqueued = 1, Progress = 1, JobError = 1, Activity = 1);

wraps!(JobId(u64), QueueName(Arc<str>), Timestamp(i64), Epoch(u64), ClientId(u64));

fields!(Enqueued { run_at: Timestamp, spec: Arc<Spec> });

fields!(Job { id: JobId, spec: Arc<Spec>, progress: Progress });

// `Heading` and `AlikeDecoder` read the first four by themselves.
fields!(Spec {
    queue: QueueName,
    kind: Arc<str>,
    created_at: Timestamp,
    payload: Blob,
    max_attempts: u32,
    backoff: Backoff,
    unique_while: UniqueWhile,
    priority: i32,
    timeout: Option<Interval>,
    unique_key: Option<Arc<str>>,
    strand: Option<Arc<str>>,
    member: Option<Arc<Member>>,
    meta: Option<Arc<str>>,
    expires_at: Option<Timestamp>,
    run_if: RunIf,
    excess_priority: u32,
});

fields!(Member { flow: Arc<str>, step: Arc<str>, after: Option<Awaited> });
fields!(Counts { completed: u64, unfinished: u64, failed: u64, skipped: u64 });
fields!(StepState { counts: Counts, has_decided: bool, result: Option<Arc<str>> });
fields!(FlowState {
    counts: Counts,
    created_at: Timestamp,
    last_event_at: Timestamp,
    stored: u64,
    held: u64
});
variants!(RunIf { 0 Completed, 1 Failed, 2 Finished } default);
variants!(Verdict { 0 Skipped, 1 Doomed });
variants!(Retention { 0 FromFinish, 1 From(at: Timestamp), 2 AfterFlow, 3 Halting } default);

fields!(Progress {
    revision: u64,
    phase: Phase,
    run_at: Timestamp,
    taken_at: Option<Timestamp>,
    deliveries: u32,
    result: Option<Blob>,
    attempts: u32,
    errors: u32,
    last_error: Option<Blob>,
    losses: u32,
    lapsed: Option<(Stamp, Epoch)>,
    stage: u32,
    checkpoint: Option<Blob>,
    is_delayed: bool,
    verdict: Option<Verdict>,
    retention: Retention,
    was_singled_out: bool,
    loans: Option<Arc<Loans>>,
});

fields!(Loans { delay_seconds: u32, releases: u32, timeouts: u32, buries: u32, kicks: u32 });

variants!(Phase {
    0 Waiting { retrying: bool },
    1 InFlight(delivery: Arc<Delivery>),
    2 Finished { outcome: Outcome, at: Timestamp },
    3 Pending { is_for_signals: bool, yielded_for: Option<Awaited> },
});

fields!(Delivery {
    stamp: Stamp,
    holder: Holder,
    worker: Arc<str>,
    tenure: Tenure,
    taken_at: Timestamp,
    touched_at: Timestamp,
    pushed: bool,
    is_outdated: bool,
    has_new_work: bool,
});

fields!(JobError {
    job_id: u64,
    sequence: u32,
    attempt: u32,
    failed_at: Timestamp,
    worker: Arc<str>,
    error: Option<Arc<str>>,
    backtrace: Option<Arc<str>>,
});

fields!(Period { minute: Timestamp, queue: QueueName, kind: Arc<str> });

fields!(Activity {
    enqueued: u64,
    taken: u64,
    wait_seconds: f64,
    completed: u64,
    run_seconds: f64,
    failed: u64,
    dead: u64,
    cancelled: u64,
});

fields!(Backoff { base: Interval, exponent: f64, jitter: Interval });
fields!(Interval { micros: i64, days: i32, months: i32 });
fields!(Stamp { epoch: Epoch, counter: u64 });
fields!(Holder { boot: Epoch, client: ClientId });

variants!(Outcome { 0 Completed, 1 Dead, 2 Cancelled });
variants!(UniqueWhile { 0 Queued, 1 Active, 2 Exists });
variants!(Tenure {
    0 Held,
    1 Provisional(length: Duration),
    2 Leased(length: Duration),
    3 Lent,
    4 LentProvisionally(length: Duration),
    5 LentFor(length: Duration),
});
variants!(Subject { 0 Queue(name: QueueName), 1 Strand(name: Arc<str>), 2 Type(name: Arc<str>) });

const INLINE: u32 = 0;
const APART: u32 = 1;

/// An enum of those two variants. It is written out so that a reader can pass over the text.
impl Stored for Blob {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Inline(text) => {
                FieldWriter::of_variant(out, INLINE, &[text.is_empty()]).put(text);
            }
            Self::Apart => APART.write(out),
        }
    }

    #[inline]
    fn read(input: &mut Decoder) -> Result<Self> {
        if input.skips_blobs {
            read_inline_text(input, |input| input.string(TEXT))?;
            return Ok(Self::Apart);
        }
        Ok(read_inline_text(input, Arc::<str>::read)?.map_or(Self::Apart, Self::Inline))
    }
}

/// Reads a [`Blob`], whose text `read` is given to take. `None` if that is stored apart.
#[inline]
pub(super) fn read_inline_text<'a, T: Default>(
    input: &mut Decoder<'a>,
    read: impl FnOnce(&mut Decoder<'a>) -> Result<T>,
) -> Result<Option<T>> {
    let (variant, mut fields) = FieldReader::of_variant(input)?;
    let text = match variant {
        INLINE => Some(fields.next_field().map(read).transpose()?.unwrap_or_default()),
        APART => None,
        _ => return Err(Error::TooNew(format!("variant {variant} of Blob"))),
    };
    fields.end("Blob")?;
    Ok(text)
}

records!(AuditRow = 1);

fields!(AuditRow {
    at: Timestamp,
    command: Arc<str>,
    statement: Arc<str>,
    rest_digest: Option<u64>,
    statements: u64,
    rows: u64,
    user: Option<Arc<str>>,
    address: Option<Arc<str>>,
    relation: Option<Arc<str>>,
    application: Arc<str>,
});
