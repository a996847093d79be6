//! Times a skiplist against a B-tree, as the set of one queue's ready jobs.
//!
//! Run it with `cargo bench --bench indexes`. Each set is filled with a backlog, and then gets a new
//! job for each one that is taken from its front.

use crossbeam_skiplist::SkipSet;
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

fn place(id: u64) -> Place {
    (0, id.cast_signed(), id)
}

fn measure<Set: ReadySet>(backlog: u64) {
    let mut set = Set::default();
    for id in 0..backlog {
        set.add(place(id));
    }
    let started = Instant::now();
    for id in backlog..backlog + JOBS_TAKEN {
        set.add(black_box(place(id)));
        assert_eq!(set.take(), Some(place(id - backlog)));
    }
    let nanos = started.elapsed().as_nanos() / u128::from(JOBS_TAKEN);
    println!("| {} | {backlog} | {nanos} |", Set::NAME);
}

fn main() {
    println!("| Set | Backlog | Add and take, ns |");
    println!("|---|--:|--:|");
    for backlog in BACKLOGS {
        measure::<BTreeSet<Place>>(backlog);
        measure::<SkipSet<Place>>(backlog);
    }
}
