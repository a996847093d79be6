//! A stopped server's directory, as `jobwire check` sees it.

use super::marks::{check_format, check_restored, check_store, synced_commit};
use super::{DAMAGED, PARTIAL, STORE, exists, exists_at, lock};
use crate::store::{Fault, Result, evidence};
use std::fs::File;
use std::path::{Path, PathBuf};

/// A locked directory that is only read, and may lack any of its files.
pub struct Inspected {
    path: PathBuf,
    _lock: File,
}

impl Inspected {
    pub fn open(path: &Path) -> Result<Self> {
        if !exists_at(path)? {
            return Err(Fault::Absent(path.to_owned()));
        }
        Ok(Self { path: path.to_owned(), _lock: lock(path)? })
    }

    /// Checks the small files, and gives the commit that was last synced.
    pub fn synced_commit(&self) -> Result<u64> {
        check_format(&self.path)
            .and_then(|()| check_restored(&self.path))
            .and_then(|()| synced_commit(&self.path))
    }

    /// The marker that stops every start, if there is one.
    pub fn marker(&self) -> Result<Option<PathBuf>> {
        let marker = self.path.join(DAMAGED);
        Ok(exists(&marker)?.then_some(marker))
    }

    /// A store to open in place of the real one, as opening changes it.
    pub fn twin(&self) -> Result<tempfile::TempDir> {
        let make = || {
            let twin = tempfile::Builder::new().prefix(PARTIAL).tempdir_in(&self.path)?;
            evidence::link_tree(&self.path.join(STORE), twin.path())?;
            Ok(twin)
        };
        check_store(&self.path)?;
        make().map_err(Fault::at(&self.path))
    }
}
