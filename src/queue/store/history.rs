//! Adds each batch's sums to `job_history`, and deletes the minutes that are too old.
//!
//! A commit mostly adds to a few rows, and rewrites them. With thousands of busy queues it would
//! rewrite a row for nearly every job, so it stores its sums as one *increment* instead. Now and
//! then the increments are *folded* into their rows, and deleted.
//!
//! **Invariant:** a row's sums are those under its key, and those of every increment that has it.

use super::format::Increment;
use super::scope::Keys;
use super::section_writer::SectionWriter;
use super::{Fault, Result, Section, Snapshot, key};
use crate::queue::format;
use crate::queue::job::{Activity, Period, Timestamp};
use itertools::{EitherOrBoth, Itertools};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;

const MAX_REMEMBERED_ROWS: usize = 50_000;
const DELETES_PER_COMMIT: usize = 1000;
/// A commit that adds to no more rows than this begins no increments.
const FEW_ROWS: usize = 16;
/// A query of the history reads all increments, so these two bound its extra work.
const MAX_INCREMENTS: u64 = 256;
const MAX_UNFOLDED_SUMS: usize = if cfg!(test) { 200 } else { 1 << 16 };
/// These two keep a fold within the room that a full disk has for draining it.
const MAX_UNFOLDED_ROWS: usize = 20_000;
const MAX_UNFOLDED_KEY_BYTES: usize = 1 << 20;
/// A fold of more rows than this would hold up the event loop.
const MAX_QUICK_FOLD_ROWS: usize = 200;

/// Most fit in place, which spares each look-up a miss of the CPU's cache.
type Key = SmallVec<[u8; 40]>;

/// What the writer remembers of one database's history.
#[derive(Default)]
pub(super) struct HistoryLedger {
    /// Rows of the current minute, and all that increments have.
    rows: FxHashMap<Key, Row>,
    /// The keys of those whose sums are ahead of what is under the key.
    unfolded_keys: Vec<Key>,
    unfolded_key_bytes: usize,
    /// They are numbered from 0.
    increments: u64,
    /// How many sums they have in all.
    unfolded_sums: usize,
    /// The minute in which old history was last cleared out.
    swept_minute: Option<Timestamp>,
}

struct Row {
    sums: Activity,
    is_unfolded: bool,
}

fn increments(stored: &Keys) -> impl Iterator<Item = Result<Increment>> + use<> {
    stored.tagged(key::INCREMENT).map(|entry| Ok(format::decode(&entry?.1)?))
}

impl HistoryLedger {
    pub fn of(stored: &Keys) -> Result<Self> {
        let mut ledger = Self::default();
        for increment in increments(stored) {
            ledger.add(&increment?, stored)?;
            ledger.increments += 1;
        }
        Ok(ledger)
    }

    fn add(&mut self, Increment(sums): &Increment, stored: &Keys) -> Result<()> {
        let mut key = Vec::new();
        for (period, &more) in sums {
            key::write_history(period, &mut key);
            let row = match self.rows.get_mut(&key[..]) {
                Some(row) => row,
                None => {
                    let sums = stored.get(&key)?.map(|bytes| format::decode(&bytes)).transpose()?;
                    let row = Row { sums: sums.unwrap_or_default(), is_unfolded: false };
                    self.rows.entry(key[..].into()).or_insert(row)
                }
            };
            row.sums += more;
            if !std::mem::replace(&mut row.is_unfolded, true) {
                self.unfolded_keys.push(key[..].into());
                self.unfolded_key_bytes += key.len();
            }
        }
        self.unfolded_sums += sums.len();
        Ok(())
    }

    /// Whether the next commit that adds to the history may take long, however small it is.
    pub fn may_be_slow(&self) -> bool {
        self.unfolded_keys.len() > MAX_QUICK_FOLD_ROWS
    }

    fn is_worth_folding(&self) -> bool {
        (self.increments == 0 && self.unfolded_sums <= FEW_ROWS)
            || self.increments >= MAX_INCREMENTS
            || self.unfolded_sums > MAX_UNFOLDED_SUMS
            || self.unfolded_keys.len() > MAX_UNFOLDED_ROWS
            || self.unfolded_key_bytes > MAX_UNFOLDED_KEY_BYTES
    }
}

