//! Scans that go on past a damaged block.

use super::{Entries, Tables};
use crate::queue::store::Result;
use fjall::{KvPair, Slice};
use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;

/// The entries from `first` to `last`, with an error for each gap.
pub fn salvaged(
    tables: Arc<dyn Tables>,
    first: Slice,
    last: Slice,
) -> impl Iterator<Item = Result<KvPair>> + Send {
    let mut entries = Some(scan(&tables, &first, &last));
    let mut reached = first;
    let mut is_in_gap = false;
    std::iter::from_fn(move || {
        loop {
            let entry = entries.as_mut()?.next()?;
            let was_in_gap = std::mem::replace(&mut is_in_gap, entry.is_err());
            if let Ok((key, _)) = &entry {
                reached = key.clone();
                return Some(entry);
            }
            let next = next_readable(&tables, &reached, &last);
            entries = next.as_ref().map(|next| scan(&tables, next, &last));
            reached = next.unwrap_or_else(|| last.clone());
            if !was_in_gap {
                return Some(entry);
            }
        }
    })
}

fn scan(tables: &Arc<dyn Tables>, first: &Slice, last: &Slice) -> Entries {
    tables.clone().range((Included(first.clone()), Included(last.clone())))
}

/// Leaps ever further until a seek works, and then reads backwards to the damage.
fn next_readable(tables: &Arc<dyn Tables>, after: &Slice, last: &Slice) -> Option<Slice> {
    let leaps = (0..after.len()).rev().flat_map(|place| {
        (after[place]..u8::MAX)
            .map(move |byte| Slice::from([&after[..place], &[byte + 1]].concat()))
    });
    let works = |key: &Slice| !matches!(scan(tables, key, last).next(), Some(Err(_)));
    let landing = leaps.take_while(|key| key < last).find(works);
    let end = landing.clone().unwrap_or(last.clone());
    let skipped = tables.clone().range((Excluded(after.clone()), Included(end)));
    skipped.rev().map_while(Result::ok).last().map(|(key, _)| key).or(landing)
}
