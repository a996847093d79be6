//! Statements with their names resolved and their types known, ready to run many times.

use super::Channel;
use crate::copy;
use crate::expr::Expr;
use crate::plan::{Layout, Query, Relation};
use crate::value::Type;
use itertools::Itertools;
use std::sync::Arc;

#[derive(Debug)]
pub struct Plan {
    pub statement: Statement,
    pub parameters: Vec<Parameter>,
    /// `None` if it returns no rows.
    pub columns: Option<Vec<OutputColumn>>,
    pub layout: Arc<Layout>,
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub ty: Type,
    /// An error's text is never refused: bytes that are not text are replaced instead.
    pub is_lossy: bool,
}

#[derive(Clone, Debug)]
pub struct OutputColumn {
    pub name: String,
    pub ty: Type,
}

#[derive(Debug)]
pub enum Statement {
    Empty,
    Insert(Insert),
    Take(Take),
    Select(Select),
    Modify(Modify),
    /// Holds the call of `pg_notify` that it stands for.
    Notify(Expr),
    Declare {
        name: String,
        is_held: bool,
        query: Arc<Plan>,
    },
    Fetch(Fetch),
    Explain {
        is_analyzed: bool,
        plan: Arc<Plan>,
    },
    /// Without a list of columns, a header can choose them.
    CopyIn {
        columns: Option<Vec<usize>>,
        options: copy::Options,
    },
    CopyOut {
        query: Arc<Plan>,
        options: copy::Options,
    },
    Listen(Channel),
    /// `None` is all, here and in the next three.
    Unlisten(Option<Channel>),
    Reset(Option<String>),
    Deallocate(Option<String>),
    Close(Option<String>),
    Set(Vec<Setting>),
    Show(String),
    ShowAll,
    DiscardAll,
    /// Resets something that jobwire does not have. Holds its command tag.
    Nothing(&'static str),
    Control(Control),
}

#[derive(Debug)]
pub struct Setting {
    pub name: String,
    /// `None` is `DEFAULT`.
    pub value: Option<String>,
    pub is_local: bool,
}

#[derive(Debug)]
pub enum Control {
    Begin { modes: TransactionModes, tag: &'static str },
    SetModes(TransactionModes),
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TransactionModes {
    pub isolation: Option<&'static str>,
    pub read_only: Option<bool>,
}

#[derive(Clone, Debug)]
pub struct Fetch {
    pub name: String,
    pub count: usize,
    /// Whether the rows are only passed over.
    pub is_move: bool,
}

/// What a statement shows of each job that it enqueues or takes.
#[derive(Debug)]
pub struct Projection {
    /// Says which columns go in which slots. It is never run.
    pub scan: usize,
    pub outputs: Vec<Expr>,
}

#[derive(Debug)]
pub struct Insert {
    pub columns: Vec<usize>,
    pub source: InsertSource,
    pub returning: Option<Projection>,
}

#[derive(Debug)]
pub enum InsertSource {
    Values { rows: Arc<[Vec<Expr>]>, is_light: bool },
    Query(Query),
}

#[derive(Debug)]
pub struct Select {
    pub query: Query,
    pub is_light: bool,
}

#[derive(Debug)]
pub struct Take {
    pub pick: Pick,
    pub limit: Expr,
    /// An interval, as is `lease`.
    pub wait: Option<Expr>,
    /// `None` is `HOLD`.
    pub lease: Option<Expr>,
    pub projection: Projection,
}

/// How a take finds its jobs.
#[derive(Debug)]
pub enum Pick {
    /// Conditions on the first scan that the engine can serve.
    Indexed(Vec<Expr>),
    /// Gives the ids of the ready jobs that match, most urgent first.
    Search(Query),
}

/// An UPDATE or a DELETE. Its target is the first scan.
#[derive(Clone, Debug)]
pub struct Modify {
    pub command: &'static str,
    pub relation: Relation,
    pub id: Expr,
    /// The columns to set, and their values, where `None` is `DEFAULT`. Without any, it deletes.
    pub assignments: Vec<(usize, Option<Expr>)>,
    pub returning: Option<Vec<Expr>>,
}

impl Projection {
    /// Whether it only picks columns, each once.
    pub fn is_plain(&self) -> bool {
        self.outputs.iter().all(|output| output.slot().is_some())
            && self.outputs.iter().map(Expr::slot).all_unique()
    }
}

impl InsertSource {
    pub fn values(rows: Vec<Vec<Expr>>) -> Self {
        Self::Values { is_light: rows.iter().flatten().all(Expr::is_light), rows: rows.into() }
    }
}

impl Select {
    pub fn new(query: Query) -> Self {
        Self { is_light: query.is_light(), query }
    }

    /// Whether it settles jobs, or changes anything else.
    pub fn acts(&self) -> bool {
        self.query.outputs.iter().any(|output| output.action().is_some())
    }
}

impl Plan {
    pub fn utility(statement: Statement, declared: &[Type]) -> Self {
        let text = |name: &str| OutputColumn { name: name.into(), ty: Type::TEXT };
        let columns = match &statement {
            Statement::Show(name) => {
                Some(vec![text(crate::settings::find(name).map_or(name, |setting| setting.name))])
            }
            Statement::ShowAll => Some(["name", "setting", "description"].map(text).into()),
            _ => None,
        };
        let parameters = declared.iter().map(|&ty| Parameter { ty, is_lossy: false }).collect();
        Self { statement, parameters, columns, layout: Arc::default() }
    }
}
