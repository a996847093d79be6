//! Stops a checkpoint, a compaction and an install after each of their steps, and starts again.
//!
//! The background thread is stopped, and the test takes its steps. All that was written stays, as
//! after a kill. Power cuts, which also lose what was not synced, are for `tests/durability`.

use super::{Edits, Layers, ReadOnlyTree, Tree};
use crate::queue::store::crash_point::{self, Step};
use crate::queue::store::shards::{Effort, Staged};
use crate::queue::store::{Directory, create_from, files};
use fjall::Slice;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use tempfile::TempDir;

// A key's letter is its family, so each letter has a shard of its own. A bare key is a deletion.

/// Is checkpointed whole, into shards for `b` and `e`.
const FIRST_COMMIT: &str = "b1=1 b2=1 b3=1 e1=1 e2=1 e3=1";
/// Its checkpoint is the one that crashes. It overwrites and deletes in both shards, widens that
/// of `b`, and needs a new one for `j`.
const SECOND_COMMIT: &str = "b1=2 b2 b4=2 b5=2 e1 e2=2 j1=2 j2=2";
/// Comes after the seal. It deletes keys that the checkpoint puts outside the old ranges.
const THIRD_COMMIT: &str = "b3 b4 e2=3 j1";

const AFTER_FIRST: &str = FIRST_COMMIT;
const AFTER_SECOND: &str = "b1=2 b3=1 b4=2 b5=2 e2=2 e3=1 j1=2 j2=2";
const AFTER_THIRD: &str = "b1=2 b5=2 e2=3 e3=1 j2=2";
const ALL_KEYS: &str = "b1 b2 b3 b4 b5 e1 e2 e3 j1 j2";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Single,
    Node,
}

fn read(root: &Path) -> ReadOnlyTree {
    let directory = Arc::new(Directory::open(root, Some(0)).unwrap());
    let mut tree = ReadOnlyTree::open(&directory, &directory.state(), 16 << 20).unwrap();
    tree.replay().unwrap();
    tree
}

/// The background thread takes one step before it stops, which checkpoints what was replayed.
fn resume(tree: ReadOnlyTree) -> Arc<Tree> {
    let (tree, background) = tree.resume().unwrap();
    drop(background);
    tree.check().unwrap();
    tree
}

fn commit(tree: &Tree, changes: &str) {
    let mut edits = Edits::default();
    for change in changes.split(' ') {
        match change.split_once('=') {
            Some((key, value)) => edits.put_encoded(key.as_bytes(), value.as_bytes()),
            None => edits.remove(change),
        }
    }
    tree.commit(&edits, true).unwrap();
}

fn seal(tree: &Tree) {
    assert!(tree.seal(&mut tree.appender.lock()).unwrap());
}

fn finish_checkpoint(tree: &Tree) {
    assert!(tree.checkpoint_sealed(&mut tree.shards.lock()).unwrap());
}

/// A tree with the first commit in its shards, the second sealed, and the third in its buffer.
/// In a single server's log they are entries 0, 1 and 2, and each begins a segment.
fn sealed_tree(kind: Kind) -> (TempDir, Arc<Tree>) {
    let root = TempDir::new().unwrap();
    let directory = Arc::new(Directory::open(root.path(), Some(0)).unwrap());
    create_from(&directory, std::iter::empty(), kind == Kind::Node).unwrap();
    drop(directory);

    let tree = resume(read(root.path()));
    commit(&tree, FIRST_COMMIT);
    seal(&tree);
    finish_checkpoint(&tree);
    commit(&tree, SECOND_COMMIT);
    seal(&tree);
    commit(&tree, THIRD_COMMIT);
    (root, tree)
}

fn crashed_after(kind: Kind, step: Step) -> TempDir {
    let (root, tree) = sealed_tree(kind);
    crash_point::arm(step);
    let fault = tree.checkpoint_sealed(&mut tree.shards.lock()).unwrap_err();
    assert_eq!(fault.to_string(), format!("the store failed: crashed after {step:?}"));
    root
}

