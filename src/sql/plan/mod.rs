//! Queries as trees of operations on rows. `bind` builds them, and `exec` runs them.
//!
//! A *relation* is an operation and the relations that it reads. Most leaves are *scans*, one for
//! each mention of a table, so a self-join has two.
//!
//! A *slot* is a place in a row. Each column that the statement reads or computes has its own, so a
//! row is as wide as its whole statement. Each operation fills its own slots and passes the rest
//! along. So an expression means the same wherever it is moved, and a subquery sees its outer row
//! by starting from a copy of it.
//!
//! Plans are improved by rule as they are built: `pushdown` moves conditions towards the scans, and
//! `lookup` says which of them an index can serve.

mod explain;
mod lookup;
mod order;
mod pushdown;

pub use explain::Step;
pub use lookup::Lookup;
pub use order::IndexOrder;

use crate::sql::catalog::CatalogTable;
use crate::sql::expr::functions::Function;
use crate::sql::expr::{Expr, Slot, Slots};
use crate::sql::tables::{Column, Table};
use std::sync::Arc;

/// What all the queries of one statement share.
#[derive(Debug, Default)]
pub struct Layout {
    /// How many slots a row has.
    pub width: usize,
    pub scans: Vec<Scan>,
    pub subqueries: Vec<Subquery>,
    /// The calls that run once, in order, before any query does. See `sql::pgmq`.
    pub hoisted: Vec<Expr>,
}

/// One mention of a table.
#[derive(Clone, Debug)]
pub struct Scan {
    pub source: Source,
    /// The columns that are read, each with the slot that it goes in.
    pub columns: Vec<(usize, Slot)>,
    /// If set, each row stands for as many jobs as this slot says, and no record is read.
    pub count_slot: Option<Slot>,
    /// Whether only its first few rows are wanted, in any order.
    pub is_sampled: bool,
    /// Set if only its first rows in an order are wanted, and an index has that order.
    pub order: Option<IndexOrder>,
}

/// The table that a scan reads.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    Queue(Table),
    Catalog(&'static CatalogTable),
}

/// A relation, and the values to compute from each of its rows.
#[derive(Clone, Debug)]
pub struct Query {
    pub relation: Relation,
    pub outputs: Vec<Expr>,
}

/// A query inside an expression, which refers to it by its index in the [`Layout`].
#[derive(Debug)]
pub struct Subquery {
    pub query: Query,
    pub purpose: Purpose,
}

/// What an expression makes of a subquery's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Scalar,
    Exists,
    Array,
    In,
}

/// A node of the tree: an operation, and the relations whose rows it reads.
#[derive(Clone, Debug)]
pub struct Relation {
    pub operation: Operation,
    pub inputs: Vec<Relation>,
}

/// What a relation does. A list of conditions holds if all of them do.
#[derive(Clone, Debug)]
pub enum Operation {
    Values {
        slots: Vec<Slot>,
        rows: Arc<[Vec<Expr>]>,
    },
    Scan {
        index: usize,
        filters: Vec<Expr>,
    },
    Filter(Vec<Expr>),
    Compute(Vec<(Slot, Expr)>),
    /// Set-returning functions, side by side, and the slot that numbers their rows.
    Expand {
        calls: Vec<(Vec<Slot>, Expr)>,
        ordinal: Option<Slot>,
    },
    /// A side that it *keeps* has its unmatched rows returned too, as in an outer join.
    /// The right input may read the left one's slots, unless `keeps_right`.
    Join {
        keeps_left: bool,
        keeps_right: bool,
        on: Vec<Expr>,
    },
    Group(Arc<Grouping>),
    Window(Arc<Window>),
    Sort(Vec<SortKey>),
    /// Keeps the first of each run of rows that agree on these.
    Unique(Vec<Expr>),
    /// With `ties`, it goes on while rows agree on them with the last one.
    Limit {
        count: Option<Expr>,
        offset: Option<Expr>,
        ties: Vec<Expr>,
    },
    /// The rows of each input in turn. All the inputs fill the same slots.
    Append,
    /// Runs its second input over the rows last found, until there are no new ones.
    Recurse {
        id: usize,
        outputs: Vec<Expr>,
        is_distinct: bool,
    },
    /// The rows last found by the `Recurse` with this id.
    Recent {
        id: usize,
        slots: Vec<Slot>,
    },
}

/// One key of an `ORDER BY`.
#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub expr: Expr,
    pub is_descending: bool,
    pub nulls_first: bool,
}

/// A `GROUP BY`: its keys and its aggregates, each with the slot that it goes in.
#[derive(Clone, Debug, Default)]
pub struct Grouping {
    pub keys: Vec<(Slot, Expr)>,
    /// Each grouping set, as places in `keys`.
    pub sets: Vec<Vec<usize>>,
    /// Where the number of a row's set goes, counted from 1.
    pub set_slot: Option<Slot>,
    pub calls: Vec<(Slot, Call)>,
}

/// A call of an aggregate or window function.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub function: &'static Function,
    pub returns: crate::sql::value::Type,
    pub args: Vec<Expr>,
    pub is_distinct: bool,
    pub order: Vec<SortKey>,
    pub filter: Option<Expr>,
}

/// A call with its `OVER` clause, and the slot that its value goes in.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub slot: Slot,
    pub call: Call,
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub units: FrameUnits,
    pub bounds: [FrameBound; 2],
}

