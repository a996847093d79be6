//! Edits of the same jobs, outside transactions, commit in the order that they came. Otherwise a slow
//! one could be overtaken, and made to read its rows again, for ever.

use crate::queue::job::IdSet;
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

/// The jobs of each edit that is committing or waiting to, with the signal of its end.
#[derive(Default)]
pub struct EditLocks(Mutex<Vec<(IdSet, CancellationToken)>>);

impl EditLocks {
    /// Waits for every earlier edit of any of these jobs. The lock lasts until the guard is dropped.
    pub async fn lock(&self, ids: IdSet) -> DropGuard {
        let ended = CancellationToken::new();
        let guard = ended.clone().drop_guard();
        let earlier = {
            let mut edits = self.0.lock();
            edits.retain(|(_, ended)| !ended.is_cancelled());
            let rivals = edits.iter().filter(|(others, _)| !others.bits().is_disjoint(ids.bits()));
            let earlier: Vec<_> = rivals.map(|(_, ended)| ended.clone()).collect();
            edits.push((ids, ended));
            earlier
        };
        for ended in earlier {
            ended.cancelled().await;
        }
        guard
    }
}
