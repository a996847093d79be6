use super::*;
use std::collections::BTreeMap;

const MEMORY_BYTES: usize = 64 << 10;
const COMMIT_KEY: [u8; 2] = *b"z0";

fn open(path: &Path) -> Arc<Tree> {
    let mut found = Found::open(path, MEMORY_BYTES).unwrap();
    let flushed = found.layers.get(COMMIT_KEY).unwrap().map_or(0, |bytes| decode(&bytes));
    let last = found.layers.replay(path, flushed).unwrap();
    found.resume(path, last).unwrap()
}

fn decode(bytes: &[u8]) -> u64 {
    crate::store::record::decode(bytes).unwrap()
}

fn create() -> (tempfile::TempDir, Arc<Tree>) {
    let directory = tempfile::tempdir().unwrap();
    Tree::create(directory.path()).unwrap();
    let tree = open(directory.path());
    (directory, tree)
}

fn contents(layers: &Layers) -> BTreeMap<Vec<u8>, u64> {
    let entries = layers.tagged(b'k').map(Result::unwrap);
    entries.map(|(key, value)| (key.to_vec(), decode(&value))).collect()
}

#[test]
fn a_key_that_comes_and_goes_never_reaches_the_tables() {
    let (_directory, tree) = create();
    for (key, value, is_new) in [
        ("k1", Some(1_u64), true),
        ("k2", Some(2), true),
        ("k1", Some(3), false),
        ("k1", None, false),
    ] {
        let mut edits = Edits::default();
        edits.set(key, value, is_new).unwrap();
        tree.commit(&edits, false).unwrap();
    }
    tree.flush().unwrap();
    assert_eq!(tree.entries(), 1);
    assert_eq!(contents(&tree.layers()), [(b"k2".into(), 2)].into());
}

#[test]
fn it_is_a_map_whose_snapshots_stay_through_flushes_compactions_and_starts() {
    let (directory, mut tree) = create();
    let (mut random, mut model) = (fastrand::Rng::with_seed(1), BTreeMap::new());
    let mut kept = (tree.layers(), model.clone());
    for commit in 1..=1500_u64 {
        let mut edits = Edits::default();
        for _ in 0..random.u8(..12) {
            let (key, value) = (vec![b'k', random.u8(..3), random.u8(..)], random.bool());
            let was = if value { model.insert(key.clone(), commit) } else { model.remove(&key) };
            edits.set(key, value.then_some(commit), was.is_none() && random.u8(..4) > 0).unwrap();
        }
        edits.set(COMMIT_KEY, Some(commit), false).unwrap();
        tree.commit(&edits, false).unwrap();
        match random.u8(..100) {
            0 => tree.rewrite().unwrap(),
            1 | 2 => {
                while Arc::strong_count(&tree) > 1 {
                    std::thread::yield_now();
                }
                drop((tree, kept));
                tree = open(directory.path());
                kept = (tree.layers(), model.clone());
            }
            3..8 => kept = (tree.layers(), model.clone()),
            8..40 => {
                let layers = tree.layers();
                assert_eq!((contents(&layers), &contents(&kept.0)), (model.clone(), &kept.1));
                let last = layers.last_tagged(b'k').unwrap().map(|key| key.to_vec());
                assert!(last.as_ref() >= model.keys().next_back());
            }
            _ => {}
        }
    }
    assert!(tree.table_bytes() > 0);
    assert!(journal::files(&tree.journal_folder).unwrap().len() <= MAX_JOURNAL_FILES);
}

#[test]
fn an_old_snapshot_keeps_only_the_tables_that_it_reads() {
    let (directory, tree) = create();
    let tables = || fs::read_dir(directory.path().join(TABLES).join("tables")).unwrap().count();
    let mut first = None;
    for value in 0..10_u64 {
        let mut edits = Edits::default();
        edits.set("k1", Some(value), false).unwrap();
        tree.commit(&edits, false).unwrap();
        tree.rewrite().unwrap();
        first.get_or_insert_with(|| tree.layers());
    }
    assert_eq!(tables(), 2);
    assert_eq!(first.take().unwrap().get("k1").unwrap().map(|bytes| decode(&bytes)), Some(0));
    assert_eq!(tables(), 1);
}
