//! openraft's own suite, against the real log, replica and store.

use super::{Entry, LogId, Machine, RaftLog, Types, Vote};
use crate::queue::cluster::ReplicaConfig;
use crate::queue::cluster::start::Parts;
use crate::queue::runtime;
use crate::queue::store::{self, Opened, Options};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, StorageError};
use std::time::Duration;
use tempfile::TempDir;

fn open() -> (TempDir, Opened, RaftLog) {
    let directory = TempDir::new().unwrap();
    let options = Options { memory_bytes: 1 << 20, reserve_bytes: Some(0) };
    let mut opened = store::open(directory.path(), runtime::now(), options).unwrap();
    let log = opened.writer.become_node().unwrap();
    let log = RaftLog::new(log, opened.reader.clone(), opened.directory.clone()).unwrap();
    (directory, opened, log)
}

struct Builder;

impl StoreBuilder<Types, RaftLog, Machine, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, RaftLog, Machine), StorageError<Types>> {
        let (directory, opened, log) = open();
        let (parts, replica) =
            Parts::new(1, Duration::from_secs(4), opened, ReplicaConfig::idle()).unwrap();
        tokio::spawn(replica);
        Ok((directory, log, parts.machine))
    }
}

#[tokio::test]
async fn the_storage_passes_the_suite_of_openraft() {
    Suite::test_all(Builder).await.unwrap();
}

#[test]
fn a_vote_waits_for_the_appends_before_it() {
    // Syncs run on the one blocking thread, which the test holds up.
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.max_blocking_threads(1).build().unwrap().block_on(async {
        let (directory, _opened, mut log) = open();
        let (release, released) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv());
        let vote = Vote::new(2, 1);
        let log_id = LogId { leader_id: vote.leader_id, index: 0 };
        let entry = Entry { log_id, payload: EntryPayload::Blank };
        log.append([entry], IOFlushed::noop()).await.unwrap();

        let (mut saving, note) =
            (Box::pin(log.save_vote(&vote)), directory.path().join("wal/VOTE"));
        assert!(futures::poll!(&mut saving).is_pending() && !note.exists());
        drop(release);
        saving.await.unwrap();
        assert!(note.exists());
    });
}
