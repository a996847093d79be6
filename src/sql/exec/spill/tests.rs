use super::*;
use crate::sql::refusal::{Result, SqlState};
use std::sync::Arc;

type Pair = (Vec<u8>, Vec<u8>);

struct Bench {
    memory: Arc<Quota>,
    disk: Arc<Quota>,
    folder: tempfile::TempDir,
    spare_bytes: usize,
}

impl Bench {
    fn new(memory_bytes: usize, disk_bytes: usize) -> Self {
        let (memory, disk) = (Quota::new(memory_bytes), Quota::new(disk_bytes));
        Self { memory, disk, folder: tempfile::tempdir().unwrap(), spare_bytes: usize::MAX }
    }

    fn sort(&self, pairs: &[Pair], limit: usize) -> Result<Sorted> {
        let room = Quota::new(self.spare_bytes);
        let admit = Arc::new(move |bytes| room.try_take(bytes as usize, 0));
        let dir = SpillDir { path: self.folder.path().into(), quota: self.disk.clone(), admit };
        let mut sorter = Sorter::new(Memory::new(self.memory.clone()), dir).with_limit(limit);
        for (key, value) in pairs {
            if sorter.wants(key) {
                sorter.push(Record { key, value })?;
            }
        }
        Ok(sorter.finish())
    }
}

fn read(sorted: &Sorted) -> Vec<Pair> {
    let (mut cursor, mut pairs) = (sorted.cursor().unwrap(), Vec::new());
    while let Some(Record { key, value }) = cursor.record() {
        pairs.push((key.to_vec(), value.to_vec()));
        cursor.advance().unwrap();
    }
    pairs
}

/// Many keys tie or share a long prefix, and a few values are longer than a read.
fn random_pairs(seed: u64, count: u32) -> Vec<Pair> {
    let mut random = fastrand::Rng::with_seed(seed);
    let pair = |number: u32| {
        let mut key = vec![0; [0, 0, 14, 20][random.usize(..4)]];
        key.extend((0..random.usize(..5)).map(|_| random.u8(..3)));
        let repeats = if random.usize(..4000) == 0 { 20_000 } else { random.usize(1..8) };
        (key, number.to_be_bytes().repeat(repeats))
    };
    (0..count).map(pair).collect()
}

#[test]
fn a_sort_is_stable_with_any_memory_and_any_limit() {
    for (seed, memory_bytes, spills) in [(1, 1 << 30, false), (2, 2 << 20, true)] {
        let bench = Bench::new(memory_bytes, 1 << 30);
        let pairs = random_pairs(seed, 50_000);
        let mut expected = pairs.clone();
        expected.sort_by(|a, b| a.0.cmp(&b.0));
        for limit in [1, 700, 30_000, pairs.len()] {
            let sorted = bench.sort(&pairs, limit).unwrap();
            assert_eq!(bench.disk.used() > 0, spills && limit > 700, "limit {limit}");
            for _each_cursor in 0..2 {
                assert!(read(&sorted)[..limit] == expected[..limit], "seed {seed}, limit {limit}");
            }
        }
        assert_eq!((bench.memory.used(), bench.disk.used()), (0, 0));
    }
}

#[test]
fn a_sort_stops_at_the_quota_and_at_the_disks_reserve() {
    let near_reserve = Bench { spare_bytes: 1 << 20, ..Bench::new(1 << 20, 1 << 30) };
    for bench in [Bench::new(1 << 20, 1 << 20), near_reserve] {
        let refusal = bench.sort(&random_pairs(3, 100_000), usize::MAX).err().unwrap();
        assert_eq!(refusal.state, SqlState::OUT_OF_MEMORY);
        assert_eq!((bench.memory.used(), bench.disk.used()), (0, 0));
    }
}

#[test]
fn an_operator_that_can_spill_leaves_as_much_as_it_takes() {
    let quota = Quota::new(16 << 20);
    let fill = || {
        let memory = Memory::new(quota.clone());
        while memory.try_grow(1 << 20).unwrap() {}
        memory
    };
    let operators = [fill(), fill(), fill()];
    assert_eq!(operators.each_ref().map(|memory| memory.bytes() >> 20), [8, 4, 2]);
}
