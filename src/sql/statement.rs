//! Statements with their names resolved and their types known, ready to run many times.
//!
//! A plan depends only on its text and on the declared types of its parameters, so sessions share
//! it. Tables' columns are given by their index, and scans by their index in the `Layout`.
//!
//! Two terms recur. An *action* is a function with an effect, such as `ack` or `set_config`. It
//! can only be a whole item of the outermost select list, so that it runs once for each row.
//! Work is *light* if it is cheap enough for the event loop, and need not go to another thread.

use crate::sql::copy;
use crate::sql::expr::Expr;
use crate::sql::parse::{AccountChange, Channel, DatabaseChange};
use crate::sql::plan::{Layout, Query, Relation};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::tables::Table;
use crate::sql::value::Type;
use itertools::Itertools;
use std::sync::Arc;

/// One statement, with what a client is told of its parameters and its result.
#[derive(Debug)]
pub struct Plan {
    pub statement: Statement,
    pub parameters: Vec<Parameter>,
    /// `None` if it returns no rows.
    pub columns: Option<Vec<OutputColumn>>,
    pub layout: Arc<Layout>,
    /// What `pg_stat_activity` shows: the start of its query string.
    pub shown: Arc<str>,
    /// What the audit log shows: the start of its own part of that string, less any password.
    pub text: Arc<str>,
    /// Of what was cut from `text`, if any was.
    pub rest_digest: Option<u64>,
    /// Those that it names before a schema, each of which must be the session's own.
    pub databases: Vec<String>,
    /// The length of the whole string, which the plan's size follows.
    pub sql_bytes: usize,
    /// How many tokens its text has.
    pub tokens: usize,
}

/// One of `$1`, `$2` and so on, with the type that was declared or inferred for it.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub ty: Type,
    /// An error's text is never refused: bytes that are not text are replaced instead.
    pub is_lossy: bool,
}

/// A column of a statement's result.
#[derive(Clone, Debug)]
pub struct OutputColumn {
    pub name: String,
    pub ty: Type,
    /// The OID and column number of the table's column that it is, if it is just that.
    pub origin: Option<(u32, i16)>,
}

/// What a plan does.
#[derive(Debug)]
pub enum Statement {
    Empty,
    Insert(Insert),
    Take(Take),
    Await(Await),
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
        is_json: bool,
        plan: Arc<Plan>,
    },
    Prepare {
        name: String,
        plan: Arc<Plan>,
    },
    Execute(Execute),
    Account(AccountChange),
    Database(DatabaseChange),
    Backup,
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

/// One assignment of a `SET`.
#[derive(Debug)]
pub struct Setting {
    pub name: String,
    /// `None` is `DEFAULT`.
    pub value: Option<String>,
    pub is_local: bool,
}

/// A statement that begins, ends or shapes a transaction.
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

/// The modes that `BEGIN` or `SET TRANSACTION` names. `None` leaves one as it is.
#[derive(Clone, Copy, Debug, Default)]
pub struct TransactionModes {
    pub isolation: Option<&'static str>,
    pub read_only: Option<bool>,
}

/// `FETCH` or `MOVE`, which only go forwards.
#[derive(Clone, Debug)]
pub struct Fetch {
    pub name: String,
    pub count: usize,
    /// Whether the rows are only passed over.
    pub is_move: bool,
}

/// `EXECUTE`. Its arguments read no table and no parameter.
#[derive(Clone, Debug)]
pub struct Execute {
    pub name: String,
    pub arguments: Vec<Expr>,
}

/// What a statement shows of each row that it inserts or takes.
#[derive(Debug)]
pub struct Projection {
    /// Says which columns go in which slots. It is never run.
    pub scan: usize,
    pub outputs: Vec<Expr>,
}

/// An `INSERT`. Each row of `source` has a value for each of `columns`.
#[derive(Debug)]
pub struct Insert {
    pub table: Table,
    pub columns: Vec<usize>,
    pub source: InsertSource,
    pub on_conflict: OnConflict,
    pub returning: Option<Projection>,
}

