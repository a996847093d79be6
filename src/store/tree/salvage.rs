//! Scans that go on past a damaged block.

use super::tables::Edition;
use crate::store::Result;
use lsm_tree::{KvPair, Slice};
use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;

impl Edition {
    /// The entries from `first` to `last`, with an error for each gap.
    pub(super) fn salvaged(
        self: Arc<Self>,
        first: Slice,
        last: Slice,
    ) -> impl Iterator<Item = Result<KvPair>> + Send {
        let mut entries = Some(self.range(first.clone()..=last.clone()));
        let (mut reached, mut is_in_gap) = (first, false);
        std::iter::from_fn(move || {
            loop {
                let entry = entries.as_mut()?.next()?;
                let was_in_gap = std::mem::replace(&mut is_in_gap, entry.is_err());
                if let Ok((key, _)) = &entry {
                    reached = key.clone();
                    return Some(entry);
                }
                let next = self.next_readable(&reached, &last);
                entries = next.clone().map(|next| self.range(next..=last.clone()));
                reached = next.unwrap_or_else(|| last.clone());
                if !was_in_gap {
                    return Some(entry);
                }
            }
        })
    }

    /// Leaps ever further until a seek works, and then reads backwards to the damage.
    fn next_readable(&self, after: &Slice, last: &Slice) -> Option<Slice> {
        let leaps = (0..after.len()).rev().flat_map(|place| {
            (after[place]..u8::MAX)
                .map(move |byte| Slice::from([&after[..place], &[byte + 1]].concat()))
        });
        let works =
            |key: &Slice| !matches!(self.range(key.clone()..=last.clone()).next(), Some(Err(_)));
        let landing = leaps.take_while(|key| key < last).find(works);
        let skipped = self
            .range((Excluded(after.clone()), Included(landing.clone().unwrap_or(last.clone()))));
        skipped.rev().map_while(Result::ok).last().map(|(key, _)| key).or(landing)
    }
}
