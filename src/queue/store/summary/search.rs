//! Reads the summaries, for the ids of the jobs that may match.

use super::{Label, PLACE_MASK, Summary, joined, second_of};
use crate::queue::job::{JobId, QueueName, Timestamp};
use crate::queue::store::format::Moment;
use crate::queue::store::{Result, Snapshot, key, live};
use itertools::{Either, Itertools};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// With more pairs of a queue and a type than this, each list is checked on its own.
const MAX_PAIRS: usize = 1000;

/// What a search is for. Each list is of hashes, in order, and a job must have one from each.
pub struct Sought {
    seconds: RangeInclusive<i64>,
    in_range: Vec<Vec<u32>>,
    at_place: Vec<Vec<u32>>,
}

type Names = Option<BTreeSet<Arc<str>>>;

fn hashes<'a>(labels: impl Iterator<Item = Label<'a>>) -> Vec<u32> {
    labels.map(Label::hash).sorted_unstable().collect()
}

impl Sought {
    pub fn new(
        queues: &Option<BTreeSet<QueueName>>,
        [kinds, strands, unique_keys]: [&Names; 3],
        created: &RangeInclusive<Timestamp>,
    ) -> Self {
        let listed = |names: &Names, label: fn(&str) -> Label| {
            names.as_ref().map(|names| hashes(names.iter().map(|name| label(name))))
        };
        let in_range = match (queues, kinds) {
            (Some(queues), Some(kinds)) if queues.len() * kinds.len() <= MAX_PAIRS => {
                let pairs = queues.iter().cartesian_product(kinds);
                vec![hashes(pairs.map(|(queue, kind)| Label::Both(queue.as_str(), kind)))]
            }
            _ => {
                let queues =
                    queues.iter().map(|all| hashes(all.iter().map(|it| Label::Queue(it.as_str()))));
                queues.chain(listed(kinds, |name| Label::Type(name))).collect()
            }
        };
        let strands = listed(strands, |name| Label::Strand(name));
        let unique_keys = listed(unique_keys, |name| Label::UniqueKey(name));
        Self {
            seconds: second_of(*created.start())..=second_of(*created.end()),
            in_range,
            at_place: strands.into_iter().chain(unique_keys).collect(),
        }
    }

    /// The places in a range at which a job may match.
    fn places(&self, summary: &Summary) -> live::Bits {
        let is_in_time = summary.first_second <= *self.seconds.end()
            && summary.last_second >= *self.seconds.start();
        if !is_in_time || self.in_range.iter().any(|hashes| summary.find(hashes).next().is_none()) {
            return live::Bits::default();
        }
        let mut places = live::Bits::default().map(|word| !word);
        for hashes in &self.at_place {
            let mut found = live::Bits::default();
            for entry in summary.find(hashes) {
                live::set(&mut found, JobId((entry & PLACE_MASK).into()), true);
            }
            places = std::array::from_fn(|word| places[word] & found[word]);
        }
        places
    }
}

impl Summary {
    /// The entries that have any of these hashes. It goes through the shorter of the two lists.
    fn find(&self, hashes: &[u32]) -> impl Iterator<Item = &u32> {
        if hashes.len() > self.entries.len() {
            let is_sought = |entry: &&u32| hashes.binary_search(&(*entry & !PLACE_MASK)).is_ok();
            return Either::Left(self.entries.iter().filter(is_sought));
        }
        Either::Right(hashes.iter().flat_map(|&hash| {
            let from = &self.entries[self.entries.partition_point(|&entry| entry < hash)..];
            from.iter().take_while(move |&entry| entry & !PLACE_MASK == hash)
        }))
    }
}

impl Snapshot {
    /// The ids at which a job may match, in order or backwards. Some may lie just outside `ids`.
    pub fn search(
        &self,
        sought: Sought,
        ids: &RangeInclusive<JobId>,
        is_backwards: bool,
    ) -> impl Iterator<Item = Result<JobId>> + Send + use<> {
        let [first, last] = [ids.start(), ids.end()].map(|&id| live::range_of(id));
        let keys = key::summary(first, 0)..=key::summary(last, u8::MAX);
        let parts = match is_backwards {
            false => Either::Left(self.keys.range(keys)),
            true => Either::Right(self.keys.range_backwards(keys)),
        };
        let matches =
            joined(parts).map_ok(move |(range, summary, _)| (range, sought.places(&summary)));
        let matches = matches.filter_ok(|(_, places)| *places != live::Bits::default());
        let ids = matches.map_ok(move |(range, places)| {
            let mut ids = live::ids(range, places).collect_vec();
            if is_backwards {
                ids.reverse();
            }
            ids
        });
        ids.flatten_ok()
    }

    /// Each range of ids that has errors, with a time that none of them is after.
    pub fn last_failures(&self) -> Result<Vec<(RangeInclusive<JobId>, Timestamp)>> {
        let ranges = self.read_all(key::LAST_FAILURE, key::number)?.into_iter();
        Ok(ranges.map(|(range, Moment(at))| (live::span(range), at)).collect())
    }
}
