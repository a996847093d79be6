//! The functions that settle jobs or change the session.

use super::{Body, Function};
use crate::value::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Settle(Verb),
    AckAll,
    ReleaseAll,
    Notify,
    SetConfig,
}

/// What a worker can do with a receipt. Each is a function, and a channel for `NOTIFY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Ack,
    Fail,
    Bury,
    Release,
    Touch,
}

const fn settle(
    name: &'static str,
    verb: Verb,
    names: &'static [&'static str],
    takes: &'static [Type],
) -> Function {
    Function { argument_names: names, ..action(name, takes, Type::BOOL, Action::Settle(verb)) }
}

const fn action(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    action: Action,
) -> Function {
    Function { name, takes, argument_names: &[], returns, body: Body::Action(action) }
}

pub static FUNCTIONS: &[Function] = &[
    settle("ack", Verb::Ack, &["receipt", "result"], &[Type::TEXT, Type::JSONB]),
    settle(
        "fail",
        Verb::Fail,
        &["receipt", "error", "backtrace", "retry_at"],
        &[Type::TEXT, Type::TEXT, Type::TEXT, Type::TIMESTAMPTZ],
    ),
    settle("bury", Verb::Bury, &["receipt", "error"], &[Type::TEXT, Type::TEXT]),
    settle("release", Verb::Release, &["receipt", "delay"], &[Type::TEXT, Type::INTERVAL]),
    settle("touch", Verb::Touch, &["receipt", "checkpoint"], &[Type::TEXT, Type::JSONB]),
    action("ack_all", &[Type::TEXT.array()], Type::INT8, Action::AckAll),
    action("release_all", &[], Type::INT8, Action::ReleaseAll),
    action("pg_notify", &[Type::TEXT, Type::TEXT], Type::VOID, Action::Notify),
    action("set_config", &[Type::TEXT, Type::TEXT, Type::BOOL], Type::TEXT, Action::SetConfig),
];