/// What the offsets of a window's frame count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnits {
    Rows,
    Range,
    Groups,
}

/// One end of a window's frame. `None` is unbounded.
#[derive(Clone, Debug, PartialEq)]
pub enum FrameBound {
    Preceding(Option<Expr>),
    CurrentRow,
    Following(Option<Expr>),
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queue(table) => table.name(),
            Self::Catalog(table) => table.name,
        }
    }

    pub fn columns(self) -> Vec<&'static Column> {
        match self {
            Self::Queue(table) => table.columns(),
            Self::Catalog(table) => table.columns.iter().chain(table.system_columns()).collect(),
        }
    }

    pub fn oid(self) -> u32 {
        match self {
            Self::Queue(table) => table.oid(),
            Self::Catalog(table) => table.oid,
        }
    }

    pub fn is(self, table: Table) -> bool {
        matches!(self, Self::Queue(own) if own == table)
    }
}

impl Call {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.args.iter().chain(&self.filter).chain(self.order.iter().map(|key| &key.expr))
    }
}

impl Operation {
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Values { rows, .. } => rows.iter().flatten().collect(),
            Self::Scan { filters: list, .. }
            | Self::Filter(list)
            | Self::Join { on: list, .. }
            | Self::Unique(list) => list.iter().collect(),
            Self::Recurse { outputs, .. } => outputs.iter().collect(),
            Self::Compute(values) => values.iter().map(|(_, expr)| expr).collect(),
            Self::Expand { calls, .. } => calls.iter().map(|(_, call)| call).collect(),
            Self::Group(group) => group
                .keys
                .iter()
                .map(|(_, key)| key)
                .chain(group.calls.iter().flat_map(|(_, call)| call.exprs()))
                .collect(),
            Self::Window(window) => window
                .call
                .exprs()
                .chain(&window.partition)
                .chain(window.order.iter().map(|key| &key.expr))
                .collect(),
            Self::Sort(keys) => keys.iter().map(|key| &key.expr).collect(),
            Self::Limit { count, offset, ties } => count.iter().chain(offset).chain(ties).collect(),
            Self::Append | Self::Recent { .. } => Vec::new(),
        }
    }

    /// The slots that it fills.
    pub fn writes(&self, layout: &Layout) -> Vec<Slot> {
        match self {
            Self::Values { slots, .. } | Self::Recent { slots, .. } => slots.clone(),
            Self::Scan { index, .. } => {
                let scan = &layout.scans[*index];
                scan.columns.iter().map(|&(_, slot)| slot).chain(scan.count_slot).collect()
            }
            Self::Compute(values) => values.iter().map(|&(slot, _)| slot).collect(),
            Self::Expand { calls, ordinal } => {
                calls.iter().flat_map(|(slots, _)| slots).chain(ordinal).copied().collect()
            }
            Self::Group(group) => {
                let calls = group.calls.iter().map(|&(slot, _)| slot);
                group
                    .keys
                    .iter()
                    .map(|&(slot, _)| slot)
                    .chain(calls)
                    .chain(group.set_slot)
                    .collect()
            }
            Self::Window(window) => vec![window.slot],
            _ => Vec::new(),
        }
    }
}

impl Relation {
    pub fn leaf(operation: Operation) -> Self {
        Self { operation, inputs: Vec::new() }
    }

    /// What a SELECT without FROM reads.
    pub fn one_row() -> Self {
        Self::leaf(Operation::Values { slots: Vec::new(), rows: [Vec::new()].into() })
    }

    pub fn then(self, operation: Operation) -> Self {
        Self { operation, inputs: vec![self] }
    }

    /// Its own operation and all those under it.
    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(&next.inputs);
            Some(&next.operation)
        })
    }

    pub fn writes(&self, layout: &Layout) -> Slots {
        self.operations().flat_map(|operation| operation.writes(layout)).collect()
    }

    /// The columns of outer rows that it, or `outputs` after it, reads.
    pub fn outer_columns(&self, outputs: &[Expr], layout: &Layout) -> Vec<Expr> {
        let mut known = self.writes(layout);
        let parts =
            self.operations().flat_map(Operation::exprs).chain(outputs).flat_map(Expr::parts);
        parts.filter(|part| part.slot().is_some_and(|slot| known.insert(slot))).cloned().collect()
    }

    /// Whether a join's right input must be run again for each row of its left one.
    pub fn is_lateral(&self, layout: &Layout) -> bool {
        let left = self.inputs[0].writes(layout);
        self.inputs[1].outer_columns(&[], layout).iter().any(|column| column.reads_any(&left))
    }

    /// The scan that it is, perhaps with rows filtered out.
    pub fn as_scan(&self) -> Option<usize> {
        match self.operation {
            Operation::Scan { index, .. } => Some(index),
            Operation::Filter(_) => self.inputs[0].as_scan(),
            _ => None,
        }
    }
}

impl Query {
    /// Whether it may run on the event loop, given that its scan, if it has one, is of a few ids.
    pub fn is_light(&self) -> bool {
        let is_light = |operation: &Operation| {
            matches!(
                operation,
                Operation::Values { .. } | Operation::Scan { .. } | Operation::Limit { .. }
            ) && operation.exprs().into_iter().all(Expr::is_light)
        };
        self.relation.operations().all(is_light) && self.outputs.iter().all(Expr::is_light)
    }
}
