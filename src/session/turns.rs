//! Lone edits of the same jobs commit in the order that they came, so that a slow one is not
//! overtaken, and made to read its rows again, for ever.

use crate::job::IdSet;
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Holds one entry for each running statement at most.
#[derive(Default)]
pub struct Turns(Mutex<Vec<(IdSet, CancellationToken)>>);

impl Turns {
    /// The turn lasts until the guard is dropped.
    pub async fn take(&self, ids: IdSet) -> DropGuard {
        let ended = CancellationToken::new();
        let turn = ended.clone().drop_guard();
        let earlier = {
            let mut line = self.0.lock();
            line.retain(|(_, ended)| !ended.is_cancelled());
            let rivals = line.iter().filter(|(others, _)| !others.bits().is_disjoint(ids.bits()));
            let earlier: Vec<_> = rivals.map(|(_, ended)| ended.clone()).collect();
            line.push((ids, ended));
            earlier
        };
        for ended in earlier {
            ended.cancelled().await;
        }
        turn
    }
}
