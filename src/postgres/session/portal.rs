//! Prepared statements, and portals: statements with their parameters, perhaps partly read.

use super::named::Weight;
use super::{Response, Session};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::statement::{Plan, Statement};
use crate::sql::value::Value;
use std::sync::Arc;

pub const MAX_PREPARED: usize = 10_000;
/// A plan takes some tens of times the memory of its text, with each `*` written out.
pub const MAX_PREPARED_SQL_BYTES: usize = 16 << 20;
pub const MAX_PORTALS: usize = 1000;
pub const MAX_PORTAL_BYTES: usize = 256 << 20;
/// What the scans of a query that is partly read may have read ahead.
const OPEN_QUERY_BYTES: usize = 256 << 10;

/// A statement that Bind or DECLARE has made ready to run.
pub struct Portal {
    pub plan: Arc<Plan>,
    pub formats: Formats,
    pub state: PortalState,
    pub lifetime: Lifetime,
}

/// When a portal is closed, if the client does not close it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    Transaction,
    /// A cursor `WITH HOLD`, until its transaction ends.
    SessionIfCommitted,
    Session,
}

/// A portal has its parameters until it runs, and then its unsent rows.
pub enum PortalState {
    Bound(Arc<[Value]>),
    Started(Response),
}

/// Which values are in binary: none if it is empty, and all alike if it has one entry.
#[derive(Clone, Debug, Default)]
pub struct Formats(pub Vec<bool>);

impl Portal {
    fn weight(&self, is_named: bool) -> Weight {
        let (bytes, is_reading) = match &self.state {
            PortalState::Bound(values) => (values.iter().map(Value::weight_bytes).sum(), false),
            PortalState::Started(Response { rows, .. }) => {
                (rows.weight_bytes(), rows.is_streamed())
            }
        };
        // It may be all that keeps a large plan alive.
        let plan_bytes = if is_named { self.plan.weight_bytes() } else { 0 };
        Weight {
            own_bytes: bytes + 16 * self.plan.sql_bytes,
            shared_bytes: bytes + plan_bytes + if is_reading { OPEN_QUERY_BYTES } else { 0 },
        }
    }
}

impl Formats {
    pub fn fits(&self, count: usize) -> bool {
        self.0.len() <= 1 || self.0.len() == count
    }

    pub fn is_binary(&self, index: usize) -> bool {
        self.0.get(index).or(self.0.first()).is_some_and(|&is_binary| is_binary)
    }
}

impl Session {
    /// The unnamed statement is replaced, and any other must be closed first.
    pub fn prepare(&mut self, name: &str, plan: Arc<Plan>) -> Result<()> {
        if self.prepared.is_taken(name) {
            let message = format!("prepared statement {} already exists", quoted(name));
            return Err(Refusal::new(
                SqlState::DUPLICATE_STATEMENT,
                message,
                "Use another name, or DEALLOCATE it.",
            ));
        }
        // A plan that the cache and another session have already is counted there.
        let is_shared = Arc::strong_count(&plan) > 2;
        let weight = Weight {
            own_bytes: plan.sql_bytes + 4 * plan.columns.as_ref().map_or(0, Vec::len),
            shared_bytes: if is_shared { 0 } else { plan.weight_bytes() },
        };
        self.prepared.insert(name, plan, weight)
    }

    pub fn prepared(&self, name: &str) -> Result<&Arc<Plan>> {
        self.prepared.get(name).ok_or_else(|| {
            let message = format!("prepared statement {} does not exist", quoted(name));
            Refusal::new(
                SqlState::INVALID_STATEMENT_NAME,
                message,
                "Prepare it on this connection first.",
            )
        })
    }

    /// Gives a FETCH the columns of its cursor, and an EXECUTE those of its statement.
    pub fn with_columns(&self, plan: Arc<Plan>) -> Arc<Plan> {
        match &plan.statement {
            Statement::Fetch(fetch)
                if let (false, Ok(cursor)) = (fetch.is_move, self.portal(&fetch.name)) =>
            {
                Arc::new(Plan {
                    columns: cursor.plan.columns.clone(),
                    shown: plan.shown.clone(),
                    ..Plan::utility(Statement::Fetch(fetch.clone()), &[])
                })
            }
            Statement::Execute(call) if let Ok(prepared) = self.prepared(&call.name) => {
                Arc::new(Plan {
                    columns: prepared.columns.clone(),
                    shown: plan.shown.clone(),
                    ..Plan::utility(Statement::Execute(call.clone()), &[])
                })
            }
            _ => plan,
        }
    }

    pub fn close_prepared(&mut self, name: &str) {
        self.prepared.remove(name);
    }

    pub fn open_portal(&mut self, name: &str, portal: Portal) -> Result<()> {
        if self.portals.is_taken(name) {
            let message = format!("cursor {} already exists", quoted(name));
            return Err(Refusal::new(
                SqlState::DUPLICATE_CURSOR,
                message,
                "Use another name, or close it.",
            ));
        }
        let weight = portal.weight(!name.is_empty());
        self.portals.insert(name, portal, weight)
    }

    pub fn portal(&self, name: &str) -> Result<&Portal> {
        self.portals.get(name).ok_or_else(|| no_portal(name))
    }

    pub fn close_portal(&mut self, name: &str) -> Result<Portal> {
        self.portals.remove(name).ok_or_else(|| no_portal(name))
    }
}

fn no_portal(name: &str) -> Refusal {
    let hint = "A portal lasts only until its transaction ends.";
    Refusal::new(
        SqlState::INVALID_CURSOR_NAME,
        format!("portal {} does not exist", quoted(name)),
        hint,
    )
}
