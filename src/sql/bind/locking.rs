//! Binds `SELECT ... FOR UPDATE`, as the same query with the id of each job added to its rows.

use super::{Binder, names, refuse_clauses};
use crate::sql::plan::{Operation, Source};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::statement::{Locking, Select};
use crate::sql::tables::Table;
use sqlparser::ast::{self, Ident, LockType, NonBlock, SelectItem, SetExpr, TableFactor};

const HINT: &str = "Lock rows of jobs, in the outermost query.";

/// Refuses a lock anywhere but on the outermost query.
pub fn refuse_locks(query: &ast::Query) -> Result<()> {
    refuse_skipping(query)?;
    let is_locked = !query.locks.is_empty() || query.for_clause.is_some();
    refuse_clauses(&[(is_locked, "FOR UPDATE or FOR SHARE in this place")], HINT)
}

fn refuse_skipping(query: &ast::Query) -> Result<()> {
    let skips = query.locks.iter().any(|lock| lock.nonblock == Some(NonBlock::SkipLocked));
    refuse_clauses(&[(skips, "SKIP LOCKED")], "To claim jobs, use SELECT ... FOR TAKE.")
}

/// The name that an item of FROM goes by, and whether its rows are jobs.
fn range_of(factor: &TableFactor) -> Option<(Ident, Result<bool>)> {
    let (name, alias) = match factor {
        TableFactor::Table { name, alias, args: None, .. } => (name, alias),
        TableFactor::Derived { alias, .. } => return Some((alias.clone()?.name, Ok(false))),
        _ => return None,
    };
    let own = alias.as_ref().map(|alias| &alias.name).or(names::idents(name).pop())?.clone();
    let has_jobs = |source: Source| source.is(Table::Jobs) || source.is(Table::FailedJobs);
    Some((own, names::source(name).map(has_jobs)))
}

impl Binder {
    pub(super) fn locking_select(&mut self, query: &ast::Query) -> Result<Select> {
        refuse_skipping(query)?;
        let mut plain = ast::Query { locks: Vec::new(), ..query.clone() };
        let SetExpr::Select(body) = &mut *plain.body else {
            return Err(Refusal::unsupported("FOR UPDATE on a query that is not one SELECT", HINT));
        };
        let is_shared = query.locks.iter().any(|lock| lock.lock_type == LockType::Share);
        refuse_clauses(&[(is_shared, "FOR SHARE")], "Use FOR UPDATE.")?;
        refuse_clauses(&[(query.with.is_some(), "FOR UPDATE after WITH")], HINT)?;
        let ranges = locked_ranges(query, body)?;
        let id_of = |range: &Ident| ast::Expr::CompoundIdentifier(vec![range.clone(), "id".into()]);
        body.projection.extend(ranges.iter().map(id_of).map(SelectItem::UnnamedExpr));

        let merges = || Refusal::unsupported("FOR UPDATE on rows that are grouped or merged", HINT);
        let is_distinct = body.distinct.is_some();
        let mut select = self.select_statement(&plain).map_err(|refusal| {
            if refusal.state == SqlState::GROUPING_ERROR { merges() } else { refusal }
        })?;
        let is_merged = |it: &Operation| matches!(it, Operation::Group(_) | Operation::Window(_));
        if is_distinct || select.query.relation.operations().any(is_merged) {
            return Err(merges());
        }
        let shown = select.query.outputs.len() - ranges.len();
        check_positions(query, shown)?;
        self.columns.iter_mut().for_each(|columns| columns.truncate(shown));
        let may_wait = query.locks.iter().all(|lock| lock.nonblock.is_none());
        select.locking = Some(Locking { ids: select.query.outputs.split_off(shown), may_wait });
        Ok(select)
    }
}

/// A position in ORDER BY must not reach the ids that were added after the `shown` outputs.
fn check_positions(query: &ast::Query, shown: usize) -> Result<()> {
    let Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(keys), .. }) = &query.order_by
    else {
        return Ok(());
    };
    let mut positions = keys.iter().filter_map(|key| key.expr.to_string().parse::<usize>().ok());
    positions.find(|&position| position > shown).map_or(Ok(()), |position| {
        let message = format!("ORDER BY position {position} is not in select list");
        Err(Refusal::new(SqlState::INVALID_COLUMN_REFERENCE, message, "Name the column."))
    })
}

/// The tables that `OF` names, or else all.
fn locked_ranges(query: &ast::Query, body: &ast::Select) -> Result<Vec<Ident>> {
    let factors = body.from.iter().flat_map(|item| {
        std::iter::once(&item.relation).chain(item.joins.iter().map(|join| &join.relation))
    });
    let mut ranges: Vec<_> = factors.filter_map(range_of).collect();
    let named: Option<Vec<_>> =
        query.locks.iter().map(|lock| lock.of.as_ref().map(names::unqualified)).collect();
    if let Some(named) = named {
        let is_known = |name: &&String| ranges.iter().any(|(own, _)| names::fold(own) == **name);
        if let Some(name) = named.iter().find(|name| !is_known(name)) {
            let message =
                format!("relation {} in FOR UPDATE clause not found in FROM clause", quoted(name));
            return Err(Refusal::new(SqlState::UNDEFINED_TABLE, message, "Use the table's alias."));
        }
        ranges.retain(|(own, _)| named.contains(&names::fold(own)));
    }
    let only_jobs = |(own, has_jobs): (Ident, Result<bool>)| {
        let what = format!("FOR UPDATE of {}", quoted(&own.value));
        has_jobs?.then_some(own).ok_or_else(|| Refusal::unsupported(what, "Add OF jobs."))
    };
    ranges.into_iter().map(only_jobs).collect()
}
