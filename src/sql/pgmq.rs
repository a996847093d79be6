//! The functions of the schema `pgmq`, as version 1.13 of the PGMQ extension declares them.
//!
//! They change jobs, so the session carries them out, in one of two ways. One that gives a single value
//! is an action in the outermost select list, and runs for each row. Any other call is *hoisted*: it
//! runs once before its query, which then reads the rows that it gave.

use crate::sql::expr::Context;
use crate::sql::expr::functions::{Action, Body, Function, Values, function};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::{Type, Value};

pub const VERSION: &str = "1.13.0";

/// What a function does. Its overloads share one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Create { is_unlogged: bool },
    Drop,
    List,
    Purge,
    Metrics,
    CheckName,
    Send,
    Read,
    Pop,
    SetVisibility,
    Delete,
    Archive,
    Bind,
    Unbind,
    ListBindings,
    TestRouting,
    SendToTopic,
    CheckKey,
    CheckPattern,
}

/// A name, a type, and any default.
pub type Parameter = (&'static str, Type, Option<&'static str>);

/// One overload.
pub struct Routine {
    pub name: &'static str,
    pub takes: &'static [Parameter],
    pub returns: Returns,
    pub operation: Operation,
}

/// What a call gives.
#[derive(Clone, Copy)]
pub enum Returns {
    One(Type),
    Ids,
    /// With the function that reads a hoisted call's rows.
    Rows(&'static Function),
}

/// A call. Its first argument is its routine's place in [`ROUTINES`].
pub static CALL: Function = function("pgmq", &[], Type::VOID, Body::Action(Action::Pgmq));

/// Reads the rows of the hoisted call whose number it is given.
const fn reader(columns: &'static [(&'static str, Type)]) -> Function {
    function("pgmq", &[Type::INT4], Type::RECORD, Body::Set { columns, code: hoisted_rows })
}

fn hoisted_rows(a: &[Value], cx: &Context) -> Result<Values> {
    let rows = cx.hoisted.get(a[0].int()? as usize).cloned().ok_or_else(|| {
        let hint = "Call it in a SELECT, INSERT, UPDATE or DELETE of its own.";
        Refusal::unsupported("a function of pgmq in this statement", hint)
    })?;
    Ok(Box::new((0..rows.len()).map(move |place| Ok(rows[place].clone()))))
}

const TEXT: Type = Type::TEXT;
const INT: Type = Type::INT4;
const BIGINT: Type = Type::INT8;
const JSONB: Type = Type::JSONB;
const TIME: Type = Type::TIMESTAMPTZ;

pub static VALUES: Function = reader(&[]);
#[rustfmt::skip]
static MESSAGES: Function = reader(&[
    ("msg_id", BIGINT), ("read_ct", INT), ("enqueued_at", TIME), ("last_read_at", TIME), ("vt", TIME),
    ("message", JSONB), ("headers", JSONB),
]);
#[rustfmt::skip]
static QUEUES: Function = reader(&[
    ("queue_name", Type::VARCHAR), ("is_partitioned", Type::BOOL), ("is_unlogged", Type::BOOL), ("created_at", TIME),
]);
#[rustfmt::skip]
static METRICS: Function = reader(&[
    ("queue_name", TEXT), ("queue_length", BIGINT), ("newest_msg_age_sec", INT), ("oldest_msg_age_sec", INT),
    ("total_messages", BIGINT), ("scrape_time", TIME), ("queue_visible_length", BIGINT),
    ("default_partition_length", BIGINT),
]);
static BINDINGS: Function = reader(&[
    ("pattern", TEXT),
    ("queue_name", TEXT),
    ("bound_at", TIME),
    ("compiled_regex", TEXT),
]);
static ROUTES: Function =
    reader(&[("pattern", TEXT), ("queue_name", TEXT), ("compiled_regex", TEXT)]);
static SENT: Function = reader(&[("queue_name", TEXT), ("msg_id", BIGINT)]);

const QUEUE: Parameter = ("queue_name", TEXT, None);
const KEY: Parameter = ("routing_key", TEXT, None);
const PATTERN: Parameter = ("pattern", TEXT, None);
const MSG: Parameter = ("msg", JSONB, None);
const MSGS: Parameter = ("msgs", JSONB.array(), None);
const HEADERS: Parameter = ("headers", JSONB, None);
const ALL_HEADERS: Parameter = ("headers", JSONB.array(), None);
const DELAY: Parameter = ("delay", INT, None);
const DELAY_UNTIL: Parameter = ("delay", TIME, None);
const ID: Parameter = ("msg_id", BIGINT, None);
const IDS: Parameter = ("msg_ids", BIGINT.array(), None);
const VT: Parameter = ("vt", INT, None);
const VT_UNTIL: Parameter = ("vt", TIME, None);
const QTY: Parameter = ("qty", INT, None);
const CONDITIONAL: Parameter = ("conditional", JSONB, Some("{}"));
const MAX_POLL: Parameter = ("max_poll_seconds", INT, Some("5"));
const POLL_INTERVAL: Parameter = ("poll_interval_ms", INT, Some("100"));

const fn routine(
    name: &'static str,
    takes: &'static [Parameter],
    returns: Returns,
    operation: Operation,
) -> Routine {
    Routine { name, takes, returns, operation }
}

