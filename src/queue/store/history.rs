//! Adds each batch's sums to `job_history`, and deletes the minutes that are too old.

use super::section_writer::SectionWriter;
use super::{Result, Section, key};
use crate::queue::format;
use crate::queue::job::{Period, Timestamp};

const MAX_REMEMBERED_SUMS: usize = 50_000;
const DELETES_PER_COMMIT: usize = 1000;

impl SectionWriter<'_> {
    pub(super) fn write_history(&mut self, section: &Section) -> Result<()> {
        let Some(latest) = section.history.keys().map(|period| period.minute).max() else {
            return Ok(());
        };
        if self.ledger.sums.len() > MAX_REMEMBERED_SUMS || self.ledger.swept_minute != Some(latest)
        {
            self.ledger.sums.clear();
            let is_swept = self.delete_history_before(Period::horizon(latest), section)?;
            self.delete_old_audit(latest)?;
            self.ledger.swept_minute = is_swept.then_some(latest);
        }
        let mut rows = Vec::with_capacity(section.history.len());
        for (period, &more) in &section.history {
            let key = key::history(period);
            let sums = match self.ledger.sums.get_mut(&key) {
                Some(sums) => sums,
                None => {
                    let stored = self.stored.get(&key)?.map(|bytes| format::decode(&bytes));
                    self.ledger
                        .sums
                        .entry(key.clone())
                        .or_insert(stored.transpose()?.unwrap_or_default())
                }
            };
            *sums += more;
            rows.push((key, *sums));
        }
        // In order, each search of the buffer finds much of its path in the CPU's cache.
        rows.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        for (key, sums) in rows {
            self.edits.put(key, &sums);
        }
        Ok(())
    }

    /// Returns whether it has deleted them all. It seeks from a cursor, past its own tombstones.
    fn delete_history_before(&mut self, horizon: Timestamp, section: &Section) -> Result<bool> {
        let cursor = &mut self.ledger.header.history_from;
        let earliest_new = section.history.keys().map(|period| period.minute).min();
        let from = cursor.iter().chain(&earliest_new).copied().min().unwrap_or(horizon);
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
