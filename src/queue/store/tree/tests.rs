use super::*;
use crate::queue::job::Timestamp;
use crate::queue::store::{Options, files, open};
use std::collections::BTreeMap;
use std::time::Duration;
use tempfile::TempDir;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

/// Its shards are small, so that there are many.
fn start(root: &TempDir) -> (Arc<Tree>, crate::queue::store::Writer) {
    let options = Options { memory_bytes: 256 << 10, reserve_bytes: Some(0) };
    let opened = open(root.path(), Timestamp(0), options).unwrap();
    opened.reader.tree.shards.lock().shard_bytes = 16 << 10;
    (opened.reader.tree, opened.writer)
}

fn commit(tree: &Tree, changes: impl IntoIterator<Item = (Vec<u8>, Option<Vec<u8>>)>) {
    let mut edits = Edits::default();
    for (key, value) in changes {
        match value {
            Some(value) => edits.put_encoded(&key, &value),
            None => edits.remove(key),
        }
    }
    tree.commit(&edits, false).unwrap();
}

fn contents(layers: &Layers) -> Model {
    let entries = layers.range(*b"b"..=*b"f").map(Result::unwrap);
    entries.map(|(key, value)| (key.to_vec(), value.to_vec())).collect()
}

fn table_bytes(root: &TempDir) -> u64 {
    let state = root.path().join("state");
    let volumes = files::numbered(&state).unwrap().into_iter();
    volumes.map(|number| files::size_bytes(&state.join(format!("{number}/keyspaces")))).sum()
}

fn await_that(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn it_is_a_map_whose_snapshots_stay_through_checkpoints_compactions_and_starts() {
    let root = TempDir::new().unwrap();
    let (mut tree, mut writer) = start(&root);
    let (mut random, mut model) = (fastrand::Rng::with_seed(1), Model::new());
    let mut kept = (tree.layers(), model.clone());
    for _ in 0..1200 {
        let mut change = |_| {
            let key = vec![b"be"[random.usize(..2)], random.u8(..3), random.u8(..)];
            let value = random.bool().then(|| vec![random.u8(..); random.usize(1..600)]);
            match &value {
                Some(value) => model.insert(key.clone(), value.clone()),
                None => model.remove(&key),
            };
            (key, value)
        };
        commit(&tree, (0..20).map(&mut change));
        match random.u8(..100) {
            0..3 => assert!(tree.checkpoint().unwrap()),
            3 => {
                drop((tree, writer, kept));
                (tree, writer) = start(&root);
                kept = (tree.layers(), model.clone());
            }
            4..9 => kept = (tree.layers(), model.clone()),
            9..20 => {
                let layers = tree.layers();
                assert!(contents(&layers) == model && contents(&kept.0) == kept.1);
                let (key, value) = random.choice(&model).unwrap();
                assert_eq!(layers.get(key).unwrap().as_deref(), Some(&value[..]));
                let backwards = layers.range_backwards(*b"b"..=*b"f").map(|it| it.unwrap().0);
                assert!(backwards.map(|key| key.to_vec()).eq(model.keys().rev().cloned()));
                let last = layers.last_between(b"e", b"f").unwrap().map(|key| key.to_vec());
                assert!(last.as_ref() >= model.keys().next_back().filter(|key| key[0] == b'e'));
            }
            _ => {}
        }
    }
    assert!(tree.state.lock().shard_bytes > 0);
}

#[test]
fn deleted_keys_give_their_room_back_once_no_snapshot_reads_them() {
    let root = TempDir::new().unwrap();
    let (tree, _writer) = start(&root);
    tree.shards.lock().shard_bytes = 1 << 20;
    let keys = || (0..=255).map(|number| vec![b'b', number]);
    let noise = || std::iter::repeat_with(|| fastrand::u8(..)).take(16 << 10).collect();
    commit(&tree, keys().map(|key| (key, Some(noise()))));
    assert!(tree.checkpoint().unwrap());
    let (old, expected) = (tree.layers(), contents(&tree.layers()));
    commit(&tree, keys().map(|key| (key, None)));
    assert!(tree.checkpoint().unwrap());

    await_that(|| tree.state.lock().shard_bytes < 1 << 20);
    assert!(contents(&old) == expected && table_bytes(&root) > 4 << 20);
    drop(old);
    await_that(|| table_bytes(&root) < 1 << 20);
}

#[test]
fn a_commit_that_lacks_its_last_piece_has_not_happened() {
    let root = TempDir::new().unwrap();
    let (tree, writer) = start(&root);
    commit(&tree, [(b"b1".into(), Some(vec![1]))]);
    commit(&tree, [(b"b2".into(), Some(vec![2])), (b"b3".into(), Some(vec![3; 10_000]))]);
    if let Some(log) = &mut *tree.appender.lock() {
        log.truncate(journal::next_entry(log) - 1).unwrap();
    }
    drop((tree, writer));
    // Its pieces must not run into the commit that the first start makes.
    for _ in 0..2 {
        assert_eq!(contents(&start(&root).0.layers()), [(b"b1".into(), vec![1])].into());
    }
}

#[test]
fn a_value_that_is_larger_than_a_shard_is_not_compacted_for_ever() {
    let root = TempDir::new().unwrap();
    let (tree, _writer) = start(&root);
    commit(&tree, [(b"b1".into(), Some(vec![1; 200_000]))]);
    assert!(tree.checkpoint().unwrap());
    assert!(!tree.shards.lock().compact(crate::queue::store::shards::Effort::Tight).unwrap());
}
