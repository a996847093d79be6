//! Lone edits of the same jobs commit in the order that they came, so that a slow one is not
//! overtaken, and made to read its rows again, for ever.

use crate::job::IdSet;
use std::sync::{Mutex, PoisonError};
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
            let mut line = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            line.retain(|(_, ended)| !ended.is_cancelled());
            let earlier = line.clone();
            line.push((ids.clone(), ended));
            earlier
        };
        for (others, ended) in earlier {
            if !others.bits().is_disjoint(ids.bits()) {
                ended.cancelled().await;
            }
        }
        turn
    }
}
