//! Statements with their names resolved and their types known, ready to run many times.

use super::Channel;
use crate::expr::{Expr, Kind};
use crate::table::Table;
use crate::value::Type;

#[derive(Debug)]
pub struct Plan {
    pub statement: Statement,
    pub parameters: Vec<Parameter>,
    /// `None` if it returns no rows.
    pub columns: Option<Vec<OutputColumn>>,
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
    Notify(Projection),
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

/// What a statement computes from each row.
#[derive(Debug, Default)]
pub struct Projection {
    /// The table's columns that make up the row that `items` see.
    pub inputs: Vec<usize>,
    pub items: Vec<Expr>,
}

#[derive(Debug)]
pub struct Insert {
    pub columns: Vec<usize>,
    pub rows: Vec<Vec<Expr>>,
    pub returning: Option<Projection>,
}

/// `column = ANY (values)`.
#[derive(Debug)]
pub struct Condition {
    pub column: &'static str,
    pub values: Expr,
}

#[derive(Debug)]
pub struct Scan {
    pub table: Table,
    pub conditions: Vec<Condition>,
}

#[derive(Debug)]
pub struct Select {
    pub from: Option<Scan>,
    pub limit: Option<Expr>,
    pub projection: Projection,
}

#[derive(Debug)]
pub struct Take {
    pub conditions: Vec<Condition>,
    pub limit: Expr,
    /// An interval, as is `lease`.
    pub wait: Option<Expr>,
    /// `None` is `HOLD`.
    pub lease: Option<Expr>,
    pub projection: Projection,
}

/// An UPDATE or a DELETE.
#[derive(Debug)]
pub struct Modify {
    pub scan: Scan,
    /// The columns to set, and their values, where `None` is `DEFAULT`. Without any, it deletes.
    pub assignments: Vec<(usize, Option<Expr>)>,
    /// The table's columns that make up the row that the values see.
    pub inputs: Vec<usize>,
    pub returning: Option<Projection>,
}

impl Projection {
    /// Whether it only picks columns, each once.
    pub fn is_plain(&self) -> bool {
        self.items.len() == self.inputs.len()
            && self.items.iter().all(|item| matches!(item.kind, Kind::Column(_)))
    }

    /// Whether it settles jobs, or changes anything else.
    pub fn acts(&self) -> bool {
        self.items.iter().any(|item| item.action().is_some())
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
        Self { statement, parameters, columns }
    }
}
