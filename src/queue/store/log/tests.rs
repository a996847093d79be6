use super::*;
use tempfile::TempDir;

const ENTRY_BYTES: u64 = HEAD_BYTES as u64 + 4;

/// Entries 0 to 3, of which the first `synced` have been synced.
fn four_entries(synced: u64) -> (TempDir, Arc<Directory>, Log) {
    let root = TempDir::new().unwrap();
    let directory = Arc::new(Directory::open(root.path(), Some(0)).unwrap());
    let mut log = Log::create(&directory).unwrap();
    for number in 0..4 {
        log.append(number, &[b"fo", b"ur"], false).unwrap();
        if number < synced {
            log.sync().unwrap();
        }
    }
    (root, directory, log)
}

fn harm(log: &Log, number: u64) {
    let file = File::options().write(true).open(segment::path(&log.folder, 0)).unwrap();
    file.write_all_at(b"x", (number + 1) * ENTRY_BYTES - 1).unwrap();
}

#[test]
fn a_bad_entry_is_a_torn_end_only_if_it_was_never_synced() {
    for (synced, expected) in [(2, Some((0, 2))), (3, None)] {
        let (_root, directory, log) = four_entries(synced);
        harm(&log, 2);
        assert_eq!(Log::open(&directory).ok().and_then(|log| log.span()), expected);
    }
}

#[test]
fn an_entry_behind_a_torn_one_never_comes_back() {
    let (_root, directory, log) = four_entries(2);
    harm(&log, 2);
    Log::open(&directory).unwrap().append(2, &[b"anew"], false).unwrap();
    let log = Log::open(&directory).unwrap();
    assert_eq!((log.span(), log.read(2).unwrap()), (Some((0, 3)), Some(b"anew".into())));
}

#[test]
fn a_sync_from_before_a_cut_vouches_for_nothing_after_it() {
    let (_root, directory, mut log) = four_entries(0);
    let unsynced = log.unsynced().unwrap();
    log.truncate(1).unwrap();
    unsynced.sync().unwrap();
    assert_eq!(Log::open(&directory).unwrap().span(), Some((0, 1)));
}

#[test]
fn a_purge_takes_whole_segments_and_a_missing_one_is_noticed() {
    let (_root, directory, mut log) = four_entries(4);
    for number in 4..7 {
        log.roll().unwrap();
        log.append(number, &[b"more"], false).unwrap();
    }
    let spans = [3, 4].map(|next| log.purge(next).map(|()| log.span()).unwrap());
    assert_eq!(spans, [Some((0, 7)), Some((4, 7))]);
    fs::remove_file(segment::path(&log.folder, 5)).unwrap();
    let fault = Log::open(&directory).err().unwrap();
    assert_eq!(fault.to_string(), "the data is damaged: entry 5 of the log is missing");
}
