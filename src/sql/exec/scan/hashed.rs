//! Hash indexes that a statement builds for itself, on tables that it searches for each outer row.
//!
//! In `EXISTS (SELECT FROM jobs b WHERE b.priority = a.priority)`, no stored index finds the rows
//! of `b`. After a few scans, `b` is read once more and hashed by `priority`, and later outer rows
//! probe that.
//!
//! An index only saves time. It holds all of the table's rows that have a key, and the scan's
//! conditions are checked on what a probe finds. If building or probing fails, the table is
//! scanned.

use crate::sql::exec::{Memory, Rows, Runner, row_bytes};
use crate::sql::expr::{Comparison, Expr, Kind, Row, Slots};
use crate::sql::plan::{Lookup, Scan};
use crate::sql::refusal::Result;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;

/// A scan that stops at its first match is cheaper than hashing, if it runs only a few times.
const SCANS_BEFORE_HASHING: usize = 3;

/// A statement's hash indexes, by the number of their scan.
#[derive(Default)]
pub struct HashIndexes(Mutex<HashMap<usize, State>>);

#[derive(Clone, Default)]
struct State {
    /// How often the scan has run before.
    repeats: usize,
    /// Building is tried only once, so this stays `None` if that fails.
    hash_index: Option<Arc<HashIndex>>,
}

struct HashIndex {
    /// The scan's own columns, by key.
    rows: HashMap<Vec<u8>, Vec<Row>>,
    memory: Memory,
}

/// The two sides of an equality: one over the scan's own columns, and one over the outer row's.
fn sides<'a>(scan: &Scan, filters: &'a [Expr]) -> Option<[&'a Expr; 2]> {
    let own: Slots = scan.columns.iter().map(|&(_, slot)| slot).collect();
    let is_outer = |expr: &Expr| expr.slots().next().is_some() && !expr.reads_any(&own);
    let is_own = |expr: &Expr| expr.reads_any(&own) && expr.slots().all(|slot| own.contains(&slot));
    // To look up a strand or a key reads every summary, which is too slow to repeat for each row.
    let equalities = filters.iter().filter(|filter| {
        filter.kind == Kind::Compare(Comparison::Equal)
            && matches!(
                scan.lookup(filter),
                None | Some(Lookup::Equal { column: "strand" | "unique_key", .. })
            )
            && !filter.is_volatile()
    });
    let mut pairs = equalities.flat_map(|filter| {
        [[&filter.args[0], &filter.args[1]], [&filter.args[1], &filter.args[0]]]
    });
    pairs.find(|[key, sought]| is_own(key) && is_outer(sought))
}

impl Runner {
    /// `None` if the table is to be scanned.
    pub(super) fn probe_hash_index(
        &self,
        index: usize,
        filters: &[Expr],
        outer: &Row,
    ) -> Option<Rows> {
        let scan = &self.layout().scans[index];
        let [key, sought] = sides(scan, filters)?;
        if scan.count_slot.is_some() || self.part.is_some() {
            return None;
        }
        let lock = || self.execution.data.hash_indexes.0.lock();
        let State { repeats, mut hash_index } =
            lock().entry(index).and_modify(|state| state.repeats += 1).or_default().clone();
        if repeats == SCANS_BEFORE_HASHING {
            // A scan needs less memory, and may never meet the row whose key is an error.
            hash_index = self.build_hash_index(index, key, outer).ok().map(Arc::new);
            lock().insert(index, State { repeats, hash_index: hash_index.clone() });
        }
        let hash_index = hash_index?;
        let wanted = sought.eval(&self.context, outer).and_then(|value| value.key(key.ty)).ok()?;
        let (columns, outer) = (scan.columns.clone(), outer.clone());
        let rows = (0..).map_while(move |place: usize| {
            let mut row = outer.clone();
            let found = hash_index.rows.get(&wanted)?.get(place)?;
            for (&(_, slot), value) in columns.iter().zip(found) {
                row[slot] = value.clone();
            }
            Some(Ok(row))
        });
        Some(self.filter(self.watched(rows), filters.to_vec()))
    }

    fn build_hash_index(&self, index: usize, key: &Expr, outer: &Row) -> Result<HashIndex> {
        let mut hash_index = HashIndex { rows: HashMap::new(), memory: self.memory() };
        for row in self.scan(index, &[], outer)? {
            let row = row?;
            let Some(value) = key.eval(&self.context, &row)?.non_null().cloned() else { continue };
            let own = self.layout().scans[index]
                .columns
                .iter()
                .map(|&(_, slot)| row[slot].clone())
                .collect();
            let key = value.key(key.ty)?;
            hash_index.memory.grow(row_bytes(&own) + key.len() + 4 * size_of::<Row>())?;
            hash_index.rows.entry(key).or_default().push(own);
        }
        Ok(hash_index)
    }
}
