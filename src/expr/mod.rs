//! Typed scalar expressions, and their evaluation over one row.

pub mod functions;

use crate::job::Timestamp;
use crate::refusal::{Refusal, Result};
use crate::settings::Settings;
use crate::value::{Type, Value, cast};
use functions::{Action, Body, Function};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Expr {
    pub ty: Type,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Constant(Value),
    /// Counts from 0.
    Parameter(usize),
    /// A place in the row that the expression is evaluated over.
    Column(usize),
    Cast(Box<Expr>),
    Array(Vec<Expr>),
    Call(&'static Function, Vec<Expr>),
}

/// What stays the same while a statement runs.
#[derive(Clone, Debug)]
pub struct Context {
    /// When the transaction began.
    pub now: Timestamp,
    pub parameters: Arc<[Value]>,
    pub settings: Settings,
    pub login: Arc<Login>,
}

/// Who a session belongs to.
#[derive(Debug)]
pub struct Login {
    pub pid: i32,
    pub user: String,
    pub database: String,
}

impl Expr {
    pub fn constant(value: impl Into<Value>, ty: Type) -> Self {
        Self { ty, kind: Kind::Constant(value.into()) }
    }

    /// What it does and to what, if it is a call that changes something.
    pub fn action(&self) -> Option<(Action, &[Expr])> {
        match &self.kind {
            Kind::Call(Function { body: Body::Action(action), .. }, arguments) => {
                Some((*action, arguments))
            }
            _ => None,
        }
    }

    pub fn reads_row(&self) -> bool {
        match &self.kind {
            Kind::Constant(_) | Kind::Parameter(_) => false,
            Kind::Column(_) => true,
            Kind::Cast(inner) => inner.reads_row(),
            Kind::Array(items) | Kind::Call(_, items) => items.iter().any(Self::reads_row),
        }
    }

    pub fn eval(&self, context: &Context, row: &[Value]) -> Result<Value> {
        let at = |values: &[Value], index: usize| {
            values.get(index).cloned().ok_or_else(|| Refusal::internal("a value is out of reach"))
        };
        match &self.kind {
            Kind::Constant(value) => Ok(value.clone()),
            Kind::Parameter(index) => at(&context.parameters, *index),
            Kind::Column(index) => at(row, *index),
            Kind::Cast(inner) => cast(
                inner.eval(context, row)?,
                inner.ty,
                self.ty,
                &context.settings.zone,
                context.now,
            ),
            Kind::Array(items) => Ok(eval_all(items, context, row)?.into()),
            Kind::Call(function, arguments) => {
                let arguments = eval_all(arguments, context, row)?;
                match function.body {
                    Body::Strict(_) if arguments.iter().any(Value::is_null) => Ok(Value::Null),
                    Body::Strict(body) => body(&arguments, context),
                    Body::Action(_) => {
                        Err(Refusal::internal("an action was left in an expression"))
                    }
                }
            }
        }
    }
}

pub fn eval_all(expressions: &[Expr], context: &Context, row: &[Value]) -> Result<Vec<Value>> {
    expressions.iter().map(|expression| expression.eval(context, row)).collect()
}
