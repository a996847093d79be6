//! Plans by their text. Parsing an INSERT costs more than storing its job.
//!
//! The least recently used is dropped first. A text that may hold a password is never kept.

use super::Script;
use super::template::{self, Template};
use crate::sql::refusal::Result;
use crate::sql::statement::{Plan, Statement};
use crate::sql::tables::Table;
use crate::sql::value::Type;
use lru::LruCache;
use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;

const MAX_ENTRIES: usize = 512;
const MAX_SQL_BYTES: usize = 8192;

/// Shared by all sessions, as no plan depends on a setting.
pub struct PlanCache(Mutex<LruCache<String, (Vec<Type>, Script)>>);

impl Default for PlanCache {
    fn default() -> Self {
        Self(Mutex::new(LruCache::unbounded()))
    }
}

impl PlanCache {
    pub fn plan(&self, sql: &str, declared: &[Type]) -> Result<Script> {
        if sql.len() > MAX_SQL_BYTES {
            return Ok(super::plan(sql, declared)?.0);
        }
        if let Some((_, script)) = self.entries().get(sql).filter(|(types, _)| types == declared) {
            return Ok(script.clone());
        }
        let (script, is_secret) = super::plan(sql, declared)?;
        if is_secret {
            return Ok(script);
        }
        let mut entries = self.entries();
        entries.put(sql.to_owned(), (declared.to_vec(), script.clone()));
        if entries.len() > MAX_ENTRIES {
            entries.pop_lru();
        }
        Ok(script)
    }

    /// The plan of a single statement with its string literals lifted out, and those strings.
    /// `None` if that is unsound or fails: an error is better found in the text as it was written.
    pub fn plan_lifted(&self, sql: &str) -> Option<(Arc<Plan>, Vec<String>)> {
        let Template { sql, values } = template::lift(sql)?;
        if sql.len() > MAX_SQL_BYTES {
            return None;
        }
        let script = self.plan(&sql, &[]).ok()?;
        let [Ok(plan)] = &*script else { return None };
        // The audit log should show the values that a setting was given.
        if matches!(&plan.statement, Statement::Insert(insert) if insert.table != Table::Jobs) {
            return None;
        }
        (plan.parameters.len() == values.len()).then(|| (plan.clone(), values))
    }

    fn entries(&self) -> MutexGuard<'_, LruCache<String, (Vec<Type>, Script)>> {
        self.0.lock()
    }
}
