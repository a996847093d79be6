//! openraft's own suite, against the real log, replica and store.

use super::{Machine, RaftLog, Types};
use crate::cluster::Tuning;
use crate::cluster::start::Parts;
use crate::{runtime, store};
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use std::time::Duration;
use tempfile::TempDir;

struct Builder;

impl StoreBuilder<Types, RaftLog, Machine, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, RaftLog, Machine), StorageError<Types>> {
        let directory = TempDir::new().unwrap();
        let opened = store::open(directory.path(), runtime::now(), 1 << 20).unwrap();
        let log =
            RaftLog::new(store::Log::open(&opened.directory.log()).unwrap(), opened.reader.clone())
                .unwrap();
        let (parts, replica) =
            Parts::new(1, Duration::from_secs(4), opened, Tuning::idle()).unwrap();
        tokio::spawn(replica);
        Ok((directory, log, parts.machine))
    }
}

#[tokio::test]
async fn the_storage_passes_the_suite_of_openraft() {
    Suite::test_all(Builder).await.unwrap();
}
