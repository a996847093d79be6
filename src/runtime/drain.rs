//! Tells when a backlog has drained, and the store is worth writing anew.

use crate::store::Usage;
use std::time::Duration;

pub const LOOK_PERIOD: Duration = Duration::from_secs(5);
const MIN_TABLE_BYTES: u64 = 32 << 20;
/// Writing anew holds up other compactions, which a busy store cannot do without.
const MAX_WRITES_PER_PERIOD: u64 = 50_000;
/// How many times fewer jobs there must be, which bounds the cost for each that has gone.
const SHRINKAGE: u64 = 4;

#[derive(Default)]
pub struct Drain {
    last_entries: u64,
    /// The most jobs since the last attempt, and the size of the tables at that attempt.
    tried: Option<(u64, u64)>,
}

impl Drain {
    /// To be called once in each period.
    pub fn has_ended(&mut self, Usage { jobs, entries, table_bytes }: Usage) -> bool {
        let writes = std::mem::replace(&mut self.last_entries, entries).abs_diff(entries);
        let has_shrunk = self.tried.as_mut().is_none_or(|(most_jobs, tried_bytes)| {
            *most_jobs = jobs.max(*most_jobs);
            jobs * SHRINKAGE <= *most_jobs && table_bytes != *tried_bytes
        });
        let has_ended = has_shrunk
            && writes <= MAX_WRITES_PER_PERIOD
            && table_bytes >= MIN_TABLE_BYTES
            && jobs * 2 * SHRINKAGE <= entries;
        self.tried = has_ended.then_some((jobs, table_bytes)).or(self.tried);
        has_ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_store_is_written_anew_once_for_each_drain_and_only_when_calm() {
        let mut drain = Drain::default();
        let looks = [
            (1_000_000, 1_000_000, 300, false),
            (1_000_000, 1_000_000, 300, false),
            (0, 2_000_000, 310, false),
            (0, 2_000_010, 310, true),
            // What was left is needed, so nothing changes.
            (0, 2_000_020, 310, false),
            (5000, 2_010_000, 400, false),
            (10, 2_015_000, 400, true),
        ];
        for (jobs, entries, mib, expected) in looks {
            let usage = Usage { jobs, entries, table_bytes: mib << 20 };
            assert_eq!(drain.has_ended(usage), expected, "at {entries} entries");
        }
    }
}
