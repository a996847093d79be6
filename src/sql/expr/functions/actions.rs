//! The functions that settle jobs or change the session.
//!
//! They are only declared here. Evaluating a call gives its arguments, and the session then acts on
//! them, so an expression itself never changes a job or a setting.

use super::{Body, Function, function};
use crate::sql::value::Type;

/// What a call asks the session to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Settle(Verb),
    AckAll,
    ReleaseAll,
    Signal,
    Notify,
    SetConfig,
    /// Reads the id of the last job that the session enqueued.
    LastId,
    /// See `sql::pgmq`.
    Pgmq,
}

/// What a worker can do with a receipt. Each is a function, and a channel for `NOTIFY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Ack,
    Fail,
    Bury,
    Release,
    Touch,
    Yield,
}

const fn settle(
    name: &'static str,
    verb: Verb,
    arguments: (&'static [&'static str], &'static [Type]),
    comment: &'static str,
) -> Function {
    action(name, arguments.1, Type::BOOL, Action::Settle(verb), comment).named(arguments.0)
}

const fn action(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    action: Action,
    comment: &'static str,
) -> Function {
    Function { comment, ..function(name, takes, returns, Body::Action(action)) }
}

#[rustfmt::skip]
pub static FUNCTIONS: &[Function] = &[
    settle("ack", Verb::Ack, (&["receipt", "result"], &[Type::TEXT, Type::JSONB]),
        "Completes the job. False if the receipt is stale."),
    settle("fail", Verb::Fail,
        (&["receipt", "error", "backtrace", "retry_at"], &[Type::TEXT, Type::TEXT, Type::TEXT, Type::TIMESTAMPTZ]),
        "Counts a failed attempt, and schedules a retry or makes the job dead."),
    settle("bury", Verb::Bury, (&["receipt", "error", "backtrace"], &[Type::TEXT, Type::TEXT, Type::TEXT]),
        "Makes the job dead at once."),
    settle("release", Verb::Release, (&["receipt", "delay"], &[Type::TEXT, Type::INTERVAL]),
        "Puts the job back in line, with nothing counted."),
    settle("touch", Verb::Touch, (&["receipt", "checkpoint"], &[Type::TEXT, Type::JSONB]),
        "Restarts the job's timeout and lease, and saves its progress."),
    settle("yield", Verb::Yield, (&["receipt", "checkpoint", "delay", "after"], &[Type::TEXT, Type::JSONB, Type::INTERVAL, Type::TEXT.array()]),
        "Saves the job's progress and frees its worker. It runs again at its next stage, once the delay and the steps of after have ended."),
    action("ack_all", &[Type::TEXT.array()], Type::INT8, Action::AckAll,
        "Completes many jobs, and counts the receipts that were good.").named(&["receipts"]),
    action("release_all", &[], Type::INT8, Action::ReleaseAll,
        "Releases the jobs that this connection holds, and counts them."),
    action("signal", &[Type::TEXT, Type::TEXT, Type::JSONB], Type::BOOL, Action::Signal,
        "Sends a flow the signal that after names as @name. False if it has had it already.").named(&["flow", "name", "result"]),
    action("pg_notify", &[Type::TEXT, Type::TEXT], Type::VOID, Action::Notify, ""),
    action("set_config", &[Type::TEXT, Type::TEXT, Type::BOOL], Type::TEXT, Action::SetConfig, ""),
    action("lastval", &[], Type::INT8, Action::LastId, ""),
];
