//! Times the engine's set of one queue's ready jobs against a B-tree and a skiplist.
//!
//! Run it with `cargo bench --bench indexes`. Each set is filled with a backlog, and then gets a new
//! job for each one that is taken from its front: first all of one priority, and then each of any.

#[allow(dead_code, reason = "the engine uses the rest")]
#[path = "../src/queue/engine/index/sorted.rs"]
mod sorted;

use crossbeam_skiplist::SkipSet;
use sorted::Sorted;
use std::collections::BTreeSet;
use std::hint::black_box;
use std::time::Instant;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BACKLOGS: [u64; 2] = [1000, 1_000_000];
const JOBS_TAKEN: u64 = 3_000_000;

/// The engine's key: priority, `run_at` and id.
type Place = (i32, i64, u64);

trait ReadySet: Default {
    const NAME: &str;
    fn add(&mut self, place: Place);
    fn take(&mut self) -> Option<Place>;
}

impl ReadySet for Sorted<Place> {
    const NAME: &str = "Sorted runs";

    fn add(&mut self, place: Place) {
        self.insert(place);
    }

    fn take(&mut self) -> Option<Place> {
        let first = *self.first()?;
        self.remove(&first);
        Some(first)
    }
}

impl ReadySet for BTreeSet<Place> {
    const NAME: &str = "B-tree";

    fn add(&mut self, place: Place) {
        self.insert(place);
    }

    fn take(&mut self) -> Option<Place> {
        self.pop_first()
    }
}

impl ReadySet for SkipSet<Place> {
    const NAME: &str = "Skiplist";

    fn add(&mut self, place: Place) {
        self.insert(place);
    }

    fn take(&mut self) -> Option<Place> {
        self.pop_front().map(|entry| *entry)
    }
}

/// Gives a checksum of the order in which the jobs were taken.
fn measure<Set: ReadySet>(backlog: u64, priorities: i32) -> u64 {
    let mut random = fastrand::Rng::with_seed(1);
    let mut place = |id: u64| (random.i32(0..priorities), id.cast_signed(), id);
    let mut set = Set::default();
    for id in 0..backlog {
        set.add(place(id));
    }
    let (started, mut checksum) = (Instant::now(), 0_u64);
    for id in backlog..backlog + JOBS_TAKEN {
        set.add(black_box(place(id)));
        let (.., taken) = set.take().unwrap_or_default();
        assert!(priorities > 1 || taken == id - backlog);
        checksum = checksum.wrapping_mul(31).wrapping_add(taken);
    }
    let nanos = started.elapsed().as_nanos() / u128::from(JOBS_TAKEN);
    println!("| {} | {backlog} | {priorities} | {nanos} |", Set::NAME);
    checksum
}

fn main() {
    println!("| Set | Backlog | Priorities | Add and take, ns |");
    println!("|---|--:|--:|--:|");
    for backlog in BACKLOGS {
        for priorities in [1, i32::MAX] {
            let order = measure::<Sorted<Place>>(backlog, priorities);
            assert_eq!(measure::<BTreeSet<Place>>(backlog, priorities), order);
            assert_eq!(measure::<SkipSet<Place>>(backlog, priorities), order);
        }
    }
}
