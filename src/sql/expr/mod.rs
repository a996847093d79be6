//! Typed scalar expressions. One evaluator serves every statement, from an enqueue to a report.
//!
//! The binder turns syntax into an [`Expr`]: a tree in which every name is resolved, every node has
//! its type, and every conversion is a node of its own. So `eval` looks up no name and checks no
//! type. Most operators are calls, and `functions` declares them with the other functions.
//!
//! An expression is evaluated over a [`Row`]. A statement numbers all the columns that it reads or
//! computes, across its tables and subqueries, and such a number is a [`Slot`]. A slot means the
//! same throughout the plan, so an expression can be moved without being rewritten.

mod eval;
pub mod functions;

pub use eval::eval_all;

use crate::queue::Login;
use crate::queue::job::Timestamp;
use crate::sql::refusal::Result;
use crate::sql::settings::Settings;
use crate::sql::value::{Type, Value};
use functions::{Action, Body, Function};
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

/// A place in a row. Each column that a statement reads or computes has its own.
pub type Slot = usize;
/// A set of slots, such as those that an operator must fill.
pub type Slots = BTreeSet<Slot>;
/// Values, indexed by slot.
pub type Row = Vec<Value>;

/// A node of an expression. It is cheap to clone, as its arguments are shared.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub ty: Type,
    pub kind: Kind,
    pub args: Arc<[Expr]>,
}

/// What a node computes. Each variant says what its `args` are, where that is not plain.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Constant(Value),
    /// Counts from 0.
    Parameter(usize),
    Column(Slot),
    /// Evaluates its first argument once, into a slot that its second can read many times.
    Keep(Slot),
    /// Reads the slot of an enclosing `Keep`. Unlike a `Column`, it asks nothing of the input row.
    Kept(Slot),
    Cast,
    /// Gives `jsonb` the form in which PostgreSQL prints it.
    Normalize,
    Array,
    /// An array and an index, or two for a slice.
    Subscript,
    Call(&'static Function),
    Compare(Comparison),
    /// `ANY` or `ALL`: a value tested against each item of an array.
    Quantified {
        test: Test,
        is_all: bool,
    },
    And,
    Or,
    Not,
    IsNull,
    IsDistinct,
    /// Conditions and results in turn, then the result for none.
    Case,
    Coalesce,
    /// `GREATEST` or `LEAST`.
    Extreme(Ordering),
    /// The values that an `IN` tests, then the outer columns that the subquery reads.
    Subquery(usize),
    /// `GROUPING(...)`, until the groups are known.
    Grouping,
}

/// An operator that needs only the order of two values, and so is not declared for each type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// The operator before an `ANY` or `ALL`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Test {
    Compare(Comparison),
    Call(&'static Function),
}

/// What stays the same while a statement runs.
#[derive(Clone)]
pub struct Context {
    /// When the transaction began.
    pub now: Timestamp,
    pub statement_time: Timestamp,
    pub clock: fn() -> Timestamp,
    /// When the statement times out.
    pub deadline: Option<tokio::time::Instant>,
    /// Its text, as the audit log may show it.
    pub statement: Arc<str>,
    pub parameters: Arc<[Value]>,
    /// The rows that each hoisted call has given.
    pub hoisted: Vec<Arc<[Value]>>,
    pub settings: Settings,
    pub login: Arc<Login>,
    /// Those that the session listens on.
    pub channels: Arc<[String]>,
    /// Set by `exec`. Without it, a subquery cannot be evaluated.
    pub subqueries: Option<Arc<dyn Subqueries>>,
}

/// Runs a statement's subqueries. `exec` implements it, so that expressions need not know plans.
pub trait Subqueries: Send + Sync {
    /// The value of subquery `index` for `row`. `arguments` are those of its [`Kind::Subquery`].
    fn eval(
        self: Arc<Self>,
        index: usize,
        arguments: &[Value],
        row: &[Value],
        context: &Context,
    ) -> Result<Value>;

    /// Fails once nobody wants the statement's rows.
    fn check_alive(&self) -> Result<()>;
}

impl Context {
    /// Fails once the statement has been cancelled. A function that can be slow calls it as it goes.
    pub fn check_alive(&self) -> Result<()> {
        match &self.subqueries {
            // A cursor's query outlives the statement that began it, and its deadline.
            Some(execution) => execution.check_alive(),
            None => Ok(self.login.interrupt.check(self.deadline)?),
        }
    }

    pub fn listening(&self) -> Vec<String> {
        self.channels.to_vec()
    }
}

impl Comparison {
    pub fn from_symbol(symbol: &str) -> Option<Self> {
        Some(match symbol {
            "=" => Self::Equal,
            "<>" | "!=" => Self::NotEqual,
            "<" => Self::Less,
            "<=" => Self::LessOrEqual,
            ">" => Self::Greater,
            ">=" => Self::GreaterOrEqual,
            _ => return None,
        })
    }

    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

impl Expr {
    pub fn new(kind: Kind, ty: Type, args: impl IntoIterator<Item = Self>) -> Self {
        Self { ty, kind, args: args.into_iter().collect() }
    }

    pub fn leaf(kind: Kind, ty: Type) -> Self {
        Self { ty, kind, args: Arc::default() }
    }

    pub fn constant(value: impl Into<Value>, ty: Type) -> Self {
        Self::leaf(Kind::Constant(value.into()), ty)
    }

    pub fn column(slot: Slot, ty: Type) -> Self {
        Self::leaf(Kind::Column(slot), ty)
    }

    /// Its slot, if it is a bare column.
    pub fn slot(&self) -> Option<Slot> {
        if let Kind::Column(slot) = self.kind { Some(slot) } else { None }
    }

    /// What it does, if it is a call of a function such as `ack`.
    pub fn action(&self) -> Option<Action> {
        if let Kind::Call(Function { body: Body::Action(action), .. }) = self.kind {
            Some(*action)
        } else {
            None
        }
    }

    /// Itself and everything in it.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let part = pending.pop()?;
            pending.extend(part.args.iter());
            Some(part)
        })
    }

    /// The columns that it reads, with repeats.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.parts().filter_map(Self::slot)
    }

    pub fn reads_any(&self, slots: &Slots) -> bool {
        self.slots().any(|slot| slots.contains(&slot))
    }

    /// Whether it can give another value each time.
    pub fn is_volatile(&self) -> bool {
        self.parts().any(|part| matches!(part.kind, Kind::Call(function) if function.is_volatile))
    }

    /// Whether it takes time in proportion to its input at most, and so may run on the event loop.
    pub fn is_light(&self) -> bool {
        self.parts().all(|part| match part.kind {
            Kind::Call(function)
                if matches!(function.name, "pg_cancel_backend" | "pg_terminate_backend") =>
            {
                false
            }
            Kind::Call(function) => {
                part.action().is_some() || function.takes.iter().all(|ty| ty.size_bytes() > 0)
            }
            Kind::Subquery(_) | Kind::Normalize | Kind::Quantified { test: Test::Call(_), .. } => {
                false
            }
            // Documents are parsed and sorted to be compared.
            Kind::Compare(_) | Kind::IsDistinct | Kind::Extreme(_) | Kind::Quantified { .. } => {
                part.args[0].ty.element() != Type::JSONB
            }
            _ => true,
        })
    }

    /// The conditions that must all hold for it to.
    pub fn conjuncts(&self) -> Vec<Self> {
        let mut pending = vec![self];
        let mut found = Vec::new();
        while let Some(part) = pending.pop() {
            if part.kind == Kind::And {
                pending.extend(part.args.iter().rev());
            } else {
                found.push(part.clone());
            }
        }
        found
    }
}