/// What an `INSERT` does with a row whose key is taken.
#[derive(Debug)]
pub enum OnConflict {
    Refuse,
    Skip,
    Update(Arc<Merge>),
}

/// `DO UPDATE`.
#[derive(Debug)]
pub struct Merge {
    /// The scans, which are never run, of the row that is there and of `excluded`.
    pub scans: [usize; 2],
    pub assignments: Assignments,
    pub condition: Option<Expr>,
}

/// The columns to set, and their values, where `None` is `DEFAULT`.
pub type Assignments = Vec<(usize, Option<Expr>)>;

/// `FOR RESULT`.
#[derive(Debug)]
pub struct Await {
    pub id: Expr,
    pub wait: Option<Expr>,
    pub projection: Projection,
}

/// The rows of an `INSERT`. A plain `VALUES` list is kept apart, as it needs no query.
#[derive(Clone, Debug)]
pub enum InsertSource {
    Values { rows: Arc<[Vec<Expr>]>, is_light: bool },
    Query(Query),
}

/// A `SELECT` that takes no jobs. Its outputs may be actions.
#[derive(Debug)]
pub struct Select {
    pub query: Query,
    pub is_light: bool,
    pub locking: Option<Locking>,
}

/// `FOR UPDATE`.
#[derive(Debug)]
pub struct Locking {
    /// The id of each job that a row is made of.
    pub ids: Vec<Expr>,
    /// `false` for `NOWAIT`.
    pub may_wait: bool,
}

/// `SELECT ... FOR TAKE`.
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
    pub table: Table,
    pub relation: Relation,
    /// The target's first column, which is its key.
    pub id: Expr,
    /// Without any, it deletes.
    pub assignments: Assignments,
    pub returning: Option<Vec<Expr>>,
}

impl OutputColumn {
    pub fn new(name: &str, ty: Type) -> Self {
        Self { name: name.into(), ty, origin: None }
    }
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
        Self { is_light: query.is_light(), query, locking: None }
    }

    /// Whether it settles jobs, or changes anything else.
    pub fn acts(&self) -> bool {
        self.locking.is_some() || self.query.outputs.iter().any(|output| output.action().is_some())
    }
}

impl Plan {
    /// The plan of a statement that has no query of its own.
    pub fn utility(statement: Statement, declared: &[Type]) -> Self {
        let text = |name: &str| OutputColumn::new(name, Type::TEXT);
        let columns = match &statement {
            Statement::Show(name) => Some(vec![text(
                crate::sql::settings::find(name).map_or(name, |setting| setting.name),
            )]),
            Statement::ShowAll => Some(["name", "setting", "description"].map(text).into()),
            _ => None,
        };
        let parameters = declared.iter().map(|&ty| Parameter { ty, is_lossy: false }).collect();
        Self::new(statement, parameters, columns, Arc::default())
    }

    pub fn new(
        statement: Statement,
        parameters: Vec<Parameter>,
        columns: Option<Vec<OutputColumn>>,
        layout: Arc<Layout>,
    ) -> Self {
        Self {
            statement,
            parameters,
            columns,
            layout,
            shown: Arc::default(),
            text: Arc::default(),
            rest_digest: None,
            databases: Vec::new(),
            sql_bytes: 0,
            tokens: 0,
        }
    }

    /// Roughly the memory that it holds.
    pub fn weight_bytes(&self) -> usize {
        const BYTES_PER_PART: usize = 100;
        self.sql_bytes + BYTES_PER_PART * (self.tokens + self.columns.as_ref().map_or(0, Vec::len))
    }

    pub fn column_types(&self) -> impl Iterator<Item = Type> {
        self.columns.iter().flatten().map(|column| column.ty)
    }

    /// Refuses to send in binary what has only a text form here.
    pub fn check_formats(&self, is_binary: impl Fn(usize) -> bool) -> Result<()> {
        let mut columns = self.column_types().enumerate();
        if columns.any(|(index, ty)| ty.element() == Type::ROW && is_binary(index)) {
            return Err(Refusal::unsupported(
                "ROW(...) in binary format",
                "Select the fields, or use jsonb_build_object.",
            ));
        }
        Ok(())
    }
}