impl SectionWriter<'_> {
    pub(super) fn write_history(&mut self, section: &Section) -> Result<()> {
        let minutes = section.history().map(|(period, _)| period.minute);
        let Some((earliest, latest)) = minutes.minmax().into_option() else { return Ok(()) };
        let history = &mut self.ledger.history;
        history.add(&section.history, &self.stored)?;
        let is_stale =
            history.rows.len() > MAX_REMEMBERED_ROWS || history.swept_minute != Some(latest);
        if !is_stale && !history.is_worth_folding() {
            self.edits.put(key::increment(history.increments), &section.history);
            history.increments += 1;
            return Ok(());
        }
        self.fold_history();
        if is_stale {
            // This follows the fold, which would otherwise bring back a row that it deletes.
            let is_swept = self.delete_history_before(Period::horizon(latest), earliest)?;
            self.delete_old_audit(latest)?;
            let swept_minute = is_swept.then_some(latest);
            self.ledger.history = HistoryLedger { swept_minute, ..HistoryLedger::default() };
        }
        Ok(())
    }

    fn fold_history(&mut self) {
        let history = &mut self.ledger.history;
        // In order, each search of the buffer finds much of its path in the CPU's cache.
        history.unfolded_keys.sort_unstable();
        for key in history.unfolded_keys.drain(..) {
            if let Some(row) = history.rows.get_mut(&key) {
                row.is_unfolded = false;
                self.edits.put(key, &row.sums);
            }
        }
        for number in 0..std::mem::take(&mut history.increments) {
            self.edits.remove(key::increment(number));
        }
        (history.unfolded_sums, history.unfolded_key_bytes) = (0, 0);
    }

    /// Returns whether it has deleted them all. It seeks from a cursor, past its own tombstones.
    fn delete_history_before(
        &mut self,
        horizon: Timestamp,
        earliest_new: Timestamp,
    ) -> Result<bool> {
        let cursor = &mut self.ledger.header.history_from;
        let from = cursor.map_or(earliest_new, |cursor| cursor.min(earliest_new));
        *cursor = Some(from);
        let mut old = self.stored.range(key::history_at(from)..=key::history_at(horizon.max(from)));
        for entry in old.by_ref().take(DELETES_PER_COMMIT) {
            let (key, _) = entry?;
            *cursor = Some(key::history_period(&key)?.minute);
            self.edits.remove(key);
        }
        Ok(old.next().is_none())
    }
}

impl Snapshot {
    /// The rows of `job_history` from a time on.
    pub fn history(
        &self,
        from: Timestamp,
    ) -> impl Iterator<Item = Result<(Period, Activity)>> + Send + use<> {
        let (unfolded, faults) = self.unfolded_history(from);
        let stored = self.keys.range(key::history_at(from)..=key::history_at(Timestamp::INFINITY));
        // A fault comes out as soon as it is met.
        let rows = stored.merge_join_by(unfolded, |stored, (key, _)| {
            stored.as_ref().map_or(std::cmp::Ordering::Less, |stored| stored.0[..].cmp(key))
        });
        let rows = rows.map(|row| {
            let (stored, more) = match row {
                EitherOrBoth::Right((key, sums)) => return Ok((key::history_period(&key)?, sums)),
                EitherOrBoth::Left(stored) => (stored, Activity::default()),
                EitherOrBoth::Both(stored, (_, more)) => (stored, more),
            };
            let (key, sums) = stored?;
            let mut sums: Activity = format::decode(&sums)?;
            sums += more;
            Ok((key::history_period(&key)?, sums))
        });
        faults.into_iter().map(Err).chain(rows)
    }

    /// What the increments add to each key. Only a salvage goes on after a fault, and has several.
    fn unfolded_history(&self, from: Timestamp) -> (BTreeMap<Vec<u8>, Activity>, Vec<Fault>) {
        let (mut unfolded, mut faults) = (BTreeMap::<_, Activity>::new(), Vec::new());
        let mut key = Vec::new();
        for increment in increments(&self.keys) {
            let Increment(sums) = increment.unwrap_or_else(|fault| {
                faults.push(fault);
                Increment::default()
            });
            if !faults.is_empty() && !self.keys.layers.is_salvaging {
                break;
            }
            for (period, more) in sums.into_iter().filter(|(period, _)| period.minute >= from) {
                key::write_history(&period, &mut key);
                *unfolded.entry(key.clone()).or_default() += more;
            }
        }
        (unfolded, faults)
    }
}
