//! Gives back the space of deleted jobs. Compaction does that only as new writes come, and on a
//! full disk, or after a backlog has drained, few do.

use super::{Reader, Result, Tally, key};
use crate::job::Outcome;

/// What the store holds, as far as can be told without reading it.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub jobs: u64,
    /// Old versions and deletions count too.
    pub entries: u64,
    pub table_bytes: u64,
}

impl Reader {
    /// Reports a fault of a flush or a compaction.
    pub fn check(&self) -> Result<()> {
        self.tree.check()
    }

    /// Grows with every commit.
    pub fn commits(&self) -> Result<u64> {
        Ok(self.snapshot().header()?.commit)
    }

    pub fn usage(&self) -> Result<Usage> {
        let snapshot = self.snapshot();
        let tallies: Vec<((), Tally)> = snapshot.read_all(key::TALLY, |_| Ok(()))?;
        let kept =
            tallies.iter().flat_map(|(_, tally)| Outcome::ALL.map(|outcome| tally[outcome].count));
        Ok(Usage {
            jobs: snapshot.header()?.unfinished.count + kept.sum::<u64>(),
            entries: self.tree.entries(),
            table_bytes: self.tree.table_bytes(),
        })
    }

    /// Writes the store anew, if that frees much and the copy fits well within `free_bytes`.
    pub fn reclaim(&self, free_bytes: u64) -> Result<()> {
        let stored_bytes = self.size_bytes()?;
        let (most_bytes, mut live_bytes) = ((free_bytes / 2).min(stored_bytes / 2), 0);
        for entry in self.snapshot().keys.all() {
            live_bytes += entry.map(|(key, value)| (key.len() + value.len()) as u64)?;
            if live_bytes > most_bytes {
                return Ok(());
            }
        }
        self.tree.rewrite()
    }
}