/// Runs `write`, which must fail at its first manifest, and leaves a torn draft of that.
fn crash_in_manifest(root: &Path, write: impl FnOnce() -> String) {
    let draft = root.join("state/MANIFEST.draft");
    fs::create_dir(&draft).unwrap();
    let fault = write();
    assert!(fault.contains("MANIFEST"), "{fault}");
    fs::remove_dir(&draft).unwrap();
    fs::write(&draft, "torn").unwrap();
}

/// The segments in `wal`, or the volumes in `state`.
fn numbers_in(root: &Path, folder: &str) -> Vec<u64> {
    files::numbered(&root.join(folder)).unwrap()
}

/// A scan shows a key that two shards hold, and a look-up one that is outside its shard's range.
#[track_caller]
fn assert_holds(layers: &Layers, expected: &str) {
    let show =
        |key: &[u8], value: &[u8]| format!("{}={}", key.escape_ascii(), value.escape_ascii());
    let mut scanned = Vec::new();
    for entry in layers.all() {
        let (key, value) = entry.unwrap();
        scanned.push(show(&key[..], &value[..]));
    }
    assert_eq!(scanned.join(" "), expected, "by a scan");

    let mut looked_up = Vec::new();
    for key in ALL_KEYS.split(' ') {
        if let Some(value) = layers.get(key).unwrap() {
            looked_up.push(show(key.as_bytes(), &value[..]));
        }
    }
    assert_eq!(looked_up.join(" "), expected, "by look-ups");
}

/// Checks the keys as a start reads them, and again once the shards alone hold them. The second
/// start shows that the first has left the files in order.
#[track_caller]
fn assert_recovers(root: &Path, expected: &str) {
    for _ in 0..2 {
        let replayed = read(root);
        assert_holds(&replayed.layers, expected);
        let tree = resume(replayed);
        let layers = tree.layers();
        assert!(layers.active.is_empty() && layers.sealed.is_empty());
        assert_holds(&layers, expected);
        let shards = tree.shards.lock();
        assert_eq!(shards.unlisted_keyspaces().unwrap(), 0);
        assert!(shards.redo.bytes().is_empty());
    }
}

/// A single server loses no commit, and ends with an empty log.
#[track_caller]
fn assert_single_recovers(root: &Path, segments_left: &[u64]) {
    assert_eq!(numbers_in(root, "wal"), segments_left);
    assert_recovers(root, AFTER_THIRD);
    assert_eq!(numbers_in(root, "wal"), [3]);
}

/// A node has no log here, so it must come back to one whole checkpoint, for Raft to go on from.
#[track_caller]
fn assert_both_recover_after(step: Step, on_a_node: &str) {
    assert_single_recovers(crashed_after(Kind::Single, step).path(), &[1, 2]);
    assert_recovers(crashed_after(Kind::Node, step).path(), on_a_node);
}

#[test]
fn a_crash_after_the_seal_leaves_the_last_checkpoint_and_the_log() {
    let (root, tree) = sealed_tree(Kind::Single);
    drop(tree);
    assert_single_recovers(root.path(), &[1, 2]);

    let (root, tree) = sealed_tree(Kind::Node);
    drop(tree);
    assert_recovers(root.path(), AFTER_FIRST);
}

#[test]
fn new_shards_that_no_manifest_lists_are_deleted() {
    assert_both_recover_after(Step::NewShardsBuilt, AFTER_FIRST);
}

#[test]
fn a_torn_manifest_leaves_the_one_before_it_and_shards_that_match_it() {
    for (kind, expected) in [(Kind::Single, AFTER_THIRD), (Kind::Node, AFTER_FIRST)] {
        let (root, tree) = sealed_tree(kind);
        crash_in_manifest(root.path(), || {
            tree.checkpoint_sealed(&mut tree.shards.lock()).unwrap_err().to_string()
        });
        drop(tree);
        assert_recovers(root.path(), expected);
    }
}

#[test]
fn a_crash_before_any_ingestion_is_redone() {
    assert_both_recover_after(Step::RangesWidened, AFTER_SECOND);
}

#[test]
fn a_crash_between_two_ingestions_is_redone() {
    assert_both_recover_after(Step::OneShardIngested, AFTER_SECOND);
}

