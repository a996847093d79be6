use super::*;
use crate::queue::job::Timestamp;
use std::fs;

const BACKUP: &[u8] = include_bytes!("../../../tests/durability/format-1/backup");

#[test]
fn a_salvage_that_lacks_an_error_restores_whole() {
    let root = tempfile::tempdir().unwrap();
    let mut entries: Vec<_> = unpack_backup(BACKUP).unwrap().collect();
    let first = entries.iter().position(|entry| matches!(entry, Ok(Entry::Error(_))));
    entries.remove(first.unwrap()).unwrap();
    store::restore(root.path(), Timestamp(0), entries.into_iter()).unwrap();
    inspect(root.path()).unwrap().walk(|entry| entry.map(drop)).unwrap();
}

#[test]
fn a_later_format_is_refused_by_name() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("FORMAT"), "jobwire data format 3\n").unwrap();
    let faults = [
        directory(root.path()).err(),
        inspect(root.path()).err(),
        unpack_backup(&b"jobwire backup format 3\n"[..]).err(),
    ];
    for fault in faults {
        assert!(fault.unwrap().to_string().contains("has format 3, which this version"));
    }
}

#[test]
fn a_restore_that_format_1_left_unfinished_can_only_be_run_again() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path();
    fs::create_dir(path.join(STORE)).unwrap();
    fs::write(path.join("FORMAT"), "jobwire data format 1\n").unwrap();
    fs::write(path.join(SYNCED), [[0; 8], [255; 8]].as_flattened()).unwrap();
    assert!(matches!(before_restore(path), Err(Fault::Occupied(_))));

    fs::write(path.join("RESTORING"), "").unwrap();
    assert!(matches!(directory(path), Err(Fault::HalfRestored(_))));
    before_restore(path).unwrap();
    store::restore(path, Timestamp(0), unpack_backup(BACKUP).unwrap()).unwrap();
    assert!(!path.join(STORE).exists());
}

#[test]
fn a_folder_of_the_users_is_not_taken_for_one_of_format_1() {
    let root = tempfile::tempdir().unwrap();
    drop(store::open(root.path(), Timestamp(0), Options::TOOL).unwrap());
    fs::create_dir(root.path().join(LOG)).unwrap();
    directory(root.path()).unwrap();
    assert!(root.path().join(LOG).exists());
}

#[test]
fn an_edited_format_file_costs_no_data() {
    let root = tempfile::tempdir().unwrap();
    store::restore(root.path(), Timestamp(0), unpack_backup(BACKUP).unwrap()).unwrap();
    fs::write(root.path().join("FORMAT"), "jobwire data format 1\n").unwrap();
    assert!(directory(root.path()).unwrap_err().to_string().ends_with("put the 2 back"));
    assert!(root.path().join("state/MANIFEST").exists());
}