#[rustfmt::skip]
pub static ROUTINES: &[Routine] = {
    use Operation::*;
    use Returns::*;
    &[
        routine("create", &[QUEUE], One(Type::VOID), Create { is_unlogged: false }),
        routine("create_non_partitioned", &[QUEUE], One(Type::VOID), Create { is_unlogged: false }),
        routine("create_unlogged", &[QUEUE], One(Type::VOID), Create { is_unlogged: true }),
        routine("drop_queue", &[QUEUE], One(Type::BOOL), Drop),
        routine("drop_queue", &[QUEUE, ("partitioned", Type::BOOL, None)], One(Type::BOOL), Drop),
        routine("list_queues", &[], Rows(&QUEUES), List),
        routine("purge_queue", &[QUEUE], One(BIGINT), Purge),
        routine("metrics", &[QUEUE], Rows(&METRICS), Metrics),
        routine("metrics_all", &[], Rows(&METRICS), Metrics),
        routine("validate_queue_name", &[QUEUE], One(Type::VOID), CheckName),

        routine("send", &[QUEUE, MSG], One(BIGINT), Send),
        routine("send", &[QUEUE, MSG, HEADERS], One(BIGINT), Send),
        routine("send", &[QUEUE, MSG, DELAY], One(BIGINT), Send),
        routine("send", &[QUEUE, MSG, DELAY_UNTIL], One(BIGINT), Send),
        routine("send", &[QUEUE, MSG, HEADERS, DELAY], One(BIGINT), Send),
        routine("send", &[QUEUE, MSG, HEADERS, DELAY_UNTIL], One(BIGINT), Send),
        routine("send_batch", &[QUEUE, MSGS], Ids, Send),
        routine("send_batch", &[QUEUE, MSGS, ALL_HEADERS], Ids, Send),
        routine("send_batch", &[QUEUE, MSGS, DELAY], Ids, Send),
        routine("send_batch", &[QUEUE, MSGS, DELAY_UNTIL], Ids, Send),
        routine("send_batch", &[QUEUE, MSGS, ALL_HEADERS, DELAY], Ids, Send),
        routine("send_batch", &[QUEUE, MSGS, ALL_HEADERS, DELAY_UNTIL], Ids, Send),

        routine("read", &[QUEUE, VT, QTY, CONDITIONAL], Rows(&MESSAGES), Read),
        routine("read_with_poll", &[QUEUE, VT, QTY, MAX_POLL, POLL_INTERVAL, CONDITIONAL], Rows(&MESSAGES), Read),
        routine("pop", &[QUEUE, ("qty", INT, Some("1"))], Rows(&MESSAGES), Pop),
        routine("set_vt", &[QUEUE, ID, VT], Rows(&MESSAGES), SetVisibility),
        routine("set_vt", &[QUEUE, ID, VT_UNTIL], Rows(&MESSAGES), SetVisibility),
        routine("set_vt", &[QUEUE, IDS, VT], Rows(&MESSAGES), SetVisibility),
        routine("set_vt", &[QUEUE, IDS, VT_UNTIL], Rows(&MESSAGES), SetVisibility),
        routine("delete", &[QUEUE, ID], One(Type::BOOL), Delete),
        routine("delete", &[QUEUE, IDS], Ids, Delete),
        routine("archive", &[QUEUE, ID], One(Type::BOOL), Archive),
        routine("archive", &[QUEUE, IDS], Ids, Archive),

        routine("bind_topic", &[PATTERN, QUEUE], One(Type::VOID), Bind),
        routine("unbind_topic", &[PATTERN, QUEUE], One(Type::BOOL), Unbind),
        routine("list_topic_bindings", &[], Rows(&BINDINGS), ListBindings),
        routine("list_topic_bindings", &[QUEUE], Rows(&BINDINGS), ListBindings),
        routine("test_routing", &[KEY], Rows(&ROUTES), TestRouting),
        routine("validate_routing_key", &[KEY], One(Type::BOOL), CheckKey),
        routine("validate_topic_pattern", &[PATTERN], One(Type::BOOL), CheckPattern),
        routine("send_topic", &[KEY, MSG], One(INT), SendToTopic),
        routine("send_topic", &[KEY, MSG, DELAY], One(INT), SendToTopic),
        routine("send_topic", &[KEY, MSG, HEADERS, DELAY], One(INT), SendToTopic),
        // PGMQ lacks this one, but its Python client calls it, for each of Celery's control commands.
        routine("send_topic", &[KEY, MSG, HEADERS], One(INT), SendToTopic),
        routine("send_batch_topic", &[KEY, MSGS], Rows(&SENT), SendToTopic),
        routine("send_batch_topic", &[KEY, MSGS, ALL_HEADERS], Rows(&SENT), SendToTopic),
        routine("send_batch_topic", &[KEY, MSGS, DELAY], Rows(&SENT), SendToTopic),
        routine("send_batch_topic", &[KEY, MSGS, DELAY_UNTIL], Rows(&SENT), SendToTopic),
        routine("send_batch_topic", &[KEY, MSGS, ALL_HEADERS, DELAY], Rows(&SENT), SendToTopic),
        routine("send_batch_topic", &[KEY, MSGS, ALL_HEADERS, DELAY_UNTIL], Rows(&SENT), SendToTopic),
    ]
};

/// The refusal for a function or a table of PGMQ's that jobwire lacks.
pub fn lacks(name: &str) -> Option<Refusal> {
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let hint = if name.starts_with("q_") || name.starts_with("a_") {
        "Messages are rows of jobs, and archived ones are completed."
    } else if has(&["grouped", "fifo"]) {
        "For order within a group, use an ordered strand."
    } else if has(&["notify"]) {
        "Use pgmq.read_with_poll, which waits without polling."
    } else if has(&["partition", "detach_archive"]) {
        "Use pgmq.create. A queue needs no partitions."
    } else if ["meta", "topic_bindings", "format_table_name", "acquire_queue_lock"].contains(&name)
    {
        "Use pgmq.list_queues() and pgmq.list_topic_bindings()."
    } else {
        return None;
    };
    Some(Refusal::unsupported(format!("pgmq.{name}"), hint))
}