#[test]
fn a_crash_after_the_last_ingestion_is_redone_with_no_key_doubled() {
    assert_both_recover_after(Step::AllShardsIngested, AFTER_SECOND);
}

#[test]
fn segments_that_the_manifest_covers_are_removed_by_the_next_start() {
    assert_both_recover_after(Step::LastManifestWritten, AFTER_SECOND);
}

#[test]
fn a_whole_checkpoint_keeps_the_segment_of_the_commits_after_its_seal() {
    let (root, tree) = sealed_tree(Kind::Single);
    finish_checkpoint(&tree);
    assert_holds(&tree.layers(), AFTER_THIRD);
    drop(tree);
    assert_single_recovers(root.path(), &[2]);
}

#[test]
fn a_segment_that_an_unfinished_checkpoint_needs_is_reported_missing() {
    let root = crashed_after(Kind::Single, Step::OneShardIngested);
    fs::remove_file(root.path().join("wal/00000000000000000001")).unwrap();
    let directory = Arc::new(Directory::open(root.path(), Some(0)).unwrap());
    let mut tree = ReadOnlyTree::open(&directory, &directory.state(), 16 << 20).unwrap();
    let fault = tree.replay().unwrap_err();
    assert_eq!(fault.to_string(), "the data is damaged: entry 1 of the log is missing");
}

/// A node whose shards hold the second commit, and count as far too large.
fn overgrown_node() -> (TempDir, Arc<Tree>) {
    let (root, tree) = sealed_tree(Kind::Node);
    finish_checkpoint(&tree);
    tree.shards.lock().shard_bytes = 16;
    (root, tree)
}

#[test]
fn a_compaction_that_crashes_before_its_manifest_keeps_only_the_old_keyspace() {
    let (root, tree) = overgrown_node();
    crash_in_manifest(root.path(), || {
        tree.shards.lock().compact(Effort::Overdue).unwrap_err().to_string()
    });
    drop(tree);
    assert_recovers(root.path(), AFTER_SECOND);
}

#[test]
fn a_compaction_that_crashes_after_its_manifest_keeps_only_the_new_keyspace() {
    let (root, tree) = overgrown_node();
    assert!(tree.shards.lock().compact(Effort::Overdue).unwrap());
    assert_eq!(tree.shards.lock().unlisted_keyspaces().unwrap(), 1);
    drop(tree);
    assert_recovers(root.path(), AFTER_SECOND);
}

fn stage_copy(tree: &Tree) -> Staged {
    let entry = (Slice::from(&b"b2"[..]), Slice::from(&b"copied"[..]));
    Staged::write(&tree.volumes, std::iter::once(Ok(entry)), 0).unwrap()
}

#[test]
fn an_install_that_crashes_before_its_manifest_leaves_the_old_state() {
    let (root, tree) = sealed_tree(Kind::Node);
    let old_volumes = numbers_in(root.path(), "state");
    let staged = stage_copy(&tree);
    crash_in_manifest(root.path(), || tree.install(staged).unwrap_err().to_string());
    drop(tree);
    assert_eq!(numbers_in(root.path(), "state").len(), old_volumes.len() + 1);

    assert_recovers(root.path(), AFTER_FIRST);
    assert_eq!(numbers_in(root.path(), "state"), old_volumes);
}

#[test]
fn an_install_that_crashes_after_its_manifest_leaves_only_the_copy() {
    // The edits of the unfinished checkpoint must not be laid over the copy.
    let (root, tree) = sealed_tree(Kind::Node);
    crash_point::arm(Step::RangesWidened);
    assert!(tree.checkpoint_sealed(&mut tree.shards.lock()).is_err());
    let old_volume = root.path().join(format!("state/{}", numbers_in(root.path(), "state")[0]));
    tree.install(stage_copy(&tree)).unwrap();
    drop(tree);
    // The drop has removed the old volume, where a crash would leave some of it.
    fs::create_dir_all(old_volume.join("keyspaces")).unwrap();

    assert_recovers(root.path(), "b2=copied");
    assert!(!old_volume.exists());
}
