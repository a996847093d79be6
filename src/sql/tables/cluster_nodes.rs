//! The columns of `cluster_nodes`.

use super::{Field, field};
use crate::queue::NodeStatus;
use crate::sql::value::Type;

#[rustfmt::skip]
pub static FIELDS: &[Field<NodeStatus>] = &[
    field("id", Type::INT8, "Its --node-id.", |row| row.id.cast_signed().into(), ()),
    field("address", Type::TEXT, "Where other nodes reach it.", |row| row.address.as_str().into(), ()),
    field("role", Type::TEXT, "leader, follower, or learner, which has no vote.", |row| row.role.as_str().into(), ()),
    field("answering", Type::BOOL, "Whether it has answered the leader in the last second, and has room for what it is sent.",
        |row: &NodeStatus| row.progress.map(|(_, is_answering)| is_answering).into(), ()).nullable(),
    field("lag", Type::INT8, "How many entries of the leader's log it lacks.",
        |row: &NodeStatus| row.progress.map(|(lag, _)| lag.cast_signed()).into(), ()).nullable(),
    field("voting", Type::BOOL, "Whether it may vote. A learner may not, nor a node that has rolled back and not caught up.",
        |row: &NodeStatus| row.is_voting.into(), ()).nullable(),
    field("rolled_back_at", Type::TIMESTAMPTZ, "When it was last found to run from an older copy of its directory.",
        |row: &NodeStatus| row.rolled_back_at.into(), ()).nullable(),
    field("version", Type::INT8, "The newest version of the formats that its binary can read.",
        |row: &NodeStatus| row.version.map(i64::from).into(), ()).nullable(),
];
