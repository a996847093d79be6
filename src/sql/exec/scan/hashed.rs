//! A table that a subquery searches for each outer row is read once, and hashed by what is sought.

use crate::sql::exec::{Memory, Rows, Runner, row_bytes};
use crate::sql::expr::{Comparison, Expr, Kind, Row, Slots};
use crate::sql::plan::Scan;
use crate::sql::refusal::Result;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;

/// A scan that stops at its first match is cheaper than hashing, if it runs only a few times.
const SCANS_BEFORE_HASHING: usize = 3;

/// How often a scan has run, and its rows once they are hashed.
type State = (usize, Option<Arc<Table>>);

#[derive(Default)]
pub struct Hashed(Mutex<HashMap<usize, State>>);

struct Table {
    /// The scan's own columns, by key.
    rows: HashMap<Vec<u8>, Vec<Row>>,
    memory: Memory,
}

/// The two sides of an equality between the scan's columns and the outer row's.
fn sides<'a>(scan: &Scan, filters: &'a [Expr]) -> Option<[&'a Expr; 2]> {
    let own: Slots = scan.columns.iter().map(|&(_, slot)| slot).collect();
    let is_outer = |expr: &Expr| expr.slots().next().is_some() && !expr.reads_any(&own);
    let is_own = |expr: &Expr| expr.reads_any(&own) && expr.slots().all(|slot| own.contains(&slot));
    let equalities = filters.iter().filter(|filter| {
        filter.kind == Kind::Compare(Comparison::Equal)
            && scan.lookup(filter).is_none()
            && !filter.is_volatile()
    });
    let mut pairs = equalities.flat_map(|filter| {
        [[&filter.args[0], &filter.args[1]], [&filter.args[1], &filter.args[0]]]
    });
    pairs.find(|[key, sought]| is_own(key) && is_outer(sought))
}

impl Runner {
    /// `None` if the table is to be scanned.
    pub(super) fn look_up(&self, index: usize, filters: &[Expr], outer: &Row) -> Option<Rows> {
        let scan = &self.layout().scans[index];
        let [key, sought] =
            sides(scan, filters).filter(|_| scan.count_slot.is_none() && self.part.is_none())?;
        let lock = || self.execution.data.hashed.0.lock();
        let (runs, mut table) =
            lock().entry(index).and_modify(|(runs, _)| *runs += 1).or_default().clone();
        if runs == SCANS_BEFORE_HASHING {
            // A scan needs less memory, and may never meet the row whose key is an error.
            table = self.hash(index, key, outer).ok().map(Arc::new);
            lock().insert(index, (runs, table.clone()));
        }
        let (table, wanted) =
            (table?, sought.eval(&self.context, outer).and_then(|value| value.key(key.ty)).ok()?);
        let (columns, outer) = (scan.columns.clone(), outer.clone());
        let rows = (0..).map_while(move |place| {
            let mut row = outer.clone();
            columns
                .iter()
                .zip(table.rows.get(&wanted)?.get(place)?)
                .for_each(|(&(_, slot), value)| row[slot] = value.clone());
            Some(Ok(row))
        });
        Some(self.filter(self.watched(rows), filters.to_vec()))
    }

    fn hash(&self, index: usize, key: &Expr, outer: &Row) -> Result<Table> {
        let mut table = Table { rows: HashMap::new(), memory: self.memory() };
        for row in self.scan(index, &[], outer)? {
            let row = row?;
            let Some(value) = key.eval(&self.context, &row)?.non_null().cloned() else { continue };
            let own = self.layout().scans[index]
                .columns
                .iter()
                .map(|&(_, slot)| row[slot].clone())
                .collect();
            let key = value.key(key.ty)?;
            table.memory.grow(row_bytes(&own) + key.len() + 4 * size_of::<Row>())?;
            table.rows.entry(key).or_default().push(own);
        }
        Ok(table)
    }
}
